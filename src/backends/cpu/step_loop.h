// Runs a Schedule's steps on one block of elements.
#pragma once

#include <array>
#include <span>

#include "backends/cpu/groups.h"
#include "backends/cpu/packing.h"
#include "backends/cpu/schedule.h"

namespace lastbit::cpu {

// At least that many bytes, aligned to a cache line. They are this thread's until it asks again.
char* thread_memory(i64 bytes);

// The caller owns the memory, and sets the inputs' values and the destinations before each run.
struct StepLoop {
  static i64 number_bytes(const Schedule& schedule) {
    return std::ssize(schedule.number_sizes) * i64{sizeof(Group)};
  }

  // Gives the numbers and the tables their values. `groups` has room for `number_bytes`.
  void bind_constants(std::span<const u64> numbers, char* groups) const {
    for (std::size_t k = 0; k < schedule.number_sizes.size(); ++k) {
      const int size = schedule.number_sizes[k];
      if (size != 0) fill_group(groups, &numbers[k], size);
      values[schedule.inputs.size() + k] = {groups, 0};
      groups += kGroup * size;
      groups += -reinterpret_cast<u64>(groups) % kLine;
    }
    for (const Schedule::Table& table : schedule.tables) values[table.value] = table.stream;
  }

  char* buffer(int index) const { return buffers + index * buffer_bytes; }

  // Kernels differ in width, so `count` must be whole groups if one feeds another.
  template <class BeforeStep>
  void run(i64 count, BeforeStep&& before_step) const {
    std::array<i64, kMostPackings> counts;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    counts[0] = count;
    for (const Schedule::Step& step : schedule.steps) {
      before_step();
      std::array<Stream, kMaxArguments> in;  // NOLINT(cppcoreguidelines-pro-type-member-init)
      i64 moves = 0;
      for (int k = 0; k < step.arity; ++k) {
        in[k] = values[step.arguments[k]];
        moves |= in[k].step;
      }
      // Work on values that are constant over the block is done for one group.
      const bool is_output = step.output != Schedule::kNone;
      const bool varies = moves != 0 || is_output || step.pack != nullptr;
      char* const out = is_output ? destinations[step.output] : buffer(step.buffer);
      if (step.pack != nullptr) {
        counts[step.packing] = step.pack(out, in.data(), count);
      } else if (const i64 elements = varies ? counts[step.packing] : kGroup; elements != 0) {
        step.kernel(out, in.data(), elements);
      }
      values[step.result] = {out, varies ? step.size : 0};
    }
  }

  const Schedule& schedule;
  Stream* values = nullptr;
  char** destinations = nullptr;  // where each output's step writes
  char* buffers = nullptr;
  i64 buffer_bytes = 0;
};

}  // namespace lastbit::cpu
