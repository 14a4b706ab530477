// Runs a Kernel without rows.
#pragma once

#include <span>

#include "backends/cpu/schedule.h"
#include "runtime/backend.h"

namespace lastbit::cpu {

class MapExecutable final : public Executable {
 public:
  explicit MapExecutable(const Program& program) : schedule_(program) {}

  void run(const Pass& pass, Library& library) const override;
  // Fresh outputs are in the cache when they are written, since the system has just zeroed them.
  void run(const Plan& plan, std::span<const u64> numbers, bool outputs_are_fresh,
           Library* polled = nullptr) const;

 private:
  // A short call, of one step or of one group, on arrays that are each one row of `size` elements
  // needs no Plan, whose cost would exceed the work's. Returns false, having done nothing, for any
  // other call.
  bool run_if_trivial(std::span<const View* const> views, i64 size,
                      std::span<const u64> numbers) const;

  Schedule schedule_;
};

}  // namespace lastbit::cpu
