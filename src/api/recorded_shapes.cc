// Recording the steps that rearrange elements.
#include <algorithm>
#include <utility>

#include "ir/graph.h"
#include "lastbit/shapes.h"
#include "layout/shape.h"
#include "refuse.h"

namespace lastbit {
namespace {

// If the shapes differ only in axes of extent 1.
std::optional<Window> unit_window(const Dims& from, const Dims& to) {
  Window window;
  window.starts = Dims::filled(from.size(), 0);
  int source = 0;
  const auto skip_ones = [&] {
    while (source < from.size() && from[source] == 1) ++source;
  };
  for (const i64 extent : to) {
    skip_ones();
    if (extent != 1 && (source == from.size() || from[source] != extent)) return std::nullopt;
    extent == 1 ? window.add_axis(1, Window::kNewAxis, 0) : window.add_axis(extent, source++, 1);
  }
  skip_ones();
  return source == from.size() ? std::optional(window) : std::nullopt;
}

NodeId reshaped(Graph& graph, NodeId x, const Dims& shape) {
  const std::optional<Window> window = unit_window(graph.dims(x), shape);
  return window ? graph.view(x, *window) : graph.reshape(x, graph.shapes.id_of(shape));
}

int axis_in(std::string_view function, i64 axis, const Dims& shape) {
  u64 seen = 0;
  return checked_axis(function, axis, shape.size(), seen);
}

NodeId positions_of(Graph& graph, const Expr& indices) {
  if (is_float(indices.dtype) || indices.dtype == DType::boolean)
    refuse<TypeError>("take", "the indices must be integers, not ", name_of(indices.dtype));
  return graph.convert(graph.read(indices.node), DType::int64);
}

}  // namespace

Dims resolved_shape(const Dims& from, Dims shape) {
  i64* const unknown = std::ranges::find(shape, -1);
  if (unknown != shape.end()) *unknown = 1;
  const i64 known = checked_size("reshape", "the result", shape);
  if (unknown != shape.end() && known != 0) *unknown = from.product() / known;
  if (shape.product() != from.product() || (unknown != shape.end() && known == 0)) {
    if (unknown != shape.end()) *unknown = -1;
    refuse<ValueError>("reshape", "shape ", to_string(from), " cannot become ", to_string(shape));
  }
  return shape;
}

Expr Recording::broadcast(Expr x, const Dims& shape) {
  Graph& graph = open(x);
  if (!broadcasts_to(graph.dims(x.node), shape)) {
    refuse<ValueError>("broadcast", "shape ", to_string(graph.dims(x.node)),
                       " does not broadcast to ", to_string(shape));
  }
  return shaped(graph.broadcast(graph.read(x.node), graph.shapes.id_of(shape)), x.dtype,
                Strength::array);
}

Expr Recording::shared_with(Expr x, u32 node) {
  graph_->count_operation();
  graph_->details[x.node].is_shared = graph_->details[node].is_shared = true;
  return shaped(node, x.dtype, x.strength);
}

Expr Recording::part_of(Expr x, const Window& window) {
  return shared_with(x, open(x).view(x.node, window));
}

Expr Recording::slice(Expr x, std::span<const Index> indices) {
  return part_of(x, Window::of_slice(open(x).dims(x.node), indices));
}

Expr Recording::transpose(Expr x, const Dims& axes) {
  return part_of(x, Window::of_transpose(open(x).dims(x.node), axes));
}

Expr Recording::reshape(Expr x, const Dims& shape) {
  Graph& graph = open(x);
  return shared_with(x, reshaped(graph, x.node, resolved_shape(graph.dims(x.node), shape)));
}

Expr Recording::contiguous(Expr x) {
  Graph& graph = open(x);
  graph.count_operation();
  return shaped(graph.reshape(graph.read(x.node), graph.shape_of(x.node)), x.dtype, x.strength);
}

Expr Recording::concat(std::span<const Expr> parts, i64 axis) {
  Graph& graph = open(parts);
  if (parts.empty()) refuse<ValueError>("concat", "there is no array");
  Dims shape = graph.dims(parts[0].node);
  const int along = axis_in("concat", axis, shape);
  DType dtype = std::ranges::max(parts, {}, &Expr::dtype).dtype;  // a float, if there is one
  shape[along] = 0;
  for (const Expr& part : parts) {
    Dims own = graph.dims(part.node);
    const i64 extent = own.size() == shape.size() ? std::exchange(own[along], shape[along]) : 0;
    if (own != shape) {
      refuse<ValueError>("concat", "shapes ", to_string(graph.dims(parts[0].node)), " and ",
                         to_string(graph.dims(part.node)), " differ on another axis");
    }
    shape[along] += extent;
    checked_size("concat", "the result", shape);
    dtype = promote(dtype, part.dtype, graph.promotion);
  }

  Window window = Window::of_slice(shape, {});
  const ShapeId whole = graph.shapes.id_of(shape);
  std::optional<NodeId> filled;
  for (const Expr& part : parts) {
    graph.count_operation();
    window.shape[along] = graph.dims(part.node)[along];
    if (window.shape[along] == 0 && shape[along] != 0) continue;
    const NodeId value = graph.stored({part.dtype, part.strength, graph.read(part.node)}, dtype);
    filled = graph.embed(graph.infer_shapes(value), window, whole, filled);
    window.starts[along] += window.shape[along];
  }
  return shaped(filled.value_or(0), dtype, Strength::array);
}

Expr Recording::take_along_axis(Expr x, Expr indices, i64 axis, bool wraps) {
  open(indices);
  Graph& graph = open(x);
  graph.count_operation();
  const int from_end = graph.dims(x.node).size() - axis_in("take", axis, graph.dims(x.node));
  const NodeId positions = positions_of(graph, indices);
  return shaped(graph.gather(graph.read(x.node), positions, {from_end, wraps}), x.dtype,
                Strength::array);
}

Expr Recording::take(Expr x, Expr indices, i64 axis, bool wraps) {
  open(indices);
  Graph& graph = open(x);
  const Dims whole = graph.dims(x.node);
  const Dims given = graph.dims(indices.node);
  const int along = axis_in("take", axis, whole);
  Dims line = Dims::filled(whole.size(), 1);
  line[along] = given.product();
  Dims shape;
  for (int k = 0; k < whole.size(); ++k) {
    for (const i64 extent : k == along ? given : Dims{whole[k]}) shape.push_back(extent);
  }
  const Expr positions{this, reshaped(graph, positions_of(graph, indices), line), DType::int64};
  const NodeId taken = take_along_axis(x, positions, along, wraps).node;
  return shaped(graph.dims(taken) == shape ? taken : reshaped(graph, taken, shape), x.dtype,
                Strength::array);
}

}  // namespace lastbit
