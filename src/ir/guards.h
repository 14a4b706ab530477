// Finds the work that a `where` discards. A node's guard is a set of conditions on masks. At an
// element where one of them fails, the node may be given the value 0 instead of being computed, and
// no output changes by a bit. A back end may do so for any nodes that it likes.
#pragma once

#include <vector>

#include "ir/program.h"

namespace lastbit {

// Cheaper steps are arithmetic, which is not worth skipping.
inline constexpr int kLeastFunctionCost = 12;

// A bit per condition, so 0 always holds.
using Guard = u64;

class Guards {
 public:
  struct Condition {
    NodeId mask;
    bool value;
  };

  explicit Guards(const Program& program);

  Guard of(NodeId node) const { return guards_[node]; }
  std::vector<Condition> conditions(Guard guard) const;
  // Whether the guard has that condition.
  bool implies(Guard guard, Condition condition) const { return (guard & bit(condition)) != 0; }
  // Whether a step more expensive than arithmetic has just that guard, and it is not 0.
  bool spares_a_function(Guard guard) const;
  // Whether a node has the same value at every element.
  bool is_uniform(NodeId node) const { return is_uniform_[node]; }
  // The nodes, each after its arguments and the masks of its guard.
  std::vector<NodeId> order() const;

 private:
  Guard bit(Condition condition) const;

  const std::vector<Node>& nodes_;
  std::vector<NodeId> masks_;  // mask k has bits 2k and 2k + 1
  std::vector<Guard> guards_;
  std::vector<Guard> sparing_;
  std::vector<bool> is_uniform_;
};

}  // namespace lastbit
