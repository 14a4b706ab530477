// Runs of cheap steps, each of which becomes one loop that keeps its values in registers.
#pragma once

#include <span>
#include <vector>

#include "backends/cpu/jit/loop.h"
#include "ir/program.h"

namespace lastbit::cpu::jit {

// Nodes that are computed together. One of a single node takes that node's own kernel.
struct Run {
  std::vector<NodeId> nodes;
  std::vector<NodeId> inputs;
  std::vector<NodeId> results;  // those of its nodes that are needed afterwards
  Loop loop;
};

// All but the leaves, in an order in which they can be computed. Only nodes of one packing join.
std::vector<Run> find_runs(const Program& program, std::span<const int> packings, bool may_join);

}  // namespace lastbit::cpu::jit
