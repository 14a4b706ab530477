#include "passes/passes.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "ir/guards.h"
#include "layout/overlap.h"
#include "layout/shape.h"
#include "passes/checkpoints.h"
#include "passes/memory_versions.h"

namespace lastbit {
namespace {

using Memory = Dataflow::Memory;
using Task = Dataflow::Task;
using Action = Sink::Action;
constexpr int kNone = Dataflow::kNone;

// Writes one group's tasks as a Kernel. It leaves out those whose arrays no later pass reads.
class Extraction {
 public:
  Extraction(const Dataflow& flow, const Group& group, int index, const Checkpoints& checkpoints)
      : flow_(flow), group_(group), index_(index), checkpoints_(checkpoints) {}

  std::optional<FusedPass> run(std::vector<bool>& is_read) && {
    std::vector<int> stored;
    for (const int task : group_.tasks) {
      const int local = flow_.tasks[task].target.local;
      if (local == kNone || is_read[local]) stored.push_back(task);
    }
    if (stored.empty()) return std::nullopt;
    for (const int task : stored) need(value_of(task));
    while (!waiting_.empty()) {
      const Value value = waiting_.back();
      waiting_.pop_back();
      expand(value);
    }
    for (auto& [value, copy] : copies_) copy = emit(value);

    for (const Memory& input : pass_.operands) {
      if (input.local != kNone) is_read[input.local] = true;
    }
    for (const int index : stored) {
      const Task& task = flow_.tasks[index];
      const Dims& shape = flow_.shape_of(task);
      program_.outputs.push_back(result_of(index));
      add_operand(task.target, shape,
                  task.action == Action::reduce || group_.fit(shape) == Group::Fit::rows);
      has_rows_ = has_rows_ || is_per_row_.back();
      pass_.writes_callers_memory |= task.target.local == kNone;
    }
    const int kept_cost =
        group_.terms() <= flow_.traits.short_row ? flow_.traits.kept_cost : kLeastFunctionCost;
    pass_.compiled =
        compile(has_rows_ ? Kernel(program_, is_per_row_, kept_cost) : Kernel(std::move(program_)));
    pass_.shape = group_.shape;
    if (has_rows_) pass_.rows = group_.rows;
    return std::move(pass_);
  }

 private:
  // A node, as it is for the tasks whose axes line up alike: by one of them, or kNone for those
  // that have the group's own.
  using Value = std::pair<NodeId, int>;

  Value value_of(int task) const {
    const Dims& shape = flow_.shape_of(flow_.tasks[task]);
    if (group_.is_aligned(shape)) return {flow_.tasks[task].value, kNone};
    const auto is_alike = [&](int other) { return flow_.shape_of(flow_.tasks[other]) == shape; };
    return {flow_.tasks[task].value, *std::ranges::find_if(group_.tasks, is_alike)};
  }
  const Dims& shape_for(const Value& value) const {
    return value.second == kNone ? group_.shape : flow_.shape_of(flow_.tasks[value.second]);
  }
  const Memory* leaf_of(NodeId id) const {
    if (is_leaf(flow_.nodes[id])) return &flow_.leaves[flow_.nodes[id].slot];
    const auto found = checkpoints_.find(id);
    const bool is_stored = found != checkpoints_.end() && found->second.first_group <= index_;
    return is_stored ? &flow_.leaves[found->second.leaf] : nullptr;
  }

  void need(const Value& value) {
    if (copies_.emplace(value, 0).second) waiting_.push_back(value);
  }
  void expand(Value value) {
    if (const Memory* const leaf = leaf_of(value.first)) {
      const std::optional<int> writer = group_.writer_of(flow_, *leaf, shape_for(value));
      if (!writer) return;
      forwarded_[value] = *writer;
      return need(value_of(*writer));
    }
    for (const NodeId argument : flow_.nodes[value.first].arguments())
      need({argument, value.second});
  }

  NodeId append(const Node& node) {
    program_.nodes.push_back(node);
    return static_cast<NodeId>(program_.nodes.size() - 1);
  }
  void add_operand(Memory memory, const Dims& shape, bool is_per_row) {
    memory.view = group_.placed(memory.view, shape);
    pass_.operands.push_back(memory);
    is_per_row_.push_back(is_per_row);
  }
  bool is_constant_along_rows(const View& view) const {
    for (int axis = 0; axis < group_.shape.size(); ++axis) {
      if ((group_.rows.axes >> axis & 1) != 0 &&
          broadcast_stride(view, group_.shape.size(), axis) != 0)
        return false;
    }
    return true;
  }

  NodeId emit(const Value& value) {
    if (const auto found = forwarded_.find(value); found != forwarded_.end())
      return result_of(found->second);
    Node node = flow_.nodes[value.first];
    if (const Memory* const leaf = leaf_of(value.first)) {
      const auto slot = static_cast<u32>(pass_.operands.size());
      const Kind kind = node.kind == Kind::index ? Kind::index : Kind::input;
      add_operand(*leaf, shape_for(value), false);
      is_per_row_.back() = group_.holds_rows && kind == Kind::input &&
                           is_constant_along_rows(pass_.operands.back().view);
      return append({.kind = kind, .dtype = node.dtype, .slot = slot});
    }
    if (node.kind == Kind::number)
      pass_.numbers.push_back(std::exchange(node.slot, pass_.numbers.size()));
    for (int k = 0; k < node.arity; ++k) node.args[k] = copies_.at({node.args[k], value.second});
    return append(node);
  }

  // What the task writes.
  NodeId result_of(int index) {
    const Task& task = flow_.tasks[index];
    const NodeId terms = copies_.at(value_of(index));
    if (task.action == Action::store) return terms;
    has_rows_ = true;
    const auto [known, is_new] = combined_.emplace(index, 0);
    if (is_new) {
      known->second = append({.kind = task.action == Action::reduce ? Kind::reduce : Kind::scan,
                              .dtype = program_.nodes[terms].dtype,
                              .op = task.combiner,
                              .arity = 1,
                              .args = {terms}});
    }
    return known->second;
  }

  const Dataflow& flow_;
  const Group& group_;
  int index_;
  const Checkpoints& checkpoints_;
  std::map<Value, NodeId> copies_;
  std::map<Value, int> forwarded_;  // the task that writes a leaf
  std::map<int, NodeId> combined_;  // by task
  std::vector<Value> waiting_;
  Program program_;
  std::vector<bool> is_per_row_;
  bool has_rows_ = false;
  FusedPass pass_{nullptr, {}};
};

// Of the caller's memory.
View address_of(const Memory& memory, const Arrays& arrays) {
  View view = memory.view;
  view.data = advanced(arrays[memory.array]->data, reinterpret_cast<i64>(view.data));
  return view;
}

// Copies the caller's memory before a pass overwrites it, if a later one must see it as it was.
std::vector<FusedPass> with_saved_inputs(std::vector<FusedPass> passes, Dataflow& flow,
                                         const Arrays& arrays) {
  struct Store {
    const Memory* memory;
    std::size_t pass;
  };
  const auto located = [&](const Memory& memory) { return address_of(memory, arrays); };
  std::vector<Store> stores;
  ViewIndex stored;
  std::vector<std::vector<FusedPass>> copies(passes.size());  // to run before each pass
  const auto saved = [&](const Memory& input, std::vector<FusedPass>& before) {
    for (const FusedPass& copy : before) {
      const Memory& from = copy.operands[0];
      if (from.array == input.array && is_same_view(from.view, input.view)) return copy.operands[1];
    }
    View view = input.view;
    view.data = nullptr;
    view.strides = dense_strides(view.shape, size_of(view.dtype), std::array{&input.view});
    flow.locals.push_back({.view = view, .written = view.size()});
    const Memory copy = flow.memory_of(static_cast<int>(flow.locals.size() - 1));
    before.push_back({compile(copying_kernel(view.dtype)), view.shape, {}, {input, copy}});
    return copy;
  };
  for (std::size_t k = 0; k < passes.size(); ++k) {
    FusedPass& pass = passes[k];
    for (Memory& input : std::span(pass.operands).first(pass.compiled->kernel().input_count)) {
      if (input.array == kNone || stores.empty()) continue;
      const View view = located(input);
      std::size_t first = k;
      stored.any(view, [&](std::size_t index) {
        const auto [memory, writer] = stores[index];
        if (writer < first && memory->version >= input.version &&
            may_overlap(view, located(*memory)))
          first = writer;
        return false;
      });
      if (first != k) input = saved(input, copies[first]);
    }
    for (const Memory& output : pass.outputs()) {
      if (output.array == kNone || k + 1 == passes.size()) continue;
      stored.add(located(output), stores.size());
      stores.push_back({&output, k});
    }
  }
  std::vector<FusedPass> all;
  for (std::size_t k = 0; k < passes.size(); ++k) {
    std::ranges::move(copies[k], std::back_inserter(all));
    all.push_back(std::move(passes[k]));
  }
  return all;
}

}  // namespace

std::vector<FusedPass> plan_passes(Dataflow& flow, const Arrays& arrays) {
  std::vector<Group> groups = partition(flow);
  const Checkpoints checkpoints = add_checkpoints(flow, groups);
  std::vector<bool> is_read(flow.locals.size());
  for (std::size_t k = 0; k < is_read.size(); ++k) is_read[k] = flow.locals[k].result != kNone;
  std::vector<FusedPass> passes;
  for (auto k = static_cast<int>(groups.size()); k-- > 0;) {
    if (auto pass = Extraction(flow, groups[k], k, checkpoints).run(is_read))
      passes.push_back(std::move(*pass));
  }
  std::ranges::reverse(passes);
  for (std::size_t k = 0; k < is_read.size(); ++k) flow.locals[k].is_hoisted &= is_read[k];
  if (passes.size() == 1 || std::ranges::none_of(passes, &FusedPass::writes_callers_memory))
    return passes;
  return with_saved_inputs(std::move(passes), flow, arrays);
}

void find_batches(std::span<FusedPass> passes, const Dataflow& flow, const Arrays& arrays) {
  std::vector<std::pair<View, bool>> used;  // of the caller's memory, and whether it is written
  ViewIndex index;
  std::set<int> written_locals;
  // Adds what the pass uses, unless that shows it to depend on the batch, or to need a copy.
  const auto joins = [&](const FusedPass& pass) {
    const Kernel& kernel = pass.compiled->kernel();
    if (kernel.has_rows || kernel.is_indexed() || pass.shape.product() == 0) return false;
    const std::size_t own = used.size();
    for (int k = 0; k < std::ssize(pass.operands); ++k) {
      const Memory& operand = pass.operands[k];
      const bool writes = k >= kernel.input_count;
      if (operand.local != kNone) {
        const Dataflow::Local& local = flow.locals[operand.local];
        const bool is_whole_result = local.result != kNone && local.written >= local.view.size();
        if (writes ? !is_whole_result : written_locals.contains(operand.local)) return false;
        if (writes) written_locals.insert(operand.local);
      }
      if (operand.array == kNone) continue;
      const View view = address_of(operand, arrays);
      const bool clashes = index.any(view, [&](std::size_t other) {
        const auto& [earlier, is_written] = used[other];
        return (writes || is_written) && (other < own || !same_elements(earlier, view)) &&
               may_overlap(earlier, view);
      });
      if (clashes) return false;
      index.add(view, used.size());
      used.emplace_back(view, writes);
    }
    return true;
  };
  for (std::size_t first = 0; first < passes.size(); first += passes[first].batch) {
    used.clear();
    index.clear();
    written_locals.clear();
    std::size_t end = first;
    while (end < passes.size() && passes[end].compiled == passes[first].compiled &&
           passes[end].zeroed.empty() && joins(passes[end]))
      ++end;
    passes[first].batch = std::max<std::size_t>(end - first, 1);
  }
}

}  // namespace lastbit
