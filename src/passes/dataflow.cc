#include "passes/dataflow.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <limits>
#include <map>
#include <ranges>
#include <tuple>

#include "ir/node_set.h"
#include "ir/simplify.h"
#include "layout/overlap.h"
#include "layout/shape.h"
#include "passes/memory_versions.h"
#include "refuse.h"
#include "runtime/execute.h"

namespace lastbit {
namespace {

using Facts = Dataflow::Facts;
using Memory = Dataflow::Memory;
constexpr int kNone = Dataflow::kNone;

// Work on a broadcast operand gets a pass of its own from this cost on. On the CPU that must save
// more than the pass takes; on a GPU the size has no say, or it would compile.
constexpr int kHoistedCost = 12;
constexpr double kHoistedSavings = 30'000;
constexpr int kHoistedValues = 32;
// A view of a value with no more steps than this is computed from views of its leaves.
constexpr std::size_t kMostMovedSteps = 64;
constexpr std::size_t kMostParts = 4;  // of a concatenation, for each of which those steps repeat
constexpr i64 kLeastPartWidth = 16;    // or every operand would be read in scraps
// Past either, a function is cut where the back end's compiler would take too long.
constexpr int kLongOperations = 2000;
constexpr std::size_t kLongNodes = 1 << 15;
constexpr std::size_t kRecentNodes = 1024;
constexpr i64 kFar = std::numeric_limits<i64>::max();

// At most, but for hoisted values.
i64 count_leaves(const Graph& graph) {
  i64 count = 0;
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    constexpr std::array kReads = {Kind::load,    Kind::index,  Kind::view,
                                   Kind::embed,   Kind::reduce, Kind::scan,
                                   Kind::reshape, Kind::gather, Kind::scatter};
    if (!graph.details[id].is_place) count += std::ranges::count(kReads, graph.nodes[id].kind);
  }
  return count;
}

// With a stride for each axis of `whole`.
View broadcast_view(View view, const Dims& whole) {
  Dims strides;
  for (int k = 0; k < whole.size(); ++k) strides.push_back(broadcast_stride(view, whole.size(), k));
  view.shape = whole;
  view.strides = strides;
  return view;
}

// An array that its own strides broadcast counts as the smaller one.
void drop_repeats(View& view) {
  for (int k = 0; k < view.rank(); ++k) {
    if (view.strides[k] == 0 && view.shape[k] > 1) view.shape[k] = 1;
  }
}

// One window of a concatenation.
struct Part {
  const Window* window;
  NodeId value;
};

class Lowering {
 public:
  Lowering(const Graph& graph, const Arrays& arrays, Dataflow::Options options, Dataflow& flow)
      : graph_(graph),
        arrays_(arrays),
        options_(options),
        flow_(flow),
        versions_(flow),
        known_(graph.nodes.size()),
        lowered_(graph.nodes.size()),
        facts_(flow.facts),
        has_many_leaves_(count_leaves(graph) > flow.traits.most_operands * 2 / 3),
        is_long_(graph.operation_count > kLongOperations || graph.nodes.size() > kLongNodes) {
    flow.nodes.reserve(graph.nodes.size());
    facts_.reserve(graph.nodes.size());
    flow.leaves.reserve(arrays.inputs.size() + 2);
    flow.locals.reserve(graph.results.size());
    flow.tasks.reserve(graph.results.size() + graph.stores.size());

    const std::vector<bool> live = live_nodes();
    count_uses(live);
    auto next = graph.stores.begin();
    for (NodeId id = 0; id <= graph.nodes.size(); ++id) {
      for (; next != graph.stores.end() && next->position == id; ++next) {
        std::vector<NodeId> rest;
        const Memory target = place(next->place, rest);
        if (!rest.empty())
          refuse<ValueError>("fuse", "a reshape is written to, but strides cannot give its shape");
        check_output("fuse", "an array updated in place", target.view, flow.device);
        store(target, graph.shape_of(next->place), lowered_[next->value]);
      }
      if (id < graph.nodes.size() && live[id] && !graph.details[id].is_place)
        lowered_[id] = lower(id);
    }
  }

  void add_result(int k) {
    const ShapeId shape = graph_.shape_of(graph_.results[k].node);
    const Dims dims = flow_.shapes[shape];
    const NodeId value = lowered_[graph_.results[k].node];
    const View* const out = arrays_.outs.empty() ? nullptr : arrays_.outs[k];
    const int stored = facts_[value].stored_as;
    const int whole = out != nullptr ? kNone : whole_local(stored == kNone ? value : stored, dims);
    if (whole != kNone) {
      flow_.locals[whole].result = k;
      return;
    }
    const Memory target =
        out != nullptr ? Memory{.view = *out, .array = static_cast<int>(arrays_.inputs.size()) + k}
                       : flow_.memory_of(flow_.add_local(shape, value));
    if (out == nullptr) flow_.locals[target.local].result = k;
    const auto write = [&](const Memory& memory, ShapeId walked, NodeId values) {
      if (out != nullptr) return store(memory, walked, cast(values, out->dtype));
      add_task(values, walked, memory);
    };
    const std::vector<Part> parts =
        target.view.shape == dims ? in_parts(value, dims) : std::vector<Part>();
    if (parts.empty()) write(target, shape, value);
    for (const Part& part : parts) {
      Memory memory = target;
      memory.view = part.window->of(target.view);
      write(memory, flow_.shapes.id_of(part.window->shape), part.value);
    }
  }

 private:
  std::vector<bool> live_nodes() const {
    std::vector<bool> live(graph_.nodes.size());
    for (const Expr& result : graph_.results) live[result.node] = true;
    for (const Graph::Store& store : graph_.stores) live[store.value] = true;
    mark_arguments(graph_.nodes, live);
    return live;
  }

  // A slice uses some of a value's elements, and any other step all of them.
  void count_uses(const std::vector<bool>& live) {
    if (std::ranges::none_of(graph_.nodes, [](const Node& node) {
          return node.kind == Kind::view || node.kind == Kind::reshape;
        }))
      return;
    uses_.resize(live.size());
    for (const Expr& result : graph_.results) ++uses_[result.node];
    for (const Graph::Store& store : graph_.stores) ++uses_[store.value];
    const auto size = [&](NodeId id) { return static_cast<double>(graph_.dims(id).product()); };
    for (NodeId id = 0; id < live.size(); ++id) {
      const Node& node = graph_.nodes[id];
      if (!live[id]) continue;
      for (const NodeId argument : node.arguments())
        uses_[argument] += node.kind == Kind::view ? size(id) / (size(argument) + 1) : 1;
    }
  }

  // Of a view or a reshape, given that of its argument.
  std::optional<Memory> moved(NodeId id, Memory memory) const {
    const Node& node = graph_.nodes[id];
    const View whole = broadcast_view(memory.view, graph_.dims(node.args[0]));
    const std::optional<View> part = node.kind == Kind::view ? graph_.windows[node.slot].of(whole)
                                                             : whole.reshaped(graph_.dims(id));
    if (!part) return std::nullopt;
    memory.view = *part;
    return memory;
  }

  // Its memory, or as far towards it as strides reach. `rest` gets the other steps, last first.
  Memory place(NodeId id, std::vector<NodeId>& rest) const {
    for (; graph_.nodes[id].kind != Kind::input; id = graph_.nodes[id].args[0]) rest.push_back(id);
    const auto slot = static_cast<int>(graph_.nodes[id].slot);
    Memory memory{.view = arrays_.inputs[slot], .array = slot};
    for (; !rest.empty(); rest.pop_back()) {
      const std::optional<Memory> part = moved(rest.back(), memory);
      if (!part) break;
      memory = *part;
    }
    return memory;
  }

  NodeId load_place(NodeId id) {
    std::vector<NodeId> rest;
    NodeId value = load(place(id, rest));
    for (const NodeId step : rest | std::views::reverse) value = rearranged(step, value);
    return value;
  }

  NodeId lower(NodeId id) {
    Node node = graph_.nodes[id];
    const ShapeId shape = graph_.shape_of(id);
    if (node.kind == Kind::load) return load_place(node.args[0]);
    const NodeId argument = node.args[0];
    for (int k = 0; k < node.arity; ++k) node.args[k] = lowered_[node.args[k]];
    switch (node.kind) {
      case Kind::identity:
      case Kind::constant:
        return node.args[0];
      case Kind::index:
        return index(graph_.windows[node.slot], shape,
                     node.arity == 0 ? kNone : facts_[node.args[0]].exemplar);
      case Kind::view:
      case Kind::reshape:
        return rearranged(id, node.args[0]);
      case Kind::gather:
      case Kind::scatter:
        return indexed(node, graph_.shape_of(argument), shape);
      case Kind::embed:
        return embed(node, graph_.shape_of(argument), shape);
      case Kind::reduce:
      case Kind::scan:
        return combine(node, graph_.shape_of(argument), shape);
      default:
        return elementwise(node);
    }
  }

  NodeId elementwise(Node node) {
    if (has_many_leaves_) limit_leaves(node);
    const int depth = is_long_ ? limit_depth(node) : 0;
    Facts facts{.shape = 0, .cost = cost_of(node), .depth = depth};
    for (const NodeId argument : node.arguments()) {
      facts.shape = flow_.shapes.broadcast(facts.shape, facts_[argument].shape).value_or(0);
    }
    for (int k = 0; k < node.arity; ++k) {
      const Facts& given = facts_[node.args[k] = hoisted(node.args[k], facts.shape)];
      facts.has_index = facts.has_index || given.has_index;
      if (given.shape == facts.shape) facts.cost = std::min(facts.cost + given.cost, 1 << 20);
      if (given.exemplar != facts.exemplar && leaf_size(given.exemplar) > leaf_size(facts.exemplar))
        facts.exemplar = given.exemplar;
    }
    return merged(node, facts);
  }

  // The sorted leaves that a node's arguments are computed from.
  std::vector<NodeId> leaves_under(const Node& node) const {
    std::vector<NodeId> all;
    for (const NodeId argument : node.arguments()) {
      std::vector<NodeId> both;
      std::ranges::set_union(all, leaves_of_[argument], std::back_inserter(both));
      all = std::move(both);
    }
    return all;
  }

  // Stores arguments in memory until the node needs at most a third of a pass's operands, so that
  // many tasks fit in each pass.
  void limit_leaves(Node& node) {
    const auto count = [&](NodeId id) { return leaves_of_[id].size(); };
    while (std::ssize(leaves_under(node)) > flow_.traits.most_operands / 3) {
      NodeId& widest = *std::ranges::max_element(std::span(node.args).first(node.arity), {}, count);
      widest = in_memory(widest);
    }
  }

  // Stores the arguments that are deep, and returns the node's depth. Old ones do not count, or a
  // backward sweep would be as deep as the forward one at each of its steps.
  int limit_depth(Node& node) {
    int depth = 0;
    for (NodeId& argument : std::span(node.args).first(node.arity)) {
      const Facts facts = facts_[argument];
      if (facts.depth >= flow_.traits.most_depth ||
          (facts.stored_as != kNone && ends_kernel(facts.stored_as))) {
        argument = in_memory(argument);
        flow_.locals[memory_of(argument).local].ends_kernel = true;
      } else if (flow_.nodes.size() - argument < kRecentNodes) {
        depth = std::max(depth, facts.depth);
      }
    }
    return node.arity == 0 ? 0 : depth + 1;
  }
  bool ends_kernel(NodeId leaf) const { return flow_.locals[memory_of(leaf).local].ends_kernel; }

  // A function that is called twice, say for its value and its derivative, repeats its numbers.
  NodeId merged(const Node& node, const Facts& facts) {
    Node by_value = node;
    for (int k = 0; k < node.arity && options_.merges_equal_numbers; ++k) {
      const Node& given = flow_.nodes[node.args[k]];
      if (given.kind != Kind::number) continue;
      const std::pair value(given.dtype, graph_.numbers[given.slot]);
      by_value.args[k] = first_with_value_.emplace(value, node.args[k]).first->second;
    }
    const auto fresh = static_cast<NodeId>(flow_.nodes.size());
    const NodeId id = known_.insert(by_value, fresh);
    if (id == fresh) return append(node, facts);
    for (int k = 0; k < node.arity; ++k) {
      if (const NodeId kept = flow_.nodes[id].args[k]; kept != node.args[k])
        flow_.equal_numbers.emplace_back(flow_.nodes[kept].slot, flow_.nodes[node.args[k]].slot);
    }
    return id;
  }

  NodeId append(const Node& node, const Facts& facts) {
    flow_.nodes.push_back(node);
    facts_.push_back(facts);
    const auto id = static_cast<NodeId>(facts_.size() - 1);
    if (has_many_leaves_)
      leaves_of_.push_back(is_leaf(node) ? std::vector{id} : leaves_under(node));
    return id;
  }

  NodeId cast(NodeId value, DType dtype) {
    if (flow_.nodes[value].dtype == dtype) return value;
    Builder steps;
    steps.cast(steps.add(Kind::input, flow_.nodes[value].dtype, {}), dtype);
    Facts facts = facts_[value];
    facts.stored_as = kNone;
    std::vector<NodeId> ids{value};
    for (Node step : std::span(steps.nodes).subspan(1)) {
      for (int k = 0; k < step.arity; ++k) step.args[k] = ids[step.args[k]];
      ids.push_back(append(step, facts));
    }
    return ids.back();
  }

  i64 leaf_size(int leaf) const { return leaf == kNone ? -1 : flow_.leaves[leaf].view.size(); }

  NodeId add_leaf(const Memory& memory, ShapeId shape, Kind kind = Kind::input) {
    const auto leaf = static_cast<int>(flow_.leaves.size());
    flow_.leaves.push_back(memory);
    const DType dtype = kind == Kind::index ? DType::uint64 : memory.view.dtype;
    return append({.kind = kind, .dtype = dtype, .slot = static_cast<u32>(leaf)},
                  {.shape = shape, .exemplar = leaf, .has_index = kind == Kind::index});
  }

  NodeId index(const Window& counter, ShapeId shape, int exemplar) {
    View bytes;
    bytes.data = advanced(nullptr, counter.starts[0]);
    bytes.dtype = DType::uint8;
    bytes.shape = counter.shape;
    bytes.strides = counter.steps;
    const NodeId leaf = add_leaf({.view = bytes}, shape, Kind::index);
    facts_[leaf].exemplar = exemplar;
    return leaf;
  }

  NodeId load(Memory memory) {
    View& view = memory.view;
    drop_repeats(view);
    if (const std::optional<NodeId> known = versions_.value_of(view)) return *known;
    memory.version = flow_.last_version;
    const NodeId leaf = add_leaf(memory, flow_.shapes.id_of(view.shape));
    versions_.add_load(leaf);
    return leaf;
  }

  void store(Memory memory, ShapeId shape, NodeId value) {
    versions_.overwrite(memory.view);
    memory.version = flow_.last_version;
    add_task(value, shape, memory);
    versions_.add_store(flow_.tasks.size() - 1);
  }

  Dataflow::Task& add_task(NodeId value, ShapeId shape, const Memory& target) {
    value = hoisted(value, shape);
    if (target.local != kNone) flow_.locals[target.local].written += target.view.size();
    return flow_.tasks.emplace_back(
        Dataflow::Task{value, shape, target, static_cast<NodeId>(flow_.nodes.size())});
  }

  // The local array that a value is the whole of, if no result has claimed it. It takes that shape.
  int whole_local(NodeId value, const Dims& shape) {
    if (flow_.nodes[value].kind != Kind::input) return kNone;
    const Memory& leaf = flow_.leaves[flow_.nodes[value].slot];
    if (leaf.local == kNone || leaf.view.shape != shape) return kNone;
    Dataflow::Local& local = flow_.locals[leaf.local];
    if (local.result != kNone || local.is_hoisted) return kNone;
    if (leaf.view.size() == local.view.size() && leaf.view.is_row_major() &&
        local.view.is_row_major()) {
      local.view.shape = shape;
      local.view.strides = row_major_strides(shape, size_of(local.view.dtype));
      return leaf.local;
    }
    return is_same_view(leaf.view, local.view) ? leaf.local : kNone;
  }

  NodeId in_memory(NodeId value) {
    if (flow_.nodes[value].kind == Kind::input) return value;
    if (facts_[value].stored_as == kNone) {
      const ShapeId shape = facts_[value].shape;
      const int local = flow_.add_local(shape, value);
      add_task(value, shape, flow_.memory_of(local));
      const NodeId leaf = add_leaf(flow_.memory_of(local), shape);
      facts_[value].stored_as = static_cast<int>(leaf);
    }
    return facts_[value].stored_as;
  }

  // A value for use at a larger shape: from memory, if computing it once per element pays.
  NodeId hoisted(NodeId value, ShapeId shape) {
    const Facts facts = facts_[value];
    if (facts.shape == shape || facts.cost < kHoistedCost) return value;
    if (facts.stored_as != kNone) return facts.stored_as;
    const i64 distinct = flow_.shapes[facts.shape].product();
    const i64 repeats = flow_.shapes[shape].product() - distinct;
    const i64 bytes = distinct * size_of(flow_.nodes[value].dtype);
    if (repeats <= 0 || hoisted_values_ == kHoistedValues) return value;
    const bool pays =
        flow_.traits.compiles || static_cast<double>(repeats) * facts.cost >= kHoistedSavings;
    if (!pays || bytes > options_.budget - hoisted_bytes_) return value;
    ++hoisted_values_;
    hoisted_bytes_ += bytes;
    const NodeId leaf = in_memory(value);
    flow_.locals.back().is_hoisted = true;
    return leaf;
  }

  const Memory& memory_of(NodeId leaf) const { return flow_.leaves[flow_.nodes[leaf].slot]; }

  NodeId add_leaf(Memory memory) {
    drop_repeats(memory.view);
    return add_leaf(memory, flow_.shapes.id_of(memory.view.shape));
  }

  Memory row_major_copy(NodeId value, ShapeId shape) {
    const Memory copy = flow_.memory_of(flow_.add_local(shape, value, false));
    add_task(value, shape, copy);
    return copy;
  }

  // The Graph's view or reshape `id`, of that value.
  NodeId rearranged(NodeId id, NodeId value) {
    if (facts_[value].shape == 0) return value;
    const NodeId argument = graph_.nodes[id].args[0];
    const ShapeId whole = graph_.shape_of(argument);
    if (graph_.nodes[id].kind == Kind::reshape && graph_.shape_of(id) == whole) {
      const Dataflow::Local probe = flow_.locals[flow_.add_local(whole, value)];
      flow_.locals.pop_back();
      return probe.view.is_row_major() ? value : add_leaf(row_major_copy(value, whole));
    }
    if (uses_[argument] <= 1) {
      const std::optional<NodeId> direct = on_moved_leaves(value, [&](NodeId leaf) {
        const std::optional<Memory> memory = moved(id, memory_of(leaf));
        return memory ? std::optional(add_leaf(*memory)) : std::nullopt;
      });
      if (direct) return *direct;
    }
    std::optional<Memory> memory = moved(id, memory_of(in_memory(value)));
    if (!memory) memory = moved(id, row_major_copy(value, whole));
    return add_leaf(memory.value_or(Memory{}));
  }

  // The value's steps again, on move(leaf) for each leaf. No data moves.
  template <class Move>
  std::optional<NodeId> on_moved_leaves(NodeId value, const Move& move) {
    std::map<NodeId, NodeId> copies = steps_under(value);
    const bool has_room =
        has_many_leaves_ || std::ssize(flow_.leaves) < flow_.traits.most_operands / 3;
    if (copies.empty() || !has_room) return std::nullopt;
    for (auto& [original, copy] : copies) {
      if (is_stored(original)) {
        const std::optional<NodeId> leaf = move(in_memory(original));
        if (!leaf) return std::nullopt;
        copy = *leaf;
        continue;
      }
      Node node = flow_.nodes[original];
      for (NodeId& argument : std::span(node.args).first(node.arity)) {
        if (const auto found = copies.find(argument); found != copies.end())
          argument = found->second;
      }
      copy = elementwise(node);
    }
    return copies[value];
  }

  bool is_stored(NodeId id) const {
    return is_leaf(flow_.nodes[id]) || facts_[id].stored_as != kNone;
  }

  // The keys are the nodes that lead to it from memory, but for scalars. None, if they cannot move.
  std::map<NodeId, NodeId> steps_under(NodeId value) const {
    std::map<NodeId, NodeId> steps;
    for (std::vector<NodeId> stack = {value}; !stack.empty();) {
      const NodeId id = stack.back();
      stack.pop_back();
      if (facts_[id].shape == 0 || !steps.emplace(id, 0).second) continue;
      if (facts_[id].has_index || steps.size() > kMostMovedSteps) return {};
      if (!is_stored(id)) std::ranges::copy(flow_.nodes[id].arguments(), std::back_inserter(stack));
    }
    return steps;
  }

  // The windows that fill the local array which is this leaf, if there are few and it has that
  // shape.
  std::span<const Part> parts_of(NodeId leaf, const Dims& shape) const {
    const Memory& memory = memory_of(leaf);
    const auto found = parts_.find(memory.local);
    if (found == parts_.end() || found->second.size() > kMostParts) return {};
    const Dataflow::Local& local = flow_.locals[memory.local];
    const bool is_whole = local.written == local.view.size() && memory.view.shape == shape &&
                          is_same_view(memory.view, local.view);
    return is_whole ? found->second : std::span<const Part>();
  }

  // A value that is computed from a concatenation, in each of its parts. That then needs no memory.
  std::vector<Part> in_parts(NodeId value, const Dims& shape) {
    std::vector<Part> parts;
    for (const auto& [id, unused] :
         parts_.empty() ? std::map<NodeId, NodeId>() : steps_under(value)) {
      if (!parts.empty() || !is_leaf(flow_.nodes[id])) continue;
      std::ranges::copy(parts_of(id, shape), std::back_inserter(parts));
    }
    const auto is_narrow = [&](const Part& part) {
      const int last = shape.size() - 1;
      return last < 0 || part.window->shape[last] < std::min(shape[last], kLeastPartWidth);
    };
    if (std::ranges::any_of(parts, is_narrow)) return {};
    for (Part& part : parts) {
      const std::optional<NodeId> own = on_moved_leaves(value, [&](NodeId leaf) {
        for (const Part& other : parts_of(leaf, shape)) {
          if (*other.window == *part.window) return std::optional(other.value);
        }
        Memory memory = memory_of(leaf);
        memory.view = part.window->of(broadcast_view(memory.view, shape));
        return std::optional(add_leaf(memory));
      });
      if (!own) return {};
      part.value = *own;
    }
    return parts;
  }

  // A gather or a scatter: a task of its own, from two arrays to a third.
  NodeId indexed(Node node, ShapeId given, ShapeId shape) {
    const bool gathers = node.kind == Kind::gather;
    Memory x = memory_of(in_memory(node.args[0]));
    x.view = broadcast_view(x.view, flow_.shapes[given]);
    node.args = {add_leaf(x, given), in_memory(node.args[1])};
    const ShapeId walked = gathers ? shape : given;
    const NodeId step = append(node, {.shape = walked});
    const int local = flow_.add_local(shape, step);
    add_task(step, walked, flow_.memory_of(local));
    if (!gathers) flow_.locals[local].written = 0;
    flow_.has_indexed_tasks = true;
    return add_leaf(flow_.memory_of(local), shape);
  }

  NodeId embed(const Node& node, ShapeId walked, ShapeId shape) {
    const int local = node.arity == 2 ? flow_.leaves[flow_.nodes[node.args[1]].slot].local
                                      : flow_.add_local(shape, node.args[0], false);
    add_task(node.args[0], walked,
             {.view = graph_.windows[node.slot].of(flow_.locals[local].view), .local = local});
    parts_[local].push_back({&graph_.windows[node.slot], node.args[0]});
    return add_leaf(flow_.memory_of(local), shape);
  }

  // A reduction or a scan: a task that writes a local array. With one term in a row it is a copy.
  NodeId combine(const Node& node, ShapeId walked, ShapeId shape) {
    const RowAxes rows = graph_.rows_of(node, flow_.shapes[walked]);
    const u64 direction = node.kind == Kind::scan ? node.slot : rows.axes;
    const auto [known, is_new] = combined_.emplace(
        std::tuple(node.args[0], walked, shape, direction, node.kind, node.op), 0);
    if (!is_new) return known->second;
    const bool is_scan = node.kind == Kind::scan;
    const int local = flow_.add_local(shape, node.args[0], is_scan);
    Memory target = flow_.memory_of(local);
    if (!is_scan) target.view = graph_.windows[node.slot].of(target.view);
    Dataflow::Task& task = add_task(node.args[0], walked, target);
    if (rows.axes != 0) {
      task.action = is_scan ? Sink::Action::scan : Sink::Action::reduce;
      task.combiner = node.op;
      task.rows = rows;
      task.lies_across = lies_across(facts_[task.value].exemplar, flow_.shapes[walked], rows.axes);
    }
    return known->second = add_leaf(flow_.memory_of(local), shape);
  }

  // Whether a leaf that varies along the rows varies faster from one to the next.
  bool lies_across(int leaf, const Dims& shape, u64 axes) const {
    std::array<i64, 2> closest = {kFar, kFar};  // across and along
    for (int k = 0; k < shape.size() && leaf != kNone; ++k) {
      const i64 step = std::abs(broadcast_stride(flow_.leaves[leaf].view, shape.size(), k));
      if (step != 0) closest[axes >> k & 1] = std::min(closest[axes >> k & 1], step);
    }
    return closest[0] < closest[1] && closest[1] != kFar;
  }

  const Graph& graph_;
  const Arrays& arrays_;
  Dataflow::Options options_;
  Dataflow& flow_;
  MemoryVersions versions_;
  NodeSet known_;
  std::map<std::pair<DType, u64>, NodeId> first_with_value_;  // of the numbers
  std::vector<NodeId> lowered_;
  std::vector<double> uses_;  // of each element of a Graph's node, on average, if it has views
  std::vector<Facts>& facts_;
  std::map<std::tuple<NodeId, ShapeId, ShapeId, u64, Kind, Op>, NodeId> combined_;
  std::map<int, std::vector<Part>> parts_;  // by the local array that embeds fill
  bool has_many_leaves_;
  bool is_long_;
  std::vector<std::vector<NodeId>> leaves_of_;  // by node, if it has
  int hoisted_values_ = 0;
  i64 hoisted_bytes_ = 0;
};

bool stores_over_part_of_a_load(const Dataflow& flow) {
  ViewIndex loads;
  for (std::size_t k = 0; k < flow.leaves.size(); ++k) {
    if (flow.leaves[k].array != kNone) loads.add(flow.leaves[k].view, k);
  }
  return std::ranges::any_of(flow.tasks, [&](const Dataflow::Task& task) {
    const View& target = task.target.view;
    return task.target.array != kNone && loads.any(target, [&](std::size_t k) {
      return !is_same_view(flow.leaves[k].view, target) && may_overlap(flow.leaves[k].view, target);
    });
  });
}

}  // namespace

int Dataflow::add_local(ShapeId shape, NodeId like, bool takes_order) {
  View view;
  view.dtype = nodes[like].dtype;
  view.device = device;
  view.shape = shapes[shape];
  const int leaf = takes_order ? facts[like].exemplar : kNone;
  const std::array exemplar = {leaf == kNone ? nullptr : &leaves[leaf].view};
  view.strides = dense_strides(view.shape, size_of(view.dtype),
                               std::span(exemplar).first(leaf == kNone ? 0 : 1));
  locals.push_back({.view = view});
  return static_cast<int>(locals.size() - 1);
}

Dataflow::Dataflow(const Graph& graph, const Arrays& arrays, Options options)
    : device(arrays.device),
      traits(options.traits),
      array_count(arrays.count()),
      shapes(graph.shapes) {
  Lowering lowering(graph, arrays, options, *this);
  for (int k = 0; k < std::ssize(graph.results); ++k) lowering.add_result(k);
  std::erase_if(tasks, [](const Task& task) { return task.is_dropped; });

  has_partial_overlap = last_version != 0 || stores_over_part_of_a_load(*this);

  // Up to here the caller's memory had its addresses, which told what overlaps.
  const auto make_relative = [&](Memory& memory) {
    if (memory.array == kNone) return;
    memory.view.data =
        advanced(memory.view.data, -reinterpret_cast<i64>(arrays[memory.array]->data));
  };
  std::ranges::for_each(leaves, make_relative);
  std::ranges::for_each(tasks, make_relative, &Task::target);
}

}  // namespace lastbit
