#include "cuda/layout.h"

#include <algorithm>
#include <cstdlib>

namespace lastbit::cuda {
namespace {

constexpr int kShortRun = 8;  // elements, under which a dimension is not worth a walk of its own

// For a Plan that sums its inner group: whether the first operand's terms lie further apart than
// neighbouring sums do.
bool has_interleaved_sums(const Plan& plan) {
  const i64 to_next_sum = std::abs(plan.stride(0, plan.sum_end()));
  return to_next_sum != 0 && to_next_sum < std::abs(plan.stride(0, 0));
}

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
        const bool is_alone = plan.size() == 1 && !plan.has_sum();
        arrays[slot].strides.push_back(is_alone ? arrays[slot].size()
                                                : plan.stride(operand(slot), dim));
      }
    }
  };
  if (!plan.has_sum()) {
    append(0, plan.rank());
    if (plan.is_transposed() && rank() > 1 && extents[0] >= kShortRun) walk = Walk::tiles;
    return;
  }
  // Packs follow the Plan's inner group, but go across sums that are short or interleaved.
  const bool lies_inner = plan.sum_begin() == 0;
  const bool is_inner =
      plan.size() == plan.terms() || (lies_inner && !has_interleaved_sums(plan) &&
                                      (plan.terms() >= kShortRun || has(Role::output)));
  const int split = lies_inner ? plan.sum_end() : plan.sum_begin();
  walk = is_inner ? Walk::inner_sum : Walk::outer_sum;
  is_inner == lies_inner ? append(0, split) : append(split, plan.rank());
  row_rank = rank();
  is_inner == lies_inner ? append(split, plan.rank()) : append(0, split);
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
