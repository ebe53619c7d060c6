// Copies a product's factors into the order in which its innermost loop reads them.
#pragma once

#include <algorithm>
#include <cstring>

#include "vector.h"

namespace monkeyrun {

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

// The three ways to lay a factor out as panels (depth, kWidth). The first two take whole panels of
// a factor whose indices, or whose depths, are adjacent in memory.
template <Index kWidth>
void pack_by_copy(Factor factor, Index count, Index depth, float* panels) {
  constexpr Index kAhead = 8;  // the processor does not foresee such long strides
  for (Index k = 0; k < depth; ++k) {
    if (k + kAhead < depth) prefetch(factor.from(0, k + kAhead).data, count);
    for (Index i = 0; i < count; i += kWidth) {
      std::memcpy(panels + i * depth + k * kWidth, factor.from(i, k).data, kWidth * sizeof(float));
    }
  }
}

template <Index kWidth>
void pack_by_transposition(Factor factor, Index count, Index depth, float* panels) {
  for (Index i = 0; i < count; i += 4) {
    float* column = panels + i / kWidth * kWidth * depth + i % kWidth;
    for (Index next = i + 4; next < std::min(count, i + 8); ++next)
      prefetch(factor.from(next, 0).data, depth);
    for (Index k = 0; k < depth; k += 4) {
      const Index first = std::min(k, depth - 4);  // the last block may overlap the one before
      transpose_block(factor.from(i, first).data, factor.stride, column + first * kWidth, kWidth);
    }
  }
}

template <Index kWidth>
void pack_by_element(Factor factor, Index count, Index depth, float* panel) {
  for (Index k = 0; k < depth; ++k) {
    for (Index i = 0; i < kWidth; ++i)
      panel[k * kWidth + i] = i < count ? *factor.from(i, k).data : 0;
  }
}

// Lays `count` indices of a factor out as consecutive panels, the last filled up with zeros.
template <Index kWidth>
void pack(Factor factor, Index count, Index depth, float* panels) {
  const bool transposable = factor.depth_stride == 1 && depth >= 4 && kWidth % 4 == 0;
  const Index whole = factor.stride == 1 || transposable ? count / kWidth * kWidth : 0;
  if (factor.stride == 1) {
    pack_by_copy<kWidth>(factor, whole, depth, panels);
  } else {
    pack_by_transposition<kWidth>(factor, whole, depth, panels);
  }
  for (Index i = whole; i < count; i += kWidth) {
    pack_by_element<kWidth>(factor.from(i, 0), count - i, depth, panels + i * depth);
  }
}

}  // namespace monkeyrun
