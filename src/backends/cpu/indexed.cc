#include "backends/cpu/indexed.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "backends/cpu/estimate.h"
#include "backends/cpu/threads.h"
#include "refuse.h"
#include "runtime/indexed.h"

namespace lastbit::cpu {
namespace {

using enum IndexedWalk::Operand;

template <class T>
T load(const char* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <class T, bool kGathers>
void move_element(const char* source, char* target) {
  const T value = kGathers ? load<T>(source) : load<T>(target) + load<T>(source);
  std::memcpy(target, &value, sizeof value);
}

// `count` elements along the Plan's first dimension. Returns the address of a bad position, or
// null.
template <class T, bool kGathers>
const char* run_row(const IndexedWalk& walk, const Plan& plan, std::array<char*, 3> at, i64 count) {
  constexpr i64 kSize = sizeof(T);
  const auto [source, positions, target] = at;
  const i64 from = plan.stride(kSource, 0);
  const i64 next = plan.stride(kPositions, 0);
  const i64 to = plan.stride(kTarget, 0);
  const i64 extent = walk.extent;
  const i64 wrap = walk.wraps ? extent : 0;
  const i64 source_step = kGathers ? walk.step : 0;
  const i64 target_step = kGathers ? 0 : walk.step;
  const bool is_dense = next == 0 && from == kSize && to == kSize;
  for (i64 k = 0; k < (is_dense ? 1 : count); ++k) {
    i64 position = load<i64>(positions + k * next);
    position += position < 0 ? wrap : 0;
    if (static_cast<u64>(position) >= static_cast<u64>(extent)) return positions + k * next;
    const char* __restrict const x = source + k * from + position * source_step;
    char* __restrict const y = target + k * to + position * target_step;
    if (!is_dense) {
      move_element<T, kGathers>(x, y);
    } else if (kGathers) {
      std::memcpy(y, x, count * kSize);
    } else {
      for (i64 j = 0; j < count; ++j) move_element<T, kGathers>(x + j * kSize, y + j * kSize);
    }
  }
  return nullptr;
}

auto row_loop(const IndexedWalk& walk) {
  const int size = size_of(walk.views[kSource].dtype);
  if (!walk.gathers) return size == 4 ? run_row<float, false> : run_row<double, false>;
  if (size <= 2) return size == 1 ? run_row<u8, true> : run_row<u16, true>;
  return size == 4 ? run_row<u32, true> : run_row<u64, true>;
}

}  // namespace

// A scatter runs on one thread. Any order of the dimensions then meets the terms of one element in
// the order of their positions.
void IndexedExecutable::run(const Pass& pass, Library& library) const {
  const IndexedWalk walk(kernel_, pass);
  const Plan plan = walk.plan(pass.shape);
  const auto loop = row_loop(walk);
  std::atomic<const char*> bad = nullptr;
  const auto work = [&](i64 first, i64 end) {
    std::array<char*, 3> at{};
    for (i64 count = 0; first < end; first += count) {
      count = std::min(plan.extent(0) - first % plan.extent(0), end - first);
      plan.seek(first, at.data());
      if (const char* const found = loop(walk, plan, at, count)) return bad.store(found);
    }
  };
  constexpr double kInstructionsPerPosition = 40;
  const double time =
      nanoseconds(plan.stride(kPositions, 0) == 0 ? 1 : kInstructionsPerPosition, plan);
  compute(time, library, [&] {
    if (!walk.gathers) return work(0, plan.size());
    ask_for_huge_pages(plan, kTarget);
    ParallelFor(time, &library).run(plan.size(), work);
  });
  if (bad != nullptr)
    refuse<IndexError>("take", "index ", load<i64>(bad), " is out of range for extent ",
                       walk.extent);
}

}  // namespace lastbit::cpu
