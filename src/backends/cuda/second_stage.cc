#include "backends/cuda/second_stage.h"

namespace lastbit::cuda {

Kernel joining_kernel(const Signature& signature) {
  Program program;
  for (const auto& [role, dtype, combiner] : signature.slots) {
    if (role != Role::total) continue;
    const auto id = static_cast<NodeId>(program.nodes.size());
    program.nodes.push_back({.kind = Kind::input, .dtype = dtype, .slot = id / 2});
    program.nodes.push_back(
        {.kind = Kind::reduce, .dtype = dtype, .op = combiner, .arity = 1, .args = {id}});
    program.outputs.push_back(id + 1);
  }
  std::vector<bool> is_per_row(program.outputs.size(), false);
  is_per_row.resize(2 * program.outputs.size(), true);
  return {program, is_per_row, 0};
}

Kernel lookup_kernel(DType half) {
  return Kernel(
      Program{{{.kind = Kind::input, .dtype = half},
               {.kind = Kind::apply, .dtype = half, .op = Op::erf, .arity = 1, .args = {0}}},
              {1}});
}

std::vector<View> divert_totals(Layout& layout, i64 chunks,
                                const std::function<char*(DType, i64 count)>& scratch) {
  const bool is_inner = layout.walk == Walk::inner_reduce;
  const int begin = is_inner ? layout.row_rank : 0;
  const int end = is_inner ? layout.rank() : layout.row_rank;
  std::vector<View> partials;
  std::vector<View> sums;
  for (Layout::Array& array : layout.arrays) {
    if (array.role != Role::total) continue;
    View sum;
    sum.data = array.data;
    sum.dtype = array.dtype;
    sum.shape = {1};
    sum.strides = {0};
    View partial = sum;
    // Rows are padded to whole packs, so that the kernels do not depend on their length.
    const auto padded = [](i64 bytes) { return (bytes + 31) / 32 * 32; };
    i64 bytes = is_inner ? padded(chunks * array.size()) : array.size();
    for (int dim = begin; dim < end; ++dim) {
      sum.shape.push_back(layout.extents[dim]);
      sum.strides.push_back(array.strides[dim]);
      partial.strides.push_back(array.strides[dim] = bytes);
      bytes *= layout.extents[dim];
    }
    partial.shape = sum.shape;
    partial.shape[0] = chunks;
    partial.strides[0] = array.chunk_stride = is_inner ? array.size() : padded(bytes);
    if (!is_inner) bytes = array.chunk_stride * chunks;
    partial.data = array.data = scratch(array.dtype, bytes / array.size());
    partials.push_back(partial);
    sums.push_back(sum);
  }
  partials.insert(partials.end(), sums.begin(), sums.end());
  return partials;
}

}  // namespace lastbit::cuda
