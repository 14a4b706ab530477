// Places the local arrays that are no results in one block of scratch memory. One takes over the
// room of another that no later pass reads.
#pragma once

#include <span>
#include <vector>

#include "passes/passes.h"

namespace lastbit {

struct Buffers {
  // Also has each array that is only partly written zeroed before its first use.
  Buffers(const Dataflow& flow, std::span<FusedPass> passes);

  std::vector<i64> offsets;  // by local array
  i64 bytes = 0;
};

}  // namespace lastbit
