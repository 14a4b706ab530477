#include "ir/simplify.h"

#include <vector>

namespace lastbit {

void mark_arguments(const std::vector<Node>& nodes, std::vector<bool>& live,
                    bool (*stops)(const Node&)) {
  for (std::size_t id = live.size(); id-- > 0;) {
    if (!live[id] || (stops != nullptr && stops(nodes[id]))) continue;
    for (const NodeId argument : nodes[id].arguments()) live[argument] = true;
  }
}

void drop_dead_nodes(Program& program) {
  std::vector<Node>& nodes = program.nodes;
  std::vector<bool> live(nodes.size());
  for (const NodeId output : program.outputs) live[output] = true;
  mark_arguments(nodes, live);

  std::vector<NodeId> moved(nodes.size());
  NodeId count = 0;
  for (NodeId id = 0; id < nodes.size(); ++id) {
    if (!live[id]) continue;
    Node node = nodes[id];
    for (int k = 0; k < node.arity; ++k) node.args[k] = moved[node.args[k]];
    nodes[count] = node;
    moved[id] = count++;
  }
  nodes.resize(count);
  for (NodeId& output : program.outputs) output = moved[output];
}

}  // namespace lastbit
