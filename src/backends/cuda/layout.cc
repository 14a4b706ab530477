#include "backends/cuda/layout.h"

#include <algorithm>
#include <cstdlib>

namespace lastbit::cuda {
namespace {

constexpr int kShortRun = 8;  // elements, under which a dimension is not worth a walk of its own

}  // namespace

Layout::Layout(const Signature& signature, const Plan& plan) : arrays(signature.slots.size()) {
  const auto operand = [&](int slot) {
    return slot < signature.input_count ? slot : slot - signature.input_count + plan.input_count();
  };
  const auto slots = static_cast<int>(arrays.size());
  for (int slot = 0; slot < slots; ++slot) {
    static_cast<Signature::Slot&>(arrays[slot]) = signature.slots[slot];
    arrays[slot].data = plan.operands()[operand(slot)].data;
  }
  // Dimensions of extent 1 are left out, but a group keeps at least one.
  const auto append = [&](int begin, int end) {
    const int before = rank();
    for (int dim = begin; dim < end; ++dim) {
      if (plan.extent(dim) == 1 && (dim + 1 < end || rank() > before)) continue;
      extents.push_back(plan.extent(dim));
      for (int slot = 0; slot < slots; ++slot) {
        // One element counts as dense, so that it shares the kernel of many.
        const bool is_alone = plan.size() == 1 && plan.row_rank() == 0;
        arrays[slot].strides.push_back(is_alone ? arrays[slot].size()
                                                : plan.stride(operand(slot), dim));
      }
    }
  };
  if (plan.row_rank() == 0) {
    append(0, plan.rank());
    if (plan.is_transposed() && rank() > 1 && extents[0] >= kShortRun) walk = Walk::tiles;
    return;
  }
  // Packs follow the order in memory, but go across rows that are short.
  rows_lie_across = plan.rows_lie_across();
  const bool is_inner = signature.keeps_rows || plan.size() == plan.terms() ||
                        (!rows_lie_across && (plan.terms() >= kShortRun || has(Role::output)));
  const int split = plan.row_rank();
  walk = signature.keeps_rows ? Walk::rows : is_inner ? Walk::inner_reduce : Walk::outer_reduce;
  is_inner ? append(0, split) : append(split, plan.rank());
  row_rank = rank();
  is_inner ? append(split, plan.rank()) : append(0, split);
}

bool Layout::has(Role role) const {
  return std::ranges::find(arrays, role, &Array::role) != arrays.end();
}

i64 Layout::count(int begin, int end) const {
  i64 product = 1;
  for (int dim = begin; dim < end; ++dim) product *= extents[dim];
  return product;
}

}  // namespace lastbit::cuda
