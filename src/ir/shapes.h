// Shapes by id, so that nodes can carry and compare them cheaply.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <span>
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
    const auto searched = std::span(all).first(std::min(all.size(), kMostSearched));
    if (const auto found = std::ranges::find(searched, shape); found != searched.end())
      return static_cast<ShapeId>(found - searched.begin());
    checked_size("fuse", "a value", shape);
    auto id = static_cast<ShapeId>(all.size());
    if (id >= kMostSearched)
      id = later.emplace(std::vector(shape.begin(), shape.end()), id).first->second;
    if (id == all.size()) all.push_back(shape);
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

  static constexpr std::size_t kMostSearched = 32;
  std::vector<Dims> all = std::vector<Dims>(1);
  std::map<std::vector<i64>, ShapeId> later;  // than those
};

}  // namespace lastbit
