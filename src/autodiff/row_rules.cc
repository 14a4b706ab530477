// The chain rule through reductions and scans. Nothing here divides by a term, so products have
// their true derivatives at zeros.
#include <bit>

#include "autodiff/along.h"
#include "autodiff/chain_rule.h"

namespace lastbit {

Derivative ChainRule::times_share(const Derivative& factor, NodeId id, Sweep sweep) {
  const Node node = graph_.nodes[id];
  if (node.op == Op::add) return factor;
  const NodeId x = node.args[0];
  const Dims terms = graph_.dims(x);
  const u64 axes = graph_.rows_of(node, terms).axes;
  if (axes == 0) return factor;
  if (node.op == Op::mul) {
    const Along along(graph_, graph_.shape_of(x), {terms.size() - std::countr_zero(axes), false});
    const NodeId before = along.shifted(along.scan(Op::mul, x), 1);
    const NodeId after = along.reversed().shifted(along.reversed().scan(Op::mul, x), 1);
    return factor.scaled_to(apply(Op::mul, {factor.node, apply(Op::mul, {before, after})}));
  }
  // The terms that equal an extreme share it evenly, and so do the NaNs that it passes on.
  const Window restored = graph_.windows[node.slot];
  NodeId is_taken = apply(Op::equal, {x, graph_.view(id, restored)});
  if (node.op == Op::minimum || node.op == Op::maximum)
    is_taken = apply(Op::logical_or, {is_taken, apply(Op::isnan, {x})});
  const NodeId count =
      graph_.reduce(Op::add, graph_.convert(is_taken, node.dtype), axes, restored.shape, true);
  Derivative share = factor.scaled_to(apply(Op::div, {factor.node, count}));
  restrict(share, {.mask = is_taken}, sweep == Sweep::forward);
  return share;
}

// Of y[i] = y[i - 1] x[i], a tangent follows t[i] = x[i] t[i - 1] + y[i - 1] dx[i]. Its transpose
// runs backwards: s[i] = x[i + 1] s[i + 1] + g[i], and the gradient is y[i - 1] s[i].
Derivative ChainRule::through_scan(const Derivative& given, NodeId id, Sweep sweep) {
  const Node node = graph_.nodes[id];
  const Along along(graph_, graph_.shape_of(id), ScanAxis::of(node));
  const Along direction = sweep == Sweep::forward ? along : along.reversed();
  const Derivative sums = sum(given, [&](NodeId terms) { return direction.scan(Op::add, terms); });
  if (node.op == Op::add) return sums;
  const NodeId before = along.shifted(id, 1);
  const NodeId x = node.args[0];
  if (sweep == Sweep::forward) {
    const NodeId terms = applied(given.scaled_to(apply(Op::mul, {given.node, before})));
    return sums.scaled_to(along.recurrence(x, terms));
  }
  const NodeId next = direction.shifted(x, 0);
  return sums.scaled_to(apply(Op::mul, {before, direction.recurrence(next, applied(given))}));
}

}  // namespace lastbit
