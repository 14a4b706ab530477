// Forward-mode derivatives.
#include <array>

#include "autodiff/chain_rule.h"
#include "refuse.h"
#include "runtime/float_mode.h"

namespace lastbit {
namespace {

class Tangents {
 public:
  Tangents(Graph& graph, ChainRule& chain)
      : graph_(graph), chain_(chain), of_(chain.end() - chain.first()) {}

  std::optional<Derivative> of(NodeId node) const {
    return chain_.is_active(node) ? of_[node - chain_.first()] : std::nullopt;
  }
  void set(NodeId node, NodeId tangent) { of_[node - chain_.first()] = {tangent}; }

  void sweep() {
    for (NodeId id = chain_.first(); id < chain_.end(); ++id) {
      if (!chain_.is_active(id)) continue;
      if (const auto tangent = step(id)) chain_.accumulate(of_[id - chain_.first()], *tangent);
    }
  }

 private:
  std::optional<Derivative> step(NodeId id) {
    Node node = graph_.nodes[id];
    node.dtype = widened(node.dtype);
    if (node.kind == Kind::apply) return apply_step(id, node);
    const auto tangent = node.arity == 0 ? std::nullopt : of(node.args[0]);
    const auto base = node.arity == 2 ? of(node.args[1]) : std::nullopt;
    if (!tangent) return base;
    // Rearrangements and casts are linear: the same step, on the tangent.
    const ShapeId from = graph_.shape_of(node.args[0]);
    const ShapeId to = graph_.shape_of(id);
    switch (node.kind) {
      case Kind::view:
        return chain_.view(*tangent, from, Window(graph_.windows[node.slot]));
      case Kind::embed:
        return chain_.embed(*tangent, from, node.slot, to, base);
      case Kind::reshape:
        return chain_.reshape(*tangent, from, to);
      case Kind::gather:
        return chain_.gather(*tangent, from, node);
      case Kind::scatter:
        return chain_.scatter(*tangent, from, node, graph_.extent_of(id, IndexedAxis::of(node)));
      case Kind::scan:
        return chain_.through_scan(*tangent, id, Sweep::forward);
      case Kind::reduce:
        return chain_.sum(chain_.times_share(*tangent, id, Sweep::forward), [&](NodeId terms) {
          node.op = Op::add;
          node.args = {graph_.broadcast(terms, from)};
          return graph_.add_shaped(node, to);
        });
      default:
        return chain_.convert(*tangent, node.dtype);
    }
  }

  std::optional<Derivative> apply_step(NodeId id, const Node& node) {
    std::optional<Derivative> total;
    for (int k = 0; k < node.arity; ++k) {
      const auto tangent = of(node.args[k]);
      if (!tangent) continue;
      if (const auto term = chain_.times_partial(*tangent, id, k, Sweep::forward))
        chain_.accumulate(total, *term);
    }
    return total;
  }

  Graph& graph_;
  ChainRule& chain_;
  std::vector<std::optional<Derivative>> of_;
};

std::vector<Expr> push_forward(Graph& graph, ChainRule& chain, std::span<const Expr> outputs,
                               std::span<const Expr> watched, std::span<const Term> seeds) {
  const DefaultFloatMode mode;
  Tangents tangents(graph, chain);
  for (std::size_t k = 0; k < watched.size(); ++k)
    tangents.set(watched[k].node, chain.seed("jvp", seeds[k], watched[k]));
  tangents.sweep();
  std::vector<Expr> results;
  for (const Expr& output : outputs)
    results.push_back(chain.like(tangents.of(output.node), output));
  return results;
}

}  // namespace

std::vector<Expr> Recording::jvp(std::span<const Expr> outputs, std::span<const Expr> watched,
                                 std::span<const Term> tangents) {
  if (tangents.size() != watched.size()) {
    refuse<ValueError>("jvp", "there are ", tangents.size(), " tangents for ", watched.size(),
                       " arguments");
  }
  open(watched);
  ChainRule chain(*this, open(outputs), watched, outputs);
  return push_forward(*graph_, chain, outputs, watched, tangents);
}

Expr Recording::derivative(Expr output, Expr watched) {
  const std::array outputs = {output};
  const std::array arguments = {watched};
  open(watched);
  ChainRule chain(*this, open(output), arguments, outputs);
  for (NodeId id = chain.first(); id < chain.end(); ++id) {
    const Kind kind = graph_->nodes[id].kind;
    if (chain.is_active(id) &&
        (kind == Kind::reduce || kind == Kind::scan || kind == Kind::scatter))
      refuse<TypeError>("derivative", "f has a sum, another reduction or a scan; use grad");
  }
  return push_forward(*graph_, chain, outputs, arguments, std::array{Term(1)})[0];
}

}  // namespace lastbit
