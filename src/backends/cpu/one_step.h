// A Program of one step, run on the operands' own memory with no block in between.
#pragma once

#include <array>
#include <span>

#include "backends/cpu/groups.h"
#include "backends/cpu/schedule.h"

namespace lastbit::cpu {

class OneStep {
 public:
  // The inputs by slot, and then the output.
  using Operands = std::array<Grid, kMaxArguments + 1>;

  OneStep(const Schedule& schedule, std::span<const u64> numbers);

  // Whether operand k may lie so. `addresses` is the bitwise or of where its rows start.
  static bool takes(const Schedule& schedule, int k, i64 step, u64 addresses);

  void run(std::span<const Grid> operands, i64 columns, i64 rows);

 private:
  void run_with_ends(char* out, i64 count, bool in_place);
  void run_under_a_group(char* out, i64 count);
  void run_part(char* out, i64 first, i64 count) const;

  const Schedule& schedule_;
  const Schedule::Step& step_;
  std::array<Stream, kMaxArguments> in_;
  std::array<Group, kMaxArguments> filled_;
  Group head_;
  Group tail_;
};

}  // namespace lastbit::cpu
