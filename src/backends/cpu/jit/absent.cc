// For CPUs other than x86, whose targets ask for no loops.
#include "backends/cpu/jit/assembler.h"

namespace lastbit::cpu::jit {

MachineCode assemble(std::span<const Loop* const> /*loops*/, int /*vector_bytes*/) { return {}; }

}  // namespace lastbit::cpu::jit
