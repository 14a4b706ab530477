#include "backends/cpu/one_step.h"

#include <cstring>

#include "layout/plan.h"

namespace lastbit::cpu {
namespace {

constexpr i64 kAlignedFrom = 1024;  // elements in a row that repay one more group

}  // namespace

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): written before they are read
OneStep::OneStep(const Schedule& schedule, std::span<const u64> numbers)
    : schedule_(schedule), step_(schedule.steps[0]) {
  for (int k = 0; k < step_.arity; ++k) {
    const i64 number = step_.arguments[k] - std::ssize(schedule.inputs);
    if (number >= std::ssize(schedule.number_sizes)) {
      in_[k] = schedule.tables[0].stream;
    } else if (number >= 0) {
      fill_group(filled_[k].bytes, &numbers[number], schedule.number_sizes[number]);
      in_[k] = {filled_[k].bytes, 0};
    }
  }
}

bool OneStep::takes(const Schedule& schedule, int k, i64 step, u64 addresses) {
  const bool is_input = k < std::ssize(schedule.inputs);
  if (is_input && schedule.inputs[k].is_index) return step == kCounting;
  const int size = is_input ? schedule.inputs[k].size : schedule.steps[0].size;
  return size == 0 || (is_input && step == 0) || (step == size && (addresses & (size - 1)) == 0);
}

void OneStep::run(std::span<const Grid> operands, i64 columns, i64 rows) {
  const i64 input_count = std::ssize(schedule_.inputs);
  const Grid& output = operands[input_count];
  const int arity = step_.arity;
  bool in_place = false;
  for (int k = 0; k < arity; ++k)
    in_place |=
        step_.arguments[k] < input_count && operands[step_.arguments[k]].data == output.data;
  const bool is_whole_groups = columns % kGroup == 0 && columns < kAlignedFrom;

  for (i64 row = 0; row < rows; ++row) {
    for (int k = 0; k < arity; ++k) {
      const int value = step_.arguments[k];
      if (value >= input_count) continue;
      const Grid& input = operands[value];
      char* const first = advanced(input.data, row * input.across);
      in_[k] = {input.along == 0 ? filled_[k].bytes : first, input.along};
      if (input.along == 0) fill_group(filled_[k].bytes, first, schedule_.inputs[value].size);
    }
    char* const out = output.data + row * output.across;
    if (is_whole_groups) {
      step_.kernel(out, in_.data(), columns);
    } else if (columns < kGroup) {
      run_under_a_group(out, columns);
    } else {
      run_with_ends(out, columns, in_place);
    }
  }
}

// Whole groups run from where the output is aligned. The first and the last group of the row cover
// the rest, and overlap those with equal values.
void OneStep::run_with_ends(char* out, i64 count, bool in_place) {
  const i64 size = step_.size;
  const i64 head = count < kAlignedFrom ? 0 : elements_to_line(out, step_.size) % kGroup;
  const i64 tail = (count - head) % kGroup;
  char* const last = out + (count - kGroup) * size;
  if (head != 0) run_part(in_place ? head_.bytes : out, 0, kGroup);
  if (tail != 0 && in_place) run_part(tail_.bytes, count - kGroup, kGroup);
  run_part(out + head * size, head, count - head - tail);
  if (tail != 0 && !in_place) run_part(last, count - kGroup, kGroup);
  if (head != 0 && in_place) std::memcpy(out, head_.bytes, kGroup * size);
  if (tail != 0 && in_place) std::memcpy(last, tail_.bytes, kGroup * size);
}

void OneStep::run_under_a_group(char* out, i64 count) {
  for (int k = 0; k < step_.arity; ++k) {
    Stream& in = in_[k];
    if (in.step == 0 || schedule_.inputs[step_.arguments[k]].is_index) continue;
    fill_group(filled_[k].bytes, in.data, static_cast<int>(in.step));
    in.data = static_cast<char*>(std::memcpy(filled_[k].bytes, in.data, count * in.step));
  }
  step_.kernel(tail_.bytes, in_.data(), count);
  std::memcpy(out, tail_.bytes, count * step_.size);
}

void OneStep::run_part(char* out, i64 first, i64 count) const {
  std::array<Stream, kMaxArguments> in;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  for (int k = 0; k < step_.arity; ++k)
    in[k] = {advanced(in_[k].data, first * in_[k].step), in_[k].step};
  step_.kernel(out, in.data(), count);
}

}  // namespace lastbit::cpu
