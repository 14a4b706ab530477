#include "fuse/passes.h"

#include <algorithm>
#include <climits>
#include <iterator>
#include <tuple>
#include <utility>

namespace lastbit {
namespace {

using Task = Dataflow::Task;
constexpr int kNone = Dataflow::kNone;

// Each task as late as its readers allow, counting down from level 0, so that results meet in the
// last pass.
std::vector<int> latest_levels(const Dataflow& flow) {
  std::vector<int> levels(flow.tasks.size());
  if (flow.last_epoch == 0 &&
      std::ranges::none_of(flow.leaves, [](const auto& leaf) { return leaf.local != kNone; }))
    return levels;

  // The lowest level at which each is read. An epoch's own stores count as reading it.
  std::vector<int> of_node(flow.nodes.size(), 1);
  std::vector<int> of_local(flow.locals.size(), 1);
  std::vector<int> of_epoch(flow.last_epoch + 2, 1);
  const auto lower = [](int& level, int to) { level = std::min(level, to); };
  auto id = static_cast<NodeId>(flow.nodes.size());
  for (std::size_t k = flow.tasks.size(); k-- > 0;) {
    const Task& task = flow.tasks[k];
    for (; id > task.position; --id) {
      const Node& node = flow.nodes[id - 1];
      for (const NodeId argument : node.arguments()) lower(of_node[argument], of_node[id - 1]);
      if (node.kind != Kind::input) continue;
      const Dataflow::Memory& leaf = flow.leaves[node.slot];
      lower(leaf.local != kNone ? of_local[leaf.local] : of_epoch[leaf.epoch], of_node[id - 1]);
    }
    const Dataflow::Memory& target = task.target;
    levels[k] = (target.local != kNone ? of_local[target.local] : of_epoch[target.epoch + 1]) - 1;
    if (target.local == kNone) lower(of_epoch[target.epoch], levels[k]);
    lower(of_node[task.value], levels[k]);
  }
  return levels;
}

// The lowest level at which each node's leaves are written.
std::vector<int> earliest_levels(const Dataflow& flow, const std::vector<int>& levels) {
  std::vector<int> of_local(flow.locals.size(), INT_MIN);
  std::vector<int> of_epoch(flow.last_epoch + 2, INT_MIN);
  for (std::size_t k = 0; k < levels.size(); ++k) {
    const Dataflow::Memory& target = flow.tasks[k].target;
    int& level = target.local != kNone ? of_local[target.local] : of_epoch[target.epoch + 1];
    level = std::max(level, levels[k] + 1);
  }
  std::vector<int> of_node;
  for (const Node& node : flow.nodes) {
    int level = INT_MIN;
    for (const NodeId argument : node.arguments()) level = std::max(level, of_node[argument]);
    if (node.kind == Kind::input) {
      const Dataflow::Memory& leaf = flow.leaves[node.slot];
      level = leaf.local != kNone ? of_local[leaf.local] : of_epoch[leaf.epoch];
    }
    of_node.push_back(level);
  }
  return of_node;
}

void add_task(FusedPass& pass, const Task& task) {
  if (pass.tasks.empty()) std::tie(pass.has_sum, pass.summed) = std::tie(task.is_sum, task.summed);
  pass.tasks.push_back(&task);
  pass.writes_callers_memory |= task.target.local == kNone;
}

// Each sum starts a pass, or joins one like it. Other tasks join a pass of their shape, or start a
// new one; a result also joins an earlier sum, whose terms it would otherwise compute again. So a
// pass's sums come first among its tasks.
std::vector<FusedPass> group(const Dataflow& flow) {
  const std::vector<int> levels = latest_levels(flow);
  const bool has_sums = std::ranges::any_of(flow.tasks, &Task::is_sum);
  const std::vector<int> earliest = has_sums ? earliest_levels(flow, levels) : std::vector<int>();
  std::vector<FusedPass> passes;
  for (const bool sums : {true, false}) {
    for (std::size_t k = 0; k < flow.tasks.size(); ++k) {
      const Task& task = flow.tasks[k];
      if (task.is_sum != sums) continue;
      const bool is_local = task.target.local != kNone;
      const Dims& shape = is_local ? flow.shapes[task.shape] : task.target.view.shape;
      auto pass = std::ranges::find_if(passes, [&](const FusedPass& other) {
        const bool may_be_early =
            !sums && is_local && other.has_sum && other.level >= earliest[task.value];
        return (may_be_early ? other.level <= levels[k] : other.level == levels[k]) &&
               *other.shape == shape && (!sums || other.summed == task.summed);
      });
      if (pass == passes.end()) {
        pass = passes.emplace(pass);
        std::tie(pass->shape, pass->level) = std::pair(&shape, levels[k]);
      }
      add_task(*pass, task);
    }
  }
  return passes;
}

// Cuts each pass into runs of tasks that have no more operands than the device takes.
std::vector<FusedPass> split(const Dataflow& flow, const std::vector<FusedPass>& whole) {
  std::vector<FusedPass> parts;
  std::vector<std::size_t> seen_by(flow.nodes.size());  // the last part, counted from 1
  const auto new_operands = [&](const Task& task) {
    int count = 1;
    for (std::vector<NodeId> stack = {task.value}; !stack.empty();) {
      const NodeId id = stack.back();
      stack.pop_back();
      if (std::exchange(seen_by[id], parts.size()) == parts.size()) continue;
      count += is_leaf(flow.nodes[id]) ? 1 : 0;
      std::ranges::copy(flow.nodes[id].arguments(), std::back_inserter(stack));
    }
    return count;
  };
  for (const FusedPass& pass : whole) {
    int operands = 0;
    for (const Task* task : pass.tasks) {
      if (operands == 0 || (operands += new_operands(*task)) > most_operands(flow.device)) {
        FusedPass& part = parts.emplace_back();
        std::tie(part.shape, part.level) = std::tie(pass.shape, pass.level);
        operands = new_operands(*task);
      }
      add_task(parts.back(), *task);
    }
  }
  return parts;
}

// `renamed` is all kUnused before and after.
constexpr NodeId kUnused = ~NodeId{0};
void extract_program(const Dataflow& flow, std::vector<NodeId>& renamed, FusedPass& pass) {
  std::vector<NodeId> needed;
  needed.reserve(flow.nodes.size());
  const auto need = [&](NodeId id) {
    if (std::exchange(renamed[id], 0) == kUnused) needed.push_back(id);
  };
  for (const Task* task : pass.tasks) need(task->value);
  for (std::size_t k = 0; k < needed.size(); ++k) {  // NOLINT(modernize-loop-convert): it grows
    std::ranges::for_each(flow.nodes[needed[k]].arguments(), need);
  }
  std::ranges::sort(needed);

  pass.program.nodes.reserve(needed.size());
  for (const NodeId id : needed) {
    Node node = flow.nodes[id];
    for (int k = 0; k < node.arity; ++k) node.args[k] = renamed[node.args[k]];
    if (is_leaf(node)) {
      pass.leaves.push_back(std::exchange(node.slot, pass.leaves.size()));
    } else if (node.kind == Kind::number) {
      pass.numbers.push_back(std::exchange(node.slot, pass.numbers.size()));
    }
    renamed[id] = static_cast<NodeId>(pass.program.nodes.size());
    pass.program.nodes.push_back(node);
  }
  for (const Task* task : pass.tasks)
    pass.program.outputs.push_back({renamed[task->value], task->is_sum ? 1U : 0U});
  for (const NodeId id : needed) renamed[id] = kUnused;
}

}  // namespace

std::vector<FusedPass> plan_passes(const Dataflow& flow) {
  std::vector<FusedPass> passes = group(flow);
  if (std::ssize(flow.leaves) + std::ssize(flow.tasks) > most_operands(flow.device))
    passes = split(flow, passes);
  // Within a level the caller's memory is written last, when the others have read it.
  if (passes.size() > 1) {
    std::ranges::stable_sort(passes, {}, [](const FusedPass& pass) {
      return std::pair(pass.level, pass.writes_callers_memory);
    });
  }
  std::vector<NodeId> renamed(flow.nodes.size(), kUnused);
  for (FusedPass& pass : passes) extract_program(flow, renamed, pass);
  return passes;
}

}  // namespace lastbit
