// The further launches that finish some Kernels' work.
#pragma once

#include <functional>
#include <vector>

#include "backends/cuda/layout.h"

namespace lastbit::cuda {

// Reduces each input to the output of its place, for the totals of `signature`.
Kernel joining_kernel(const Signature& signature);

// Looks each element up in a table. The kernel is the same whichever operation that is of.
Kernel lookup_kernel(DType half);

// Points the layout's totals at scratch memory, with room for `chunks` partial results each, and
// returns the views of the pass that joins those: the scratch, and then the totals themselves.
// Their axes are the chunks and then the kept dimensions, innermost first.
std::vector<View> divert_totals(Layout& layout, i64 chunks,
                                const std::function<char*(DType, i64 count)>& scratch);

}  // namespace lastbit::cuda
