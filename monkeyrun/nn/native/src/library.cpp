// The C interface. Python has checked every shape, and structs.py mirrors the arguments.
#include <new>

#include "decoder.h"
#include "dropout.h"
#include "layer.h"

using namespace monkeyrun;

#define EXPORT extern "C" __attribute__((visibility("default")))

// A kernel takes a struct and a number of threads. It returns whether there was enough memory.
#define KERNEL(name, Arguments, call)                     \
  EXPORT bool name(const Arguments& job, Index threads) { \
    try {                                                 \
      call;                                               \
      return true;                                        \
    } catch (const std::bad_alloc&) {                     \
      return false;                                       \
    }                                                     \
  }

KERNEL(product, Product, multiply(job, threads))
KERNEL(layer_forward, Layer, run_layer(job, Pass::kForward, threads))
KERNEL(layer_backward, Layer, run_layer(job, Pass::kBackward, threads))
KERNEL(attention_forward, Attention, job.forward(threads))
KERNEL(attention_backward, Attention, job.backward(threads))
KERNEL(decoder_forward, DecoderTape, run_decoder(job, Pass::kForward, threads))
KERNEL(decoder_backward, DecoderTape, run_decoder(job, Pass::kBackward, threads))
KERNEL(cross_entropy_rows, CrossEntropy, cross_entropy(job, threads))
KERNEL(dropout_mask, DropoutMask, draw_mask(job, threads))

EXPORT Index source_hash() { return SOURCE_HASH; }

// Whether `product` should stand in for torch's, whose MKL is tuned for Intel's processors only.
EXPORT bool product_is_faster() {
#ifdef __AVX2__
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}
