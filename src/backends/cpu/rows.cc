#include "backends/cpu/rows.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>
#include <vector>

#include "backends/cpu/stage_runner.h"
#include "backends/cpu/thresholds.h"

namespace lastbit::cpu {
namespace {

using Stage = RowSchedule::Stage;
using Result = RowSchedule::Result;

constexpr i64 kWordBytes = 8;  // of the widest element

// The tree over subtrees of one size that arrive in order, each a line with a total for every row
// of a tile. Level j holds the finished totals of kRadix^j of them, like a digit of their count.
class Totals {
 public:
  static constexpr int kBits = 3;
  static constexpr i64 kRadix = 1 << kBits;

  static i64 lines_for(i64 most) { return pieces_of(std::bit_width<u64>(most), kBits) * kRadix; }

  Totals(const Reducer& reducer, char* lines, i64 pitch, i64 rows)
      : reduce_(reducer.reduce[1]), lines_(lines), pitch_(pitch), rows_(rows) {}

  // Where subtree number `index` goes. Then call `carry`.
  char* place(i64 index, int level = 0) const {
    return lines_ + (level * kRadix + digit(index, level)) * pitch_;
  }
  void carry(i64 index) const {
    for (int level = 0; digit(index, level) == kRadix - 1; ++level)
      reduce_(place(index, level + 1), of(level, kRadix));
  }
  // Of `count` subtrees, where `carry` has been called for all but the last.
  void finish(i64 count, char* out) const {
    const i64 last = count - 1;
    for (int level = 0;; ++level) {
      const bool is_top = last >> (kBits * (level + 1)) == 0;
      reduce_(is_top ? out : place(last, level + 1), of(level, digit(last, level) + 1));
      if (is_top) return;
    }
  }

 private:
  static i64 digit(i64 index, int level) { return index >> (kBits * level) & (kRadix - 1); }
  Lines of(int level, i64 count) const {
    return {lines_ + level * kRadix * pitch_, rows_, count, pitch_};
  }

  Reduce reduce_;
  char* lines_;
  i64 pitch_;
  i64 rows_;
};

struct Job {
  const RowSchedule& schedule;
  const Plan& plan;
  std::span<const u64> numbers;
  Tiling tiling;
  // Threads that share a tile each take a segment of its blocks, which is a subtree.
  i64 segments = 1;
  i64 blocks_per_segment = tiling.blocks;

  i64 row_bytes() const { return round_up((tiling.width + kGroup) * kWordBytes, kLine); }
};

// A tile's rows, with the memory for what its phases hand on.
struct Tile : TileMemory {
  Tile(const Job& job, std::pmr::memory_resource& memory) {
    const RowSchedule& schedule = job.schedule;
    corners = take<char*>(memory, std::ssize(job.plan.operands()));
    row_bytes = job.row_bytes();
    rows = take<char>(memory, (schedule.row_values + 1) * row_bytes);
    // Lanes past the last row then hold no value that could take a rare path.
    std::memset(rows, 0, schedule.row_values * row_bytes);
    if (job.segments > 1)
      partials = take<char>(memory, schedule.needs.reductions * job.segments * row_bytes);
    block_elements = round_up(job.tiling.width * job.tiling.depth + kGroup, kLine);
    elements = take<char*>(memory, std::ssize(schedule.element_values));
    for (int k = 0; const auto& [dtype, outlives_sweep] : schedule.element_values) {
      const i64 blocks = outlives_sweep ? job.tiling.blocks : 1;
      elements[k++] = take<char>(memory, blocks * block_elements * size_of(dtype));
    }
  }

  // `end` is the first tile that another thread may take.
  void move_to(const Job& job, i64 tile, i64 end) {
    const Tiling& tiling = job.tiling;
    const i64 strip = tiling.strips == tiling.tiles ? tile : tile % tiling.strips;
    const i64 first = strip * tiling.width;
    const i64 outer = strip == tile ? 0 : tile / tiling.strips;
    job.plan.seek((outer * tiling.extent + first) * tiling.terms, corners);
    count = std::min(tiling.width, tiling.extent - first);
    following = std::min(tiling.extent - first, (end - tile) * tiling.width) - count;
  }

  char* partials = nullptr;  // by reduction and segment
  i64 count = 0;
  i64 following = 0;  // rows that the same thread takes next
};

// One thread's buffers. There may be only one at a time.
class Worker {
 public:
  explicit Worker(const Job& job)
      : job_(job),
        schedule_(job.schedule),
        memory_(thread_memory(kOwnBytes), kOwnBytes),
        runners_(take<StageRunner>(memory_, std::ssize(schedule_.stages))),
        states_(take<char**>(memory_, std::ssize(schedule_.stages))),
        ranges_(take<Prefetcher::Range>(memory_, std::ssize(job.plan.operands()))) {
    const Tiling& tiling = job.tiling;
    for (int k = 0; const Stage& stage : schedule_.stages) {
      new (runners_ + k) StageRunner(schedule_, stage, job.plan, tiling, job.numbers, memory_);
      char** state = states_[k++] = take<char*>(memory_, std::ssize(stage.results));
      for (const Result& result : stage.results) {
        const i64 lines =
            result.sink.action == Sink::Action::scan         ? std::bit_width<u64>(tiling.terms)
            : result.reducer != nullptr && tiling.blocks > 1 ? Totals::lines_for(tiling.blocks)
                                                             : 0;
        *state++ = take<char>(memory_, lines * round_up(tiling.width * result.size, kLine));
      }
    }
  }

  void run_tiles(i64 begin, i64 end) {
    Tile tile(job_, memory_);
    for (i64 k = begin; k < end; ++k) {
      tile.move_to(job_, k, end);
      look_ahead(tile);
      for (int sweep = 0; sweep <= schedule_.sweeps; ++sweep) {
        run_on_rows(tile, sweep);
        if (sweep < schedule_.sweeps) run_sweep(tile, sweep, 0);
      }
    }
  }

  void run_on_rows(const Tile& tile, int sweep) {
    for (int k = 0; k < std::ssize(schedule_.stages); ++k) {
      const Stage& stage = schedule_.stages[k];
      Prefetcher none;
      if (stage.is_per_row && stage.sweep == sweep)
        runners_[k].run(tile, {true, 0, 1, tile.count, false}, 0, none);
    }
  }

  void run_sweep(const Tile& tile, int sweep, i64 segment) {
    const i64 first = segment * job_.blocks_per_segment;
    const i64 count = std::min(job_.blocks_per_segment, job_.tiling.blocks - first);
    for (i64 block = 0; block < count; ++block) {
      const TileBlock part = block_of(tile, first + block, first + count);
      for (int k = 0; k < std::ssize(schedule_.stages); ++k) {
        const Stage& stage = schedule_.stages[k];
        if (stage.is_per_row || stage.sweep != sweep) continue;
        runners_[k].run(tile, part, first + block, prefetcher_);
        for (int j = 0; j < std::ssize(stage.results); ++j) {
          const Result& result = stage.results[j];
          const Lines& terms = runners_[k].terms(j);
          if (result.sink.action == Sink::Action::scan) {
            result.reducer->scan[part.is_across ? 1 : 0](
                runners_[k].temporary(result.sink.place, result.size), terms, part.first_term,
                states_[k][j]);
          } else if (result.sink.action == Sink::Action::reduce) {
            reduce(tile, result, terms, states_[k][j], {segment, block, count});
          }
        }
      }
    }
  }

  // Of a sweep whose segments have all run.
  void join_segments(const Tile& tile, int sweep) const {
    for (const Stage& stage : schedule_.stages) {
      for (const Result& result : stage.results) {
        if (stage.sweep != sweep || result.sink.action != Sink::Action::reduce) continue;
        result.reducer->reduce[1](total_of(tile, result), {partial_of(tile, result, 0), tile.count,
                                                           job_.segments, tile.row_bytes});
        store_total(tile, result);
      }
    }
  }

 private:
  static constexpr i64 kOwnBytes = 1 << 20;  // more comes from the heap

  struct Progress {
    i64 segment;
    i64 block;  // within it
    i64 blocks;
  };

  TileBlock block_of(const Tile& tile, i64 block, i64 end) const {
    const Tiling& tiling = job_.tiling;
    const i64 first = block * tiling.depth;
    const i64 terms = std::min(tiling.depth, tiling.terms - first);
    const i64 later_terms = std::min(tiling.terms, end * tiling.depth) - first - terms;
    const i64 following = tiling.is_across ? (tiling.strips == 1 ? later_terms * tile.count : 0)
                                           : (tiling.blocks == 1 ? tile.following * terms : 0);
    return {tiling.is_across, first, terms, tile.count,
            following >= kGroup && job_.plan.row_rank() == 1};
  }

  // Later sweeps read nothing from memory, which would stand idle meanwhile.
  void look_ahead(const Tile& tile) {
    const Plan& plan = job_.plan;
    const auto operands = plan.operands();
    prefetcher_ = {};
    if (job_.tiling.is_across || plan.row_rank() > 1 || tile.following == 0 ||
        schedule_.sweeps < 2 ||
        plan.size() * schedule_.needs.widest * std::ssize(operands) <
            thresholds().prefetched_bytes) {
      return;
    }
    std::size_t count = 0;
    for (int k = 0; k < std::ssize(operands); ++k) {
      const i64 bytes = plan.stride(k, 1) * tile.count;
      if (plan.stride(k, 0) == operands[k].size &&
          plan.stride(k, 1) == plan.terms() * operands[k].size)
        ranges_[count++] = {reinterpret_cast<u64>(tile.corners[k]) + bytes, bytes};
    }
    i64 shares = 0;
    for (const Stage& stage : schedule_.stages)
      shares += stage.is_per_row ? 0 : std::ssize(stage.steps.steps);
    const i64 turns = job_.tiling.depth >= thresholds().long_line ? tile.count : 1;
    prefetcher_ =
        Prefetcher({ranges_, count}, std::max<i64>(shares, 1) * turns * job_.tiling.blocks);
  }

  char* partial_of(const Tile& tile, const Result& result, i64 segment) const {
    return tile.partials + (result.reduction * job_.segments + segment) * tile.row_bytes;
  }
  // A total for an operand passes through the line after the temporaries.
  char* total_of(const Tile& tile, const Result& result) const {
    const Place place = result.sink.place;
    return tile.row_value(place.kind == Place::Kind::row ? place.index : schedule_.row_values);
  }
  void store_total(const Tile& tile, const Result& result) const {
    const Place place = result.sink.place;
    if (place.kind != Place::Kind::operand) return;
    const auto operand = static_cast<int>(place.index);
    active_target().moves->move[std::countr_zero<u32>(result.size)](
        {tile.corners[operand], job_.plan.stride(operand, job_.plan.row_rank()), 0},
        {total_of(tile, result), result.size, 0}, tile.count, 1);
  }

  void reduce(const Tile& tile, const Result& result, const Lines& terms, char* state,
              Progress progress) const {
    const Reduce of_block = result.reducer->reduce[job_.tiling.is_across ? 1 : 0];
    char* const out =
        job_.segments > 1 ? partial_of(tile, result, progress.segment) : total_of(tile, result);
    if (progress.blocks == 1) {
      of_block(out, terms);
    } else {
      const Totals totals(*result.reducer, state, round_up(job_.tiling.width * result.size, kLine),
                          tile.count);
      of_block(totals.place(progress.block), terms);
      if (progress.block + 1 < progress.blocks) return totals.carry(progress.block);
      totals.finish(progress.blocks, out);
    }
    if (job_.segments == 1) store_total(tile, result);
  }

  const Job& job_;
  const RowSchedule& schedule_;
  std::pmr::monotonic_buffer_resource memory_;
  StageRunner* runners_;
  char*** states_;  // by stage and result: a scan's carries, or a reduction's Totals
  Prefetcher::Range* ranges_;
  Prefetcher prefetcher_;
};

// Too few tiles for the threads, or too long for a round: all take each sweep together.
void run_in_segments(const Job& job, const ParallelFor& parallel) {
  std::pmr::monotonic_buffer_resource memory;
  std::vector<Tile> tiles;
  tiles.reserve(job.tiling.tiles);
  for (i64 k = 0; k < job.tiling.tiles; ++k) tiles.emplace_back(job, memory).move_to(job, k, k + 1);
  for (int sweep = 0;; ++sweep) {
    {
      Worker worker(job);
      for (const Tile& tile : tiles) {
        worker.join_segments(tile, sweep - 1);
        worker.run_on_rows(tile, sweep);
      }
    }
    if (sweep == job.schedule.sweeps) return;
    parallel.run(job.tiling.tiles * job.segments, [&](i64 begin, i64 end) {
      Worker worker(job);
      for (i64 task = begin; task < end; ++task)
        worker.run_sweep(tiles[task / job.segments], sweep, task % job.segments);
    });
  }
}

}  // namespace

void run_rows(const RowSchedule& schedule, const Plan& plan, std::span<const u64> numbers,
              const ParallelFor& parallel) {
  Job job{schedule, plan, numbers, Tiling(plan, schedule.needs)};
  const Tiling& tiling = job.tiling;
  // A row that is swept again should stay with one thread, and its cache.
  const i64 wanted = schedule.sweeps > 1 ? 2 * parallel.threads() - 2 : parallel.tasks_wanted();
  if (tiling.tiles < wanted && tiling.blocks > 1 && !schedule.needs.has_scans) {
    const i64 each = pieces_of(tiling.blocks, pieces_of(parallel.tasks_wanted(), tiling.tiles));
    job.blocks_per_segment = static_cast<i64>(std::bit_ceil<u64>(each));
    job.segments = pieces_of(tiling.blocks, job.blocks_per_segment);
  }
  if (job.segments > 1) return run_in_segments(job, parallel);
  parallel.run(tiling.tiles, [&](i64 begin, i64 end) { Worker(job).run_tiles(begin, end); });
}

}  // namespace lastbit::cpu
