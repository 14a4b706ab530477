// Reverse-mode derivatives.
#include <algorithm>
#include <utility>

#include "autodiff/chain_rule.h"
#include "autodiff/nan_outputs.h"
#include "layout/overlap.h"
#include "refuse.h"
#include "runtime/float_mode.h"

namespace lastbit {
namespace {

// A node's adjoint is a sum of parts, each a value that is broadcast to `shape` and then summed
// down to the node's own. That sum waits until it is needed, so the gradient of a broadcast
// argument takes one, over terms that have already cancelled within each element. Only a value that
// comes from a reduction has its sum at once: one is certain, and its slope is then taken per row.
struct Part {
  Derivative value;
  ShapeId shape;
  std::optional<u32> window = {};  // set if the value belongs to a slice, and has its shape
  // The caller's cotangent, on its way to the nodes where it may hide a NaN.
  std::optional<NodeId> cotangent = {};
};

// A part is compared with only so many before it, which keeps the work linear in a node's slices.
constexpr std::ptrdiff_t kMostSearched = 64;

class Adjoints {
 public:
  Adjoints(Graph& graph, ChainRule& chain)
      : graph_(graph), chain_(chain), of_(chain.end() - chain.first()), is_per_row_(of_.size()) {
    for (NodeId id = chain.first(); id < chain.end(); ++id) {
      const Node& node = graph.nodes[id];
      const auto passes_it_on = [&](NodeId argument) {
        return chain.is_active(argument) && is_per_row_[argument - chain.first()] &&
               graph.shape_of(argument) == graph.shape_of(id);
      };
      is_per_row_[id - chain.first()] =
          node.kind == Kind::reduce || std::ranges::any_of(node.arguments(), passes_it_on);
    }
  }

  void seed(NodeId output, NodeId cotangent) {
    if (!chain_.is_active(output)) return;
    Part part{{cotangent}, graph_.shape_of(output)};
    if (!chain_.is_one(cotangent)) part.cotangent = cotangent;
    add(output, part);
  }

  void sweep() {
    for (NodeId id = chain_.end(); id-- > chain_.first();) {
      const Node node = graph_.nodes[id];
      if (chain_.is_active(id) &&
          std::ranges::any_of(node.arguments(), [&](NodeId a) { return chain_.is_active(a); }))
        step(id, node);
    }
  }

  // In the node's shape. Slices that share no element are each stored as `dtype` straight away.
  std::optional<Derivative> total(NodeId node, DType dtype) {
    const std::vector<Part>& parts = merged_parts(node);
    const bool is_mosaic = are_disjoint_slices(node, parts);
    const ShapeId whole = graph_.shape_of(node);
    std::optional<Derivative> sum;
    i64 covered = 0;
    for (const Part& part : parts) {
      if (!part.window) {
        chain_.accumulate(sum, summed(node, part));
      } else if (is_mosaic) {
        const Derivative stored = chain_.convert(part.value, dtype);
        sum = chain_.embed(stored, part.shape, *part.window, whole, sum);
        if (part.value.count == 0) covered += graph_.shapes[part.shape].product();
      } else {
        chain_.accumulate(sum, chain_.embed(part.value, part.shape, *part.window, whole, {}));
      }
    }
    if (sum && is_mosaic && covered == graph_.shapes[whole].product()) sum->count = 0;
    return sum;
  }

 private:
  NanOutputs& outputs() { return outputs_ ? *outputs_ : outputs_.emplace(graph_, chain_); }

  bool have_one_place(const Part& a, const Part& b) const {
    if (a.cotangent != b.cotangent) return false;
    if (a.window && b.window) return graph_.windows[*a.window] == graph_.windows[*b.window];
    return !a.window && !b.window && a.shape == b.shape;
  }

  // Adds a part to each one whose derivative `fits` its own, in turn.
  void merge(std::vector<Part>& parts, Part part,
             bool (*fits)(const Derivative&, const Derivative&)) {
    const auto find = [&] {
      return std::find_if(parts.end() - std::min(std::ssize(parts), kMostSearched), parts.end(),
                          [&](const Part& other) {
                            return have_one_place(other, part) && fits(other.value, part.value);
                          });
    };
    for (auto other = find(); other != parts.end(); other = find()) {
      part.value = chain_.add(other->value, part.value);
      parts.erase(other);
    }
    parts.push_back(part);
  }

  void add(NodeId node, Part part) {
    if (!chain_.is_active(node)) return;
    if (part.cotangent && !outputs().passes_on(node, part.shape)) {
      if (const auto counts = outputs().counts(node, *part.cotangent))
        chain_.restrict(part.value, *counts, true);
      part.cotangent.reset();
    }
    merge(of_[node - chain_.first()], part, have_equal_conditions);
  }

  // One part for each place. The two sides of a selection go together first, which needs no mask.
  std::vector<Part>& merged_parts(NodeId node) {
    std::vector<Part>& parts = of_[node - chain_.first()];
    if (parts.size() < 2) return parts;
    if (std::ssize(parts) > kMostSearched) {
      std::ranges::stable_sort(parts, [&](const Part& a, const Part& b) {
        if (!a.window || !b.window) return !a.window && b.window;
        return std::ranges::lexicographical_compare(graph_.windows[*a.window].starts,
                                                    graph_.windows[*b.window].starts);
      });
    }
    for (const Part& part : std::exchange(parts, {})) {
      merge(parts, part, [](const Derivative& a, const Derivative& b) {
        return have_equal_conditions(a, b) || are_complementary(a, b);
      });
    }
    const std::vector<Part> rest = std::exchange(parts, {});
    for (u32 count = 0; count <= Derivative::kMostConditions; ++count) {
      for (const Part& part : rest) {
        if (part.value.count == count)
          merge(parts, part, [](const Derivative&, const Derivative&) { return true; });
      }
    }
    return parts;
  }

  void step(NodeId id, const Node& node) {
    std::vector<Part>& parts = merged_parts(id);
    if (node.kind == Kind::apply || node.kind == Kind::cast || node.kind == Kind::identity) {
      const auto cannot_wait = [&](const Part& part) {
        return part.window ||
               (is_per_row_[id - chain_.first()] && part.shape != graph_.shape_of(id));
      };
      if (std::ranges::any_of(parts, cannot_wait)) gather(id);
      for (const Part& part : parts) elementwise_step(id, node, part);
      return;
    }
    gather(id);
    const NodeId argument = node.args[0];
    const ShapeId shape = graph_.shape_of(id);
    for (const Part& part : parts) {
      if (node.kind == Kind::view) {
        const Part slice{part.value, shape, node.slot, part.cotangent};
        add(argument, part.cotangent ? embedded(slice, graph_.shape_of(argument)) : slice);
        continue;
      }
      if (node.kind == Kind::scan) {
        add(argument, {chain_.through_scan(part.value, id, Sweep::reverse), shape});
        continue;
      }
      if (node.kind == Kind::reshape || is_indexed(node)) {
        add(argument, moved_back(id, node, part));
        continue;
      }
      const Window window = graph_.windows[node.slot];
      Part inner{chain_.view(part.value, shape, window), graph_.shape_of(argument)};
      if (node.kind == Kind::reduce)
        inner.value = chain_.times_share(inner.value, id, Sweep::reverse);
      if (part.cotangent) inner.cotangent = chain_.view({*part.cotangent}, shape, window).node;
      add(argument, inner);
      if (node.arity == 2) add(node.args[1], part);
    }
  }

  // Through a reshape, a gather or a scatter.
  Part moved_back(NodeId id, const Node& node, const Part& part) {
    const ShapeId shape = graph_.shape_of(id);
    const ShapeId before = graph_.shape_of(node.args[0]);
    if (node.kind == Kind::scatter) return {chain_.gather(part.value, shape, node), before};
    if (node.kind == Kind::gather) {
      const i64 extent = graph_.extent_of(node.args[0], IndexedAxis::of(node));
      const Derivative total = chain_.scatter(part.value, shape, node, extent);
      return {total, graph_.shape_of(total.node)};
    }
    Part inner{chain_.reshape(part.value, shape, before), before};
    if (part.cotangent) inner.cotangent = chain_.reshape({*part.cotangent}, shape, before).node;
    return inner;
  }

  // A slice's part with a cotangent, as a part of the whole.
  Part embedded(const Part& slice, ShapeId whole) {
    const auto placed = [&](const Derivative& x) {
      return chain_.embed(x, slice.shape, slice.window.value_or(0), whole, {});
    };
    return {placed(slice.value), whole, {}, placed({slice.cotangent.value_or(0)}).node};
  }

  // Leaves only parts of the node's own shape. Those that carry a cotangent have it already.
  void gather(NodeId id) {
    std::vector<Part>& parts = of_[id - chain_.first()];
    std::vector<Part> gathered;
    std::erase_if(parts, [&](const Part& part) {
      if (part.cotangent) gathered.push_back(part);
      return part.cotangent.has_value();
    });
    if (const auto rest = total(id, widened(graph_.nodes[id].dtype)))
      gathered.push_back({*rest, graph_.shape_of(id)});
    parts = std::move(gathered);
  }

  void elementwise_step(NodeId id, const Node& node, const Part& part) {
    for (int k = 0; k < node.arity; ++k) {
      const NodeId argument = node.args[k];
      if (!chain_.is_active(argument)) continue;
      const auto value = node.kind == Kind::apply
                             ? chain_.times_partial(part.value, id, k, Sweep::reverse)
                             : chain_.convert(part.value, widened(graph_.nodes[argument].dtype));
      if (value) add(argument, {*value, part.shape, {}, part.cotangent});
    }
  }

  Derivative summed(NodeId node, const Part& part) {
    if (part.shape == graph_.shape_of(node)) return part.value;
    const Dims shape = graph_.dims(node);
    const int added = graph_.shapes[part.shape].size() - shape.size();
    u64 axes = 0;
    for (int k = 0; k < added + shape.size(); ++k) {
      if (k < added || shape[k - added] == 1) axes |= u64{1} << k;
    }
    return chain_.sum(part.value, [&](NodeId terms) {
      return graph_.reduce(Op::add, graph_.broadcast(terms, part.shape), axes, shape, true);
    });
  }

  bool are_disjoint_slices(NodeId node, const std::vector<Part>& parts) const {
    std::vector<View> slices;
    ViewIndex index;
    for (const Part& part : parts) {
      if (!part.window) return false;
      const View slice =
          graph_.windows[*part.window].of(View(static_cast<u8*>(nullptr), graph_.dims(node)));
      if (index.any(slice, [&](std::size_t k) { return may_overlap(slice, slices[k]); }))
        return false;
      index.add(slice, slices.size());
      slices.push_back(slice);
    }
    return true;
  }

  Graph& graph_;
  ChainRule& chain_;
  std::vector<std::vector<Part>> of_;
  std::vector<bool> is_per_row_;
  std::optional<NanOutputs> outputs_;
};

}  // namespace

Expr Recording::watch(const Term& x) {
  Expr value = std::holds_alternative<Expr>(x) ? std::get<Expr>(x) : number(std::get<Number>(x));
  Graph& graph = open(value);
  if (!is_float(value.dtype))
    refuse<TypeError>("grad", "cannot differentiate by an argument of dtype ",
                      name_of(value.dtype));
  const NodeId node = graph.read(value.node);
  value.node = graph.infer_shapes(graph.add(Kind::identity, graph.nodes[node].dtype, {node}));
  graph.details[value.node].is_shared = true;
  return value;
}

Expr Recording::stop_gradient(Expr x) {
  Graph& graph = open(x);
  const NodeId node = graph.read(x.node);
  x.node = graph.infer_shapes(graph.add(Kind::constant, graph.nodes[node].dtype, {node}));
  return x;
}

std::vector<Expr> Recording::vjp(std::span<const Expr> outputs, std::span<const Term> cotangents,
                                 std::span<const Expr> watched) {
  if (cotangents.size() != outputs.size()) {
    refuse<ValueError>("vjp", "there are ", cotangents.size(), " cotangents for ", outputs.size(),
                       " outputs");
  }
  const DefaultFloatMode mode;
  open(watched);
  Graph& graph = open(outputs);
  ChainRule chain(*this, graph, watched, outputs);
  Adjoints adjoints(graph, chain);
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    if (!is_float(outputs[k].dtype)) continue;
    adjoints.seed(outputs[k].node, chain.seed("vjp", cotangents[k], outputs[k]));
  }
  adjoints.sweep();
  std::vector<Expr> gradients;
  for (const Expr& x : watched) gradients.push_back(chain.like(adjoints.total(x.node, x.dtype), x));
  return gradients;
}

}  // namespace lastbit
