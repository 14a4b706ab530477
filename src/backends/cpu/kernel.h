// The form of a compiled loop.
#pragma once

#include "lastbit/dtype.h"
#include "lastbit/rule.h"

namespace lastbit::cpu {

// Kernels have no code for tails: they may read and write on to the next multiple of this many
// elements. So a tail goes through a buffer, and runs the same instructions as the body.
inline constexpr i64 kGroup = 32;

// Contiguous elements, or with `step` 0 a group of equal ones that stands for any number.
struct Stream {
  char* data;
  i64 step;  // bytes per element
};

// The step of a draw's positions when they count up. `data` is then the first one, not an address.
inline constexpr i64 kCounting = 1;

// Of one Kernel, its outputs included.
inline constexpr int kMostStreams = 32;

// Outputs after the first follow the inputs in `in`. An output may be one of the inputs, but not
// overlap one in any other way.
using Kernel = void (*)(char* out, const Stream* in, i64 count);

// By the dtype of the last argument; null where there is none.
struct OpKernels {
  Kernel by_dtype[kDTypeCount];
};

}  // namespace lastbit::cpu
