#include "backends/cpu/elementwise.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>

#include "backends/cpu/one_step.h"
#include "backends/cpu/thresholds.h"

namespace lastbit::cpu {
namespace {

constexpr i64 kBandBytes = 16384;
constexpr i64 kTileBytes = 128 << 10;
constexpr i64 kNearBytes = 256 << 10;  // per operand, which L2 holds
constexpr i64 kLeastBlocks = 8;        // in a row, for short ones to pay
constexpr i64 kShortRow = 128;  // under this, copying rows costs less than taking them one by one
constexpr i64 kLongRow = 1024;  // from this on, a row's tail is not worth sharing with others

i64 gathering_capacity(const Job& job) {
  const Schedule& schedule = job.schedule;
  const bool is_far =
      job.plan.size() * schedule.widest >= thresholds().dram_bytes && schedule.steps.size() <= 2;
  return block_capacity(schedule, thresholds().block_bytes / (is_far ? 4 : 1) / schedule.widest);
}

i64 row_capacity(const Job& job) {
  const i64 bytes = thresholds().block_bytes / (job.waits_for_memory() ? 8 : 2);
  const i64 elements = bytes / job.schedule.widest;
  const bool repeats = job.plan.extent(0) >= kLeastBlocks * elements;
  return repeats && job.lies_ready() ? block_capacity(job.schedule, elements)
                                     : gathering_capacity(job);
}

// The elements from `first` to where the first output meets a cache line.
i64 distance_to_line(const Plan& plan, i64 first) {
  const auto [data, size] = plan.operands()[plan.input_count()];
  if (plan.extent(1) != 1 || plan.stride(plan.input_count(), 0) != size) return 0;
  return elements_to_line(advanced(data, first * size), size);
}

// A row's last group is computed whole, and that waste must cost less than gathering the row would.
bool suits_one_step(const Job& job) {
  const Plan& plan = job.plan;
  const i64 width = plan.extent(0);
  if (!job.schedule.is_one_step || job.streams) return false;
  if (plan.extent(1) != 1 &&
      (width < Block::kDirectRow ||
       (round_up(width, kGroup) - width) * job.schedule.cost > width * kCheap)) {
    return false;
  }
  for (int k = 0; k < std::ssize(plan.operands()); ++k) {
    auto addresses = reinterpret_cast<u64>(plan.operands()[k].data);
    for (int dim = 1; dim < plan.rank(); ++dim) addresses |= plan.stride(k, dim);
    if (!OneStep::takes(job.schedule, k, plan.stride(k, 0), addresses)) return false;
  }
  return true;
}

void run_one_step(const Job& job, const ParallelFor& parallel) {
  const Plan& plan = job.plan;
  const auto operand_count = static_cast<int>(plan.operands().size());
  parallel.run(pieces_of(plan.size(), kGroup), [&](i64 begin, i64 end) {
    OneStep step(job.schedule, job.numbers);
    // NOLINTBEGIN(cppcoreguidelines-pro-type-member-init): written before they are read
    std::array<char*, kMostStreams> corner;
    OneStep::Operands grids;
    // NOLINTEND(cppcoreguidelines-pro-type-member-init)
    const i64 last = std::min(end * kGroup, plan.size());
    for (i64 first = begin * kGroup; first < last;) {
      const Piece piece = piece_at(plan, first, last - first);
      plan.seek(first, corner.data());
      for (int k = 0; k < operand_count; ++k)
        grids[k] = {corner[k], plan.stride(k, 0), plan.stride(k, 1)};
      step.run(grids, piece.columns, piece.rows);
      first += piece.size();
    }
  });
}

// Threads share groups of elements, wherever the rows end.
void run_rows(const Job& job, const ParallelFor& parallel) {
  const Plan& plan = job.plan;
  const Schedule& schedule = job.schedule;
  const i64 width = plan.extent(0);
  const i64 capacity = row_capacity(job);
  parallel.run(pieces_of(plan.size(), kGroup), [&](i64 begin, i64 end) {
    Block block(job, capacity);
    const i64 most = schedule.is_plain_copy ? width : capacity;
    const i64 last = std::min(end * kGroup, plan.size());
    i64 first = begin * kGroup;
    if (const i64 head = std::min(distance_to_line(plan, first), capacity);
        head != 0 && last - first > 8 * kLongRow) {
      block.run({first, head, 1});
      first += head;
    }
    for (i64 column = first % width; first < last;) {
      i64 count = std::min(width - column, last - first);
      if (count / 2 >= most) {
        block.run_along({first, most, 1}, count / most);
        count -= count % most;
      } else {
        count = std::min(count, most);
        if (count > kGroup) count -= count % kGroup;
        block.run({first, count, 1});
      }
      first += count;
      column = column + count == width ? 0 : column + count;
    }
    if (job.streams) std::atomic_thread_fence(std::memory_order_seq_cst);
  });
}

// Many whole rows to a block: if it can be, so many that it is whole groups too.
void run_short_rows(const Job& job, const ParallelFor& parallel) {
  const i64 width = job.plan.extent(0);
  const i64 capacity = block_capacity(job.schedule, thresholds().block_bytes / job.schedule.widest);
  const i64 both = std::lcm(width, kGroup);
  const i64 unit = both <= capacity ? both : std::min(width, capacity);
  const i64 length = std::max<i64>(1, std::min(capacity, gathering_capacity(job)) / unit) * unit;
  parallel.run(pieces_of(job.plan.size(), length), [&](i64 begin, i64 end) {
    Block block(job, capacity);
    for (i64 k = begin; k < end; ++k)
      block.run_range(k * length, std::min(length, job.plan.size() - k * length));
  });
}

// Rectangles of about `bytes` per operand, with at least `least_rows` rows where they fit.
// The columns past a tile's last whole group run apart, so that the rest can run row by row.
void run_tiles(const Job& job, const ParallelFor& parallel, i64 bytes, i64 least_rows) {
  const Plan& plan = job.plan;
  const i64 width = plan.extent(0);
  const i64 height = plan.extent(1);
  const i64 capacity = block_capacity(job.schedule, bytes / job.schedule.widest);
  const i64 filling = capacity / std::min(height, least_rows) / kGroup * kGroup;
  const i64 columns = std::min({width, kLongRow, std::max(kGroup, filling)});
  const i64 fit = capacity / columns;
  const i64 unit = fit > kGroup ? kGroup : std::min(fit, kGroup / std::gcd(columns, kGroup));
  const i64 rows = std::min(height, fit / unit * unit);
  const i64 across = pieces_of(width, columns);
  const i64 down = pieces_of(height, rows);
  const i64 planes = plan.size() / (width * height);
  const int output = plan.input_count();
  const bool planes_are_closer =
      plan.rank() > 2 && plan.stride(output, 2) < plan.stride(output, 1) && width < kGroup;
  parallel.run(planes * across * down, [&](i64 begin, i64 end) {
    Block block(job, capacity);
    for (i64 k = begin; k < end; ++k) {
      const i64 column = k % across * columns;
      const i64 row = (planes_are_closer ? k / across / planes : k / across % down) * rows;
      const i64 plane = planes_are_closer ? k / across % planes : k / across / down;
      const Piece tile{(plane * height + row) * width + column, std::min(columns, width - column),
                       std::min(rows, height - row)};
      const bool splits = tile.columns > Block::kDirectRow && !job.schedule.is_plain_copy;
      const i64 tail = splits ? tile.columns % kGroup : 0;
      block.run({tile.first, tile.columns - tail, tile.rows});
      if (tail != 0) block.run({tile.first + tile.columns - tail, tail, tile.rows});
    }
  });
}

// Neighbouring positions share a block of Philox, which saves more than a transposition costs.
bool counts_down_columns(const Job& job) {
  for (int k = 0; k < std::ssize(job.schedule.inputs); ++k) {
    if (job.schedule.inputs[k].only_for_draws) {
      return job.plan.stride(k, 1) == kCounting && job.plan.stride(k, 0) > kCounting &&
             job.plan.extent(1) >= Block::kDirectRow;
    }
  }
  return false;
}

int longest_outer_dimension(const Plan& plan) {
  int longest = 1;
  for (int dim = 2; dim < plan.rank(); ++dim)
    longest = plan.extent(dim) > plan.extent(longest) ? dim : longest;
  return longest;
}

}  // namespace

void run_elementwise(const Job& job, const ParallelFor& parallel) {
  const Plan& plan = job.plan;
  const i64 width = plan.extent(0);
  if (suits_one_step(job)) {
    run_one_step(job, parallel);
  } else if (counts_down_columns(job)) {
    run_tiles({job.schedule, Plan(plan, 1, 0), job.numbers}, parallel, kTileBytes, kGroup);
  } else if (width * plan.extent(1) < kShortRow && longest_outer_dimension(plan) != 1) {
    const Plan turned(plan, longest_outer_dimension(plan), 1);
    run_tiles({job.schedule, turned, job.numbers}, parallel, thresholds().block_bytes, 1);
  } else if (plan.is_transposed()) {
    // Narrow tiles are gathered whole, best into L1; but far operands need long runs.
    const bool is_near = plan.size() * job.schedule.widest <= kNearBytes;
    run_tiles(job, parallel,
              width < Block::kDirectRow && is_near ? thresholds().block_bytes : kTileBytes, kGroup);
  } else if (width >= kLongRow || plan.extent(1) == 1) {
    run_rows(job, parallel);
  } else if (width >= kShortRow) {
    run_tiles(job, parallel, kBandBytes, 1);
  } else {
    run_short_rows(job, parallel);
  }
}

}  // namespace lastbit::cpu
