// Parts of the tree of math/combiners.h: within a thread, and within a warp.
#pragma once

#include "backends/cuda/device/exact.h"
#include "backends/cuda/device/work.h"
#include "lastbit/math/combiners.h"

namespace lastbit::cuda {

// An output that is the total of its row.
template <class X, class ItsCombiner>
struct Reduced : X {
  using Combiner = ItsCombiner;
};

template <class Combiner, class T>
LASTBIT_FN lanes::Scalar<T> nothing() {
  return Combiner::template identity<T>();
}

// Of term(first) to term(first + kCount - 1).
template <class Combiner, int kCount, class Term>
LASTBIT_FN auto in_pairs(Term term, int first = 0) {
  if constexpr (kCount == 1) {
    return term(first);
  } else {
    return Combiner::apply(in_pairs<Combiner, kCount / 2>(term, first),
                           in_pairs<Combiner, kCount / 2>(term, first + kCount / 2));
  }
}

// Combines the values of the threads of a warp whose numbers differ only in the bits from `low` up
// to below `high`, both powers of two. All of those get the result.
template <class Combiner, class T, int kCount>
LASTBIT_FN void across_lanes(lanes::Scalar<T> (&values)[kCount], u32 low, u32 high) {
#pragma unroll
  for (u32 bit = 1; bit < kWarp; bit *= 2) {
    if (bit < low || bit >= high) continue;
#pragma unroll
    for (auto& value : values)
      value =
          Combiner::apply(value, lanes::Scalar<T>(T(__shfl_xor_sync(kWholeWarp, value.v, bit))));
  }
}

}  // namespace lastbit::cuda
