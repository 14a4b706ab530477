// All 65,536 results of a one-argument function in a 16-bit dtype.
#pragma once

#include "ir/program.h"

namespace lastbit::cpu {

// For a node that `is_tabulated`. Filled at first use, and kept for good.
const u16* half_table(const Node& node);

}  // namespace lastbit::cpu
