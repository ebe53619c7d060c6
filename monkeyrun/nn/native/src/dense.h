// A dense layer inside a time loop, with optional layer normalisation.
#pragma once

#include <cmath>

#include "packing.h"
#include "product.h"

namespace monkeyrun {

enum class Pass { kForward, kBackward };

// y = norm(x weight^T) + bias, with a row per token. The backward pass finds y's gradient in y's
// place. It leaves x alone, so the caller gets the weight's gradient from one product afterwards.
struct DenseTape {
  Matrix weight;  // (outputs, inputs); absent if there is no such layer
  Index inputs, outputs;
  Matrix x, y, bias;
  Index adds;  // whether to add to what y holds, in place of a bias

  Matrix gain;  // absent without layer norm
  Index group;  // how many outputs are normalised together
  Matrix normalized, inverse_deviations, d_product;
};

class Dense : public DenseTape {
 public:
  Dense(const DenseTape& tape, Pass pass, Index threads)
      : DenseTape(tape),
        packed_(pass == Pass::kForward
                    ? PackedWeight({weight.data, weight.stride, 1}, inputs, outputs, threads)
                    : PackedWeight({weight.data, 1, weight.stride}, outputs, inputs, threads)) {}

  explicit operator bool() const { return bool(weight); }

  void forward(Rows rows) const {
    const Target target{rows.tokens(y), adds ? rows.tokens(y) : bias};
    if (!gain) return packed_.multiply(rows.count, rows.tokens(x), target);
    const Matrix product = rows.tokens(normalized), scale = gain;
    packed_.multiply(rows.count, rows.tokens(x), {product, {}});
    for_each_group(rows, &Dense::normalize);
    over(rows.count, outputs,
         [=](auto at) { at.set(target.to, at(product) * at(scale) + at(target.base, 0)); });
  }

  // Sends the gradient of x to d_x.
  void backward(Rows rows, Target d_x) const {
    if (gain) for_each_group(rows, &Dense::normalize_backward);
    packed_.multiply(rows.count, rows.tokens(gain ? d_product : y), d_x);
  }

 private:
  static constexpr float kEpsilon = 1e-5f;

  void for_each_group(Rows rows, void (Dense::*action)(Index token, Index column) const) const {
    for (Index row = 0; row < rows.count; ++row) {
      for (Index column = 0; column < outputs; column += group) {
        (this->*action)(rows.first_token + row * rows.step, column);
      }
    }
  }

  void normalize(Index token, Index column) const {
    const Matrix v = normalized.from(token, column);
    const float mean = sum_along(group, [=](auto at) { return at(v); }) / group;
    const float squares =
        sum_along(group, [=](auto at) { return (at(v) - mean) * (at(v) - mean); });
    const float inverse = 1 / std::sqrt(squares / group + kEpsilon);
    along(group, [=](auto at) { at.set(v, (at(v) - mean) * inverse); });
    inverse_deviations[token][column / group] = inverse;
  }

  void normalize_backward(Index token, Index column) const {
    const Matrix v = normalized.from(token, column), d = d_product.from(token, column);
    copy(1, group, y.from(token, column), d, gain.from(0, column));
    const float mean = sum_along(group, [=](auto at) { return at(d); }) / group;
    const float radial = sum_along(group, [=](auto at) { return at(d) * at(v); }) / group;
    const float inverse = inverse_deviations[token][column / group];
    along(group, [=](auto at) { at.set(d, (at(d) - mean - radial * at(v)) * inverse); });
  }

  PackedWeight packed_;
};

inline Target add_to(Matrix matrix) { return {matrix, matrix}; }
inline Target write_to(Matrix matrix) { return {matrix, {}}; }

}  // namespace monkeyrun
