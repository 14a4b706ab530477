// A gather or a scatter as a walk over memory, for every back end.
#pragma once

#include <array>

#include "runtime/backend.h"

namespace lastbit {

// The pass walks the positions. One array is not walked along the axis but indexed: the source of a
// gather, or the target of a scatter.
struct IndexedWalk {
  enum Operand : u8 { kSource, kPositions, kTarget };

  IndexedWalk(const Kernel& kernel, const Pass& pass);

  // The indexed array has stride 0 along the axis there.
  Plan plan(const Dims& shape) const {
    return {shape, std::array{&views[kSource], &views[kPositions], &views[kTarget]}, 2};
  }

  std::array<View, 3> views;
  bool gathers;
  bool wraps;
  int axis;
  // Of the indexed array, along the axis:
  i64 extent;
  i64 step;
};

}  // namespace lastbit
