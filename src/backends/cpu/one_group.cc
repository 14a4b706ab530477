#include "backends/cpu/one_group.h"

#include <array>
#include <bit>
#include <cstring>

#include "backends/cpu/step_loop.h"

namespace lastbit::cpu {

namespace {

void move_row(const Schedule& schedule, const Grid& to, const Grid& from, int size, i64 count) {
  if (to.along == from.along) {
    std::memcpy(to.data, from.data, count * size);
  } else {
    schedule.target.moves->move[std::countr_zero<u32>(size)](to, from, count, 1);
  }
}

}  // namespace

// Every input is read before any output is written, so they may be the same.
void run_one_group(const Schedule& schedule, std::span<const Grid> operands, i64 count,
                   std::span<const u64> numbers) {
  // NOLINTBEGIN(cppcoreguidelines-pro-type-member-init): written before they are read
  std::array<Group, Schedule::kMostGroups> groups;
  std::array<Stream, Schedule::kMostGroupValues> values;
  std::array<Stream, Schedule::kMostGroupValues> streams;
  std::array<char*, Schedule::kMostGroups> destinations;
  // NOLINTEND(cppcoreguidelines-pro-type-member-init)
  const i64 input_count = std::ssize(schedule.inputs);
  for (int k = 0; k < input_count; ++k) {
    const Schedule::Input& input = schedule.inputs[k];
    values[k] = {operands[k].data, operands[k].along};
    if (input.size == 0 || input.is_index) continue;
    values[k] = {groups[k].bytes, input.size};
    fill_group(groups[k].bytes, operands[k].data, input.size);
    move_row(schedule, {groups[k].bytes, input.size, 0}, operands[k], input.size, count);
  }
  for (std::size_t k = 0; k < schedule.outputs.size(); ++k)
    destinations[k] = groups[schedule.outputs[k].buffer].bytes;
  const StepLoop loop{schedule,        values.data(), streams.data(), destinations.data(),
                      groups[0].bytes, sizeof(Group)};
  loop.bind_constants(numbers, loop.buffer(schedule.buffer_count));
  loop.bind();
  loop.run(kGroup, [] {});
  for (int k = 0; k < std::ssize(schedule.outputs); ++k) {
    const int size = size_of(schedule.outputs[k].dtype);
    move_row(schedule, operands[input_count + k],
             {groups[schedule.outputs[k].buffer].bytes, size, 0}, size, count);
  }
}

void run_on_one(Op op, DType dtype, void* value) {
  std::array<Group, 2> groups;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const int size = size_of(dtype);
  fill_group(groups[0].bytes, value, size);
  const Stream in{groups[0].bytes, size};
  active_target().ops[static_cast<int>(op)]->by_dtype[static_cast<int>(dtype)](groups[1].bytes, &in,
                                                                               1);
  size == 8 ? std::memcpy(value, groups[1].bytes, 8) : std::memcpy(value, groups[1].bytes, 4);
}

}  // namespace lastbit::cpu
