// Each cell's equations for one time step, with their derivatives. cells.py is the definition.
//
// A step's gates arrive holding their pre-activations. The forward pass turns them into their
// values, and the backward pass those into the pre-activations' gradients.
#pragma once

#include "dense.h"

namespace monkeyrun {

// What the equations see of one step. Each matrix starts at the first of `rows`.
struct Step {
  Rows rows;
  Index units;
  const Dense& second;  // the GRUs' candidate product, or the LSTM's projection
  Matrix gates;
  Matrix previous_h, previous_c;
  Matrix fed;  // previous_h after recurrent dropout
  Matrix zoneout_c;

  Matrix gate(Index index) const { return gates.from(0, index * units); }
  template <class Body>
  void each(Body body) const {
    over(rows.count, units, body);
  }
};

struct StepGradients {
  Matrix new_h;       // given
  Matrix c;           // given for the new c, and replaced with that of the previous c
  Matrix previous_h;  // added to
  Matrix fed;         // added to
  Matrix spare;       // (rows, units) to work in
};

template <Vec (*kFunction)(Vec)>
void activate(Index rows, Index columns, Matrix gates) {
  over(rows, columns, [=](auto at) { at.set(gates, kFunction(at(gates))); });
}

template <bool kRelu>
struct Plain {
  static void forward(const Step& step, Matrix new_h, Matrix /*c*/) {
    const Matrix gate = step.gates;
    step.each([=](auto at) {
      const Vec h = kRelu ? at_least(at(gate), Vec{}) : tanh(at(gate));
      at.set(gate, h);
      at.set(new_h, h);
    });
  }

  static void backward(const Step& step, StepGradients d) {
    const Matrix gate = step.gates;
    step.each([=](auto at) {
      const Vec h = at(gate), d_h = at(d.new_h);
      at.set(gate, kRelu ? (h <= 0 ? Vec{} : d_h) : d_h * tanh_slope(h));
    });
  }
};

struct Lstm {
  static void forward(const Step& step, Matrix new_h, Matrix c) {
    const Matrix i = step.gate(0), f = step.gate(1), g = step.gate(2), o = step.gate(3);
    const Matrix previous_c = step.previous_c, zoneout = step.zoneout_c;
    const Matrix hidden = step.second ? step.rows.tokens(step.second.x) : new_h;
    activate<sigmoid>(step.rows.count, 2 * step.units, i);
    activate<tanh>(step.rows.count, step.units, g);
    activate<sigmoid>(step.rows.count, step.units, o);
    step.each([=](auto at) {
      const Vec old_c = at(c), new_c = at(f) * old_c + at(i) * at(g);
      at.set(previous_c, old_c);
      at.set(c, zoneout ? mix(new_c, old_c, at(zoneout)) : new_c);
      at.set(hidden, at(o) * tanh(new_c));
    });
    if (!step.second) return;
    step.second.forward(step.rows);
    copy(step.rows.count, step.second.outputs, step.rows.tokens(step.second.y), new_h);
  }

  static void backward(const Step& step, StepGradients d) {
    const Matrix i = step.gate(0), f = step.gate(1), g = step.gate(2), o = step.gate(3);
    const Matrix previous_c = step.previous_c, zoneout = step.zoneout_c;
    const Matrix d_hidden = step.second ? d.spare : d.new_h;
    if (step.second) {
      copy(step.rows.count, step.second.outputs, d.new_h, step.rows.tokens(step.second.y));
      step.second.backward(step.rows, write_to(d_hidden));
    }
    step.each([=](auto at) {
      const Vec input = at(i), forget = at(f), candidate = at(g), output = at(o);
      const Vec old_c = at(previous_c), squashed = tanh(forget * old_c + input * candidate);
      const Vec d_h = at(d_hidden), d_kept = at(d.c) * at(zoneout, 0);
      const Vec d_c = at(d.c) - d_kept + d_h * output * tanh_slope(squashed);
      at.set(i, d_c * candidate * sigmoid_slope(input));
      at.set(f, d_c * old_c * sigmoid_slope(forget));
      at.set(g, d_c * input * tanh_slope(candidate));
      at.set(o, d_h * squashed * sigmoid_slope(output));
      at.set(d.c, d_c * forget + d_kept);
    });
  }
};

// The reset gate scales either the candidate product's result (cuDNN's GRU) or its input (Cho's).
template <bool kResetBefore>
struct Gru {
  static void forward(const Step& step, Matrix new_h, Matrix /*c*/) {
    const Matrix r = step.gate(0), z = step.gate(1), n = step.gate(2), h = step.previous_h;
    const Matrix product = step.rows.tokens(step.second.y);
    activate<sigmoid>(step.rows.count, 2 * step.units, r);
    if (kResetBefore)
      copy(step.rows.count, step.units, step.fed, step.rows.tokens(step.second.x), r);
    step.second.forward(step.rows);  // if the reset came before, this adds to n
    step.each([=](auto at) {
      const Vec candidate = tanh(kResetBefore ? at(n) : at(n) + at(r) * at(product));
      at.set(n, candidate);
      at.set(new_h, mix(candidate, at(h), at(z)));
    });
  }

  static void backward(const Step& step, StepGradients d) {
    const Matrix r = step.gate(0), z = step.gate(1), n = step.gate(2), h = step.previous_h;
    step.each([=](auto at) {
      const Vec d_h = at(d.new_h), update = at(z), candidate = at(n);
      at.add(d.previous_h, d_h * update);
      at.set(z, d_h * (at(h) - candidate) * sigmoid_slope(update));
      at.set(n, d_h * (1 - update) * tanh_slope(candidate));
    });
    if (kResetBefore) {
      step.second.backward(step.rows, write_to(d.spare));
      reset_backward(step, r, step.fed, d.spare, add_to(d.fed));
    } else {
      const Matrix product = step.rows.tokens(step.second.y);
      reset_backward(step, r, product, n, write_to(product));
      step.second.backward(step.rows, add_to(d.fed));
    }
  }

  // From the gradient of r * x to those of r's pre-activation and of x.
  static void reset_backward(const Step& step, Matrix r, Matrix x, Matrix d_reset, Target d_x) {
    step.each([=](auto at) {
      const Vec reset = at(r), d = at(d_reset);
      at.set(r, d * at(x) * sigmoid_slope(reset));
      at.set(d_x.to, d * reset + at(d_x.base, 0));
    });
  }
};

}  // namespace monkeyrun
