// A library's autograd must see which of a call's results was computed from which, or a hook on the
// first would miss the gradient that comes through the second.
#include <algorithm>
#include <utility>

#include "ir/graph.h"
#include "lastbit/recording.h"

namespace lastbit {
namespace {

constexpr int kNoLink = -1;

// The arrays that outlast the call, by the node or the store after which each has its value.
struct Ends {
  Ends(const Graph& graph, std::span<const Expr> values)
      : of_node(graph.nodes.size(), kNoLink),
        of_store(graph.stores.size(), kNoLink),
        count(static_cast<int>(values.size())) {
    for (int k = count; k-- > 0;) of_node[values[k].node] = k;
    std::vector<int> last(graph.inputs.size(), kNoLink);
    for (int k = 0; k < std::ssize(graph.stores); ++k)
      last[graph.input_under(graph.stores[k].place)] = k;
    for (const int store : last) {
      if (store != kNoLink) of_store[store] = count++;
    }
  }

  std::vector<int> of_node, of_store;
  int count;
};

// Calls `on_node` and `on_store` in the order of recording.
template <class OnNode, class OnStore>
void walk(const Graph& graph, const OnNode& on_node, const OnStore& on_store) {
  std::size_t store = 0;
  for (NodeId id = 0; id <= graph.nodes.size(); ++id) {
    for (; store < graph.stores.size() && graph.stores[store].position <= id; ++store)
      on_store(store, graph.stores[store]);
    if (id < graph.nodes.size()) on_node(id, graph.nodes[id]);
  }
}

// A view does not count as computed: the library takes it, and so knows where it is from.
bool is_one_computed_from_another(const Graph& graph, const Ends& ends) {
  std::vector<bool> follows(graph.nodes.size());
  bool found = false;
  walk(
      graph,
      [&](NodeId id, const Node& node) {
        const bool does =
            std::ranges::any_of(node.arguments(), [&](NodeId x) { return follows[x]; });
        const bool is_end = ends.of_node[id] != kNoLink;
        found = found || (does && is_end && node.kind != Kind::view);
        follows[id] = (does || is_end) && is_float(node.dtype);
      },
      [&](std::size_t k, const Graph::Store& store) {
        const bool is_end = ends.of_store[k] != kNoLink;
        found = found || (is_end && follows[store.value]);
        follows[store.place] = is_end || follows[store.value];
      });
  return found;
}

}  // namespace

Links Recording::links(std::span<const Expr> values) const {
  const Graph& from = *graph_;
  const Ends ends(from, values);
  const auto is_partial = [&](const Graph::Store& store) {
    return from.nodes[store.place].kind != Kind::input;
  };
  if (std::ranges::any_of(from.stores, is_partial) || !is_one_computed_from_another(from, ends))
    return {};

  Links links{std::make_unique<Recording>(from.promotion), {}};
  Recording& into = *links.recording;
  Graph& to = *into.graph_;
  to.holds_fresh_seed = from.holds_fresh_seed;
  std::vector<NodeId> copies(from.nodes.size());
  for (const NodeId id : from.inputs)
    copies[id] = into.input(from.nodes[id].dtype, from.dims(id)).node;
  std::vector<Expr> results;
  for (const Expr& value : values) results.push_back(into.input(value.dtype, value.shape()));
  for (const NodeId id : from.inputs) {
    if (writes(from.input_under(id)))
      results.push_back(into.input(from.nodes[id].dtype, from.dims(id)));
  }
  // Returns the input that stands for the result from here on.
  const auto link = [&](int end, NodeId node) {
    links.order.push_back(end);
    return std::exchange(results[end].node, node);
  };
  walk(
      from,
      [&](NodeId id, const Node& node) {
        if (node.kind == Kind::input) return;
        copies[id] =
            node.kind == Kind::load ? to.read(copies[node.args[0]]) : to.copy_of(from, id, copies);
        if (ends.of_node[id] == kNoLink) return;
        const NodeId input = link(ends.of_node[id], copies[id]);
        if (node.kind == Kind::load) return;  // which other steps share
        copies[id] = from.details[id].is_place ? input : to.convert(to.read(input), node.dtype);
      },
      [&](std::size_t k, const Graph::Store& store) {
        const NodeId value =
            to.broadcast(copies[store.value], to.shapes.id_of(from.dims(store.place)));
        copies[store.place] = ends.of_store[k] == kNoLink ? value : link(ends.of_store[k], value);
      });
  into.finish(results);
  return links;
}

}  // namespace lastbit
