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

template <class T>
LASTBIT_FN lanes::Scalar<T> from_lane(lanes::Scalar<T> x, u32 lane) {
  return T(__shfl_sync(kWholeWarp, x.v, lane));
}

// From the lane whose number differs in `bit`.
template <class T>
LASTBIT_FN lanes::Scalar<T> from_partner(lanes::Scalar<T> x, u32 bit) {
  return T(__shfl_xor_sync(kWholeWarp, x.v, bit));
}

// Combines the values of the threads of a warp whose numbers differ only in the bits from `low` up
// to below `high`, both powers of two. All of those get the result.
template <class Combiner, class T, int kCount>
LASTBIT_FN void across_lanes(lanes::Scalar<T> (&values)[kCount], u32 low, u32 high) {
#pragma unroll
  for (u32 bit = 1; bit < kWarp; bit *= 2) {
    if (bit < low || bit >= high) continue;
#pragma unroll
    for (auto& value : values) value = Combiner::apply(value, from_partner(value, bit));
  }
}

// The tree over the warp's values, in the order value(0) of each lane, value(1) of each, and so on.
// While a lane has several, it gives half of them to its partner, and so shuffles half as many.
template <class Combiner, int kCount, class T>
LASTBIT_FN lanes::Scalar<T> across_warp(const lanes::Scalar<T> (&values)[kCount], u32 bit = 1) {
  if constexpr (kCount == 1) {
    lanes::Scalar<T> own[] = {values[0]};
    across_lanes<Combiner>(own, bit, kWarp);
    across_lanes<Combiner>(own, 1, bit);  // these bits of a lane now tell which value it has
    return own[0];
  } else {
    const lanes::Flag keeps_odd{(threadIdx.x & bit) != 0};
    lanes::Scalar<T> halved[kCount / 2];
#pragma unroll
    for (int k = 0; k < kCount / 2; ++k) {
      const auto given = select(keeps_odd, values[2 * k], values[2 * k + 1]);
      halved[k] = Combiner::apply(select(keeps_odd, values[2 * k + 1], values[2 * k]),
                                  from_partner(given, bit));
    }
    return across_warp<Combiner>(halved, 2 * bit);
  }
}

}  // namespace lastbit::cuda
