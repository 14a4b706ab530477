#include "cuda/sequels.h"

namespace lastbit::cuda {

Program adding_program(const Signature& signature) {
  Program program;
  for (const auto& [role, dtype] : signature.slots) {
    if (role != Role::sum) continue;
    const auto id = static_cast<NodeId>(program.nodes.size());
    program.nodes.push_back({.kind = Kind::input, .dtype = dtype, .slot = id});
    program.outputs.push_back({.node = id, .summed = 1});
  }
  return program;
}

Program lookup_program(DType half) {
  return {.nodes = {{.kind = Kind::input, .dtype = half},
                    {.kind = Kind::apply, .dtype = half, .op = Op::erf, .arity = 1, .args = {0}}},
          .outputs = {{.node = 1}}};
}

std::vector<View> divert_sums(Layout& layout, i64 chunks,
                              const std::function<char*(DType, i64 count)>& scratch) {
  const bool is_inner = layout.walk == Walk::inner_sum;
  const int begin = is_inner ? layout.row_rank : 0;
  const int end = is_inner ? layout.rank() : layout.row_rank;
  std::vector<View> partials;
  std::vector<View> sums;
  for (Layout::Array& array : layout.arrays) {
    if (array.role != Role::sum) continue;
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
