// Runs a Schedule's steps on one block of elements.
#pragma once

#include <array>
#include <span>

#include "backends/cpu/groups.h"
#include "backends/cpu/packing.h"
#include "backends/cpu/schedule.h"
#include "layout/plan.h"

namespace lastbit::cpu {

// At least that many bytes, aligned to a cache line. They are this thread's until it asks again.
char* thread_memory(i64 bytes);

// The caller owns the memory, and sets the inputs' values and the destinations before `bind`.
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

  // Lays out the arguments of each call, from the inputs' values and the destinations. Work on
  // values that are constant over the block is done for one group.
  void bind() const {
    for (const Schedule::Step& step : schedule.steps) {
      Stream* const out = streams + step.first_stream;
      Stream* next = out + 1;
      u32 moving = 0;
      for (u32 bit = 1; const int argument : step.arguments) {
        *next++ = values[argument];
        moving |= values[argument].step != 0 ? bit : 0;
        bit *= 2;
      }
      i64 any_step = 0;
      for (const Schedule::Computed& result : step.results) {
        const bool is_output = result.output != Schedule::kNone;
        const bool varies = (moving & result.sources) != 0 || is_output || step.pack != nullptr;
        values[result.value] = {is_output ? destinations[result.output] : buffer(result.buffer),
                                varies ? result.size : 0};
        if (&result != step.results.data()) *next++ = values[result.value];
        any_step |= values[result.value].step;
      }
      *out = {values[step.results[0].value].data, any_step};
    }
  }

  // Moves each bound input, and then each output, on by its number of bytes.
  void advance(const i64* bytes) const {
    for (const auto [stream, operand] : schedule.operand_uses)
      streams[stream].data = advanced(streams[stream].data, bytes[operand]);
  }

  // Kernels differ in width, so `count` must be whole groups if one feeds another.
  template <class BeforeStep>
  void run(i64 count, BeforeStep&& before_step) const {
    std::array<i64, kMostPackings> counts;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    counts[0] = count;
    for (const Schedule::Step& step : schedule.steps) {
      before_step();
      const Stream* const out = streams + step.first_stream;
      if (step.pack != nullptr) {
        counts[step.packing] = step.pack(out->data, out + 1, count);
      } else if (const i64 elements = out->step != 0 ? counts[step.packing] : kGroup;
                 elements != 0) {
        step.kernel(out->data, out + 1, elements);
      }
    }
  }

  const Schedule& schedule;
  Stream* values = nullptr;
  Stream* streams = nullptr;      // of each call: its `out`, and then its `in`
  char** destinations = nullptr;  // where each output's step writes
  char* buffers = nullptr;
  i64 buffer_bytes = 0;
};

}  // namespace lastbit::cpu
