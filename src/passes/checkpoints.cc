#include "passes/checkpoints.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace lastbit {
namespace {

// A value is stored if some step under it has been computed kRepeats times and it has more than
// kFewSteps steps of its own shape, or else after kMostRepeats. So the normalisations, which
// compute theirs three times at most, need no temporary.
constexpr int kRepeats = 3;
constexpr int kFewSteps = 3;
constexpr int kMostRepeats = 8;

class Checkpointing {
 public:
  explicit Checkpointing(Dataflow& flow) : flow_(flow), facts_(flow.nodes.size()) {}

  void add(Group group) {
    const std::vector<NodeId> nodes = nodes_of(group);
    for (const NodeId id : nodes) weigh(id);
    for (const int task : group.tasks) facts_[flow_.tasks[task].value].is_needed = true;
    std::vector<NodeId> computed;
    for (const NodeId id : nodes | std::views::reverse) {
      const Facts& own = facts_[id];
      if (!own.is_needed) continue;
      const bool repays = own.most_repeats >= (own.steps > kFewSteps ? kRepeats : kMostRepeats);
      if (own.repeats > 0 && repays) {
        store(id);
        continue;
      }
      computed.push_back(id);
      for (const NodeId argument : flow_.nodes[id].arguments()) facts_[argument].is_needed = true;
    }
    for (const NodeId id : computed) {
      ++facts_[id].repeats;
      facts_[id].last_group = static_cast<int>(groups.size());
    }
    groups.push_back(std::move(group));
  }

  std::vector<Group> groups;
  Checkpoints checkpoints;

 private:
  struct Facts {
    int repeats = 0;
    int last_group = 0;
    int stamp = 0;
    // For the group at hand, over the steps under the node:
    int most_repeats = 0;
    int steps = 0;
    bool is_needed = false;
  };

  // Its steps, in order.
  std::vector<NodeId> nodes_of(const Group& group) {
    std::vector<NodeId> nodes;
    ++stamp_;
    const auto visit = [&](NodeId id) {
      Facts& own = facts_[id];
      if (std::exchange(own.stamp, stamp_) == stamp_) return;
      own.most_repeats = own.steps = 0;
      own.is_needed = false;
      if (flow_.nodes[id].arity != 0 && !checkpoints.contains(id)) nodes.push_back(id);
    };
    for (const int task : group.tasks) visit(flow_.tasks[task].value);
    for (std::size_t k = 0; k < nodes.size(); ++k) {  // NOLINT(modernize-loop-convert): it grows
      std::ranges::for_each(flow_.nodes[nodes[k]].arguments(), visit);
    }
    std::ranges::sort(nodes);
    return nodes;
  }

  void weigh(NodeId id) {
    Facts& own = facts_[id];
    own.most_repeats = own.repeats;
    own.steps = 1;
    for (const NodeId argument : flow_.nodes[id].arguments()) {
      own.most_repeats = std::max(own.most_repeats, facts_[argument].most_repeats);
      if (flow_.facts[argument].shape == flow_.facts[id].shape)
        own.steps = std::min(own.steps + facts_[argument].steps, kFewSteps + 1);
    }
  }

  // By the last group that has computed it, if that has its shape.
  void store(NodeId id) {
    const ShapeId shape = flow_.facts[id].shape;
    const int local = flow_.add_local(shape, id);
    flow_.tasks.push_back({id, shape, flow_.memory_of(local), id + 1});
    flow_.locals[local].written = flow_.shapes[shape].product();
    flow_.leaves.push_back(flow_.memory_of(local));
    std::size_t writer = facts_[id].last_group;
    if (groups[writer].shape != flow_.shapes[shape]) {
      writer = groups.size();
      groups.push_back({flow_.shapes[shape]});
    }
    groups[writer].tasks.push_back(static_cast<int>(flow_.tasks.size() - 1));
    checkpoints[id] = {static_cast<int>(flow_.leaves.size() - 1), static_cast<int>(groups.size())};
  }

  Dataflow& flow_;
  std::vector<Facts> facts_;
  int stamp_ = 0;
};

}  // namespace

Checkpoints add_checkpoints(Dataflow& flow, std::vector<Group>& groups) {
  if (std::ssize(groups) <= kRepeats) return {};
  Checkpointing checkpointing(flow);
  for (Group& group : groups) checkpointing.add(std::move(group));
  groups = std::move(checkpointing.groups);
  return std::move(checkpointing.checkpoints);
}

}  // namespace lastbit
