// Runs a Kernel with rows: all its phases on one tile after another, while that is in the cache.
#pragma once

#include <span>

#include "backends/cpu/row_schedule.h"
#include "backends/cpu/threads.h"

namespace lastbit::cpu {

void run_rows(const RowSchedule& schedule, const Plan& plan, std::span<const u64> numbers,
              const ParallelFor& parallel);

}  // namespace lastbit::cpu
