// The CPU back end: walks a Plan in blocks that fit the cache, and runs a Program's steps on each.
#pragma once

#include <span>

#include "cpu/schedule.h"
#include "lastbit/library.h"
#include "layout/plan.h"
#include "program/program.h"

namespace lastbit::cpu {

// Longer work goes through Library::compute, whose own cost is then lost in it.
inline constexpr double kShortNanoseconds = 5000;

// Callers hold a DefaultFloatMode. Safe from many threads.
class Executable {
 public:
  explicit Executable(const Program& program) : schedule_(program) {}

  // A rough time on one core.
  double nanoseconds(const Plan& plan, std::span<const u64> numbers) const;

  // Fresh outputs are in the cache when they are written, since the system has just zeroed them.
  void run(const Plan& plan, std::span<const u64> numbers, bool outputs_are_fresh,
           Library* polled = nullptr) const;

  // A short call, of one step or of one group, on arrays that are each one row of `size` elements
  // needs no Plan, whose cost would exceed the work's. Returns false, having done nothing, for any
  // other call.
  bool run_if_trivial(std::span<const View* const> views, i64 size,
                      std::span<const u64> numbers) const;

 private:
  Schedule schedule_;
};

}  // namespace lastbit::cpu
