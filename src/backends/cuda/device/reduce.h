// The walks of kernels that only reduce their rows. A block takes an aligned run of 2^n terms,
// which is a subtree: first within each thread, then within each warp, then across the warps.
#pragma once

#include "backends/cuda/device/tree.h"

namespace lastbit::cuda {

template <class X, class K>
LASTBIT_FN auto term(Work<K>& work, int pack, int k) {
  using T = typename X::Type;
  if (!work.places[pack].has(k)) return nothing<typename X::Combiner, T>();
  return lanes::as<T>(lanes::Scalar(work.template of<X>().get(pack, k)));
}

template <int kCount>
LASTBIT_FN auto& exchange() {
  __shared__ u64 words[kCount][kBlock];
  return words;
}

// Combines the values of the threads whose numbers differ only in the bits from `low` up to below
// `high`, both powers of two. The first of those threads gets the result.
template <class Combiner, class T, int kCount>
LASTBIT_FN void across_threads(lanes::Scalar<T> (&values)[kCount], u32 low, u32 high) {
  across_lanes<Combiner>(values, low, high);
  const u32 gap = low < kWarp ? kWarp : low;
  if (gap >= high) return;
  auto& words = exchange<kCount>();
  const auto cell = [&](int k, u32 thread) -> T& { return reinterpret_cast<T*>(words[k])[thread]; };
#pragma unroll
  for (int k = 0; k < kCount; ++k) cell(k, threadIdx.x) = values[k].v;
  __syncthreads();
  if ((threadIdx.x & (high - low)) == 0) {
#pragma unroll
    for (int k = 0; k < kCount; ++k) {
      values[k] = in_pairs<Combiner, kBlock / kWarp>([&](int warp) -> lanes::Scalar<T> {
        return warp * gap < high ? cell(k, threadIdx.x + warp * gap) : nothing<Combiner, T>();
      });
    }
  }
  __syncthreads();
}

// A thread takes `depth` neighbouring packs of one row.
template <class K>
LASTBIT_FN void inner_reduce(const typename K::Arguments& arguments) {
  constexpr int kWidth = K::kForm.width;
  constexpr int kDepth = K::kForm.depth;
  const Space<K> space{arguments};
  for_each_thread(space, [&](auto thread) {
    const auto spot = space.spot(thread);
    Work<K> work(space);
    work.run([&](int k) { return space.place(spot.down, spot.across * kDepth + k); });
    const u32 across = 1U << u32(arguments.grid.lane_bits);
    K::Operands::template each<Role::total>([&]<class X>(X) {
      lanes::Scalar<typename X::Type> total[] = {in_pairs<typename X::Combiner, kDepth * kWidth>(
          [&](int k) { return term<X>(work, k / kWidth, k % kWidth); })};
      across_threads<typename X::Combiner>(total, 1, across);
      if ((threadIdx.x & (across - 1)) != 0 || work.places[0].is_empty()) return;
      char* first = space.template address<X>(space.place(spot.down, 0), 0);
      const i64 skip = spot.block_across * arguments.arrays[X::kSlot].chunk_stride;
      Work<K>::template store_element<X>(first + skip, lanes::as<typename X::Word>(total[0]).v);
    });
  });
}

// Combines 2^n values in pairs as they come, like a binary counter: a level holds a finished
// subtree.
template <class T, int kWidth>
struct Counter {
  template <class Combiner, class Value>
  LASTBIT_FN void push(u32 step, Value value) {
#pragma unroll
    for (int k = 0; k < kWidth; ++k) total[k] = value(k);
    carry<Combiner, 0>(step);
  }

  template <class Combiner, int kLevel>
  LASTBIT_FN void carry(u32 step) {
    if constexpr (kLevel < kCounterLevels) {
      const bool is_full = (step >> kLevel & 1) != 0;
#pragma unroll
      for (int k = 0; k < kWidth; ++k) {
        if (is_full) total[k] = Combiner::apply(levels[kLevel][k], total[k]);
        levels[kLevel][k] = total[k];
      }
      if (is_full) carry<Combiner, kLevel + 1>(step);
    }
  }

  lanes::Scalar<T> total[kWidth];
  lanes::Scalar<T> levels[kCounterLevels][kWidth];
};

template <class K>
struct Counters {
  template <class X>
  struct Of : Counter<typename X::Type, X::kRole == Role::total ? K::kForm.width : 1> {};
};

// A thread takes one pack from each of `steps` times `depth` neighbouring rows.
template <class K>
LASTBIT_FN void outer_reduce(const typename K::Arguments& arguments) {
  constexpr int kWidth = K::kForm.width;
  constexpr int kDepth = K::kForm.depth;
  const Space<K> space{arguments};
  for_each_thread(space, [&](auto thread) {
    const auto spot = space.spot(thread);
    const u32 steps = arguments.grid.steps;
    typename K::Operands::template Slots<Counters<K>::template Of> counters;
    Work<K> work(space);
#pragma unroll 1
    for (u32 step = 0; step < steps; ++step) {
      work.run(
          [&](int k) { return space.place((spot.down * steps + step) * kDepth + k, spot.across); });
      K::Operands::template each<Role::total>([&]<class X>(X) {
        typename Counters<K>::template Of<X>& counter = counters;
        counter.template push<typename X::Combiner>(step, [&](int k) {
          return in_pairs<typename X::Combiner, kDepth>(
              [&](int pack) { return term<X>(work, pack, k); });
        });
      });
    }
    const u32 across = 1U << u32(arguments.grid.lane_bits);
    K::Operands::template each<Role::total>([&]<class X>(X x) {
      typename Counters<K>::template Of<X>& counter = counters;
      across_threads<typename X::Combiner>(counter.total, across, kBlock);
      if (threadIdx.x >= across) return;
      Pack<typename X::Word, kWidth> totals;
#pragma unroll
      for (int k = 0; k < kWidth; ++k) {
        totals.set(k, lanes::as<typename X::Word>(counter.total[k]).v);
      }
      const i64 skip = spot.block_down * arguments.arrays[X::kSlot].chunk_stride;
      work.store_pack(x, space.place(0, spot.across), totals, skip);
    });
  });
}

}  // namespace lastbit::cuda
