#include "backends/cpu/chains.h"

namespace lastbit::cpu {
namespace {

// For a node whose argument k is the value so far.
Link link_of(const Node& node, int k) {
  if (node.kind != Kind::apply || !is_float(node.dtype) || is_half(node.dtype)) return Link::none;
  switch (node.op) {
    case Op::add:
      return Link::add;
    case Op::sub:
      return k == 0 ? Link::sub : Link::sub_from;
    case Op::mul:
      return Link::mul;
    case Op::div:
      return k == 0 ? Link::div : Link::div_into;
    default:
      return Link::none;
  }
}

}  // namespace

std::vector<Chain> find_chains(const Program& program, const ChainKernels& kernels) {
  std::vector<int> uses(program.nodes.size());
  for (const NodeId output : program.outputs) ++uses[output];
  for (const Node& node : program.nodes) {
    for (const NodeId argument : node.arguments()) ++uses[argument];
  }

  std::vector<Chain> chains(program.nodes.size());
  for (NodeId id = 0; id < program.nodes.size(); ++id) {
    const Node& node = program.nodes[id];
    if (link_of(node, 0) == Link::none) continue;
    chains[id] = {
        .length = 1, .links = {link_of(node, 0)}, .arguments = {node.args[0], node.args[1]}};
    const auto& by_number = kernels.of[node.dtype == DType::float64 ? 1 : 0];
    for (int k = 0; k < 2; ++k) {
      Chain longer = chains[node.args[k]];
      if (uses[node.args[k]] != 1 || longer.length == 0 || longer.length == kMostLinks) continue;
      longer.links[longer.length++] = link_of(node, k);
      longer.arguments[longer.length] = node.args[1 - k];
      longer.kernel = by_number[chain_number(longer.links)];
      if (longer.kernel == nullptr) continue;
      chains[node.args[k]].is_absorbed = true;
      chains[id] = longer;
      break;
    }
  }
  return chains;
}

}  // namespace lastbit::cpu
