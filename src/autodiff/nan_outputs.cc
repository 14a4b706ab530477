#include "autodiff/nan_outputs.h"

#include <algorithm>

#include "ir/guards.h"

namespace lastbit {
namespace {

// Whether a step on a float is NaN just where its argument is.
bool keeps_nans(const Node& node) {
  if (node.kind == Kind::cast || node.kind == Kind::identity) return true;
  return node.kind == Kind::apply && node.arity == 1 && operation(node.op).has_whole_domain;
}

}  // namespace

NanOutputs::NanOutputs(Graph& graph, ChainRule& chain)
    : graph_(graph), chain_(chain), facts_(chain.end() - chain.first()) {
  for (NodeId id = chain.first(); id < chain.end(); ++id) {
    const Node& node = graph.nodes[id];
    Facts& own = facts_[id - chain.first()];
    own.is_total = chain.is_active(id) &&
                   ((node.kind == Kind::reduce && node.op == Op::add) || combines_totals(id));
    if (node.kind == Kind::apply) {
      own.has_domain = !operation(node.op).has_whole_domain;
      own.cost = operation(node.op).cost;
    }
    if (is_indexed(node)) own.has_domain = true;  // that of its positions
    const u32 read = read_arguments(node);
    for (int k = 0; k < node.arity; ++k) {
      if (node.args[k] < chain.first()) continue;
      const Facts& given = facts(node.args[k]);
      own.has_domain |= given.has_domain;
      const bool is_broadcast =
          given.cost > own.cost && graph.dims(node.args[k]).product() < graph.dims(id).product();
      if (!is_broadcast) own.cost = std::max(own.cost, given.cost);
      if ((read >> k & 1) != 0) continue;
      own.may_be_false_nan |=
          chain.is_active(node.args[k]) ? given.may_be_false_nan : given.has_domain;
    }
  }
}

// A bit for each argument whose value the node's own slopes depend on.
u32 NanOutputs::read_arguments(const Node& node) const {
  u32 read = is_indexed(node) && chain_.is_active(node.args[0]) ? 0b10 : 0;
  for (int k = 0; k < node.arity; ++k) {
    if (node.kind == Kind::apply && chain_.is_active(node.args[k]))
      read |= partial_reads(node.op, k);
  }
  return read;
}

bool NanOutputs::passes_on(NodeId node, ShapeId shape) const {
  const Facts& own = facts(node);
  if (shape == graph_.shape_of(node)) return own.is_total || own.may_be_false_nan;
  return own.may_be_false_nan && graph_.nodes[node].kind == Kind::apply;
}

bool NanOutputs::combines_totals(NodeId id) const {
  const Node& node = graph_.nodes[id];
  const auto total = [&](int k) {
    const NodeId argument = node.args[k];
    return chain_.is_active(argument) && facts(argument).is_total &&
           graph_.shape_of(argument) == graph_.shape_of(id);
  };
  const auto number = [&](int k) { return graph_.nodes[node.args[k]].kind == Kind::number; };
  if (node.kind == Kind::cast || node.kind == Kind::identity || node.is(Op::neg)) return total(0);
  if (node.is(Op::div)) return total(0) && number(1);
  const bool adds = node.is(Op::add) || node.is(Op::sub);
  if (!adds && !node.is(Op::mul)) return false;
  return total(0) ? number(1) || (adds && total(1)) : number(0) && total(1);
}

std::optional<Condition> NanOutputs::counts(NodeId node, NodeId cotangent) {
  if (facts(node).may_be_false_nan) return std::nullopt;
  while (keeps_nans(graph_.nodes[node]) && chain_.is_active(graph_.nodes[node].args[0]))
    node = graph_.nodes[node].args[0];
  const DType dtype = graph_.nodes[cotangent].dtype;
  if (facts(node).cost < kLeastFunctionCost) {
    const NodeId value = graph_.convert(node, dtype);
    return Condition{.mask = chain_.apply(Op::is_discarded, {value, cotangent}), .value = false};
  }
  // The same as a branch, so that the value is computed only where the cotangent is 0.
  const NodeId is_zero = chain_.apply(Op::equal, {cotangent, graph_.literal(0, dtype)});
  const NodeId is_nan =
      graph_.convert(chain_.apply(Op::isnan, {graph_.convert(node, dtype)}), DType::uint8);
  const NodeId never = graph_.infer_shapes(graph_.add_number({DType::uint8, 0}));
  const NodeId both = chain_.apply(Op::where, {is_zero, is_nan, never});
  return Condition{.mask = graph_.convert(both, DType::boolean), .value = false};
}

}  // namespace lastbit
