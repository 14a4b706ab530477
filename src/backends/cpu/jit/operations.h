// A Program's nodes as a Loop's instructions.
#pragma once

#include <optional>
#include <span>

#include "backends/cpu/jit/lanes.h"
#include "ir/program.h"

namespace lastbit::cpu::jit {

// The bytes of a lane that the node needs, or 0 for any. Empty if no loop can compute it.
std::optional<int> lane_bytes_of(const Program& program, const Node& node);

// These add to the current loop.
Value compute(const Program& program, const Node& node, std::span<const Value> args);
Value load(DType dtype, int stream, bool is_uniform);
void store(DType dtype, int stream, Value value);

}  // namespace lastbit::cpu::jit
