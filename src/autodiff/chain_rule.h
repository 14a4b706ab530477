// What the forward and the reverse sweep share: which nodes matter, and one step of the chain rule.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "autodiff/masking.h"
#include "ir/graph.h"

namespace lastbit {

enum class Sweep : u8 { forward, reverse };

// While it lives, numbers are literals and operations are not counted. Derivatives are float32 or
// float64, also those of 16-bit nodes; an empty one is zero.
class ChainRule : public Masking {
 public:
  ChainRule(Recording& recording, Graph& graph, std::span<const Expr> watched,
            std::span<const Expr> outputs);
  ChainRule(const ChainRule&) = delete;
  ChainRule& operator=(const ChainRule&) = delete;
  ~ChainRule();

  // Nodes in [first, end) may lie between a watched value and an output.
  NodeId first() const { return first_; }
  NodeId end() const { return end_; }
  // Whether one does.
  bool is_active(NodeId node) const {
    return node >= first_ && node < end_ && active_[node - first_] != 0;
  }

  // A seed for the derivative of `of`, to which it must broadcast.
  NodeId seed(std::string_view what, const Term& given, const Expr& of);
  // Whether a node is the literal 1.
  bool is_one(NodeId node) { return node == units(graph_.nodes[node].dtype).one; }
  // `factor` times the partial derivative of an `apply` node by its argument k.
  std::optional<Derivative> times_partial(const Derivative& factor, NodeId node, int k,
                                          Sweep sweep);
  // `factor`, which broadcasts to the terms of a reduction, times its derivative by each term.
  Derivative times_share(const Derivative& factor, NodeId id, Sweep sweep);
  // A scan's tangent from that of its terms, or their adjoint from its own.
  Derivative through_scan(const Derivative& given, NodeId id, Sweep sweep);
  // Adds to a total that may be empty.
  void accumulate(std::optional<Derivative>& total, const Derivative& term) {
    total = total ? add(*total, term) : term;
  }
  // In the dtype and shape of x.
  Expr like(const std::optional<Derivative>& derivative, const Expr& x);

 private:
  struct Units {
    NodeId zero;
    NodeId one;
    NodeId minus_one;
  };

  const Units& units(DType dtype);
  NodeId record_rule(NodeId node, int k, NodeId factor);
  std::optional<NodeId> times_plain_partial(NodeId factor, NodeId node, int k);
  NodeId times_own_rule(NodeId factor, NodeId node, int k);

  Recording& recording_;
  Graph& graph_;
  Promotion promotion_;
  NodeId first_;
  NodeId end_ = 0;
  std::vector<u8> active_;                     // bytes, since this runs at every call
  std::array<std::optional<Units>, 2> units_;  // of float32 and float64
};

}  // namespace lastbit
