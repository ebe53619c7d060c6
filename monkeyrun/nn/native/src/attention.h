// Additive attention, one query at a time. Masked positions cost nothing and are never read.
#pragma once

#include "softmax.h"

namespace monkeyrun {

struct Memory {
  Index source, key_size, value_size;
  Matrix keys, values;  // a row per example and position
  Matrix mask;          // (batch, source)
  Matrix score_weight;

  // The backward pass adds to these. Each example has a row of d_score_weight to itself, so the
  // sum does not depend on which thread took it.
  Matrix d_keys, d_values, d_score_weight;

  // Calls body(position, its row of keys and values) for an example's real positions.
  template <class Body>
  void each_position(Index example, Body body) const {
    for (Index position = 0; position < source; ++position) {
      if (mask[example][position] != 0) body(position, example * source + position);
    }
  }
};

// One query's rows.
struct Query {
  Index example;
  Matrix projected;  // the backward pass replaces it with its gradient
  Matrix weights;
  Matrix context;  // in the backward pass, its gradient
};

inline void attend(const Memory& memory, Query query) {
  const Matrix v = memory.score_weight, weights = query.weights;
  bool any = false;
  std::fill_n(weights.data, memory.source, kMinusInfinity);
  memory.each_position(query.example, [&](Index position, Index row) {
    const Matrix key = memory.keys.from(row, 0);
    weights.data[position] = sum_along(
        memory.key_size, [=](auto at) { return at(v) * tanh(at(key) + at(query.projected)); });
    any = true;
  });
  clear(1, memory.value_size, query.context);
  if (!any) return clear(1, memory.source, weights);
  const float total = exponentiate(memory.source, weights, row_maximum(memory.source, weights));
  memory.each_position(query.example, [&](Index position, Index row) {
    const Matrix value = memory.values.from(row, 0);
    const float weight = weights.data[position] /= total;
    along(memory.value_size, [=](auto at) { at.add(query.context, weight * at(value)); });
  });
}

// Adds the context's share to the weights' gradient, and returns that gradient's weighted mean.
inline float weighted_sum_backward(const Memory& memory, Query query, float* d_weights) {
  float mean = 0;
  memory.each_position(query.example, [&](Index position, Index row) {
    const Matrix value = memory.values.from(row, 0), d_value = memory.d_values.from(row, 0);
    const float weight = query.weights.data[position];
    d_weights[position] += sum_along(memory.value_size, [=](auto at) {
      if (d_value) at.add(d_value, weight * at(query.context));
      return at(value) * at(query.context);
    });
    mean += weight * d_weights[position];
  });
  return mean;
}

// `d_weights` (source) arrives with the gradient that the weights have as an output, and is used
// up. `spare` (key_size) is to work in. The tanh is computed again: that is cheaper than storing
// it.
inline void attend_backward(const Memory& memory, Query query, float* d_weights, Matrix spare) {
  const float mean = weighted_sum_backward(memory, query, d_weights);
  const Matrix v = memory.score_weight, d_v = memory.d_score_weight.from(query.example, 0);
  clear(1, memory.key_size, spare);
  memory.each_position(query.example, [&](Index position, Index row) {
    const Matrix key = memory.keys.from(row, 0), d_key = memory.d_keys.from(row, 0);
    const float d_score = query.weights.data[position] * (d_weights[position] - mean);
    along(memory.key_size, [=](auto at) {
      const Vec hidden = tanh(at(key) + at(query.projected));
      const Vec d_sum = d_score * at(v) * tanh_slope(hidden);
      at.add(d_v, d_score * hidden);
      at.add(d_key, d_sum);
      at.add(spare, d_sum);
    });
  });
  copy(1, memory.key_size, spare, query.projected);
}

// Attention outside a time loop: each example has `count` consecutive queries.
struct Attention {
  Memory memory;
  Index batch, count;
  Matrix projected, weights, contexts;  // as in Query
  Matrix d_weights;

  template <class Body>
  void each_query(Index threads, Body body) const {
    const Index cost = 16 * count * memory.source * memory.key_size;
    parallel_for(batch, cost, threads, [&](Index example) {
      for (Index row = example * count; row < (example + 1) * count; ++row) {
        body(row,
             Query{example, projected.from(row, 0), weights.from(row, 0), contexts.from(row, 0)});
      }
    });
  }

  void forward(Index threads) const {
    each_query(threads, [&](Index, Query query) { attend(memory, query); });
  }

  void backward(Index threads) const {
    const Scratch spare(batch, memory.key_size);
    each_query(threads, [&](Index row, Query query) {
      attend_backward(memory, query, d_weights[row], {spare[query.example], 0});
    });
  }
};

}  // namespace monkeyrun
