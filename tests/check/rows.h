// Reductions and scans of a row-major array, term by term as the manual defines them. Results have
// the dtype that they are computed in.
#pragma once

#include "lastbit/tensor.h"

namespace lastbit::check {

// With the axes kept. They ascend.
Tensor reduced(Op combiner, const Tensor& x, const Dims& axes);
Tensor scanned(Op combiner, const Tensor& given, int axis);

}  // namespace lastbit::check
