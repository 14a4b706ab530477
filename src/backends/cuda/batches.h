// Passes of one Kernel share launches, each with a row of blocks. Needs no GPU.
#pragma once

#include <span>
#include <vector>

#include "backends/cuda/launch.h"
#include "runtime/backend.h"

namespace lastbit::cuda {

struct Batches {
  struct Shared {
    Launch launch;  // with the most blocks of any pass
    u32 passes;
    std::vector<u64> words;
  };

  // The Kernel has no rows.
  Batches(const Signature& signature, std::span<const Pass> passes, Machine machine);

  std::vector<Shared> shared;
  std::vector<const Pass*> alone;
};

}  // namespace lastbit::cuda
