// A scatter of many terms, in which a warp searches the positions together.
#pragma once

#include "backends/cuda/device/indexed.h"
#include "backends/cuda/device/interface.h"

namespace lastbit::cuda {

// A warp has `span` targets along the axis, in up to 32 columns that share their positions. Its
// lanes read 32 positions at once, and then add the terms that fall in the span, in order, each
// lane to its own column. A run of terms for one target is added in a register.
template <class T, bool kAligned>
__device__ void warp_scatter(const IndexedArguments& arguments, i64 thread) {
  constexpr int kLoads = 8;  // in flight
  const IndexedArguments::Dimension columns = arguments.columns;
  const IndexedArguments::Strides along = arguments.terms.strides;
  const int lane = static_cast<int>(thread % kWarp);
  const i64 chunks = (columns.extent + kWarp - 1) / kWarp;
  const i64 column = thread / kWarp % chunks * kWarp + lane;
  i64 span = thread / kWarp / chunks;
  const IndexedArguments::Strides offsets = offsets_of(arguments, span);
  const i64 first = span * arguments.span;
  const i64 end =
      first + arguments.span < arguments.extent ? first + arguments.span : arguments.extent;
  const auto term = [&](i64 k, i64 own) {
    return load_element<T, kAligned>(arguments.source + offsets.source + k * along.source +
                                     own * columns.strides.source);
  };

  T* target = nullptr;
  T total = 0;
  for (i64 base = 0; base < arguments.terms.extent; base += kLoads * kWarp) {
    i64 positions[kLoads];
#pragma unroll
    for (int load = 0; load < kLoads; ++load) {
      const i64 k = base + load * kWarp + lane;
      positions[load] =
          k < arguments.terms.extent
              ? position_at<kAligned>(arguments, offsets.positions + k * along.positions)
              : -1;
    }
#pragma unroll
    for (int load = 0; load < kLoads; ++load) {
      const bool is_own = positions[load] >= first && positions[load] < end;
      // With one column, the lanes also read the terms together.
      const T alone = is_own && columns.extent == 1 ? term(base + load * kWarp + lane, 0) : 0;
      for (u32 left = __ballot_sync(kWholeWarp, is_own); left != 0; left &= left - 1) {
        const int from = __ffs(static_cast<int>(left)) - 1;
        const i64 position = __shfl_sync(kWholeWarp, positions[load], from);
        const T shared = __shfl_sync(kWholeWarp, alone, from);
        if (column >= columns.extent) continue;
        const T next = columns.extent == 1 ? shared : term(base + load * kWarp + from, column);
        T* const place =
            reinterpret_cast<T*>(arguments.target + offsets.target + position * arguments.step +
                                 column * columns.strides.target);
        if (place != target) {
          if (target != nullptr) *target = total;
          target = place;
          total = *place;
        }
        total += next;
      }
    }
  }
  if (target != nullptr) *target = total;
}

}  // namespace lastbit::cuda
