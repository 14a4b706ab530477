#include "backends/cpu/extremes.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "backends/cpu/estimate.h"
#include "backends/cpu/groups.h"
#include "backends/cpu/target.h"
#include "backends/cpu/threads.h"

namespace lastbit::cpu {
namespace {

constexpr i64 kLeastTerms = 64;
constexpr double kCost = 2;

// Threads take a piece of the row each, and the pieces' extremes are a row again.
i64 find_together(Find find, const char* row, i64 terms, int size, const ParallelFor& parallel) {
  const i64 each = pieces_of(terms, parallel.tasks_wanted());
  const i64 count = pieces_of(terms, each);
  std::vector<i64> places(count);
  std::vector<i64> memory(count);
  auto* const extremes = reinterpret_cast<char*>(memory.data());
  parallel.run(count, [&](i64 begin, i64 end) {
    for (i64 k = begin; k < end; ++k) {
      places[k] = k * each + find(row + k * each * size, std::min(each, terms - k * each));
      std::memcpy(extremes + k * size, row + places[k] * size, size);
    }
  });
  return places[find(extremes, count)];
}

}  // namespace

bool can_find_extremes(Op combiner, const View& x, u64 axes) {
  const i64 size = size_of(x.dtype);
  auto addresses = reinterpret_cast<u64>(x.data);
  i64 terms = 1;
  for (int k = x.rank(); k-- > 0;) {
    addresses |= x.strides[k];
    if ((axes >> k & 1) == 0 || x.shape[k] == 1) continue;
    if (x.strides[k] != terms * size) return false;
    terms *= x.shape[k];
  }
  return terms >= kLeastTerms && x.size() != 0 && addresses % size == 0 &&
         find_reducer(combiner, x.dtype) != nullptr;
}

void find_extremes(Op combiner, const View& x, u64 axes, const View& positions, Library& library) {
  const Find find = find_reducer(combiner, x.dtype)->find;
  const Plan plan(x.shape, std::array{&x, &positions}, 1, {axes});
  const i64 terms = plan.terms();
  const i64 rows = plan.size() / terms;
  const auto each_row = [&](i64 begin, i64 end, const auto& find_in) {
    std::array<char*, 2> at{};
    for (i64 row = begin, left = 0; row < end; ++row, --left) {
      if (left == 0) {
        plan.seek(row * terms, at.data());
        left = plan.extent(1) - row % plan.extent(1);
      }
      const i64 place = find_in(at[0]);
      positions.dtype == DType::int64 ? std::memcpy(at[1], &place, 8)
                                      : std::memcpy(at[1], &place, 4);  // its low bytes come first
      at = {advanced(at[0], plan.stride(0, 1)), advanced(at[1], plan.stride(1, 1))};
    }
  };
  const double time = nanoseconds(kCost, plan);
  compute(time, library, [&] {
    const ParallelFor parallel(time, &library);
    if (rows < parallel.tasks_wanted()) {
      const int size = size_of(x.dtype);
      return each_row(0, rows, [&](const char* row) {
        return find_together(find, row, terms, size, parallel);
      });
    }
    parallel.run(rows, [&](i64 begin, i64 end) {
      each_row(begin, end, [&](const char* row) { return find(row, terms); });
    });
  });
}

}  // namespace lastbit::cpu
