#include "autodiff/masking.h"

#include <algorithm>
#include <utility>

namespace lastbit {
namespace {

// a, with only those conditions that b lacks.
Derivative without(const Derivative& a, const Derivative& b) {
  Derivative rest{a.node};
  for (const Condition& condition : a.conditions()) {
    if (!b.has(condition)) rest.list[rest.count++] = condition;
  }
  return rest;
}

const Condition* find(const Derivative& x, const Condition& wanted) {
  for (const Condition& own : x.conditions()) {
    if (own.mask == wanted.mask && own.value == wanted.value) return &own;
  }
  return nullptr;
}

}  // namespace

bool Derivative::has(const Condition& condition) const { return find(*this, condition) != nullptr; }

Derivative Derivative::scaled_to(NodeId product) const {
  Derivative result = *this;
  result.node = product;
  for (Condition& condition : result.conditions())
    condition.is_applied = condition.is_applied && product == node;
  return result;
}

bool have_equal_conditions(const Derivative& a, const Derivative& b) {
  return a.count == b.count && without(a, b).count == 0;
}

bool are_complementary(const Derivative& a, const Derivative& b) {
  const Derivative own = without(a, b);
  return a.count == b.count && own.count == 1 && without(b, a).list[0].mask == own.list[0].mask;
}

NodeId Masking::apply(Op op, std::initializer_list<NodeId> arguments) {
  const DType dtype =
      gives_bool(operation(op).rule) ? DType::boolean : graph_.nodes[*std::rbegin(arguments)].dtype;
  return graph_.infer_shapes(graph_.add(Kind::apply, dtype, arguments, op));
}

NodeId Masking::choose(const Condition& condition, NodeId holds, NodeId fails) {
  if (!condition.value) std::swap(holds, fails);
  return apply(condition.is_branch ? Op::where : Op::blend, {condition.mask, holds, fails});
}

// The mask of all of x's conditions.
NodeId Masking::all(const Derivative& x) {
  std::optional<NodeId> mask;
  for (const Condition& condition : x.conditions()) {
    const NodeId holds =
        condition.value ? condition.mask : apply(Op::logical_not, {condition.mask});
    mask = mask ? apply(Op::logical_and, {*mask, holds}) : holds;
  }
  return mask ? *mask : graph_.convert(graph_.literal(1, DType::float32), DType::boolean);
}

void Masking::restrict(Derivative& x, const Condition& condition, bool is_outermost) {
  if (x.has(condition)) return;
  // Conditions are joined from time to time, or a deep nest would take quadratic work.
  if (x.count == Derivative::kMostConditions) x = applied_by(applied(x), all(x));
  x.list[x.count++] = condition;
  if (is_outermost) std::ranges::rotate(x.conditions(), x.conditions().end() - 1);
}

NodeId Masking::applied(const Derivative& x) {
  NodeId node = x.node;
  for (u32 k = x.count; k-- > 0;) {
    if (!x.list[k].is_applied)
      node = choose(x.list[k], node, graph_.literal(0, graph_.nodes[node].dtype));
  }
  return node;
}

NodeId Masking::plus(NodeId a, NodeId b) {
  if (const Node term = graph_.nodes[b]; term.is(Op::neg)) return apply(Op::sub, {a, term.args[0]});
  if (const Node term = graph_.nodes[a]; term.is(Op::neg)) return apply(Op::sub, {b, term.args[0]});
  return apply(Op::add, {a, b});
}

Derivative Masking::add(const Derivative& a, const Derivative& b) {
  Derivative total;
  for (Condition condition : a.conditions()) {
    if (const Condition* const shared = find(b, condition)) {
      condition.is_applied = condition.is_applied && shared->is_applied;
      total.list[total.count++] = condition;
    }
  }
  const Derivative first = without(a, b);
  const Derivative second = without(b, a);
  if (are_complementary(a, b)) {
    total.node = choose(first.list[0], a.node, b.node);
    return total;
  }
  const NodeId left = applied(first);
  total.node = plus(left, applied(second));
  if (first.count != 0 && second.count != 0) {
    const NodeId mask = all(first);
    restrict(total, {.mask = apply(Op::logical_or, {mask, all(second)}), .is_applied = true},
             false);
  }
  return total;
}

Derivative Masking::convert(Derivative x, DType dtype) {
  if (is_half(dtype)) {  // it is about to be stored, and derivatives do not compute in 16 bits
    x.node = applied(x);
    for (Condition& condition : x.conditions()) condition.is_applied = true;
  }
  x.node = graph_.convert(x.node, dtype);
  return x;
}

Derivative Masking::scatter(const Derivative& x, ShapeId terms, const Node& step, i64 extent) {
  const IndexedAxis axis = IndexedAxis::of(step);
  const Dims& shape = graph_.shapes[terms];
  if (shape[shape.size() - axis.from_end] == 1 && extent != 0) {
    // One term a row, as a label picks it: a comparison places that, in the pass that needs it.
    const NodeId is_chosen = graph_.one_hot(step.args[1], axis, extent);
    const auto placed = [&](NodeId node) {
      const DType dtype = graph_.nodes[node].dtype;
      const NodeId term = graph_.broadcast(node, terms);
      const NodeId zero = graph_.literal(0, dtype);
      return graph_.infer_shapes(
          graph_.add(Kind::apply, dtype, {is_chosen, term, zero}, Op::where));
    };
    const NodeId total = placed(applied(x));
    return applied_by(total, placed(all(x)));
  }
  const auto added = [&](NodeId node) {
    return graph_.scatter(graph_.broadcast(node, terms), step.args[1], axis, extent);
  };
  const NodeId total = added(applied(x));
  const NodeId count = added(graph_.convert(all(x), DType::float32));
  return applied_by(total, graph_.convert(count, DType::boolean));
}

Derivative Masking::embed(const Derivative& x, ShapeId part, u32 slot, ShapeId whole,
                          const std::optional<Derivative>& base) {
  const auto placed = [&](NodeId node, NodeId into) {
    return graph_.add_shaped({.kind = Kind::embed,
                              .dtype = graph_.nodes[node].dtype,
                              .arity = static_cast<u8>(base ? 2 : 1),
                              .slot = slot,
                              .args = {graph_.broadcast(node, part), into}},
                             whole);
  };
  const NodeId node = placed(applied(x), base ? base->node : 0);
  return applied_by(node, placed(all(x), base ? base->list[0].mask : 0));
}

}  // namespace lastbit
