// The packed layout of a ragged batch, and how threads share it.
#pragma once

#include "parallel.h"

namespace monkeyrun {

// The sequences that one task advances at one time step: `count` of them, `step` apart.
struct Rows {
  Index first_token, first_sequence, step, count;

  // These rows of a matrix that has one per token, or one per sequence.
  Matrix tokens(Matrix all, Index column = 0) const {
    return all.from(first_token, column).every(step);
  }
  Matrix sequences(Matrix all, Index column = 0) const {
    return all.from(first_sequence, column).every(step);
  }
  Index sequence(Index row) const { return first_sequence + row * step; }
};

// Time-major, longest sequence first. Sequences do not depend on each other, so a task takes some
// through the whole time loop and never waits. They are dealt in turn, which evens out lengths.
struct Packing {
  const Index* offsets;  // (steps + 1) where each step's tokens start
  Index steps, batch;

  Rows rows(Index time, Index task, Index tasks) const {
    const Index running = offsets[time + 1] - offsets[time];
    return {offsets[time] + task, task, tasks, ceil_div(running - task, tasks)};
  }

  // Every task reads all the weights at every step, which pays only for a few sequences.
  Index tasks(Index cost_per_token, Index threads) const {
    const Index groups = ceil_div(batch, 3);
    return task_count(groups, cost_per_token * offsets[steps] / std::max<Index>(1, groups),
                      threads);
  }
};

}  // namespace monkeyrun
