// The innermost loop of every matrix product.
#pragma once

#include "matrix.h"
#include "pack.h"

namespace monkeyrun {

// A tile's sums fill three quarters of the registers: 12 of 16, or 24 of AVX-512's 32.
constexpr Index kTileRows = 6;
constexpr Index kPanelVectors = kLanes == 16 ? 4 : 2;
constexpr Index kPanelWidth = kPanelVectors * kLanes;

// A right factor as consecutive panels (depth, kPanelWidth).
struct Panels {
  const float* data;
  Index depth, columns;

  // While these are read, other floats come into the cache: `pace` of them per row of a panel.
  const float* upcoming = data;
  Index pace = 0;

  Panels slice(Index first, Index count) const {
    return {data + first * depth, depth, std::min(count, columns - first),
            upcoming + first / kPanelWidth * depth * pace, pace};
  }

  // The same panels, fetching one of `parts` parts of `next`.
  Panels fetching(Panels next, Index part, Index parts) const {
    const Index share = ceil_div(kPanelWidth, parts), size = next.depth * next.columns;
    const Index needed = ceil_div(columns, kPanelWidth) * depth * share;
    if (needed > size) return *this;
    return {data, depth, columns, next.data + std::min(part * size / parts, size - needed), share};
  }
};

// Where a product goes: to = base + product. The base may be absent, a bias, or `to` itself.
struct Target {
  Matrix to, base;

  Target from(Index row, Index column) const {
    return {to.from(row, column), base.from(row, column)};
  }
};

// kRows rows times the first kCount panels, summed in registers.
template <Index kRows, Index kCount>
ALWAYS_INLINE void multiply_tile(Factor left, Panels right, Target target) {
  constexpr Index kVectors = kCount * kPanelVectors;
  const Index panel_size = right.depth * kPanelWidth;
  for (Index i = 0; i < kRows; ++i) prefetch(target.to[i], kVectors * kLanes);
  Vec sums[kRows][kVectors] = {};
#pragma GCC unroll 4
  for (Index k = 0; k < right.depth; ++k) {
    __builtin_prefetch(right.upcoming + k * right.pace, 0, 2);
#pragma GCC unroll 8
    for (Index i = 0; i < kRows; ++i) {
      const Vec x = splat(*left.from(i, k).data);
#pragma GCC unroll 8
      for (Index v = 0; v < kVectors; ++v) {
        const float* panel = right.data + v / kPanelVectors * panel_size;
        sums[i][v] += x * load(panel + k * kPanelWidth + v % kPanelVectors * kLanes);
      }
    }
  }
#pragma GCC unroll 8
  for (Index i = 0; i < kRows; ++i) {
#pragma GCC unroll 8
    for (Index v = 0; v < kVectors; ++v) {
      const Place<false> at{i, v * kLanes, kLanes};
      at.set(target.to, sums[i][v] + at(target.base, 0));
    }
  }
}

// kRows rows times all the panels. Few rows take two panels at once: otherwise they would have
// too few sums to keep the multipliers busy.
template <Index kRows>
void multiply_strip(Factor left, Panels right, Target target) {
  constexpr Index kCount = 2 * kRows <= kTileRows ? 2 : 1, kWidth = kCount * kPanelWidth;
  Index column = 0;
  for (; column + kWidth <= right.columns; column += kWidth) {
    multiply_tile<kRows, kCount>(left, right.slice(column, kWidth), target.from(0, column));
  }
  for (; column < right.columns; column += kPanelWidth) {
    float whole[kRows * kPanelWidth];
    const Matrix sums{whole, kPanelWidth};
    const Panels last = right.slice(column, kPanelWidth);
    const Target edge = target.from(0, column);
    multiply_tile<kRows, 1>(left, last, {sums, {}});
    over(kRows, last.columns, [=](auto at) { at.set(edge.to, at(sums) + at(edge.base, 0)); });
  }
}

// The same for the first `rows` rows, or kTileRows if there are more.
template <Index kRows = kTileRows>
void multiply_rows(Index rows, Factor left, Panels right, Target target) {
  if (rows >= kRows) return multiply_strip<kRows>(left, right, target);
  if constexpr (kRows > 1) multiply_rows<kRows - 1>(rows, left, right, target);
}

}  // namespace monkeyrun
