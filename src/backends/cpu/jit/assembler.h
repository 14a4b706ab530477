// Loops as machine code.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/cpu/jit/loop.h"
#include "backends/cpu/kernel.h"

namespace lastbit::cpu::jit {

struct MachineCode {
  std::vector<Kernel> kernels;
  std::shared_ptr<const void> memory;  // never writable and executable at once
};

// For AVX2 or AVX-512. It has no kernels if the system grants no executable memory.
MachineCode assemble(std::span<const Loop* const> loops, int vector_bytes);

}  // namespace lastbit::cpu::jit
