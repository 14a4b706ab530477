// Spares the CPU the work that a `where` discards. The elements of a block that pass a guard are
// packed together, the guarded steps run on those alone, and their results are unpacked.
#pragma once

#include <vector>

#include "ir/program.h"

namespace lastbit::cpu {

inline constexpr int kMostPackings = 64;

// With `pack` and `unpack` nodes around the guarded work that pays for them.
Program with_packing(const Program& program);

// For each node, the slot of the `pack` whose elements it has, or 0 if it has all.
std::vector<int> packings_of(const Program& program);

}  // namespace lastbit::cpu
