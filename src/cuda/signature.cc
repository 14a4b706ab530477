#include "cuda/signature.h"

#include <algorithm>

namespace lastbit::cuda {

Signature::Signature(const Program& program)
    : slots(program.input_count()),
      input_count(program.input_count()),
      number_count(program.number_count()),
      cost(program.cost()) {
  for (const Node& node : program.nodes) {
    if (node.kind == Kind::input) slots[node.slot] = {Role::input, node.dtype};
    if (is_tabulated(node) && table_of(node) == tables.size()) tables.push_back(node);
  }
  for (const Output& output : program.outputs) {
    slots.push_back(
        {output.summed != 0 ? Role::sum : Role::output, program.nodes[output.node].dtype});
  }
}

std::size_t Signature::table_of(const Node& node) const {
  const auto is_same = [&](const Node& other) {
    return other.op == node.op && other.dtype == node.dtype;
  };
  return std::ranges::find_if(tables, is_same) - tables.begin();
}

bool Signature::repays_own_table(i64 size) const {
  constexpr i64 kOwnTableWork = i64{1} << 29;  // instructions that outlast a second launch
  return slots.size() == 2 && slots[0].role == Role::input && is_half(slots[0].dtype) &&
         slots[1].role == Role::output && is_half(slots[1].dtype) && cost >= kDearCost &&
         size >= std::max(kOwnTableWork / cost, i64{8} * kTableSize);
}

}  // namespace lastbit::cuda
