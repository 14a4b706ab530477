// The results of 16-bit functions for every argument, in a GPU's memory.
#pragma once

#include "ir/program.h"
#include "lastbit/view.h"
#include "layout/plan.h"

namespace lastbit::cuda {

// Both need the GPU's context. The first call fills the table on a stream of its own and waits, so
// it is ready for any stream and belongs to no graph.
u16* every_half(Device device);  // the arguments themselves
u16* half_table(const Node& node, Device device);

// The walk that fills a table.
Plan table_plan(u16* arguments, u16* results);

}  // namespace lastbit::cuda
