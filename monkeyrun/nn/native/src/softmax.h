// The softmax of a row, and cross-entropy on it.
#pragma once

#include <cmath>
#include <limits>

#include "parallel.h"

namespace monkeyrun {

constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

inline float row_maximum(Index size, Matrix row) {
  Vec best = splat(kMinusInfinity);
  along(size, [&](auto at) { best = at_least(best, at.within(at(row), kMinusInfinity)); });
  return largest(best);
}

// Replaces each x with exp(x - maximum), and returns their sum.
inline float exponentiate(Index size, Matrix row, float maximum) {
  return sum_along(size, [=](auto at) {
    const Vec power = exp_nonpositive(at(row) - maximum);
    at.set(row, power);
    return power;
  });
}

struct CrossEntropy {
  Matrix logits;  // (tokens, classes); each row becomes the gradient of its own loss
  const Index* targets;
  Matrix losses;  // one row
  Index tokens, classes;
  double smoothing;
};

inline float cross_entropy_row(Matrix row, Index classes, Index target, float smoothing) {
  const float maximum = row_maximum(classes, row), spread = smoothing / classes;
  float expected = (1 - smoothing) * (row.data[target] - maximum);
  if (smoothing > 0) {
    expected += spread * sum_along(classes, [=](auto at) { return at(row) - maximum; });
  }
  const float total = exponentiate(classes, row, maximum), inverse = 1 / total;
  along(classes, [=](auto at) { at.set(row, at(row) * inverse - spread); });
  row.data[target] -= 1 - smoothing;
  return std::log(total) - expected;
}

inline void cross_entropy(const CrossEntropy& job, Index threads) {
  parallel_for(job.tokens, 32 * job.classes, threads, [&](Index token) {
    job.losses.data[token] = cross_entropy_row(job.logits.from(token, 0), job.classes,
                                               job.targets[token], job.smoothing);
  });
}

}  // namespace monkeyrun
