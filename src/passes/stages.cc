// Cuts a Recording at the steps that are not elementwise.
#include <array>

#include "ir/graph.h"
#include "ir/simplify.h"
#include "lastbit/recording.h"
#include "refuse.h"

namespace lastbit {
namespace {

Stage::Action action_of(const Node& node) {
  if (node.kind == Kind::reduce) return Stage::Action::reduce;
  if (node.kind == Kind::scan) return Stage::Action::scan;
  if (node.kind == Kind::view) return Stage::Action::view;
  if (node.kind == Kind::reshape) return Stage::Action::reshape;
  if (node.kind == Kind::gather) return Stage::Action::gather;
  if (node.kind == Kind::scatter) return Stage::Action::scatter;
  return node.kind == Kind::embed ? Stage::Action::embed : Stage::Action::compute;
}

Window window_of(const Graph& graph, NodeId id) {
  const Node& node = graph.nodes[id];
  if (node.kind == Kind::reshape) return {};
  if (node.kind != Kind::scan && !is_indexed(node)) return graph.windows[node.slot];
  const IndexedAxis indexed = IndexedAxis::of(node);
  const ScanAxis axis =
      is_indexed(node) ? ScanAxis{indexed.from_end, indexed.wraps} : ScanAxis::of(node);
  const Dims& shape = graph.dims(id);
  Window window;
  for (int k = 0; k < shape.size(); ++k)
    window.add_axis(shape[k], k, k != axis.index_in(shape) ? 0 : axis.is_reversed ? -1 : 1);
  window.starts = Dims::filled(shape.size(), 0);
  return window;
}

bool is_array(const Node& node) {
  return node.kind == Kind::input || node.kind == Kind::load ||
         action_of(node) != Stage::Action::compute;
}

// Results, live arrays, and what those are made from.
std::vector<bool> cuts(const Graph& graph) {
  std::vector<bool> is_cut(graph.nodes.size());
  for (const Expr& result : graph.results) is_cut[result.node] = true;
  std::vector<bool> live = is_cut;
  mark_arguments(graph.nodes, live);
  for (NodeId id = 0; id < live.size(); ++id) {
    if (!live[id] || !is_array(graph.nodes[id])) continue;
    is_cut[id] = true;
    for (const NodeId argument : graph.nodes[id].arguments()) is_cut[argument] = true;
  }
  return is_cut;
}

// Records the elementwise steps that lead to `last`, on an input for each array that they read.
NodeId copy_region(const Graph& from, NodeId last, Recording& into, Graph& to,
                   std::vector<NodeId>& arrays) {
  std::vector<bool> region(last + 1);
  region[last] = true;
  mark_arguments(from.nodes, region, is_array);
  std::vector<NodeId> copies(region.size());
  for (NodeId id = 0; id <= last; ++id) {
    if (!region[id]) continue;
    const Node& node = from.nodes[id];
    if (is_array(node)) {
      arrays.push_back(id);
      copies[id] = to.read(into.input(node.dtype, from.dims(id)).node);
    } else {
      copies[id] = to.copy_of(from, id, copies);
    }
  }
  return copies[last];
}

}  // namespace

Stages Recording::stages() const {
  const Graph& graph = *graph_;
  if (!graph.stores.empty()) refuse<TypeError>("stages", "the function writes to an argument");
  const std::vector<bool> is_cut = cuts(graph);
  std::vector<int> number_of(is_cut.size());
  Stages all;
  for (NodeId id = 0; id < is_cut.size(); ++id) {
    if (!is_cut[id]) continue;
    const Node& node = graph.nodes[id];
    if (node.kind == Kind::input || node.kind == Kind::load) {
      number_of[id] = node.arity == 0 ? static_cast<int>(node.slot) : number_of[node.args[0]];
      continue;
    }
    number_of[id] = static_cast<int>(graph.inputs.size() + all.stages.size());
    Stage& stage = all.stages.emplace_back();
    stage.action = action_of(node);
    stage.type = {node.dtype, graph.dims(id)};
    std::vector<NodeId> arrays;
    if (stage.action == Stage::Action::compute) {
      stage.steps = std::make_unique<Recording>(graph.promotion);
      const NodeId last = copy_region(graph, id, *stage.steps, *stage.steps->graph_, arrays);
      stage.steps->finish(std::array{Expr{stage.steps.get(), last, node.dtype}});
    } else {
      arrays.assign(node.arguments().begin(), node.arguments().end());
      const Window window = window_of(graph, id);
      stage.combiner = node.op;
      stage.window = {window.shape, window.sources, window.steps, window.starts};
    }
    for (const NodeId array : arrays) stage.operands.push_back(number_of[array]);
  }
  for (const Expr& result : graph.results) all.results.push_back(number_of[result.node]);
  return all;
}

}  // namespace lastbit
