// A finished Recording's variants: without writes, on one part of its arrays, and on a batch.
#include <algorithm>
#include <map>

#include "ir/graph.h"
#include "lastbit/recording.h"
#include "refuse.h"

namespace lastbit {
namespace {

bool has_window(const Node& node) {
  return node.kind == Kind::view || node.kind == Kind::embed || node.kind == Kind::reduce;
}

template <class Change>
void change_shapes(Graph& graph, const Change& change) {
  Shapes changed;
  for (Graph::Details& details : graph.details)
    details.shape = changed.id_of(change(graph.shapes[details.shape]));
  graph.shapes = changed;
}

// `first`, then `filler` as often as gives the rank, then `rest`.
Dims padded(i64 first, i64 filler, int rank, const Dims& rest) {
  Dims dims = Dims::filled(rank - rest.size(), filler);
  dims[0] = first;
  for (const i64 value : rest) dims.push_back(value);
  return dims;
}

}  // namespace

std::unique_ptr<Recording> Recording::duplicate() const {
  auto copy = std::make_unique<Recording>(graph_->promotion);
  *copy->graph_ = *graph_;
  for (Expr& result : copy->graph_->results) result.recording = copy.get();
  return copy;
}

std::unique_ptr<Recording> Recording::without_writes() const {
  std::unique_ptr<Recording> copy = duplicate();
  Graph& graph = *copy->graph_;
  std::map<NodeId, NodeId> latest;  // by place
  auto store = graph.stores.begin();
  const auto store_before = [&](NodeId id) {
    for (; store != graph.stores.end() && store->position <= id; ++store)
      latest[store->place] = store->value;
  };
  const auto end = static_cast<NodeId>(graph.nodes.size());
  for (NodeId id = 0; id < end; ++id) {
    Node& node = graph.nodes[id];
    if (node.kind != Kind::input && graph.details[id].is_place && writes(graph.input_under(id))) {
      refuse<TypeError>("fuse", "here a function cannot both slice and write to an argument; ",
                        "pass the slices as arguments");
    }
    if (node.kind != Kind::load) continue;
    store_before(id);
    if (const auto found = latest.find(node.args[0]); found != latest.end()) {
      node.kind = Kind::identity;
      node.args[0] = found->second;
    }
  }
  store_before(end);
  for (const NodeId input : graph.inputs) {
    graph.details[input].is_written = false;
    if (const auto found = latest.find(input); found != latest.end()) {
      graph.results.push_back({copy.get(), graph.broadcast(found->second, graph.shape_of(input)),
                               graph.nodes[input].dtype});
    }
  }
  graph.stores.clear();
  return copy;
}

std::unique_ptr<Recording> Recording::part(const Dims& whole, const Dims& shape,
                                           const Dims& corner) const {
  if (shape.size() != whole.size() || corner.size() != whole.size())
    refuse<ValueError>("part", "the shape and the corner must have the whole's dimensions");
  if (std::ranges::any_of(graph_->nodes, [](const Node& node) {
        return has_window(node) || is_indexed(node) || node.kind == Kind::scan ||
               node.kind == Kind::reshape;
      }))
    refuse<ValueError>("part",
                       "a function with a reduction, a scan or a slice does not run part by part");
  const auto cut = [&](Dims dims) {
    if (!broadcasts_to(dims, whole))
      refuse<ValueError>("part", to_string(dims), " does not broadcast to ", to_string(whole));
    for (int k = 0, axis = whole.size() - dims.size(); k < dims.size(); ++k, ++axis) {
      if (dims[k] == whole[axis]) dims[k] = shape[axis];
    }
    return dims;
  };
  std::unique_ptr<Recording> copy = duplicate();
  change_shapes(*copy->graph_, cut);
  for (Window& counter : copy->graph_->windows) {
    auto start = static_cast<u64>(counter.starts[0]);
    const int rank = counter.shape.size();
    for (int k = 0, axis = whole.size() - rank; k < rank; ++k, ++axis) {
      if (counter.shape[k] == whole[axis])
        start += static_cast<u64>(corner[axis]) * static_cast<u64>(counter.steps[k]);
    }
    counter.starts[0] = static_cast<i64>(start);
    counter.shape = cut(counter.shape);
  }
  return copy;
}

std::unique_ptr<Recording> Recording::batched(i64 count) const {
  std::unique_ptr<Recording> copy = duplicate();
  Graph& graph = *copy->graph_;
  const int rank = 1 + std::ranges::max(graph.shapes.all, {}, &Dims::size).size();
  const auto lift = [&](const Dims& dims) { return padded(count, 1, rank, dims); };
  change_shapes(graph, lift);
  for (const Node& node : graph_->nodes) {
    if (!has_window(node) && node.kind != Kind::index) continue;
    const Window& old = graph_->windows[node.slot];
    Window& window = graph.windows[node.slot] = old;
    window.shape = lift(old.shape);
    window.steps = padded(node.kind == Kind::index ? 0 : 1, 0, rank, old.steps);
    if (node.kind == Kind::index) continue;
    for (i64& source : window.sources) {
      if (source != Window::kNewAxis) source += rank - old.starts.size();
    }
    window.sources = padded(0, Window::kNewAxis, rank, window.sources);
    window.starts = padded(0, 0, rank, old.starts);
  }
  return copy;
}

}  // namespace lastbit
