// argmax and argmin in one sweep, where their formula takes two.
#pragma once

#include "lastbit/library.h"
#include "lastbit/op.h"

namespace lastbit::cpu {

// Whether the rows over those axes are long and dense enough.
bool can_find_extremes(Op combiner, const View& x, u64 axes);

// `positions` is int32 or int64, and has x's axes, with those of a row of extent 1.
void find_extremes(Op combiner, const View& x, u64 axes, const View& positions, Library& library);

}  // namespace lastbit::cpu
