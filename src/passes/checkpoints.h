// A Kernel computes its values from memory, and so again if an earlier one has. Storing a value
// from time to time keeps that work linear in the length of a function.
#pragma once

#include <unordered_map>
#include <vector>

#include "passes/partition.h"

namespace lastbit {

struct Checkpoint {
  int leaf;
  int first_group;  // that reads it there
};
using Checkpoints = std::unordered_map<NodeId, Checkpoint>;

// Adds the tasks, and perhaps groups, that store those values.
Checkpoints add_checkpoints(Dataflow& flow, std::vector<Group>& groups);

}  // namespace lastbit
