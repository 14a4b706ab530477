// Finds a node that is there already.
#pragma once

#include <array>
#include <bit>
#include <vector>

#include "program/program.h"

namespace lastbit {

class NodeSet {
 public:
  explicit NodeSet(std::size_t most) : slots_(std::bit_ceil(2 * most + 2), kEmpty) {}

  // The id that an equal node has, or else `fresh`, which this one is about to get.
  NodeId insert(const Node& node, NodeId fresh, const std::vector<Node>& nodes) {
    u64 hash = 0;
    for (const u64 word : std::bit_cast<std::array<u64, sizeof(Node) / 8>>(node)) {
      hash = std::rotl((hash ^ word) * 0x9e3779b97f4a7c15, 32);
    }
    for (;; ++hash) {
      NodeId& slot = slots_[hash & (slots_.size() - 1)];
      if (slot == kEmpty) return slot = fresh;
      if (nodes[slot] == node) return slot;
    }
  }

 private:
  static constexpr NodeId kEmpty = ~NodeId{0};
  std::vector<NodeId> slots_;
};

}  // namespace lastbit
