// Finds a node that is there already.
#pragma once

#include <array>
#include <bit>
#include <tuple>
#include <utility>
#include <vector>

#include "ir/program.h"

namespace lastbit {

class NodeSet {
 public:
  explicit NodeSet(std::size_t expected) : slots_(std::bit_ceil(2 * expected + 2), {{}, kEmpty}) {}

  // The id that an equal node has, or else `fresh`, which this one is about to get.
  NodeId insert(const Node& node, NodeId fresh) {
    if (2 * count_ >= slots_.size()) grow();
    u64 hash = 0;
    for (const u64 word : std::bit_cast<std::array<u64, sizeof(Node) / 8>>(node)) {
      hash = std::rotl((hash ^ word) * 0x9e3779b97f4a7c15, 32);
    }
    for (;; ++hash) {
      auto& [known, id] = slots_[hash & (slots_.size() - 1)];
      if (id == kEmpty) {
        std::tie(known, id) = std::pair(node, fresh);
        ++count_;
      }
      if (known == node) return id;
    }
  }

 private:
  static constexpr NodeId kEmpty = ~NodeId{0};

  void grow() {
    for (const auto& [node, id] : std::exchange(*this, NodeSet(count_)).slots_) {
      if (id != kEmpty) insert(node, id);
    }
  }

  std::vector<std::pair<Node, NodeId>> slots_;
  std::size_t count_ = 0;
};

}  // namespace lastbit
