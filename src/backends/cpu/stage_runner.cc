#include "backends/cpu/stage_runner.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include "backends/cpu/thresholds.h"

namespace lastbit::cpu {
namespace {

constexpr int kNone = Schedule::kNone;

bool is_aligned(const Grid& grid, int size) {
  return ((reinterpret_cast<u64>(grid.data) | grid.across) & (size - 1)) == 0;
}

// The room for padding also keeps buffers out of each other's cache sets.
i64 padded_bytes(i64 elements, int size) { return round_up((elements + 2 * kGroup) * size, kLine); }

}  // namespace

StageRunner::StageRunner(const RowSchedule& schedule, const RowSchedule::Stage& stage,
                         const Plan& plan, const Tiling& tiling, std::span<const u64> numbers,
                         std::pmr::memory_resource& memory)
    : schedule_(schedule),
      stage_(stage),
      plan_(plan),
      loop_{stage.steps},
      block_bytes_(
          padded_bytes(tiling.width * (stage.is_per_row ? 1 : tiling.depth), stage.steps.widest)),
      source_buffers_(take<char>(memory, block_bytes_ * std::ssize(stage.sources))),
      result_buffers_(take<char>(memory, block_bytes_ * std::ssize(stage.results))),
      loaded_(take<Loaded>(memory, std::ssize(stage.sources))),
      results_(take<Cursor>(memory, std::ssize(stage.results))),
      terms_(take<Lines>(memory, std::ssize(stage.results))),
      is_input_too_(take<bool>(memory, std::ssize(stage.results))) {
  for (std::size_t k = 0; k < stage.sources.size(); ++k) loaded_[k].lines = 0;
  const auto operands = plan.operands();
  for (std::size_t k = 0; k < stage.results.size(); ++k) {
    const Place place = stage.results[k].sink.place;
    is_input_too_[k] = place.kind == Place::Kind::operand &&
                       std::ranges::count(operands.first(plan.input_count()),
                                          operands[place.index].data, &Plan::Operand::data) != 0;
  }
  if (stage.steps.steps.empty()) return;
  loop_.values = take<Stream>(memory, stage.steps.value_count);
  loop_.streams = take<Stream>(memory, stage.steps.stream_count);
  steps_ = take<i64>(memory, std::ssize(stage.steps.inputs) + std::ssize(stage.steps.outputs));
  loop_.destinations = take<char*>(memory, std::ssize(stage.steps.outputs));
  loop_.buffer_bytes = block_bytes_;
  loop_.buffers = take<char>(memory, block_bytes_ * stage.steps.buffer_count);
  loop_.bind_constants(numbers, take<char>(memory, StepLoop::number_bytes(stage.steps)));
}

TileOperand StageRunner::operand(Place place) const {
  return {plan_, static_cast<int>(place.index), tile_->corners[place.index]};
}

char* StageRunner::temporary(Place place, int size) const {
  const bool is_whole_row = schedule_.element_values[place.index].outlives_sweep;
  return tile_->elements[place.index] + (is_whole_row ? number_ * tile_->block_elements * size : 0);
}

// Its data is null if the operand is not even.
Grid StageRunner::grid_of(Place place, int size) const {
  if (place.kind == Place::Kind::row) return block_.grid(tile_->row_value(place.index), 0, size);
  if (place.kind == Place::Kind::element)
    return {temporary(place, size), size, size * block_.length()};
  return operand(place).is_even(block_) ? operand(place).grid(block_) : Grid{nullptr, -1, -1};
}

// Whether the steps can take it where it lies, although they go on to the end of a group.
bool StageRunner::is_in_place(Place place, const Grid& grid, int size) const {
  if (grid.along != size || !is_aligned(grid, size)) return false;
  const bool is_dense = grid.across == size * block_.length();
  const bool is_one_line = by_lines_ || block_.lines() == 1;
  if (!is_dense && !is_one_line) return false;
  const i64 count = block_.length() * (is_one_line ? 1 : block_.lines());
  return count % kGroup == 0 || place.kind != Place::Kind::operand ||
         (is_dense && block_.is_followed);
}

// The first `lines` of it, dense.
char* StageRunner::gathered(int source, const Grid& grid, i64 lines) {
  const auto [place, size, is_for_steps] = stage_.sources[source];
  char* const buffer = source_buffers_ + source * block_bytes_;
  const i64 length = block_.length();
  const bool is_repeated = place.kind == Place::Kind::operand && grid.along != -1;
  Loaded& loaded = loaded_[source];
  if (is_repeated && loaded.lines >= lines && loaded.length == length && loaded.from == grid.data)
    return buffer;
  loaded = {grid.data, length, is_repeated ? lines : 0};

  const MoveKernels& moves = *stage_.steps.target.moves;
  const int order = std::countr_zero<u32>(size);
  const bool is_index = stage_.steps.inputs[source].is_index;
  const Move move = is_index ? moves.count : moves.move[order];
  if (place.kind == Place::Kind::operand && !operand(place).is_even(block_)) {
    operand(place).transfer(block_, move, buffer, size, true);
  } else {
    const bool spreads = grid.along == 0 && !is_index;
    (spreads ? moves.spread[order] : move)({buffer, size, size * length}, grid, length, lines);
  }
  fill_group(buffer + length * lines * size, buffer + (length * lines - 1) * size, size);
  return buffer;
}

void StageRunner::bind_source(int source) {
  const auto [place, size, is_for_steps] = stage_.sources[source];
  const Schedule::Input& kind = stage_.steps.inputs[source];
  const Grid grid = grid_of(place, size);
  const bool is_one_line = by_lines_ || block_.lines() == 1;
  const bool repeats = is_one_line && grid.across == 0;
  Stream& value = loop_.values[source] = {grid.data, size};
  steps_[source] = grid.across;
  if (!kind.is_index && grid.along == 0 && (is_one_line || grid.across == 0)) {
    // A group for each line, all written before the first is read.
    value = {source_buffers_ + source * block_bytes_, 0};
    steps_[source] = grid.across == 0 ? 0 : kGroup * size;
    loaded_[source].lines = 0;
    stage_.steps.target.moves->spread[std::countr_zero<u32>(size)](
        {value.data, size, kGroup * size}, grid, kGroup, grid.across == 0 ? 1 : block_.lines());
  } else if (kind.only_for_draws && grid.along == kCounting &&
             (is_one_line || grid.across == block_.length())) {
    value.step = kCounting;
  } else if (kind.is_index || !is_in_place(place, grid, size)) {
    value.data = gathered(source, grid, repeats ? 1 : block_.lines());
    steps_[source] = repeats ? 0 : size * block_.length();
  }
}

void StageRunner::bind_result(int result) {
  const RowSchedule::Result& own = stage_.results[result];
  Cursor& cursor =
      results_[result] = {result_buffers_ + result * block_bytes_, own.size * block_.length()};
  if (own.source != kNone) {
    const Grid grid = grid_of(stage_.sources[own.source].place, own.size);
    // A store of this phase could overwrite an operand before its terms are combined.
    const bool is_safe =
        std::none_of(is_input_too_, is_input_too_ + stage_.results.size(), std::identity());
    const bool lies_ready = grid.along == own.size && is_aligned(grid, own.size) && is_safe;
    cursor = lies_ready ? Cursor{grid.data, grid.across}
                        : Cursor{gathered(own.source, grid, block_.lines()), cursor.step};
  } else if (own.reducer == nullptr && !is_input_too_[result]) {
    const Grid grid = grid_of(own.sink.place, own.size);
    if (is_in_place(own.sink.place, grid, own.size)) cursor = {grid.data, grid.across};
  }
  terms_[result] = {cursor.data, block_.length(), block_.lines(), cursor.step};
}

void StageRunner::run(const TileMemory& tile, const TileBlock& block, i64 number,
                      Prefetcher& prefetcher) {
  tile_ = &tile;
  block_ = block;
  number_ = number;
  by_lines_ = block.length() >= std::max(thresholds().long_line, kGroup);
  const auto source_count = static_cast<int>(stage_.sources.size());
  const auto result_count = static_cast<int>(stage_.results.size());
  for (int k = 0; k < result_count; ++k) bind_result(k);
  if (stage_.steps.steps.empty()) return;
  for (int k = 0; k < source_count; ++k) {
    if (stage_.sources[k].is_for_steps) bind_source(k);
  }

  for (int k = 0; k < result_count; ++k) {
    if (const int output = stage_.results[k].output; output != kNone) {
      loop_.destinations[output] = results_[k].data;
      steps_[stage_.steps.inputs.size() + output] = results_[k].step;
    }
  }
  loop_.bind();

  const i64 turns = by_lines_ ? block.lines() : 1;
  const i64 count = round_up(by_lines_ ? block.length() : block.length() * block.lines(), kGroup);
  for (i64 turn = 0; turn < turns; ++turn) {
    if (turn != 0) loop_.advance(steps_);
    loop_.run(count, [&] { prefetcher.fetch_share(); });
  }

  for (int k = 0; k < result_count; ++k) {
    const RowSchedule::Result& own = stage_.results[k];
    if (own.reducer != nullptr || results_[k].data != result_buffers_ + k * block_bytes_) continue;
    const Move move = stage_.steps.target.moves->move[std::countr_zero<u32>(own.size)];
    operand(own.sink.place).transfer(block, move, results_[k].data, own.size, false);
  }
}

}  // namespace lastbit::cpu
