// Dropout masks. An element is a hash of the seed and its index, so neither the number of threads
// nor the instruction set changes it.
#pragma once

#include "parallel.h"

namespace monkeyrun {

struct DropoutMask {
  Matrix mask;  // one row
  Index size, seed;
  double rate;
};

// MurmurHash3's finaliser: each input bit flips each output bit about half the time.
ALWAYS_INLINE Bits scramble(Bits x) {
  x = (x ^ (x >> 16)) * 0x85ebca6bu;
  x = (x ^ (x >> 13)) * 0xc2b2ae35u;
  return x ^ (x >> 16);
}

inline void draw_mask(const DropoutMask& job, Index threads) {
  constexpr Index kChunk = 4096;
  const Bits low = scramble(Bits{} + static_cast<std::uint32_t>(job.seed));
  const Bits high = scramble(low + static_cast<std::uint32_t>(job.seed >> 32));
  const auto threshold = static_cast<std::uint32_t>(job.rate * 0x1p32);
  const Vec kept = splat(static_cast<float>(1 / (1 - job.rate)));
  Bits lanes;
  for (Index i = 0; i < kLanes; ++i) lanes[i] = i;
  parallel_for(ceil_div(job.size, kChunk), 16 * kChunk, threads, [&](Index chunk) {
    const Index first = chunk * kChunk;
    const Matrix mask = job.mask.from(0, first);
    along(std::min(kChunk, job.size - first), [=](auto at) {
      const Bits index = lanes + static_cast<std::uint32_t>(first + at.column);
      at.set(mask, scramble(scramble(index + low) ^ high) < threshold ? Vec{} : kept);
    });
  });
}

}  // namespace monkeyrun
