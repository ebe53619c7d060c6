// The innermost loop of every matrix product, and the packed form in which it reads its operand.
#pragma once

#include <algorithm>
#include <cstring>

#include "matrix.h"

namespace monkeyrun {

// A tile's sums fill three quarters of the registers: 12 of 16, or 24 of AVX-512's 32.
constexpr Index kTileRows = 6;
constexpr Index kPanelVectors = kLanes == 16 ? 4 : 2;
constexpr Index kPanelWidth = kPanelVectors * kLanes;

// A product's factor, by its own index (the left one's row, the right one's column) and by the
// depth, which is the index summed over.
struct Factor {
  const float* data;
  Index stride, depth_stride;

  Factor from(Index index, Index depth) const {
    return {data + index * stride + depth * depth_stride, stride, depth_stride};
  }
};

// Copies a 4 by 4 block, transposed. Compilers make eight shuffles of this.
ALWAYS_INLINE void transpose_block(const float* from, Index stride, float* to, Index to_stride) {
  typedef float Quad __attribute__((vector_size(4 * sizeof(float)), aligned(alignof(float))));
  const auto low = [](Quad a, Quad b) { return Quad{a[0], b[0], a[1], b[1]}; };
  const auto high = [](Quad a, Quad b) { return Quad{a[2], b[2], a[3], b[3]}; };
  const auto in = [=](Index i) -> Quad {
    return *reinterpret_cast<const Quad*>(from + i * stride);
  };
  const auto out = [=](Index i, Quad x) { *reinterpret_cast<Quad*>(to + i * to_stride) = x; };
  const Quad a = low(in(0), in(2)), b = low(in(1), in(3));
  const Quad c = high(in(0), in(2)), d = high(in(1), in(3));
  out(0, low(a, b));
  out(1, high(a, b));
  out(2, low(c, d));
  out(3, high(c, d));
}

// Lays `count` indices of a factor out as a panel (depth, kWidth), filled up with zeros.
template <Index kWidth>
void pack_panel(Factor factor, Index count, Index depth, float* panel) {
  Index k = 0;
  if (count >= kWidth && factor.stride == 1) {
    for (; k < depth; ++k) {
      std::memcpy(panel + k * kWidth, factor.from(0, k).data, kWidth * sizeof(float));
    }
  } else if (count >= kWidth && factor.depth_stride == 1 && kWidth % 4 == 0) {
    for (; k + 4 <= depth; k += 4) {
      for (Index i = 0; i < kWidth; i += 4) {
        transpose_block(factor.from(i, k).data, factor.stride, panel + k * kWidth + i, kWidth);
      }
    }
  }
  for (; k < depth; ++k) {
    for (Index i = 0; i < kWidth; ++i)
      panel[k * kWidth + i] = i < count ? *factor.from(i, k).data : 0;
  }
}

// A right factor as consecutive panels (depth, kPanelWidth).
struct Panels {
  const float* data;
  Index depth, columns;

  Panels slice(Index first, Index count) const {
    return {data + first * depth, depth, std::min(count, columns - first)};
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
  Vec sums[kRows][kVectors] = {};
#pragma GCC unroll 4
  for (Index k = 0; k < right.depth; ++k) {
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
