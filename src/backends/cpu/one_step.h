// A Program of one step, run on the operands' own memory with no block in between.
#pragma once

#include <array>
#include <span>

#include "backends/cpu/groups.h"
#include "backends/cpu/schedule.h"

namespace lastbit::cpu {

class OneStep {
 public:
  // The inputs by slot, and then the outputs.
  using Operands = std::array<Grid, kMostStreams>;

  OneStep(const Schedule& schedule, std::span<const u64> numbers);

  // Whether operand k may lie so. `addresses` is the bitwise or of where its rows start.
  static bool takes(const Schedule& schedule, int k, i64 step, u64 addresses);

  void run(std::span<const Grid> operands, i64 columns, i64 rows);

 private:
  void run_with_ends(i64 count, bool in_place);
  void run_under_a_group(i64 count);
  // The outputs go to their own memory, or to a group each.
  void run_part(i64 first, i64 count, Group* groups = nullptr) const;
  void copy_out(const Group* groups, i64 first, i64 count) const;

  const Schedule& schedule_;
  const Schedule::Step& step_;
  int arity_;
  int result_count_;
  std::array<Stream, kMostStreams> streams_;  // the arguments, and then the results
  std::array<Group, kMostStreams> filled_;    // by stream; a result's is for the row's first group
  std::array<Group, kMostStreams> tails_;     // by result
};

}  // namespace lastbit::cpu
