// Vectors as wide as the instruction set's registers, and the functions of them that cells need.
#pragma once

#include <cstdint>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#define ALWAYS_INLINE inline __attribute__((always_inline))

namespace monkeyrun {

using Index = std::int64_t;

constexpr Index kLineFloats = 16;  // in a cache line
constexpr Index kLanes = LANES;
using Vec = float __attribute__((vector_size(kLanes * sizeof(float))));
using Bits = std::uint32_t __attribute__((vector_size(sizeof(Vec))));
typedef float Quad __attribute__((vector_size(4 * sizeof(float)), aligned(alignof(float))));
typedef Vec UnalignedVec __attribute__((aligned(alignof(float))));

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

ALWAYS_INLINE Vec splat(float x) { return x - Vec{}; }
ALWAYS_INLINE Vec load(const float* from) { return *reinterpret_cast<const UnalignedVec*>(from); }
ALWAYS_INLINE void store(float* to, Vec x) { *reinterpret_cast<UnalignedVec*>(to) = x; }

ALWAYS_INLINE void prefetch(const float* first, Index count) {
  for (Index i = 0; i < count; i += kLineFloats) __builtin_prefetch(first + i);
}

// Both keep a NaN in x, so that a run that has diverged shows it.
#if defined(__AVX2__) && LANES == 8  // GCC would make a comparison and a slow blend of each
ALWAYS_INLINE Vec at_most(Vec x, Vec limit) { return _mm256_min_ps(limit, x); }
ALWAYS_INLINE Vec at_least(Vec x, Vec limit) { return _mm256_max_ps(limit, x); }
#else
ALWAYS_INLINE Vec at_most(Vec x, Vec limit) { return limit < x ? limit : x; }
ALWAYS_INLINE Vec at_least(Vec x, Vec limit) { return x < limit ? limit : x; }
#endif

ALWAYS_INLINE Vec clamp(Vec x, float limit) {
  return at_least(at_most(x, splat(limit)), splat(-limit));
}

ALWAYS_INLINE Vec mix(Vec a, Vec b, Vec share_of_b) { return a + share_of_b * (b - a); }

ALWAYS_INLINE float sum(Vec x) {
  Quad total{x[0], x[1], x[2], x[3]};
  for (Index i = 4; i < kLanes; i += 4) total += Quad{x[i], x[i + 1], x[i + 2], x[i + 3]};
  total += Quad{total[2], total[3], total[2], total[3]};
  return total[0] + total[1];
}

inline float largest(Vec x) {
  float result = x[0];
  for (Index i = 1; i < kLanes; ++i) result = result < x[i] ? x[i] : result;
  return result;
}

// A minimax rational fit on [0, 9]. Unlike a formula in exp, it keeps its relative error near 0.
// The fit passes 1 before x = 10, so the result saturates exactly and its slope there is zero.
ALWAYS_INLINE Vec tanh(Vec x) {
  x = clamp(x, 10);
  const Vec s = x * x;
  const Vec p = ((1.341982317e-8f * s + 2.066126341e-5f) * s + 3.498996125e-3f) * s + 0.1338398031f;
  const Vec q = ((7.804729869e-7f * s + 3.291038454e-4f) * s + 2.589020655e-2f) * s + 0.4671730179f;
  return clamp(x * (p * s + 1) / (q * s + 1), 1);
}

ALWAYS_INLINE Vec sigmoid(Vec x) { return 0.5f + 0.5f * tanh(0.5f * x); }

// The derivatives, from the functions' values.
ALWAYS_INLINE Vec tanh_slope(Vec y) { return 1 - y * y; }
ALWAYS_INLINE Vec sigmoid_slope(Vec y) { return y - y * y; }

// exp(x) for x <= 0, as 2^n exp(r) with a small r. Results too small to matter to a softmax are
// zero, which keeps denormals out of the products that follow.
ALWAYS_INLINE Vec exp_nonpositive(Vec x) {
  constexpr float kLog2E = 1.44269504f, kLn2High = 0.693359375f, kLn2Low = -2.12194440e-4f;
  constexpr float kRounder = 0x1.8p23f + 127;  // leaves n plus the exponent's bias in the low bits
  constexpr float kNegligible = -64;
  const Vec rounded = x * kLog2E + kRounder;
  const Vec n = rounded - kRounder;
  const Vec r = x - n * kLn2High - n * kLn2Low;
  const Vec tail = ((r * (1.f / 720) + 1.f / 120) * r + 1.f / 24) * r + 1.f / 6;
  const Vec series = ((tail * r + 0.5f) * r + 1) * r + 1;
  const Vec power = reinterpret_cast<Vec>(reinterpret_cast<Bits>(rounded) << 23);
  return x < kNegligible ? Vec{} : series * power;
}

}  // namespace monkeyrun
