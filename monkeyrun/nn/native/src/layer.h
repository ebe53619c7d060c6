// A recurrent layer's time loop. Threads divide the directions first, then the sequences.
#pragma once

#include <vector>

#include "recurrence.h"

namespace monkeyrun {

// In the backward pass, `state` and `outputs` hold their gradients.
struct Sweep {
  CellTape cell;
  State state;
  Matrix outputs;
};

struct Layer {
  Packing packing;
  Index truncate;  // if positive, no gradient crosses the times that are multiples of it
  Index directions;
  Sweep sweeps[2];  // the second runs backwards in time
};

inline void run_sweep(const Layer& layer, Index direction, const Cell& cell, Pass pass, Index task,
                      Index tasks) {
  const Sweep& sweep = layer.sweeps[direction];
  const Index steps = layer.packing.steps;
  const bool descending = (direction == 1) != (pass == Pass::kBackward);
  for (Index i = 0; i < steps; ++i) {
    const Index time = descending ? steps - 1 - i : i;
    const Rows rows = layer.packing.rows(time, task, tasks);
    if (rows.count == 0) continue;
    if (pass == Pass::kForward) {
      cell.forward(rows, sweep.state, rows.tokens(sweep.outputs));
      continue;
    }
    const bool cut = layer.truncate > 0 && time > 0 && time % layer.truncate == 0;
    if (cut && !descending) cell.stop_gradient(rows, sweep.state);
    cell.backward(rows, sweep.state, rows.tokens(sweep.outputs));
    if (cut && descending) cell.stop_gradient(rows, sweep.state);
  }
}

inline void run_layer(const Layer& layer, Pass pass, Index threads) {
  std::vector<Cell> cells;
  for (Index direction = 0; direction < layer.directions; ++direction) {
    cells.emplace_back(layer.sweeps[direction].cell, layer.packing.batch, pass, threads);
  }
  // With an odd number of threads, each takes a part of both directions.
  const Index share = threads % layer.directions ? threads : threads / layer.directions;
  const DenseTape& recurrent = layer.sweeps[0].cell.recurrent;
  const Index tasks = layer.packing.tasks(recurrent.inputs * recurrent.outputs, share);
  parallel(layer.directions * tasks, threads, [&](Index index) {
    run_sweep(layer, index / tasks, cells[index / tasks], pass, index % tasks, tasks);
  });
}

}  // namespace monkeyrun
