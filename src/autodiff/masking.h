// Derivatives that remember where a selection has discarded them. There they are exactly 0,
// whatever they are multiplied by later; a zero that was computed is an ordinary number.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "ir/graph.h"

namespace lastbit {

// A derivative is kept only where a bool node has this value.
struct Condition {
  NodeId mask = 0;
  bool value = true;
  // Whether it is a branch of the function, so that it pays to skip the work that it discards.
  bool is_branch = false;
  // Whether the derivative's node is 0 already where the condition fails.
  bool is_applied = false;
};

// Its node where all its conditions hold, and 0 elsewhere. The `where`s that say so are recorded as
// late as possible, so a run of products needs only one, which then guards them all.
struct Derivative {
  static constexpr int kMostConditions = 6;

  std::span<Condition> conditions() { return {list.data(), count}; }
  std::span<const Condition> conditions() const { return {list.data(), count}; }
  bool has(const Condition& condition) const;
  // With a multiple of its node, which may be NaN where that was 0.
  Derivative scaled_to(NodeId product) const;

  NodeId node = 0;
  u32 count = 0;
  std::array<Condition, kMostConditions> list = {};  // outermost selection first
};

bool have_equal_conditions(const Derivative& a, const Derivative& b);
// Whether they are the two sides of one selection.
bool are_complementary(const Derivative& a, const Derivative& b);

// Linear steps on Derivatives.
class Masking {
 public:
  explicit Masking(Graph& graph) : graph_(graph) {}

  // Of arguments with one dtype, apart from a leading condition.
  NodeId apply(Op op, std::initializer_list<NodeId> arguments);

  void restrict(Derivative& x, const Condition& condition, bool is_outermost);
  // A node that is 0 wherever a condition fails.
  NodeId applied(const Derivative& x);
  Derivative add(const Derivative& a, const Derivative& b);
  Derivative convert(Derivative x, DType dtype);

  // `move` rearranges or picks the elements of a node of shape `whole`, to which x broadcasts.
  template <class Move>
  Derivative moved(const Derivative& x, ShapeId whole, const Move& move) {
    const auto part = [&](NodeId node) {
      return graph_.shape_of(node) == 0 ? node : move(graph_.broadcast(node, whole));
    };
    const NodeId node = part(applied(x));
    return x.count == 0 ? Derivative{node} : applied_by(node, part(all(x)));
  }
  Derivative view(const Derivative& x, ShapeId whole, const Window& window) {
    return moved(x, whole, [&](NodeId node) { return graph_.view(node, window); });
  }
  Derivative reshape(const Derivative& x, ShapeId from, ShapeId to) {
    return moved(x, from, [&](NodeId node) { return graph_.reshape(node, to); });
  }
  // x, broadcast to `terms`, at the positions of a gather or a scatter. Elements that get no term
  // are discarded.
  Derivative scatter(const Derivative& x, ShapeId terms, const Node& step, i64 extent);
  // The transpose of that.
  Derivative gather(const Derivative& x, ShapeId whole, const Node& step) {
    return moved(x, whole, [&](NodeId node) {
      return graph_.gather(node, step.args[1], IndexedAxis::of(step));
    });
  }
  // x, broadcast to `part`, in window `slot` of `base` or of an array that has nothing else.
  Derivative embed(const Derivative& x, ShapeId part, u32 slot, ShapeId whole,
                   const std::optional<Derivative>& base);
  // `total` sums a node as wanted. A sum is discarded where all its terms are.
  template <class Total>
  Derivative sum(const Derivative& x, Total total) {
    Derivative result{total(applied(x))};
    if (x.count == 0) return result;
    const NodeId kept = total(graph_.convert(all(x), graph_.nodes[x.node].dtype));
    return applied_by(result.node, graph_.convert(kept, DType::boolean));
  }

 private:
  static Derivative applied_by(NodeId node, NodeId mask) {
    return {node, 1, {Condition{.mask = mask, .is_applied = true}}};
  }
  NodeId all(const Derivative& x);
  NodeId choose(const Condition& condition, NodeId holds, NodeId fails);
  NodeId plus(NodeId a, NodeId b);

  Graph& graph_;
};

}  // namespace lastbit
