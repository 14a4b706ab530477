// The kernel and the arguments of a gather or a scatter. Needs no GPU.
#pragma once

#include <string>

#include "backends/cuda/device/indexed.h"
#include "runtime/backend.h"

namespace lastbit::cuda {

struct IndexedLaunch {
  IndexedLaunch(const Kernel& kernel, const Pass& pass);

  std::string source;
  IndexedArguments arguments{};
  u32 blocks;  // of kBlock threads
};

}  // namespace lastbit::cuda
