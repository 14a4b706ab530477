// Steps along one axis of float32 or float64 values, made of slices and elementwise operations.
// They can therefore be differentiated as they are, to any order.
#pragma once

#include "ir/graph.h"

namespace lastbit {

// Its arrays all have one shape, and positions count in the axis's direction.
class Along {
 public:
  Along(Graph& graph, ShapeId shape, ScanAxis axis);

  Along reversed() const;
  NodeId scan(Op combiner, NodeId x) const;
  // y[0] = first, and y[i] = x[i - 1].
  NodeId shifted(NodeId x, double first) const;
  // y[0] = b[0], and y[i] = a[i] y[i - 1] + b[i].
  NodeId recurrence(NodeId a, NodeId b) const { return solve(Op::add, a, b); }
  // y[0] = b[0], and y[i] = op(y[i - 1], b[i]), for an associative op. It takes 2n operations.
  NodeId accumulate(Op op, NodeId b) const { return solve(op, std::nullopt, b); }

 private:
  // `count` positions from `first` on.
  Window window(i64 first, i64 count, i64 step) const;
  NodeId apply(Op op, NodeId x, NodeId y) const;
  NodeId embed(NodeId x, const Window& window, std::optional<NodeId> into) const;
  NodeId solve(Op op, std::optional<NodeId> a, NodeId b) const;

  Graph& graph_;
  ShapeId shape_;
  ScanAxis axis_;
  int index_;
  i64 extent_;
};

}  // namespace lastbit
