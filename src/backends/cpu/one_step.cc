#include "backends/cpu/one_step.h"

#include <cstring>

#include "layout/plan.h"

namespace lastbit::cpu {
namespace {

constexpr i64 kAlignedFrom = 1024;  // elements in a row that repay one more group

}  // namespace

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): written before they are read
OneStep::OneStep(const Schedule& schedule, std::span<const u64> numbers)
    : schedule_(schedule),
      step_(schedule.steps[0]),
      arity_(static_cast<int>(step_.arguments.size())),
      result_count_(static_cast<int>(step_.results.size())) {
  for (int k = 0; k < arity_; ++k) {
    const i64 number = step_.arguments[k] - std::ssize(schedule.inputs);
    if (number >= std::ssize(schedule.number_sizes)) {
      streams_[k] = schedule.tables[0].stream;
    } else if (number >= 0) {
      fill_group(filled_[k].bytes, &numbers[number], schedule.number_sizes[number]);
      streams_[k] = {filled_[k].bytes, 0};
    }
  }
}

bool OneStep::takes(const Schedule& schedule, int k, i64 step, u64 addresses) {
  const bool is_input = k < std::ssize(schedule.inputs);
  if (is_input && schedule.inputs[k].is_index) return step == kCounting;
  const int size = is_input ? schedule.inputs[k].size
                            : size_of(schedule.outputs[k - schedule.inputs.size()].dtype);
  return size == 0 || (is_input && step == 0) || (step == size && (addresses & (size - 1)) == 0);
}

void OneStep::run(std::span<const Grid> operands, i64 columns, i64 rows) {
  const i64 input_count = std::ssize(schedule_.inputs);
  const bool is_whole_groups = columns % kGroup == 0 && columns < kAlignedFrom;
  for (i64 row = 0; row < rows; ++row) {
    for (int k = 0; k < arity_; ++k) {
      const int value = step_.arguments[k];
      if (value >= input_count) continue;
      const Grid& input = operands[value];
      char* const first = advanced(input.data, row * input.across);
      streams_[k] = {input.along == 0 ? filled_[k].bytes : first, input.along};
      if (input.along == 0) fill_group(filled_[k].bytes, first, schedule_.inputs[value].size);
    }
    bool in_place = false;
    for (int k = arity_; const Schedule::Computed& result : step_.results) {
      const Grid& output = operands[input_count + result.output];
      char* const first = output.data + row * output.across;
      streams_[k++] = {first, result.size};
      for (int j = 0; j < arity_; ++j) in_place |= streams_[j].data == first;
    }
    if (is_whole_groups) {
      run_part(0, columns);
    } else if (columns < kGroup) {
      run_under_a_group(columns);
    } else {
      run_with_ends(columns, in_place);
    }
  }
}

// Whole groups run from where the first output is aligned. The first and the last group of the row
// cover the rest, and overlap those with equal values.
void OneStep::run_with_ends(i64 count, bool in_place) {
  const Stream& out = streams_[arity_];
  const i64 head =
      count < kAlignedFrom ? 0 : elements_to_line(out.data, static_cast<int>(out.step)) % kGroup;
  const i64 tail = (count - head) % kGroup;
  if (head != 0) run_part(0, kGroup, in_place ? &filled_[arity_] : nullptr);
  if (tail != 0 && in_place) run_part(count - kGroup, kGroup, tails_.data());
  run_part(head, count - head - tail);
  if (tail != 0 && !in_place) run_part(count - kGroup, kGroup);
  if (head != 0 && in_place) copy_out(&filled_[arity_], 0, kGroup);
  if (tail != 0 && in_place) copy_out(tails_.data(), count - kGroup, kGroup);
}

void OneStep::run_under_a_group(i64 count) {
  for (int k = 0; k < arity_; ++k) {
    Stream& in = streams_[k];
    if (in.step == 0 || schedule_.inputs[step_.arguments[k]].is_index) continue;
    fill_group(filled_[k].bytes, in.data, static_cast<int>(in.step));
    in.data = static_cast<char*>(std::memcpy(filled_[k].bytes, in.data, count * in.step));
  }
  run_part(0, count, tails_.data());
  copy_out(tails_.data(), 0, count);
}

void OneStep::run_part(i64 first, i64 count, Group* groups) const {
  const auto from = [&](int k) { return advanced(streams_[k].data, first * streams_[k].step); };
  const auto to = [&](int k) { return groups != nullptr ? groups[k].bytes : from(arity_ + k); };
  std::array<Stream, kMostStreams> in;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  for (int k = 0; k < arity_; ++k) in[k] = {from(k), streams_[k].step};
  for (int k = 1; k < result_count_; ++k) in[arity_ + k - 1].data = to(k);
  step_.kernel(to(0), in.data(), count);
}

void OneStep::copy_out(const Group* groups, i64 first, i64 count) const {
  for (int k = 0; k < result_count_; ++k) {
    const Stream& out = streams_[arity_ + k];
    std::memcpy(out.data + first * out.step, groups[k].bytes, count * out.step);
  }
}

}  // namespace lastbit::cpu
