// Recording random draws.
#include "api/draws.h"

#include <algorithm>

#include "ir/graph.h"
#include "refuse.h"
#include "runtime/float_mode.h"

namespace lastbit {
namespace {

NodeId seed_node(Graph& graph, std::string_view function, const Term& seed) {
  const Expr* const array = std::get_if<Expr>(&seed);
  if (array == nullptr) return graph.add_number(encode_seed(function, std::get<Number>(seed)));
  check_seed(function, array->dtype);
  if (graph.shape_of(array->node) != 0)
    refuse<ValueError>(function, "seed must be one integer, not of shape ",
                       to_string(array->shape()));
  return graph.convert(graph.read(array->node), DType::uint64);
}

// As a float32 or float64 that passes no gradient.
NodeId probability_node(Graph& graph, std::string_view function, const Term& p, const Dims& shape) {
  if (const Number* const number = std::get_if<Number>(&p))
    return graph.add_number(encode_probability(function, *number));
  const Expr& array = std::get<Expr>(p);
  check_probabilities(function, array.shape(), shape);
  const DType dtype = probability_dtype(array.dtype);
  return graph.add(Kind::constant, dtype, {graph.convert(graph.read(array.node), dtype)});
}

void claim_stream(Graph& graph, std::string_view function, const Term& seed, const Random& random) {
  const Expr* const array = std::get_if<Expr>(&seed);
  const Graph::Draw draw{
      array != nullptr, array != nullptr ? graph.read(array->node) : std::get<Number>(seed).integer,
      random.sequence, random.offset};
  if (std::ranges::find(graph.draws, draw) != graph.draws.end()) {
    refuse<ValueError>(function,
                       "an earlier draw has the same seed, sequence and offset, so the two would "
                       "not be independent; give each its own sequence");
  }
  graph.draws.push_back(draw);
}

}  // namespace

Expr Recording::draw(std::string_view function, Distribution distribution, Expr like, const Term& p,
                     const Random& random) {
  const DefaultFloatMode mode;
  Graph& graph = open(like);
  const Term seed = random.seed ? *random.seed : Term(Number(fresh_seed()));
  for (const Term* term : {&p, &seed}) {
    if (const Expr* const array = std::get_if<Expr>(term)) open(*array);
  }
  const bool is_trial = distribution == Distribution::bernoulli;
  if (like.strength == Strength::number) {
    refuse<TypeError>(function, "needs an array to give the shape, not a number",
                      is_trial ? "; use bernoulli_like(x, p)" : "");
  }
  const DType dtype = draw_dtype(function, distribution, like.dtype, random.dtype, graph.promotion);
  graph.count_operation();

  const Dims shape = like.shape();
  const NodeId exemplar = graph.read(like.node);
  const NodeId position =
      index(shape, random.strides.value_or(row_major_strides(shape, 1)), random.offset).node;
  graph.nodes[position].arity = 1;
  graph.nodes[position].args = {exemplar};
  const NodeId key = seed_node(graph, function, seed);
  const NodeId sequence = graph.add_number({DType::uint64, random.sequence});
  const NodeId chance = is_trial ? probability_node(graph, function, p, shape) : 0;
  const NodeId node =
      graph.infer_shapes(add_draw(graph, distribution, dtype, {position, key, sequence, chance}));

  claim_stream(graph, function, seed, random);
  if (!random.seed || random.is_fresh) {
    graph.last_fresh_draw = node;
    graph.holds_fresh_seed |= std::holds_alternative<Number>(seed);
  }
  return shaped(node, dtype, Strength::array);
}

bool Recording::has_draws() const {
  return std::ranges::any_of(graph_->nodes, [](const Node& node) {
    return node.kind == Kind::apply && is_draw(operation(node.op));
  });
}

bool Recording::holds_fresh_seed() const { return graph_->holds_fresh_seed; }

void Recording::require_seeds(std::string_view function, Expr since) {
  if (open(since).last_fresh_draw > since.node) {
    refuse<ValueError>(function,
                       "f draws with no seed, so this backward pass would not see the draws of the "
                       "forward one; pass seed=, or use value_and_grad");
  }
}

}  // namespace lastbit
