// An array library's `where` reaches the backward pass only as zeros in the cotangent. So a zero
// cotangent discards an element of an output if its value is NaN, and otherwise is a number like
// any other. This file finds those elements, with as little of the forward pass as it can.
#pragma once

#include <optional>
#include <vector>

#include "autodiff/chain_rule.h"

namespace lastbit {

class NanOutputs {
 public:
  NanOutputs(Graph& graph, ChainRule& chain);

  // Whether to look for the NaNs in an active node's arguments, given a cotangent of this shape.
  bool passes_on(NodeId node, ShapeId shape) const;
  // The condition that an element of an active node is not discarded, if that can be known.
  std::optional<Condition> counts(NodeId node, NodeId cotangent);

 private:
  struct Facts {
    // It is a sum, or a linear combination of sums of its shape with fixed weights. The terms then
    // count as its elements, which saves a pass for the sum itself.
    bool is_total = false;
    // A step that leads to it gives NaN outside a domain.
    bool has_domain = false;
    // No slope reads that step, like the logarithm in sqrt(x) + log(c). An array library then
    // does not keep c, and the number that takes its place may be outside the domain.
    bool may_be_false_nan = false;
    int cost = 0;  // of the most expensive step that leads to it
  };

  const Facts& facts(NodeId node) const { return facts_[node - chain_.first()]; }
  bool combines_totals(NodeId id) const;
  u32 read_arguments(const Node& node) const;

  Graph& graph_;
  ChainRule& chain_;
  std::vector<Facts> facts_;
};

}  // namespace lastbit
