#include "autodiff/chain_rule.h"

#include <algorithm>
#include <array>

#include "autodiff/partial_rules.h"
#include "layout/shape.h"
#include "refuse.h"

namespace lastbit {

ChainRule::ChainRule(Recording& recording, Graph& graph, std::span<const Expr> watched,
                     std::span<const Expr> outputs)
    : Masking(graph),
      recording_(recording),
      graph_(graph),
      promotion_(graph.promotion),
      first_(static_cast<NodeId>(graph.nodes.size())) {
  end_ = first_;
  for (const Expr& x : watched) first_ = std::min(first_, x.node);
  std::vector<u8> depends(end_ - first_);
  for (const Expr& x : watched) depends[x.node - first_] = 1;
  const auto is_dependent = [&](NodeId node) {
    return node >= first_ && depends[node - first_] != 0;
  };
  for (NodeId id = first_; id < end_; ++id) {
    const Node& node = graph.nodes[id];
    if (is_float(node.dtype) && node.kind != Kind::constant &&
        std::ranges::any_of(node.arguments(), is_dependent)) {
      depends[id - first_] = 1;
    }
  }
  if (std::ranges::any_of(graph.stores, is_dependent, &Graph::Store::value)) {
    refuse<TypeError>(
        "grad", "a function that writes what it computes into an array cannot be differentiated");
  }

  active_.resize(depends.size());
  const auto activate = [&](NodeId node) {
    if (is_dependent(node)) active_[node - first_] = 1;
  };
  for (const Expr& output : outputs) activate(output.node);
  for (NodeId id = end_; id-- > first_;) {
    if (is_active(id)) std::ranges::for_each(graph.nodes[id].arguments(), activate);
  }
  graph.partials.resize(end_);
  graph.numbers_are_literals = true;
}

ChainRule::~ChainRule() {
  graph_.promotion = promotion_;
  graph_.numbers_are_literals = false;
}

NodeId ChainRule::seed(std::string_view what, const Term& given, const Expr& of) {
  const DType dtype = widened(of.dtype);
  const Expr* const x = std::get_if<Expr>(&given);
  if (x == nullptr) {
    // The caller's number is no literal, but the usual 1 saves a product at each step.
    const Encoded number = encode(std::get<Number>(given), dtype, {}, {});
    graph_.numbers_are_literals = number.bits == encode(1, dtype, {}, {}).bits;
    const NodeId node = graph_.infer_shapes(graph_.add_number(number));
    graph_.numbers_are_literals = true;
    return node;
  }
  if (x->recording != &recording_ || !broadcasts_to(x->shape(), of.shape())) {
    refuse<ValueError>(what, "a tangent or cotangent has shape ", to_string(x->shape()),
                       ", but belongs to shape ", to_string(of.shape()));
  }
  return graph_.convert(graph_.read(x->node), dtype);
}

NodeId ChainRule::record_rule(NodeId node, int k, NodeId factor) {
  const Node step = graph_.nodes[node];
  const DType dtype = widened(step.dtype);
  const auto wide = [&](NodeId id) {
    const DType own = graph_.nodes[id].dtype;
    return Expr{&recording_, is_half(own) ? graph_.convert(id, widened(own)) : id, widened(own)};
  };
  std::array<Expr, kMaxArguments> arguments;
  for (int a = 0; a < step.arity; ++a) arguments[a] = wide(step.args[a]);
  if (is_half(step.dtype)) {
    Node unrounded = step;
    unrounded.dtype = dtype;
    for (int a = 0; a < step.arity; ++a) unrounded.args[a] = arguments[a].node;
    node = graph_.infer_shapes(graph_.add(unrounded));
  }

  graph_.promotion = {.default_float = dtype, .default_integer = dtype};
  const std::optional<Term> rule =
      partial_rule(step.op, k, arguments, wide(node), {&recording_, factor, dtype});
  if (!rule) refuse<TypeError>(operation(step.op).name, "this function cannot be differentiated");
  const Number* const number = std::get_if<Number>(&*rule);
  return number != nullptr ? graph_.infer_shapes(graph_.add_number(encode(*number, dtype, {}, {})))
                           : std::get<Expr>(*rule).node;
}

const ChainRule::Units& ChainRule::units(DType dtype) {
  std::optional<Units>& known = units_[dtype == DType::float64 ? 1 : 0];
  if (!known)
    known = {graph_.literal(0, dtype), graph_.literal(1, dtype), graph_.literal(-1, dtype)};
  return *known;
}

std::optional<NodeId> ChainRule::times_plain_partial(NodeId factor, NodeId node, int k) {
  NodeId& partial = graph_.partials[node][k];
  if (partial == 0) partial = record_rule(node, k, factor);
  const auto [zero, one, minus_one] = units(graph_.nodes[factor].dtype);
  if (partial == zero) return std::nullopt;
  if (partial == one || factor == one) return partial == one ? factor : partial;
  return partial == minus_one ? apply(Op::neg, {factor}) : apply(Op::mul, {factor, partial});
}

// Where the factor is the usual seed of 1, the rule's products with it are left out.
NodeId ChainRule::times_own_rule(NodeId factor, NodeId node, int k) {
  const NodeId one = units(graph_.nodes[factor].dtype).one;
  const std::size_t start = graph_.nodes.size();
  const NodeId product = record_rule(node, k, factor);
  for (Node& step : std::span(graph_.nodes).subspan(start)) {
    if (step.is(Op::mul) && step.args[0] == one)
      step = {.kind = Kind::identity, .dtype = step.dtype, .arity = 1, .args = {step.args[1]}};
  }
  return product;
}

std::optional<Derivative> ChainRule::times_partial(const Derivative& factor, NodeId node, int k,
                                                   Sweep sweep) {
  if (!takes_factor(graph_.nodes[node].op, k)) {
    const std::optional<NodeId> product = times_plain_partial(factor.node, node, k);
    return product ? std::optional(factor.scaled_to(*product)) : std::nullopt;
  }
  // A selection's rule is a `where` with 0 on one side, which becomes a condition.
  const NodeId product = times_own_rule(factor.node, node, k);
  const Node choice = graph_.nodes[product];
  const NodeId zero = units(choice.dtype).zero;
  const bool selects = choice.is(Op::where) || choice.is(Op::blend);
  if (!selects || (choice.args[1] != zero && choice.args[2] != zero))
    return factor.scaled_to(product);
  const bool takes_first = choice.args[2] == zero;
  Derivative kept = factor.scaled_to(choice.args[takes_first ? 1 : 2]);
  restrict(kept, {.mask = choice.args[0], .value = takes_first, .is_branch = choice.is(Op::where)},
           sweep == Sweep::forward);
  return kept;
}

Expr ChainRule::like(const std::optional<Derivative>& derivative, const Expr& x) {
  const DType dtype = is_float(x.dtype) ? x.dtype : promotion_.default_float;
  const NodeId node = derivative ? applied(*derivative) : graph_.literal(0, widened(dtype));
  return {&recording_, graph_.broadcast(node, graph_.shape_of(x.node)), dtype, x.strength};
}

}  // namespace lastbit
