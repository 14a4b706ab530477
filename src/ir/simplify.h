// Rewrites that change no bit.
#pragma once

#include <vector>

#include "ir/program.h"

namespace lastbit {

// Extends `live` to every node that a live one depends on, but not past one that `stops`.
void mark_arguments(const std::vector<Node>& nodes, std::vector<bool>& live,
                    bool (*stops)(const Node&) = nullptr);

// Drops the nodes that no output needs. Leaves keep their slots.
void drop_dead_nodes(Program& program);

}  // namespace lastbit
