// The walks of kernels with sums. A block adds an aligned run of 2^n terms, which is a subtree of
// the Program's tree: first within each thread, then within each warp, then across the warps.
// Terms past the end count as -0, which changes no bit of what it is added to.
#pragma once

#include "cuda/device/work.h"

namespace lastbit::cuda {

template <class T>
LASTBIT_FN lanes::Scalar<T> no_term() {
  return -T{0};
}

// term(first) + ... + term(first + kCount - 1), in pairs.
template <int kCount, class Term>
LASTBIT_FN auto add_pairs(Term term, int first = 0) {
  if constexpr (kCount == 1) {
    return term(first);
  } else {
    return add_pairs<kCount / 2>(term, first) + add_pairs<kCount / 2>(term, first + kCount / 2);
  }
}

template <class X, class K>
LASTBIT_FN auto term(Work<K>& work, int pack, int k) {
  using T = typename X::Type;
  if (!work.places[pack].has(k)) return no_term<T>();
  return lanes::as<T>(lanes::Scalar(work.template of<X>().get(pack, k)));
}

template <int kCount>
LASTBIT_FN auto& exchange() {
  __shared__ u64 words[kCount][kBlock];
  return words;
}

// Adds the values of the threads whose numbers differ only in the bits from `low` up to below
// `high`, both powers of two. The first of those threads gets the result.
template <class T, int kCount>
LASTBIT_FN void add_threads(lanes::Scalar<T> (&values)[kCount], u32 low, u32 high) {
#pragma unroll
  for (u32 bit = 1; bit < kWarp; bit *= 2) {
    if (bit < low || bit >= high) continue;
#pragma unroll
    for (auto& value : values) value = value + __shfl_xor_sync(kWholeWarp, value.v, bit);
  }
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
      values[k] = add_pairs<kBlock / kWarp>([&](int warp) -> lanes::Scalar<T> {
        return warp * gap < high ? cell(k, threadIdx.x + warp * gap) : no_term<T>();
      });
    }
  }
  __syncthreads();
}

// A thread takes `depth` neighbouring packs of one row.
template <class K>
LASTBIT_FN void inner_sum(const typename K::Arguments& arguments) {
  constexpr int kWidth = K::kForm.width;
  constexpr int kDepth = K::kForm.depth;
  const Space<K> space{arguments};
  for_each_thread(space, [&](auto thread) {
    const auto spot = space.spot(thread);
    Work<K> work(space);
    work.run([&](int k) { return space.place(spot.down, spot.across * kDepth + k); });
    const u32 across = 1U << u32(arguments.grid.lane_bits);
    K::Operands::template each<Role::sum>([&]<class X>(X) {
      lanes::Scalar<typename X::Type> total[] = {
          add_pairs<kDepth * kWidth>([&](int k) { return term<X>(work, k / kWidth, k % kWidth); })};
      add_threads(total, 1, across);
      if ((threadIdx.x & (across - 1)) != 0 || work.places[0].is_empty()) return;
      char* first = space.template address<X>(space.place(spot.down, 0), 0);
      const i64 skip = spot.block_across * arguments.arrays[X::kSlot].chunk_stride;
      Work<K>::template store_element<X>(first + skip, lanes::as<typename X::Word>(total[0]).v);
    });
  });
}

// Adds 2^n values in pairs as they come, like a binary counter: a level holds a finished subtree.
template <class T, int kWidth>
struct Counter {
  template <class Value>
  LASTBIT_FN void push(u32 step, Value value) {
#pragma unroll
    for (int k = 0; k < kWidth; ++k) total[k] = value(k);
    carry<0>(step);
  }

  template <int kLevel>
  LASTBIT_FN void carry(u32 step) {
    if constexpr (kLevel < kSumLevels) {
      const bool is_full = (step >> kLevel & 1) != 0;
#pragma unroll
      for (int k = 0; k < kWidth; ++k) {
        if (is_full) total[k] = levels[kLevel][k] + total[k];
        levels[kLevel][k] = total[k];
      }
      if (is_full) carry<kLevel + 1>(step);
    }
  }

  lanes::Scalar<T> total[kWidth];
  lanes::Scalar<T> levels[kSumLevels][kWidth];
};

template <class K>
struct Counters {
  template <class X>
  struct Of : Counter<typename X::Type, X::kRole == Role::sum ? K::kForm.width : 1> {};
};

// A thread takes one pack from each of `steps` times `depth` neighbouring rows.
template <class K>
LASTBIT_FN void outer_sum(const typename K::Arguments& arguments) {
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
      K::Operands::template each<Role::sum>([&]<class X>(X) {
        typename Counters<K>::template Of<X>& counter = counters;
        counter.push(step, [&](int k) {
          return add_pairs<kDepth>([&](int pack) { return term<X>(work, pack, k); });
        });
      });
    }
    const u32 across = 1U << u32(arguments.grid.lane_bits);
    K::Operands::template each<Role::sum>([&]<class X>(X x) {
      typename Counters<K>::template Of<X>& counter = counters;
      add_threads(counter.total, across, kBlock);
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
