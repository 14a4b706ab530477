// A Graph's passes for some arrays, kept for all later calls that would give the same ones.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "passes/buffers.h"
#include "passes/outer_tiles.h"

namespace lastbit {

// It holds no address and no number of the caller's.
struct Lowered {
  Lowered(const Graph& graph, const Arrays& arrays, const Traits& traits,
          bool merges_equal_numbers);

  void run(const Arrays& arrays, std::span<const u64> numbers, Library& library) const;
  std::size_t size_in_bytes() const;

  std::vector<FusedPass> passes;
  std::vector<Dataflow::Local> locals;
  std::vector<i64> offsets;  // of those in scratch memory
  i64 scratch_bytes = 0;
  std::optional<OuterTiles> tiles;
  std::size_t undoable_passes = 0;  // so many come before the last that may find a bad index
  // Slots of the Graph's numbers, by pairs. It is right only while those are equal.
  std::vector<std::pair<u32, u32>> equal_numbers;
};

// From a bounded cache.
std::shared_ptr<const Lowered> lower(const Graph& graph, const Arrays& arrays);

}  // namespace lastbit
