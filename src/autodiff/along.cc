#include "autodiff/along.h"

#include <array>

namespace lastbit {

Along::Along(Graph& graph, ShapeId shape, ScanAxis axis)
    : graph_(graph),
      shape_(shape),
      axis_(axis),
      index_(axis.index_in(graph.shapes[shape])),
      extent_(graph.shapes[shape][index_]) {}

Along Along::reversed() const { return {graph_, shape_, {axis_.from_end, !axis_.is_reversed}}; }

NodeId Along::scan(Op combiner, NodeId x) const {
  return graph_.scan(combiner, graph_.broadcast(x, shape_), axis_);
}

Window Along::window(i64 first, i64 count, i64 step) const {
  const Dims& shape = graph_.shapes[shape_];
  Window part;
  for (int k = 0; k < shape.size(); ++k)
    part.add_axis(k == index_ ? count : shape[k], k,
                  k != index_         ? 1
                  : axis_.is_reversed ? -step
                                      : step);
  part.starts = Dims::filled(shape.size(), 0);
  if (count != 0) part.starts[index_] = axis_.is_reversed ? extent_ - 1 - first : first;
  return part;
}

NodeId Along::apply(Op op, NodeId x, NodeId y) const {
  return graph_.infer_shapes(graph_.add(Kind::apply, graph_.nodes[x].dtype, {x, y}, op));
}

NodeId Along::embed(NodeId x, const Window& window, std::optional<NodeId> into) const {
  return graph_.embed(x, window, shape_, into);
}

NodeId Along::shifted(NodeId x, double first) const {
  const NodeId head = embed(graph_.literal(first, graph_.nodes[x].dtype), window(0, 1, 1), {});
  const NodeId rest = graph_.view(graph_.broadcast(x, shape_), window(0, extent_ - 1, 1));
  return embed(rest, window(1, extent_ - 1, 1), head);
}

// Brent and Kung's scan: join neighbours in pairs, solve that problem of half the length for the
// odd positions, and take one more step from each of those to the even ones.
NodeId Along::solve(Op op, std::optional<NodeId> a, NodeId b) const {
  b = graph_.broadcast(b, shape_);
  if (extent_ <= 1) return b;
  if (a) a = graph_.broadcast(*a, shape_);
  const auto advance = [&](NodeId before, const Window& to) {
    if (a) before = apply(Op::mul, graph_.view(*a, to), before);
    return apply(op, before, graph_.view(b, to));
  };
  const Window evens = window(0, extent_ / 2, 2);
  const Window odds = window(1, extent_ / 2, 2);
  const Along half(graph_, graph_.shapes.id_of(odds.shape), {axis_.from_end, false});
  std::optional<NodeId> joined;
  if (a) {
    const NodeId first = graph_.view(*a, evens);
    joined = apply(Op::mul, first, graph_.view(*a, odds));
  }
  const NodeId at_odds = half.solve(op, joined, advance(graph_.view(b, evens), odds));

  const Window head = window(0, 1, 1);
  const NodeId first = embed(graph_.view(b, head), head, {});
  const NodeId filled = embed(at_odds, odds, first);
  const i64 count = (extent_ - 1) / 2;
  if (count == 0) return filled;
  const Window rest = window(2, count, 2);
  return embed(advance(graph_.view(at_odds, half.window(0, count, 1)), rest), rest, filled);
}

}  // namespace lastbit
