// Shapes by id, so that nodes can carry and compare them cheaply.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "lastbit/dims.h"
#include "layout/shape.h"

namespace lastbit {

// Equal shapes have equal ids, and 0 is that of no dimensions.
using ShapeId = u32;

struct Shapes {
  // Adding a shape may move the others.
  const Dims& operator[](ShapeId id) const { return all[id]; }

  ShapeId id_of(const Dims& shape) {
    const auto id = static_cast<ShapeId>(std::ranges::find(all, shape) - all.begin());
    if (id == all.size()) {
      checked_size("fuse", "a value", shape);
      all.push_back(shape);
    }
    return id;
  }

  [[gnu::always_inline]] std::optional<ShapeId> broadcast(ShapeId a, ShapeId b) {
    if (a == b || a == 0 || b == 0) return std::max(a, b);
    return broadcast_distinct(a, b);
  }

  std::optional<ShapeId> broadcast_distinct(ShapeId a, ShapeId b) {
    Dims both = all[a];
    return broadcast_into(both, all[b]) ? std::optional(id_of(both)) : std::nullopt;
  }

  std::vector<Dims> all = std::vector<Dims>(1);
};

}  // namespace lastbit
