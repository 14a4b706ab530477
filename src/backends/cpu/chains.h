// Runs of cheap arithmetic as one step, which keeps the values between them in registers.
#pragma once

#include <array>
#include <vector>

#include "backends/cpu/target.h"
#include "ir/program.h"

namespace lastbit::cpu {

// The first argument, and then each link applied to the value so far and the next argument.
struct Chain {
  int length = 0;  // in links; 0 for a node that cannot be one
  std::array<Link, kMostLinks> links{};
  std::array<NodeId, kMostLinks + 1> arguments{};
  Kernel kernel = nullptr;   // null if the node's own serves
  bool is_absorbed = false;  // into the chain of the only node that uses it
};

// The chain that ends at each node.
std::vector<Chain> find_chains(const Program& program, const ChainKernels& kernels);

}  // namespace lastbit::cpu
