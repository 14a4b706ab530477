// The walks of kernels without rows.
#pragma once

#include "backends/cuda/device/work.h"

namespace lastbit::cuda {

template <class K>
LASTBIT_FN void copy_table(const Space<K>& space) {
  using Vector = Pack<u16, kVectorBytes / 2>;
  const auto* table = reinterpret_cast<const Vector*>(space.arguments.numbers[K::kFirstTable]);
#pragma unroll
  for (int first = 0; first < kTableBytes / kVectorBytes; first += kTableBlock) {
    shared_table[first + threadIdx.x] = table[first + threadIdx.x];
  }
  __syncthreads();
}

// A warp takes `steps` runs of 32 packs, one after the other.
template <class K>
LASTBIT_FN void packs(const typename K::Arguments& arguments) {
  using Index = typename Space<K>::Index;
  const Space<K> space{arguments};
  constexpr int kDepth = K::kForm.depth;
  const u32 steps = kDepth > 1 && K::kForm.rank == 1 ? arguments.grid.steps : kDepth;
  if constexpr (K::kForm.shared_table) copy_table(space);
  for_each_thread(space, [&](Index thread) {
    Work<K>(space).run([&](int k) {
      const Index pack = (thread / kWarp * steps + k) * kWarp + thread % kWarp;
      const Divisor& across = arguments.grid.across;
      const Index row = K::kForm.rank == K::kForm.row_rank ? 0 : quotient(pack, across);
      auto place = space.place(row, pack - row * Index(across.value));
      if (k > 0 && steps == 1) place.left = 0;
      return place;
    });
  });
}

// A thread takes a tile of depth by width elements, and so transposes it in its own registers.
template <class K>
LASTBIT_FN void tiles(const typename K::Arguments& arguments) {
  const Space<K> space{arguments};
  for_each_thread(space, [&](auto thread) {
    const auto spot = space.spot(thread);
    Work<K>(space).run(
        [&](int k) { return space.place(spot.down * K::kForm.depth + k, spot.across); });
  });
}

}  // namespace lastbit::cuda
