// What the passes assume of a Graph.
#include "ir/graph.h"
#include "ir/kernel.h"
#include "ir/require.h"
#include "layout/shape.h"

namespace lastbit {
namespace {

class Verifier {
 public:
  Verifier(const Graph& graph, NodeId id)
      : graph_(graph), node_(graph.nodes[id]), shape_(graph.dims(id)) {}

  void check() const {
    switch (node_.kind) {
      case Kind::input:
        return require(node_.slot < graph_.inputs.size(), "an input does not exist");
      case Kind::number:
        return require(node_.slot < graph_.numbers.size(), "a number does not exist");
      case Kind::index:
        return require(window().steps.size() == window().shape.size(), "an index lacks strides");
      case Kind::cast:
      case Kind::apply:
        verify_elementwise(graph_.nodes, node_);
        for (int k = 0; k < node_.arity; ++k) check_broadcast(value(k));
        return;
      case Kind::load:
        return require(graph_.details[moved()].is_place, "a load is not from memory");
      case Kind::identity:
      case Kind::constant:
        return check_broadcast(moved_value());
      case Kind::view:
        return check_window(shape_, graph_.dims(moved()));
      case Kind::embed:
        require(node_.arity == 1 || graph_.dims(value(1)) == shape_, "an embed changes its shape");
        return check_window(graph_.dims(moved_value()), shape_);
      case Kind::reshape:
        return require(graph_.dims(moved()).product() == shape_.product(), "the sizes differ");
      case Kind::gather:
      case Kind::scatter:
        require(graph_.nodes[value(1)].dtype == DType::int64, "positions are not int64");
        return check_axis(moved_value(), IndexedAxis::of(node_).from_end);
      case Kind::reduce:
        require(is_combiner(node_.op, node_.dtype), "a reduction has no combiner");
        return require(window().shape.size() == graph_.dims(moved_value()).size(),
                       "a reduction's axes are not those of its terms");
      case Kind::scan:
        require(is_combiner(node_.op, node_.dtype) && rounds(node_.op), "a scan has no combiner");
        return check_axis(moved_value(), ScanAxis::of(node_).from_end);
      case Kind::pack:
      case Kind::unpack:
        return require(false, "a step belongs to a back end");
    }
  }

 private:
  NodeId value(int k) const {
    require(k < node_.arity, "an argument is missing");
    require(!graph_.details[node_.args[k]].is_place, "memory is used without a load");
    return node_.args[k];
  }
  // The first argument of a step that keeps its dtype.
  NodeId moved() const {
    require(node_.arity > 0 && graph_.nodes[node_.args[0]].dtype == node_.dtype,
            "a step changes its dtype");
    return node_.args[0];
  }
  NodeId moved_value() const {
    moved();
    return value(0);
  }
  const Window& window() const {
    require(node_.slot < graph_.windows.size(), "a window does not exist");
    return graph_.windows[node_.slot];
  }

  void check_broadcast(NodeId argument) const {
    require(broadcasts_to(graph_.dims(argument), shape_), "an argument does not broadcast");
  }
  void check_window(const Dims& part, const Dims& whole) const {
    require(window().shape == part && window().starts.size() == whole.size(),
            "a window does not fit");
  }
  void check_axis(NodeId argument, int from_end) const {
    require(from_end >= 1 && from_end <= graph_.dims(argument).size(), "an axis does not exist");
  }

  const Graph& graph_;
  const Node& node_;
  const Dims& shape_;
};

}  // namespace

// A refused step may have left nodes that nothing uses.
void Graph::verify() const {
  std::vector<bool> is_used(nodes.size());
  const auto use = [&](NodeId id, std::size_t before) {
    require(id < before, "a use comes too early");
    is_used[id] = true;
  };
  for (const Expr& result : results) use(result.node, details.size());
  for (const auto& [place, value, position] : stores) {
    use(place, position);
    use(value, position);
    require(details[place].is_place && nodes[value].dtype == nodes[place].dtype,
            "a store does not fit its memory");
  }
  for (auto id = static_cast<NodeId>(nodes.size()); id-- > 0;) {
    if (!is_used[id]) continue;
    for (const NodeId argument : nodes[id].arguments()) use(argument, id);
    Verifier(*this, id).check();
  }
}

}  // namespace lastbit
