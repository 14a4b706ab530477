#include "backends/cpu/block.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "backends/cpu/thresholds.h"

namespace lastbit::cpu {

bool Job::lies_ready() const {
  const auto operands = plan.operands();
  for (int k = 0; k < std::ssize(operands); ++k) {
    if (plan.stride(k, 0) != 0 && plan.stride(k, 0) != operands[k].size) return false;
  }
  return !streams && std::ranges::none_of(schedule.steps, &Schedule::Step::packing) &&
         std::ranges::none_of(schedule.inputs, &Schedule::Input::is_index);
}

bool Job::is_past_the_cache() const {
  return plan.size() * schedule.widest * std::ssize(plan.operands()) >=
         thresholds().prefetched_bytes;
}

bool Job::waits_for_memory() const {
  constexpr i64 kMostCostPerByte = 4;
  return is_past_the_cache() &&
         schedule.cost <= kMostCostPerByte * schedule.widest * std::ssize(plan.operands());
}

i64 block_capacity(const Schedule& schedule, i64 wanted) {
  const i64 fits = thresholds().most_buffer_bytes / (i64{schedule.buffer_count} * schedule.widest);
  return std::max(kGroup, static_cast<i64>(std::bit_floor<u64>(std::min(wanted, fits))));
}

Piece piece_at(const Plan& plan, i64 first, i64 most) {
  const i64 width = plan.extent(0);
  const i64 height = plan.extent(1);
  const i64 column = first % width;
  if (column != 0 || most <= width) return {first, std::min(most, width - column), 1};
  return {first, width, std::min(most / width, height - first / width % height)};
}

Block::Block(const Job& job, i64 capacity)
    : job_(job),
      input_count_(static_cast<int>(job.schedule.inputs.size())),
      output_count_(static_cast<int>(job.schedule.outputs.size())),
      loop_{job.schedule} {
  const Schedule& schedule = job.schedule;
  // The room for padding also keeps buffers out of each other's cache sets.
  loop_.buffer_bytes =
      round_up((std::min(capacity, job.plan.size()) + kGroup) * schedule.widest, kLine);
  const i64 operand_count = std::ssize(job.plan.operands());
  const i64 data_bytes =
      loop_.buffer_bytes * schedule.buffer_count + StepLoop::number_bytes(schedule);
  loop_.buffers = thread_memory(
      data_bytes + (schedule.value_count + schedule.stream_count) * i64{sizeof(Stream)} +
      operand_count * i64{3 * sizeof(char*) + sizeof(Loaded) + sizeof(Prefetcher::Range) +
                          sizeof(int) + sizeof(bool)});
  values_ = loop_.values = reinterpret_cast<Stream*>(loop_.buffers + data_bytes);
  loop_.streams = values_ + schedule.value_count;
  at_ = reinterpret_cast<char**>(loop_.streams + schedule.stream_count);
  destinations_ = loop_.destinations = at_ + operand_count;
  steps_ = reinterpret_cast<i64*>(destinations_ + operand_count);
  loaded_ = reinterpret_cast<Loaded*>(steps_ + operand_count);
  ranges_ = reinterpret_cast<Prefetcher::Range*>(loaded_ + operand_count);
  fetched_ = reinterpret_cast<int*>(ranges_ + operand_count);
  is_direct_ = reinterpret_cast<bool*>(fetched_ + operand_count);
  // One step alone keeps the hardware's prefetchers going.
  if (job.is_past_the_cache() && schedule.steps.size() > 1 &&
      !(job.waits_for_memory() && job.lies_ready())) {
    choose_prefetched();
  }

  for (int k = 0; k < input_count_; ++k) loaded_[k].rows = 0;
  loop_.bind_constants(job.numbers, buffer(schedule.buffer_count));
}

bool Block::is_dense(int operand, const Piece& piece) const {
  const i64 size = job_.plan.operands()[operand].size;
  const Grid cells = grid(operand);
  return cells.along == size && (piece.rows == 1 || cells.across == size * piece.columns) &&
         ((reinterpret_cast<u64>(cells.data) | cells.across) & (size - 1)) == 0;
}

// Whether the output is also an input that a later step still needs.
bool Block::is_read_after(int output) const {
  const int step = job_.schedule.outputs[output].step;
  char* const address = at_[job_.plan.input_count() + output];
  for (int k = 0; k < input_count_; ++k) {
    if (at_[k] == address && job_.schedule.inputs[k].last_step > step) return true;
  }
  return false;
}

void Block::gather(int input, const Piece& piece, i64 offset) {
  const Schedule::Input& kind = job_.schedule.inputs[input];
  const MoveKernels& moves = *job_.schedule.target.moves;
  const Move move = kind.is_index ? moves.count : moves.move[std::countr_zero<u32>(kind.size)];
  move({buffer(input) + offset * kind.size, kind.size, kind.size * piece.columns}, grid(input),
       piece.columns, piece.rows);
}

void Block::scatter(int output, const Piece& piece, i64 offset) {
  const Schedule::Result& result = job_.schedule.outputs[output];
  const int size = size_of(result.dtype);
  const int operand = job_.plan.input_count() + output;
  const MoveKernels& moves = *job_.schedule.target.moves;
  char* const values = buffer(result.buffer) + offset * size;
  if (job_.streams && is_dense(operand, piece)) {
    moves.stream(at_[operand], values, piece.size() * size);
  } else {
    moves.move[std::countr_zero<u32>(size)](grid(operand), {values, size, size * piece.columns},
                                            piece.columns, piece.rows);
  }
}

// `unit` is what the steps will take at once: the piece, or one of its rows.
void Block::bind_input(int input, const Piece& piece, const Piece& unit) {
  const Schedule::Input& kind = job_.schedule.inputs[input];
  const Grid cells = grid(input);
  Loaded& loaded = loaded_[input];
  steps_[input] = cells.across;
  if (!kind.is_index && cells.along == 0 && (unit.rows == 1 || cells.across == 0)) {
    fill_group(buffer(input), cells.data, kind.size);
    loaded.rows = 0;
    values_[input] = {buffer(input), 0};
    steps_[input] = 0;
  } else if (kind.only_for_draws && cells.along == kCounting &&
             (unit.rows == 1 || cells.across == unit.columns)) {
    values_[input] = {cells.data, kCounting};
  } else if (!kind.is_index && unit.size() % kGroup == 0 && is_dense(input, unit)) {
    values_[input] = {cells.data, kind.size};
  } else {
    if (loaded.rows != piece.rows || loaded.columns != piece.columns || loaded.from != cells.data) {
      gather(input, piece, 0);
      pad_group(buffer(input), piece.size(), kind.size);
      loaded = {cells.data, piece.columns, piece.rows};
    }
    values_[input] = {buffer(input), kind.size};
    steps_[input] = piece.columns * kind.size;
  }
}

void Block::bind_output(int output, const Piece& unit) {
  const Schedule::Result& result = job_.schedule.outputs[output];
  const int operand = job_.plan.input_count() + output;
  const bool direct = unit.size() % kGroup == 0 && !job_.streams && is_dense(operand, unit) &&
                      !is_read_after(output);
  steps_[input_count_ + output] =
      direct ? job_.plan.stride(operand, 1) : unit.columns * size_of(result.dtype);
  is_direct_[output] = direct;
  destinations_[output] = direct ? at_[operand] : buffer(result.buffer);
}

void Block::next_row() {
  for (int k = 0; k < input_count_; ++k) {
    if (job_.schedule.inputs[k].size != 0 && values_[k].step == 0 && job_.plan.stride(k, 1) != 0)
      fill_group(buffer(k), at_[k] += job_.plan.stride(k, 1), job_.schedule.inputs[k].size);
  }
  loop_.advance(steps_);
}

void Block::run(const Piece& piece) {
  const Schedule& schedule = job_.schedule;
  const Plan& plan = job_.plan;
  job_.plan.seek(piece.first, at_);
  if (schedule.is_plain_copy) {
    schedule.target.moves->move[std::countr_zero<u32>(schedule.widest)](
        grid(plan.input_count()), grid(0), piece.columns, piece.rows);
    return;
  }
  const bool by_rows = piece.rows > 1 && piece.columns >= kDirectRow && piece.columns % kGroup == 0;
  const Piece unit{piece.first, piece.columns, by_rows ? 1 : piece.rows};
  for (int k = 0; k < input_count_; ++k) {
    if (schedule.inputs[k].size != 0) bind_input(k, piece, unit);
  }
  for (int k = 0; k < output_count_; ++k) bind_output(k, unit);
  loop_.bind();
  compute(unit.size(), prefetch_distance(piece));
  for (i64 row = unit.rows; row < piece.rows; ++row) {
    next_row();
    compute(unit.size(), 0);
  }
  scatter_buffered(piece);
}

void Block::run_along(const Piece& piece, i64 times) {
  run(piece);
  const Plan& plan = job_.plan;
  const i64 ahead = prefetch_distance(piece);
  bool is_buffered = false;
  const auto set_step = [&](int place, int operand, bool is_direct) {
    steps_[place] = is_direct ? piece.columns * plan.stride(operand, 0) : 0;
    is_buffered |= !is_direct && plan.stride(operand, 0) != 0;
  };
  for (int k = 0; k < input_count_; ++k) set_step(k, k, !is_gathered(k));
  for (int k = 0; k < output_count_; ++k)
    set_step(input_count_ + k, plan.input_count() + k, is_direct_[k]);

  while (--times > 0) {
    loop_.advance(steps_);
    for (int k = 0; (is_buffered || ahead != 0) && k < std::ssize(plan.operands()); ++k)
      at_[k] = advanced(at_[k], piece.columns * plan.stride(k, 0));
    for (int k = 0; is_buffered && k < input_count_; ++k) {
      if (!is_gathered(k) || plan.stride(k, 0) == 0) continue;
      gather(k, piece, 0);
      loaded_[k].rows = 0;
    }
    compute(piece.columns, ahead);
    if (is_buffered) scatter_buffered(piece);
  }
}

void Block::scatter_buffered(const Piece& piece) {
  for (int k = 0; k < output_count_; ++k) {
    if (!is_direct_[k]) scatter(k, piece, 0);
  }
}

i64 Block::prefetch_distance(const Piece& piece) const {
  return fetched_count_ != 0 && piece.rows == 1 ? piece.columns : 0;
}

void Block::run_range(i64 first, i64 count) {
  if (const Piece piece = piece_at(job_.plan, first, count); piece.size() == count) {
    run(piece);
    return;
  }
  const auto each_piece = [&](auto visit) {
    for (i64 done = 0; done < count;) {
      const Piece piece = piece_at(job_.plan, first + done, count - done);
      job_.plan.seek(piece.first, at_);
      visit(piece, done);
      done += piece.size();
    }
  };
  const Schedule& schedule = job_.schedule;
  each_piece([&](const Piece& piece, i64 offset) {
    for (int k = 0; k < input_count_; ++k) {
      if (schedule.inputs[k].size != 0) gather(k, piece, offset);
    }
  });
  for (int k = 0; k < input_count_; ++k) {
    if (schedule.inputs[k].size != 0) pad_group(buffer(k), count, schedule.inputs[k].size);
    values_[k] = {buffer(k), schedule.inputs[k].size};
    loaded_[k].rows = 0;
  }
  for (int k = 0; k < output_count_; ++k) destinations_[k] = buffer(schedule.outputs[k].buffer);
  loop_.bind();
  compute(count, 0);
  each_piece([&](const Piece& piece, i64 offset) {
    for (int k = 0; k < output_count_; ++k) scatter(k, piece, offset);
  });
}

// Those that lie dense, and one updated in place only once.
void Block::choose_prefetched() {
  const Plan& plan = job_.plan;
  const auto operands = plan.operands();
  for (int k = 0; k < (job_.streams ? plan.input_count() : std::ssize(operands)); ++k) {
    const auto is_same = [&](int other) { return operands[other].data == operands[k].data; };
    if (plan.stride(k, 0) != operands[k].size ||
        std::any_of(fetched_, fetched_ + fetched_count_, is_same)) {
      continue;
    }
    fetched_[fetched_count_++] = k;
  }
}

void Block::compute(i64 count, i64 prefetch_ahead) {
  const auto steps = std::ssize(job_.schedule.steps);
  if (steps > 1) count = round_up(count, kGroup);
  if (prefetch_ahead == 0) return loop_.run(count, [] {});
  for (int k = 0; k < fetched_count_; ++k) {
    const i64 bytes = prefetch_ahead * job_.plan.operands()[fetched_[k]].size;
    ranges_[k] = {std::bit_cast<u64>(at_[fetched_[k]]) + bytes, bytes};
  }
  Prefetcher prefetcher(std::span(ranges_, fetched_count_), steps);
  loop_.run(count, [&] { prefetcher.fetch_share(); });
}

}  // namespace lastbit::cpu
