// Views of the caller's tensors, and element-wise loops over them.
#pragma once

#include "vector.h"

namespace monkeyrun {

// Rows of consecutive floats. A stride of 0 repeats one row; an absent matrix has no data.
struct Matrix {
  float* data;
  Index stride;

  explicit operator bool() const { return data != nullptr; }
  float* operator[](Index row) const { return data + row * stride; }
  Matrix from(Index row, Index column) const {
    return data ? Matrix{data + row * stride + column, stride} : Matrix{};
  }
  Matrix every(Index step) const { return {data, stride * step}; }
};

// The place of one vector in equally shaped matrices. Only a row's last place can be partial.
template <bool kPartial>
struct Place {
  Index row, column, count;

  ALWAYS_INLINE Vec operator()(Matrix matrix) const {
    const float* from = matrix[row] + column;
    if constexpr (!kPartial) return load(from);
    Vec x{};
    for (Index i = 0; i < count; ++i) x[i] = from[i];
    return x;
  }

  ALWAYS_INLINE Vec operator()(Matrix optional, float otherwise) const {
    return optional ? (*this)(optional) : splat(otherwise);
  }

  ALWAYS_INLINE void set(Matrix matrix, Vec x) const {
    float* to = matrix[row] + column;
    if constexpr (!kPartial) return store(to, x);
    for (Index i = 0; i < count; ++i) to[i] = x[i];
  }

  ALWAYS_INLINE void add(Matrix matrix, Vec x) const { set(matrix, (*this)(matrix) + x); }

  // For reductions: x, with `neutral` in the lanes past the row's end.
  ALWAYS_INLINE Vec within(Vec x, float neutral) const {
    if constexpr (kPartial) {
      for (Index i = count; i < kLanes; ++i) x[i] = neutral;
    }
    return x;
  }
};

// Calls body(place) along a matrix's first row.
template <class Body>
__attribute__((flatten)) inline void along(Index columns, Body body, Index row = 0) {
  Index column = 0;
  for (; column + kLanes <= columns; column += kLanes) body(Place<false>{row, column, kLanes});
  if (column < columns) body(Place<true>{row, column, columns - column});
}

// Calls body(place) all over a matrix.
template <class Body>
inline void over(Index rows, Index columns, Body body) {
  for (Index row = 0; row < rows; ++row) along(columns, body, row);
}

// The sum of term(place) along a row.
template <class Term>
inline float sum_along(Index columns, Term term) {
  Vec total{};
  along(columns, [&](auto at) { total += at.within(term(at), 0); });
  return sum(total);
}

// to = from * mask, where an absent mask is all ones.
inline void copy(Index rows, Index columns, Matrix from, Matrix to, Matrix mask = {}) {
  over(rows, columns, [=](auto at) { at.set(to, at(from) * at(mask, 1)); });
}

inline void clear(Index rows, Index columns, Matrix matrix) {
  over(rows, columns, [=](auto at) { at.set(matrix, Vec{}); });
}

}  // namespace monkeyrun
