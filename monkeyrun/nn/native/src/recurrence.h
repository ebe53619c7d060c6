// What surrounds every cell's equations in one step: the recurrent product, dropout and zoneout.
#pragma once

#include "cells.h"

namespace monkeyrun {

enum class Mode : Index { kTanh, kRelu, kLstm, kGru, kGruResetBefore };

// One direction of one layer. cell_tape.py allocates it and says what each part is.
struct CellTape {
  Mode mode;
  Index units, h_size;
  DenseTape recurrent, second;
  Matrix gates, previous_h, previous_c;
  Matrix recurrent_mask, zoneout_h, zoneout_c, carry;
};

// A row per sequence: the state as it advances or, going back, its gradient.
struct State {
  Matrix h, c;
};

class Cell {
 public:
  Cell(const CellTape& tape, Index batch, Pass pass, Index threads)
      : tape_(tape),
        recurrent_(tape.recurrent, pass, threads),
        second_(tape.second, pass, threads),
        d_new_h_(batch, tape.h_size),
        d_fed_(batch, tape.h_size),
        spare_(batch, tape.units) {}

  // The gates must hold the input's share. `output` starts at the first of the rows.
  void forward(Rows rows, State state, Matrix output) const {
    const Step step = step_at(rows);
    const Matrix h = rows.sequences(state.h), mask = rows.sequences(tape_.recurrent_mask);
    copy(rows.count, tape_.h_size, h, step.previous_h);
    if (mask) copy(rows.count, tape_.h_size, h, step.fed, mask);
    recurrent_.forward(rows);
    with_equations([&](auto cell) { cell.forward(step, output, rows.sequences(state.c)); });
    if (const Matrix zoneout = rows.tokens(tape_.zoneout_h)) {
      over(rows.count, tape_.h_size,
           [=](auto at) { at.set(output, mix(at(output), at(h), at(zoneout))); });
    }
    copy(rows.count, tape_.h_size, output, h, rows.tokens(tape_.carry));
  }

  // Takes `d_state` back by one step, and leaves the gates' gradients in their place.
  void backward(Rows rows, State d_state, Matrix d_output) const {
    const StepGradients d{rows.sequences(d_new_h_), rows.sequences(d_state.c),
                          rows.sequences(d_state.h), rows.sequences(d_fed_),
                          rows.sequences(spare_)};
    const Matrix carry = rows.tokens(tape_.carry), zoneout = rows.tokens(tape_.zoneout_h);
    const Matrix mask = rows.sequences(tape_.recurrent_mask);
    over(rows.count, tape_.h_size, [=](auto at) {
      const Vec d_h = at(d.previous_h) * at(carry, 1) + at(d_output), d_kept = d_h * at(zoneout, 0);
      at.set(d.new_h, d_h - d_kept);
      at.set(d.previous_h, d_kept);
      at.set(d.fed, Vec{});
    });
    with_equations([&](auto cell) { cell.backward(step_at(rows), d); });
    recurrent_.backward(rows, add_to(d.fed));
    over(rows.count, tape_.h_size, [=](auto at) { at.add(d.previous_h, at(d.fed) * at(mask, 1)); });
  }

  void stop_gradient(Rows rows, State d_state) const {
    clear(rows.count, tape_.h_size, rows.sequences(d_state.h));
    if (d_state.c) clear(rows.count, tape_.units, rows.sequences(d_state.c));
  }

 private:
  Step step_at(Rows rows) const {
    return {rows,
            tape_.units,
            second_,
            rows.tokens(tape_.gates),
            rows.tokens(tape_.previous_h),
            rows.tokens(tape_.previous_c),
            rows.tokens(recurrent_.x),
            rows.tokens(tape_.zoneout_c)};
  }

  template <class Action>
  void with_equations(Action action) const {
    switch (tape_.mode) {
      case Mode::kTanh:
        return action(Plain<false>{});
      case Mode::kRelu:
        return action(Plain<true>{});
      case Mode::kLstm:
        return action(Lstm{});
      case Mode::kGru:
        return action(Gru<false>{});
      case Mode::kGruResetBefore:
        return action(Gru<true>{});
    }
  }

  CellTape tape_;
  Dense recurrent_, second_;
  Scratch d_new_h_, d_fed_, spare_;
};

}  // namespace monkeyrun
