#include "ir/guards.h"

#include <algorithm>
#include <bit>

namespace lastbit {
namespace {

constexpr std::size_t kMostMasks = 32;

}  // namespace

// From the outputs back, a node keeps the conditions that all its uses share.
Guards::Guards(const Program& program)
    : nodes_(program.nodes), guards_(nodes_.size()), is_uniform_(nodes_.size()) {
  for (NodeId id = 0; id < nodes_.size(); ++id) {
    const Node& node = nodes_[id];
    is_uniform_[id] = node.arity == 0 ? node.kind == Kind::number
                                      : std::ranges::all_of(node.arguments(), [&](NodeId argument) {
                                          return is_uniform(argument);
                                        });
    if (node.is(Op::where) && masks_.size() < kMostMasks && bit({node.args[0], true}) == 0)
      masks_.push_back(node.args[0]);
  }
  if (masks_.empty()) return;

  std::vector<bool> is_used(nodes_.size());
  const auto use = [&](NodeId id, Guard guard) {
    guards_[id] = is_used[id] ? guards_[id] & guard : guard;
    is_used[id] = true;
  };
  for (const NodeId output : program.outputs) use(output, 0);
  for (auto id = static_cast<NodeId>(nodes_.size()); id-- > 0;) {
    const Node& node = nodes_[id];
    Guard& guard = guards_[id];
    // Neighbouring elements share the work of a draw.
    const bool draws = node.kind == Kind::apply && is_draw(operation(node.op));
    if (node.arity == 0 || is_uniform(id) || draws) guard = 0;
    for (int k = 0; k < node.arity; ++k)
      use(node.args[k], node.is(Op::where) && k > 0 ? guard | bit({node.args[0], k == 1}) : guard);
    const bool is_function = node.kind == Kind::apply && !is_tabulated(node) &&
                             operation(node.op).cost >= kLeastFunctionCost;
    if (is_function && guard != 0 && !spares_a_function(guard)) sparing_.push_back(guard);
  }
}

Guard Guards::bit(Condition condition) const {
  const auto found = std::ranges::find(masks_, condition.mask);
  if (found == masks_.end()) return 0;
  return Guard{condition.value ? 2U : 1U} << 2 * (found - masks_.begin());
}

std::vector<Guards::Condition> Guards::conditions(Guard guard) const {
  std::vector<Condition> all;
  for (; guard != 0; guard &= guard - 1) {
    const int place = std::countr_zero(guard);
    all.push_back({masks_[place / 2], place % 2 == 1});
  }
  return all;
}

bool Guards::spares_a_function(Guard guard) const {
  return std::ranges::find(sparing_, guard) != sparing_.end();
}

// There is no cycle: a walk from the outputs that takes masks first has finished with each mask
// before it meets a node that the mask guards.
std::vector<NodeId> Guards::order() const {
  std::vector<NodeId> order;
  std::vector<bool> is_placed(nodes_.size());
  std::vector<NodeId> waiting;
  for (NodeId next = 0; next < nodes_.size(); ++next) {
    for (waiting = {next}; !waiting.empty();) {
      const NodeId id = waiting.back();
      const std::size_t count = waiting.size();
      const auto wait_for = [&](NodeId needed) {
        if (!is_placed[needed]) waiting.push_back(needed);
      };
      std::ranges::for_each(nodes_[id].arguments(), wait_for);
      std::ranges::for_each(conditions(of(id)), wait_for, &Condition::mask);
      if (waiting.size() != count) continue;
      if (!is_placed[id]) order.push_back(id);
      is_placed[id] = true;
      waiting.pop_back();
    }
  }
  return order;
}

}  // namespace lastbit
