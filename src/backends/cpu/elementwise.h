// Cuts a Plan without rows into blocks.
#pragma once

#include "backends/cpu/block.h"
#include "backends/cpu/threads.h"

namespace lastbit::cpu {

void run_elementwise(const Job& job, const ParallelFor& parallel);

}  // namespace lastbit::cpu
