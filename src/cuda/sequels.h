// The further launches that finish some Programs' work.
#pragma once

#include <functional>
#include <vector>

#include "cuda/layout.h"

namespace lastbit::cuda {

// Sums each input into the output of its place, for the sums of `signature`.
Program adding_program(const Signature& signature);

// Looks each element up in a table. The kernel is the same whichever operation that is of.
Program lookup_program(DType half);

// Points the layout's sums at scratch memory, with room for `chunks` partial results each, and
// returns the views of the pass that adds those: the scratch, and then the sums themselves. Their
// axes are the chunks and then the kept dimensions, innermost first.
std::vector<View> divert_sums(Layout& layout, i64 chunks,
                              const std::function<char*(DType, i64 count)>& scratch);

}  // namespace lastbit::cuda
