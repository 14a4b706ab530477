#include "runtime/indexed.h"

#include <utility>

namespace lastbit {

IndexedWalk::IndexedWalk(const Kernel& kernel, const Pass& pass) {
  const std::vector<Node>& nodes = kernel.phases[0].body.nodes;
  const Node& node = nodes.back();
  views = {*pass.views[nodes[node.args[0]].slot], *pass.views[nodes[node.args[1]].slot],
           *pass.views.back()};
  gathers = node.kind == Kind::gather;
  wraps = IndexedAxis::of(node).wraps;
  axis = pass.shape.size() - IndexedAxis::of(node).from_end;
  View& indexed = views[gathers ? kSource : kTarget];
  extent = std::exchange(indexed.shape[axis], 1);
  step = indexed.strides[axis];
}

}  // namespace lastbit
