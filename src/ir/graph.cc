#include "ir/graph.h"

#include <algorithm>
#include <utility>

#include "ir/kernel.h"
#include "layout/shape.h"
#include "refuse.h"

namespace lastbit {
namespace {

// Each order of derivative multiplies the nodes, so nesting needs a limit of its own.
constexpr std::size_t kMostNodes = 1 << 22;

// The last few of the axes, if those are to be reduced first, or else 0. One tree over a large row
// of several axes would have to walk them in row-major order, wherever they lie in memory. A
// product goes axis by axis for the sake of its derivative.
u64 inner_axes(Op combiner, const Dims& terms, u64 axes) {
  constexpr i64 kLargeRow = 1 << 14;
  constexpr i64 kLeastInner = 128;  // terms, so that their totals take little memory
  const bool is_product = combiner == Op::mul;
  u64 inner = 0;
  i64 inner_count = 1;
  i64 count = 1;
  for (int k = terms.size(); k-- > 0;) {
    if ((axes >> k & 1) == 0) continue;
    count *= terms[k];
    if (inner_count >= (is_product ? 2 : kLeastInner)) continue;
    inner |= u64{1} << k;
    inner_count = count;
  }
  const bool splits = is_product || (combiner == Op::add && count > kLargeRow);
  return splits && count > inner_count ? inner : 0;
}

template <class T>
std::vector<T> emptied(std::vector<T>& items) {
  items.clear();
  return std::move(items);
}

}  // namespace

Graph::Graph(Promotion rules) : promotion(rules) {
  constexpr int kUsualNodes = 40;
  nodes.reserve(kUsualNodes);
  details.reserve(kUsualNodes);
  numbers.reserve(kUsualNodes / 4);
  inputs.reserve(kUsualNodes / 4);
}

Graph::Graph(Promotion rules, Graph& spent)
    : promotion(rules),
      details(emptied(spent.details)),
      shapes{.all = emptied(spent.shapes.all), .later = {}},
      inputs(emptied(spent.inputs)),
      stores(emptied(spent.stores)),
      results(emptied(spent.results)) {
  nodes = emptied(spent.nodes);
  numbers = emptied(spent.numbers);
  shapes.all.emplace_back();
}

void Graph::count_operation() {
  if (!numbers_are_literals && ++operation_count > kMaxOperations) {
    refuse<ValueError>("fuse", "a fused function may have at most ", kMaxOperations, " operations");
  }
}

NodeId Graph::infer_shapes(NodeId last) {
  while (details.size() < nodes.size()) {
    ShapeId shape = 0;
    for (const NodeId argument : nodes[details.size()].arguments()) {
      shape = shapes.broadcast(shape, shape_of(argument)).value_or(0);
    }
    details.push_back({.shape = shape});
  }
  if (nodes.size() > kMostNodes)
    refuse<ValueError>("fuse", "the derivatives need more than ", kMostNodes, " steps");
  return last;
}

NodeId Graph::add_shaped(const Node& node, ShapeId shape) {
  if (details.size() < nodes.size() || nodes.size() > kMostNodes) infer_shapes(0);
  details.push_back({.shape = shape});
  return add(node);
}

NodeId Graph::add_windowed(Node node, const Window& window, ShapeId shape) {
  node.slot = static_cast<u32>(windows.size());
  windows.push_back(window);
  return add_shaped(node, shape);
}

NodeId Graph::load(NodeId place) {
  const NodeId last = details[place].last_load;
  if (last != 0 && (stores.empty() || last >= stores.back().position)) return last;
  const NodeId fresh =
      add_shaped({Kind::load, nodes[place].dtype, {}, 1, 0, {place}}, shape_of(place));
  return details[place].last_load = fresh;
}

NodeId Graph::literal(double value, DType dtype) {
  const bool before = std::exchange(numbers_are_literals, true);
  const NodeId node = infer_shapes(add_number(encode(value, dtype, {}, {})));
  numbers_are_literals = before;
  return node;
}

NodeId Graph::broadcast(NodeId x, ShapeId shape) {
  if (shape_of(x) == shape) return x;
  return add_shaped({.kind = Kind::identity, .dtype = nodes[x].dtype, .arity = 1, .args = {x}},
                    shape);
}

NodeId Graph::view(NodeId x, const Window& window) {
  const NodeId part =
      add_windowed({.kind = Kind::view, .dtype = nodes[x].dtype, .arity = 1, .args = {x}}, window,
                   shapes.id_of(window.shape));
  return as_view(part, x);
}

NodeId Graph::as_view(NodeId part, NodeId whole) {
  if (!details[whole].is_place) return part;
  if (details[whole].depth == kMostNestedViews) refuse<ValueError>("fuse", "views nest too deep");
  details[part].is_place = true;
  details[part].depth = details[whole].depth + 1;
  return part;
}

NodeId Graph::reshape(NodeId x, ShapeId shape) {
  const NodeId moved =
      add_shaped({.kind = Kind::reshape, .dtype = nodes[x].dtype, .arity = 1, .args = {x}}, shape);
  return as_view(moved, x);
}

NodeId Graph::embed(NodeId x, const Window& window, ShapeId whole, std::optional<NodeId> into) {
  const NodeId part = broadcast(x, shapes.id_of(window.shape));
  return add_windowed({.kind = Kind::embed,
                       .dtype = nodes[x].dtype,
                       .arity = static_cast<u8>(into ? 2 : 1),
                       .args = {part, into.value_or(0)}},
                      window, whole);
}

NodeId Graph::gather(NodeId x, NodeId positions, IndexedAxis axis) {
  Dims shape = dims(x);
  const int along = shape.size() - axis.from_end;
  if (shape.size() != dims(positions).size() || along < 0)
    refuse<ValueError>("take", "x and the indices must have equally many dimensions");
  shape[along] = 1;
  if (!broadcast_into(shape, dims(positions))) {
    refuse<ValueError>("take", "x has shape ", to_string(dims(x)), ", and the indices ",
                       to_string(dims(positions)), ", which do not broadcast on the other axes");
  }
  if (dims(x)[along] == 0 && shape[along] != 0)
    refuse<ValueError>("take", "x has no element along that axis");
  return add_shaped({Kind::gather, nodes[x].dtype, {}, 2, axis.slot(), {x, positions}},
                    shapes.id_of(shape));
}

NodeId Graph::scatter(NodeId x, NodeId positions, IndexedAxis axis, i64 extent) {
  Dims shape = dims(x);
  shape[shape.size() - axis.from_end] = extent;
  return add_shaped({Kind::scatter, nodes[x].dtype, {}, 2, axis.slot(), {x, positions}},
                    shapes.id_of(shape));
}

// A gather from the count 1, 2, ... wraps and checks the positions. One out of range gives 0.
NodeId Graph::one_hot(NodeId positions, IndexedAxis axis, i64 extent) {
  Dims shape = Dims::filled(dims(positions).size(), 1);
  Dims steps = Dims::filled(shape.size(), 0);
  shape[shape.size() - axis.from_end] = extent;
  steps[shape.size() - axis.from_end] = 1;
  const Window from_one{.shape = shape, .sources = {}, .steps = steps, .starts = {1}};
  const NodeId count = convert(
      add_windowed({.kind = Kind::index, .dtype = DType::uint64}, from_one, shapes.id_of(shape)),
      extent >> 31 == 0 ? DType::int32 : DType::int64);
  const NodeId chosen = gather(count, positions, axis);
  return infer_shapes(add(Kind::apply, DType::boolean, {count, chosen}, Op::equal));
}

NodeId Graph::reduce(Op combiner, NodeId x, u64 axes, const Dims& shape, bool keepdims) {
  const DType dtype = nodes[x].dtype;
  if (dims(x).product() == 0) {  // of the extremes, only `any` and `all` come here with a result
    const bool is_one = combiner == Op::mul || combiner == Op::minimum;
    return broadcast(literal(is_one ? 1 : 0, dtype), shapes.id_of(shape));
  }
  if (const u64 inner = inner_axes(combiner, dims(x), axes); inner != 0) {
    Dims partial = dims(x);
    for (int k = 0; k < partial.size(); ++k) partial[k] = (inner >> k & 1) != 0 ? 1 : partial[k];
    return reduce(combiner, reduce(combiner, x, inner, partial, true), axes, shape, keepdims);
  }
  const Dims terms = dims(x);
  Window restored;
  restored.starts = Dims::filled(shape.size(), 0);
  i64 source = keepdims ? shape.size() - terms.size() : 0;
  for (int k = 0; k < terms.size(); ++k) {
    const bool is_reduced = (axes >> k & 1) != 0;
    const bool kept = (!is_reduced || keepdims) && source >= 0;
    restored.add_axis(is_reduced ? 1 : terms[k], kept ? source : Window::kNewAxis, 1);
    if (!is_reduced || keepdims) ++source;
  }
  return add_windowed(
      {.kind = Kind::reduce, .dtype = dtype, .op = combiner, .arity = 1, .args = {x}}, restored,
      shapes.id_of(shape));
}

NodeId Graph::scan(Op combiner, NodeId x, ScanAxis axis) {
  if (dims(x).product() == 0 || dims(x)[axis.index_in(dims(x))] == 1) return x;
  return infer_shapes(add(Kind::scan, nodes[x].dtype, {x}, combiner, axis.slot()));
}

RowAxes Graph::rows_of(const Node& node, const Dims& terms) const {
  if (node.kind == Kind::scan) {
    const ScanAxis axis = ScanAxis::of(node);
    return {u64{1} << axis.index_in(terms), axis.is_reversed};
  }
  RowAxes rows{.has_any_order = !rounds(node.op)};
  for (int k = 0; k < terms.size(); ++k) {
    if (windows[node.slot].shape[k] != terms[k]) rows.axes |= u64{1} << k;
  }
  return rows;
}

NodeId Graph::copy_of(const Graph& from, NodeId id, std::span<const NodeId> copies) {
  Node node = from.nodes[id];
  for (int k = 0; k < node.arity; ++k) node.args[k] = copies[node.args[k]];
  const ShapeId shape = shapes.id_of(from.dims(id));
  switch (node.kind) {
    case Kind::number:
      numbers.push_back(from.numbers[std::exchange(node.slot, numbers.size())]);
      return add_shaped(node, shape);
    case Kind::view:
      return view(node.args[0], from.windows[node.slot]);
    case Kind::reshape:
      return reshape(node.args[0], shape);
    case Kind::index:
    case Kind::embed:
    case Kind::reduce:
      return add_windowed(node, from.windows[node.slot], shape);
    default:
      return add_shaped(node, shape);
  }
}

void Graph::store(NodeId place, NodeId value) {
  stores.push_back({place, value, static_cast<NodeId>(nodes.size())});
  details[inputs[input_under(place)]].is_written = true;
}

int Graph::input_under(NodeId place) const {
  while (nodes[place].kind != Kind::input) place = nodes[place].args[0];
  return static_cast<int>(nodes[place].slot);
}

}  // namespace lastbit
