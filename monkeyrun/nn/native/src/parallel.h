// Threads, and the memory that they work in.
#pragma once

#include <algorithm>
#include <memory>

#include "matrix.h"

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace monkeyrun {

// Gradients that fade over a long sequence become denormal, which x86 handles very slowly. The
// setting belongs to a thread, and the threads are torch's, so each task sets and restores it.
class FlushDenormals {
#ifdef __SSE__
 public:
  FlushDenormals() { _mm_setcsr(saved_ | kFlushResults | kFlushOperands); }
  ~FlushDenormals() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned kFlushResults = 1 << 15, kFlushOperands = 1 << 6;
  const unsigned saved_ = _mm_getcsr();
#endif
};

// Calls task(0) to task(tasks - 1), which must not throw. The team always has torch's size, since
// OpenMP ends and starts threads whenever that changes.
template <class Task>
void parallel(Index tasks, [[maybe_unused]] Index threads, Task task) {
#pragma omp parallel for schedule(static, 1) num_threads(threads) if (tasks > 1)
  for (Index index = 0; index < tasks; ++index) {
    [[maybe_unused]] const FlushDenormals flush;
    task(index);
  }
}

// Into how many tasks to divide `items`, of about `cost` multiply-adds each.
inline Index task_count(Index items, Index cost, Index threads) {
  constexpr Index kWorthATask = 1 << 17;
  return std::max<Index>(1, std::min({threads, items, items * cost / kWorthATask}));
}

// Calls body(item) for each item, a run of them to a thread.
template <class Body>
void parallel_for(Index items, Index cost, Index threads, Body body) {
  const Index tasks = task_count(items, cost, threads);
  parallel(tasks, threads, [&](Index task) {
    const Index end = items * (task + 1) / tasks;
    for (Index item = items * task / tasks; item < end; ++item) body(item);
  });
}

// An uninitialised matrix whose rows start on cache lines, so threads share none.
class Scratch {
 public:
  Scratch(Index rows, Index columns)
      : lines_per_row_(ceil_div(columns, kLineFloats)),
        lines_(new Line[std::max<Index>(1, rows * lines_per_row_)]) {}

  operator Matrix() const {
    return {reinterpret_cast<float*>(lines_.get()), lines_per_row_ * kLineFloats};
  }
  float* operator[](Index row) const { return Matrix(*this)[row]; }

 private:
  struct alignas(kLineFloats * sizeof(float)) Line {
    float values[kLineFloats];
  };
  Index lines_per_row_;
  std::unique_ptr<Line[]> lines_;
};

}  // namespace monkeyrun
