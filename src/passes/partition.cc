#include "passes/partition.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <numeric>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "layout/shape.h"

namespace lastbit {
namespace {

using Task = Dataflow::Task;
using Action = Sink::Action;
constexpr int kNone = Dataflow::kNone;
constexpr int kUnknown = -2;
// In a group that holds its rows. Each takes shared memory on a GPU, and may be a sweep.
constexpr int kMostReductions = 24;
// A task looks for its place among so many of the last groups, which keeps the work linear.
constexpr int kMostCandidates = 256;
// With more arrays than this, stores that share none are kept apart. They then have one Kernel
// between them, and one of many streams would be slower anyway.
constexpr int kFewArrays = 16;

// visit(group's axis, task's axis) for each pair, if the extents other than 1 agree. `skipped` are
// axes of the group.
template <class Visit>
bool pair_axes(const Dims& group, u64 skipped, const Dims& task, const Visit& visit) {
  int own = 0;
  const auto skip_ones = [&] {
    while (own < task.size() && task[own] == 1) ++own;
  };
  for (int axis = 0; axis < group.size(); ++axis) {
    if (group[axis] == 1 || (skipped >> axis & 1) != 0) continue;
    skip_ones();
    if (own == task.size() || task[own] != group[axis]) return false;
    visit(axis, own++);
  }
  skip_ones();
  return own == task.size();
}

u64 skipped_axes(const Group& group, const Dims& task_shape) {
  return group.fit(task_shape) == Group::Fit::rows ? group.rows.axes : 0;
}

// The tasks by version, and in each the stores to the caller's memory last, when the others have
// read it. Another task belongs to the last version that it reads.
std::vector<std::pair<int, int>> by_version(const Dataflow& flow) {
  std::vector<int> of_node(flow.last_version == 0 ? 0 : flow.nodes.size());
  std::vector<int> of_local(flow.locals.size());
  std::vector<std::pair<int, int>> order;  // twice the version, plus 1 for a store; and the task
  order.reserve(flow.tasks.size());
  NodeId id = 0;
  for (const Task& task : flow.tasks) {
    for (; flow.last_version != 0 && id < task.position; ++id) {
      const Node& node = flow.nodes[id];
      for (const NodeId argument : node.arguments())
        of_node[id] = std::max(of_node[id], of_node[argument]);
      if (node.kind != Kind::input) continue;
      const Dataflow::Memory& leaf = flow.leaves[node.slot];
      of_node[id] = leaf.local != kNone ? of_local[leaf.local] : leaf.version;
    }
    int key = 2 * task.target.version + 1;
    if (const int local = task.target.local; local != kNone) {
      of_local[local] = std::max(of_local[local], flow.last_version == 0 ? 0 : of_node[task.value]);
      key = 2 * of_local[local];
    }
    order.emplace_back(key, order.size());
  }
  std::ranges::sort(order);
  return order;
}

// Numbers the tasks so that those agree which share an array or a step that is no scalar.
std::vector<NodeId> families_of(const Dataflow& flow) {
  const auto count = static_cast<NodeId>(flow.nodes.size());
  std::vector<NodeId> parents(count + flow.locals.size() + flow.array_count);
  std::iota(parents.begin(), parents.end(), 0);
  const auto root = [&](NodeId id) {
    while (parents[id] != id) id = parents[id] = parents[parents[id]];
    return id;
  };
  const auto of_memory = [&](const Dataflow::Memory& memory) {
    return static_cast<NodeId>(
        count + (memory.local != kNone ? memory.local : flow.locals.size() + memory.array));
  };
  const auto is_scalar = [&](NodeId id) {
    return flow.shapes[flow.facts[id].shape].product() == 1;
  };
  for (NodeId id = 0; id < count; ++id) {
    const Node& node = flow.nodes[id];
    if (node.kind == Kind::input && !is_scalar(id))
      parents[root(id)] = root(of_memory(flow.leaves[node.slot]));
    for (const NodeId argument : node.arguments()) {
      if (!is_scalar(argument)) parents[root(argument)] = root(id);
    }
  }
  for (const Task& task : flow.tasks) {
    if (!is_scalar(task.value)) parents[root(task.value)] = root(of_memory(task.target));
  }
  std::vector<NodeId> families;
  families.reserve(flow.tasks.size());
  for (const Task& task : flow.tasks) families.push_back(root(of_memory(task.target)));
  return families;
}

// Places one task after another. Groups keep their order once they are made, so the last group that
// a node reads is found only once.
class Grouping {
 public:
  explicit Grouping(const Dataflow& flow)
      : flow_(flow),
        last_read_(flow.nodes.size(), kUnknown),
        last_writer_(flow.locals.size(), kNone),
        visited_(flow.nodes.size()) {
    if (flow.array_count > kFewArrays) families_ = families_of(flow);
    int before = 0;
    for (const auto& [key, task] : by_version(flow)) {
      if (key / 2 != before / 2) first_open_ = static_cast<int>(order_.size());
      if (key % 2 == 1 && key != before) find_last_readers();
      before = key;
      place(task);
    }
  }

  std::vector<Group> take() && {
    std::vector<Group> groups;
    groups.reserve(order_.size());
    for (const int k : order_) groups.push_back(std::move(groups_[k]));
    return groups;
  }

 private:
  struct Open : Group {
    int position = 0;
    int reductions = 0;
    bool has_scans = false;
  };

  int position(int group) const { return group == kNone ? -1 : groups_[group].position; }
  int later(int a, int b) const { return position(a) >= position(b) ? a : b; }

  // visit(id) for each node under `root` that has not had this stamp, and for the arguments of
  // those for which it returns true.
  template <class Visit>
  void walk(NodeId root, const Visit& visit) {
    for (stack_.assign(1, root); !stack_.empty();) {
      const NodeId id = stack_.back();
      stack_.pop_back();
      if (std::exchange(visited_[id], stamp_) != stamp_ && visit(id))
        std::ranges::copy(flow_.nodes[id].arguments(), std::back_inserter(stack_));
    }
  }

  // The last group whose writes the node depends on.
  int last_read(NodeId root) {
    std::vector<NodeId> unknown;
    ++stamp_;
    walk(root,
         [&](NodeId id) { return last_read_[id] == kUnknown && (unknown.push_back(id), true); });
    std::ranges::sort(unknown);
    for (const NodeId id : unknown) {
      const Node& node = flow_.nodes[id];
      const int local = node.kind == Kind::input ? flow_.leaves[node.slot].local : kNone;
      int& last = last_read_[id] = local == kNone ? kNone : last_writer_[local];
      for (const NodeId argument : node.arguments()) last = later(last, last_read_[argument]);
    }
    return last_read_[root];
  }

  void find_last_readers() {
    last_reader_.assign(flow_.array_count, kNone);
    ++stamp_;
    for (auto k = static_cast<int>(order_.size()); k-- > first_open_;) {
      for (const int task : groups_[order_[k]].tasks) {
        walk(flow_.tasks[task].value, [&](NodeId id) {
          const Node& node = flow_.nodes[id];
          const int array = node.kind == Kind::input ? flow_.leaves[node.slot].array : kNone;
          if (array != kNone && last_reader_[array] == kNone) last_reader_[array] = order_[k];
          return true;
        });
      }
    }
  }

  bool may_hold(const Task& task) const {
    const Group probe{flow_.shape_of(task), task.rows};
    const Traits& traits = flow_.traits;
    const i64 terms = probe.terms();
    const i64 rows = probe.shape.product() / std::max<i64>(terms, 1);
    // The size of a full reduction should not call for another kernel. A batch of one row has an
    // axis left, of extent 1.
    const bool is_full = std::popcount(task.rows.axes) == probe.shape.size();
    if (terms > traits.short_row ? rows < traits.least_long_rows
                                 : rows == 0 || (traits.compiles && is_full)) {
      return false;
    }
    const i64 size = std::max(size_of(flow_.nodes[task.value].dtype), 4);
    return terms <=
           (task.lies_across ? traits.longest_row_across : traits.longest_row_bytes / size);
  }

  // Whether the task can be done in the group's walk, but for what it reads of the group's.
  bool suits(const Task& task, const Open& group) const {
    const Dims& shape = flow_.shape_of(task);
    if (flow_.is_indexed(task) || flow_.is_indexed(flow_.tasks[group.tasks[0]])) return false;
    if (task.action == Action::store) return group.fit(shape) == Group::Fit::elements;
    if (group.shape != shape) return false;
    if (group.rows.axes == 0) return true;
    if (group.rows.axes != task.rows.axes || group.rows.is_reversed != task.rows.is_reversed)
      return false;
    const bool mixes = task.action == Action::scan ? group.reductions != 0 : group.has_scans;
    return !(mixes || group.holds_rows) ||
           (group.may_hold_rows && group.reductions < kMostReductions);
  }

  // The same for the last group that it reads: all of that must be forwarded.
  bool join_if_forwarded(int index, int last) {
    const Task& task = flow_.tasks[index];
    Open& group = groups_[last];
    const Dims& shape = flow_.shape_of(task);
    // Its output is then fresh, so no thread can still need what that held.
    const bool is_per_row = task.action == Action::store && task.target.local != kNone &&
                            !flow_.facts[task.value].has_index && !flow_.is_indexed(task) &&
                            group.fit(shape) == Group::Fit::rows;
    if (!is_per_row && !suits(task, group)) return false;
    bool waits_for_rows = is_per_row;
    bool is_forwarded = true;
    ++stamp_;
    walk(task.value, [&](NodeId id) {
      const Node& node = flow_.nodes[id];
      if (last_read_[id] != last || !is_forwarded) return false;
      if (node.kind != Kind::input) return true;
      const std::optional<int> writer = group.writer_of(flow_, flow_.leaves[node.slot], shape);
      is_forwarded = writer && !flow_.locals[flow_.leaves[node.slot].local].ends_kernel;
      waits_for_rows = waits_for_rows || (writer && flow_.tasks[*writer].action == Action::reduce);
      return false;
    });
    if (!is_forwarded) return false;
    if (waits_for_rows && (!group.may_hold_rows || group.reductions >= kMostReductions))
      return false;
    group.holds_rows = group.holds_rows || waits_for_rows;
    add(index, last);
    return true;
  }

  void add(int index, int to) {
    const Task& task = flow_.tasks[index];
    Open& group = groups_[to];
    group.tasks.push_back(index);
    if (!families_.empty()) {
      std::vector<int>& own = groups_of_family_[families_[index]];
      if (own.empty() || own.back() != to) own.push_back(to);
    }
    if (task.target.local != kNone)
      last_writer_[task.target.local] = later(to, last_writer_[task.target.local]);
    if (flow_.is_indexed(task)) last_indexed_ = later(to, last_indexed_);
    if (task.action == Action::store) return;
    if (group.rows.axes == 0) {
      group.rows = task.rows;
      group.may_hold_rows = may_hold(task);
    }
    group.rows.has_any_order = group.rows.has_any_order && task.rows.has_any_order;
    group.reductions += task.action == Action::reduce ? 1 : 0;
    group.has_scans = group.has_scans || task.action == Action::scan;
    group.holds_rows = group.holds_rows || (group.has_scans && group.reductions != 0);
  }

  int first_candidate(int first) const {
    return std::max(first, static_cast<int>(order_.size()) - kMostCandidates);
  }

  // Smaller work goes before larger where it can, so that a later task of the larger group may read
  // it and still join.
  int add_group(const Dims& shape, int first, bool is_last) {
    auto at = is_last ? order_.end() : order_.begin() + first_candidate(first);
    while (at != order_.end() && groups_[*at].shape.product() <= shape.product()) ++at;
    groups_.push_back({{shape}});
    for (at = order_.insert(at, static_cast<int>(groups_.size() - 1)); at != order_.end(); ++at)
      groups_[*at].position = static_cast<int>(at - order_.begin());
    return static_cast<int>(groups_.size() - 1);
  }

  void place(int index) {
    const Task& task = flow_.tasks[index];
    const bool is_store = task.target.local == kNone;
    const int last = last_read(task.value);
    int least = first_open_;
    // An index out of range is best found before anything is written.
    if (is_store)
      least = std::max({least, position(last_reader_[task.target.array]), position(last_indexed_)});
    if (position(last) >= least && join_if_forwarded(index, last)) return;
    const int first = std::max(least, position(last) + 1);
    const bool keeps_apart =
        !families_.empty() && task.action == Action::store && flow_.shape_of(task).product() > 1;
    const std::vector<int>& candidates = keeps_apart ? groups_of_family_[families_[index]] : order_;
    for (const int k : candidates | std::views::reverse | std::views::take(kMostCandidates)) {
      const Open& group = groups_[k];
      const bool is_open =
          group.position >= first && (!group.rows.is_reversed || task.rows.is_reversed);
      if (is_open && suits(task, group)) return add(index, k);
    }
    add(index, add_group(flow_.shape_of(task), first, is_store));
  }

  const Dataflow& flow_;
  std::vector<Open> groups_;
  std::vector<int> order_;
  int first_open_ = 0;  // groups before it belong to earlier versions
  int last_indexed_ = kNone;
  std::vector<int> last_read_;    // by node
  std::vector<int> last_writer_;  // by local array
  std::vector<int> last_reader_;  // by the caller's array
  std::vector<NodeId> families_;  // by task, if there are many arrays
  std::unordered_map<NodeId, std::vector<int>> groups_of_family_;
  std::vector<u32> visited_;
  u32 stamp_ = 0;
  std::vector<NodeId> stack_;
};

// Cuts each group into runs of tasks that have no more operands than the device takes.
std::vector<Group> split(const Dataflow& flow, const std::vector<Group>& whole) {
  std::vector<Group> parts;
  std::vector<std::size_t> seen_by(flow.nodes.size());  // the last part, counted from 1
  const auto new_operands = [&](int task) {
    int count = 1;
    for (std::vector<NodeId> stack = {flow.tasks[task].value}; !stack.empty();) {
      const NodeId id = stack.back();
      stack.pop_back();
      if (std::exchange(seen_by[id], parts.size()) == parts.size()) continue;
      count += is_leaf(flow.nodes[id]) ? 1 : 0;
      std::ranges::copy(flow.nodes[id].arguments(), std::back_inserter(stack));
    }
    return count;
  };
  for (const Group& group : whole) {
    int operands = 0;
    for (const int task : group.tasks) {
      if (operands != 0) operands += new_operands(task);
      if (operands == 0 || operands > flow.traits.most_operands) {
        parts.push_back({group.shape, group.rows, {}, group.may_hold_rows, group.holds_rows});
        operands = new_operands(task);
      }
      parts.back().tasks.push_back(task);
    }
  }
  return parts;
}

}  // namespace

Group::Fit Group::fit(const Dims& task_shape) const {
  if (pair_axes(shape, 0, task_shape, [](int, int) {})) return Fit::elements;
  return rows.axes != 0 && pair_axes(shape, rows.axes, task_shape, [](int, int) {}) ? Fit::rows
                                                                                    : Fit::none;
}

bool Group::is_aligned(const Dims& task_shape) const {
  bool aligned = task_shape.size() <= shape.size();
  pair_axes(shape, skipped_axes(*this, task_shape), task_shape, [&](int axis, int own) {
    aligned = aligned && shape.size() - axis == task_shape.size() - own;
  });
  return aligned;
}

View Group::placed(const View& view, const Dims& task_shape) const {
  if (is_aligned(task_shape)) return view;
  View moved = view;
  moved.shape = Dims::filled(shape.size(), 1);
  moved.strides = Dims::filled(shape.size(), 0);
  pair_axes(shape, skipped_axes(*this, task_shape), task_shape, [&](int axis, int own) {
    const int k = own - (task_shape.size() - view.rank());
    if (k >= 0)
      std::tie(moved.shape[axis], moved.strides[axis]) = std::pair(view.shape[k], view.strides[k]);
  });
  return moved;
}

std::optional<int> Group::writer_of(const Dataflow& flow, const Dataflow::Memory& leaf,
                                    const Dims& task_shape) const {
  if (leaf.local == kNone) return std::nullopt;
  for (const int index : tasks) {
    const Task& task = flow.tasks[index];
    if (task.target.local != leaf.local || task.target.view.data != leaf.view.data) continue;
    const View read = placed(leaf.view, task_shape);
    const View written = placed(task.target.view, flow.shape_of(task));
    bool is_same = true;
    for (int axis = 0; axis < shape.size(); ++axis) {
      is_same = is_same && broadcast_stride(read, shape.size(), axis) ==
                               broadcast_stride(written, shape.size(), axis);
    }
    if (is_same) return index;
  }
  return std::nullopt;
}

i64 Group::terms() const {
  i64 count = 1;
  for (int axis = 0; axis < shape.size(); ++axis)
    count *= (rows.axes >> axis & 1) != 0 ? shape[axis] : 1;
  return count;
}

std::vector<Group> partition(const Dataflow& flow) {
  std::vector<Group> groups = Grouping(flow).take();
  const bool may_have_too_many =
      std::ssize(flow.leaves) + std::ssize(flow.tasks) > flow.traits.most_operands;
  if (may_have_too_many) return split(flow, groups);
  return groups;
}

}  // namespace lastbit
