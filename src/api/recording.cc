// Recording the steps of a function. Gradients, running and serialising have their own files.
#include "lastbit/recording.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "ir/graph.h"
#include "layout/shape.h"
#include "refuse.h"
#include "runtime/float_mode.h"

namespace lastbit {
namespace {

Value value_of(Graph& graph, const Expr& x) { return {x.dtype, x.strength, graph.read(x.node)}; }

// The last Graph to end, whose memory the next one takes: allocation is much of a small call.
std::atomic<Graph*> spare_graph = nullptr;  // NOLINT(*-avoid-non-const-global-variables)
constexpr std::size_t kMostSpareNodes = 1 << 16;

std::unique_ptr<Graph> new_graph(Promotion promotion) {
  const std::unique_ptr<Graph> spent(spare_graph.exchange(nullptr));
  return spent ? std::make_unique<Graph>(promotion, *spent) : std::make_unique<Graph>(promotion);
}

// Adds a step that needs no promotion, cast or broadcast, if it is one: arithmetic on numbers and
// on arrays of one shape that are all float32 or all float64. Most are.
std::optional<Expr> add_if_plain(Recording* recording, Graph& graph, const Operation& row,
                                 std::span<const Term> arguments) {
  const Expr* first = nullptr;
  bool has_numbers = false;
  for (const Term& argument : arguments) {
    const Expr* const x = std::get_if<Expr>(&argument);
    has_numbers = has_numbers || x == nullptr;
    if (x == nullptr) continue;
    first = first != nullptr ? first : x;
    if (x->recording != recording || x->strength != Strength::array || x->dtype != first->dtype ||
        graph.shape_of(x->node) != graph.shape_of(first->node))
      return std::nullopt;
  }
  const bool is_arithmetic = row.rule == Rule::arithmetic || row.rule == Rule::power ||
                             (row.rule == Rule::real && !is_draw(row));
  if (!is_arithmetic || first == nullptr || !is_float(first->dtype) || is_half(first->dtype))
    return std::nullopt;

  Node node{Kind::apply, first->dtype, row.op, static_cast<u8>(row.arity)};
  for (int k = 0; k < row.arity; ++k) {
    if (const Expr* const x = std::get_if<Expr>(&arguments[k])) node.args[k] = graph.read(x->node);
  }
  for (int k = 0; has_numbers && k < row.arity; ++k) {
    const Number* const number = std::get_if<Number>(&arguments[k]);
    if (number == nullptr) continue;
    const DefaultFloatMode mode;
    node.args[k] = graph.add_number(encode(*number, node.dtype, row.name, {}));
  }
  return Expr{recording, graph.add_shaped(node, graph.shape_of(first->node)), node.dtype};
}

}  // namespace

Dims Expr::shape() const { return recording->graph_->dims(node); }

Recording::Recording(Promotion promotion) : graph_(new_graph(promotion)) {}

Recording::~Recording() {
  if (graph_ && graph_->nodes.capacity() <= kMostSpareNodes)
    graph_.reset(spare_graph.exchange(graph_.release()));
}

void Recording::set_promotion(Promotion promotion) { graph_->promotion = promotion; }

int Recording::operation_count() const { return graph_->operation_count; }

Graph& Recording::open(std::span<const Expr> used) {
  if (graph_->finished ||
      std::ranges::any_of(used, [&](const Expr& x) { return x.recording != this; })) {
    refuse<TypeError>("fuse", "a stand-in was used outside the call that it belongs to");
  }
  return *graph_;
}

Expr Recording::shaped(u32 node, DType dtype, Strength strength) {
  const bool by_rank = graph_->promotion.scalars_are_weak && strength != Strength::number;
  return {this, node, dtype,
          by_rank ? strength_of(graph_->dims(node).size(), false, graph_->promotion) : strength};
}

Expr Recording::input(DType dtype, const Dims& shape, bool weak) {
  Graph& graph = open();
  const auto slot = static_cast<u32>(graph.inputs.size());
  if (slot == kMaxArrays)
    refuse<ValueError>("fuse", "a fused function may use at most ", kMaxArrays, " arrays");
  const NodeId node = graph.add_shaped({.kind = Kind::input, .dtype = dtype, .slot = slot},
                                       graph.shapes.id_of(shape));
  graph.details[node].is_place = true;
  graph.inputs.push_back(node);
  return {this, node, dtype, strength_of(shape.size(), weak, graph.promotion)};
}

Expr Recording::number(Number value) {
  return {this, cast(value, DType::float64).node, DType::float64, Strength::number};
}

Expr Recording::index(const Dims& shape, const Dims& strides, u64 offset) {
  Graph& graph = open();
  if (strides.size() != shape.size()) refuse<ValueError>("index", "strides do not fit the shape");
  const Window counter{
      .shape = shape, .sources = {}, .steps = strides, .starts = {static_cast<i64>(offset)}};
  return {this,
          graph.add_windowed({.kind = Kind::index, .dtype = DType::uint64}, counter,
                             graph.shapes.id_of(shape)),
          DType::uint64};
}

Expr Recording::apply(Op op, std::span<const Term> arguments) {
  Graph& graph = open();
  const Operation& row = operation(op);
  if (std::ssize(arguments) != row.arity)
    refuse<TypeError>(row.name, "takes ", row.arity, " arguments");
  graph.count_operation();
  if (const std::optional<Expr> plain = add_if_plain(this, graph, row, arguments)) return *plain;

  const DefaultFloatMode mode;
  std::array<Value, kMaxArguments> storage;
  const std::span values = std::span(storage).first(row.arity);
  ShapeId shape = 0;
  for (int k = 0; k < row.arity; ++k) {
    const Expr* const x = std::get_if<Expr>(&arguments[k]);
    if (x == nullptr) {
      values[k] = Value::of(std::get<Number>(arguments[k]));
      continue;
    }
    values[k] = value_of(open(*x), *x);
    const std::optional<ShapeId> both = graph.shapes.broadcast(shape, graph.shape_of(x->node));
    if (!both) {
      refuse<ValueError>(row.name, row.arguments[k], " has shape ", to_string(graph.dims(x->node)),
                         ", which does not broadcast with ", to_string(graph.shapes[shape]));
    }
    shape = *both;
  }
  const Value result = graph.apply(row, resolve(row, values, graph.promotion), values);
  return shaped(graph.infer_shapes(result.node), result.dtype, result.strength);
}

Expr Recording::cast(const Term& x, DType dtype) {
  const DefaultFloatMode mode;
  const Expr* const given = std::get_if<Expr>(&x);
  Graph& graph = given != nullptr ? open(*given) : open();
  graph.count_operation();
  NodeId node = graph.infer_shapes(
      given != nullptr ? graph.stored(value_of(graph, *given), dtype)
                       : graph.add_number(encode(std::get<Number>(x), dtype, "astype", "x")));
  // Like any new array, it takes in-place steps and gradients of its own.
  if (graph.details[node].is_shared || (given != nullptr && node == graph.read(given->node)))
    node = graph.infer_shapes(graph.add(Kind::identity, dtype, {node}));
  return shaped(node, dtype, Strength::array);
}

Expr Recording::assign(std::string_view function, Expr target, const Term& value, bool any_cast) {
  Graph& graph = open(target);
  const Graph::Details details = graph.details[target.node];
  if (!details.is_place && details.is_shared) {
    refuse<TypeError>(
        function,
        "the output is detached, is being differentiated by, or is a computed value that was "
        "sliced; write x = x + y for x += y");
  }
  NodeId node = 0;
  if (const Expr* const x = std::get_if<Expr>(&value)) {
    open(*x);
    if (!any_cast) check_store(function, "the output", x->dtype, target.dtype);
    if (!broadcasts_to(graph.dims(x->node), graph.shapes[details.shape])) {
      refuse<ValueError>(function, "the result has shape ", to_string(graph.dims(x->node)),
                         ", which does not broadcast to the output's ",
                         to_string(graph.shapes[details.shape]));
    }
    const bool stays_unrounded = !details.is_place && x->dtype == target.dtype;
    node = stays_unrounded ? graph.read(x->node) : graph.stored(value_of(graph, *x), target.dtype);
  } else {
    const DefaultFloatMode mode;
    node = graph.add_number(encode(std::get<Number>(value), target.dtype, function, "value"));
  }
  graph.infer_shapes(node);
  if (details.is_place) {
    graph.store(target.node, node);
  } else {
    target.node = graph.add_shaped(
        {.kind = Kind::identity, .dtype = graph.nodes[node].dtype, .arity = 1, .args = {node}},
        details.shape);
  }
  return target;
}

std::optional<int> Recording::input_slot(Expr x) const {
  if (x.recording != this || graph_->nodes[x.node].kind != Kind::input) return std::nullopt;
  return graph_->nodes[x.node].slot;
}

bool Recording::writes(int slot) const {
  return slot >= 0 && slot < std::ssize(graph_->inputs) &&
         graph_->details[graph_->inputs[slot]].is_written;
}

void Recording::finish(std::span<const Expr> results) {
  Graph& graph = open(results);
  if (results.size() > kMaxArrays)
    refuse<ValueError>("fuse", "a fused function may return at most ", kMaxArrays, " arrays");
  graph.results.assign(results.begin(), results.end());
  for (Expr& result : graph.results)
    result.node = graph.convert(graph.read(result.node), result.dtype);
  graph.finished = true;
}

std::vector<ArrayType> Recording::input_types() const {
  std::vector<ArrayType> types;
  for (const NodeId node : graph_->inputs)
    types.push_back({graph_->nodes[node].dtype, graph_->dims(node)});
  return types;
}

std::vector<ArrayType> Recording::result_types() const {
  std::vector<ArrayType> types;
  for (const Expr& result : graph_->results)
    types.push_back({result.dtype, graph_->dims(result.node), result.strength != Strength::array});
  return types;
}

std::vector<Expr> Recording::replay(Recording& into, std::span<const Expr> inputs) const {
  const Graph& from = *graph_;
  Graph& to = into.open(inputs);
  const auto fits = [&](NodeId own, const Expr& given) {
    return from.nodes[own].dtype == given.dtype && from.dims(own) == given.shape();
  };
  if (!std::ranges::equal(from.inputs, inputs, fits))
    refuse<ValueError>("replay", "the inputs differ from the recorded ones");

  to.holds_fresh_seed |= from.holds_fresh_seed;
  std::vector<NodeId> copies;
  auto store = from.stores.begin();
  const auto copy_stores = [&] {
    for (; store != from.stores.end() && store->position <= copies.size(); ++store) {
      if (!to.details[copies[store->place]].is_place)
        refuse<TypeError>("fuse",
                          "a function that writes to its arguments cannot be differentiated");
      to.store(copies[store->place], copies[store->value]);
    }
  };
  for (const Node& node : from.nodes) {
    copy_stores();
    if (node.kind == Kind::input) {
      copies.push_back(to.convert(inputs[node.slot].node, node.dtype));
    } else if (node.kind == Kind::load) {
      copies.push_back(to.read(copies[node.args[0]]));
    } else {
      copies.push_back(to.copy_of(from, static_cast<NodeId>(copies.size()), copies));
    }
  }
  copy_stores();

  std::vector<Expr> results = from.results;
  for (Expr& result : results) result = {&into, copies[result.node], result.dtype, result.strength};
  return results;
}

}  // namespace lastbit
