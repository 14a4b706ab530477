// Hoisted work that is too large to keep at once. All the passes then run on one tile of the arrays
// after another, and the hoisted values of each tile take the place of the last one's.
#pragma once

#include <optional>
#include <span>

#include "passes/passes.h"

namespace lastbit {

struct OuterTiles {
  int axis;  // from the end, where the last is 1, since that is how shapes broadcast
  i64 extent;
  i64 thickness;

  // Its index in that shape, unless the shape broadcasts along it.
  std::optional<int> axis_of(const Dims& shape) const {
    const int k = shape.size() - axis;
    return k >= 0 && shape[k] != 1 ? std::optional(k) : std::nullopt;
  }
  // To the tile that begins at `first`. A hoisted array has room for that one alone.
  Dims cut(Dims shape, i64 first) const;
  void cut(View& view, i64 first, bool is_hoisted) const;
};

i64 hoisted_bytes(const Dataflow& flow);

// Shrinks the hoisted arrays to one tile each and to `budget` bytes in all. Changes nothing if some
// value would pass from one tile to another.
std::optional<OuterTiles> cut_into_tiles(Dataflow& flow, std::span<FusedPass> passes, i64 budget);

}  // namespace lastbit
