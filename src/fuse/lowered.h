// A Graph's passes for some arrays, kept for all later calls that would give the same ones.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "api/compiled.h"
#include "fuse/passes.h"
#include "fuse/slabs.h"

namespace lastbit {

// It holds no address and no number of the caller's.
struct Lowered {
  Lowered(const Graph& graph, const Arrays& arrays, bool merges_equal_numbers);
  Lowered(const Lowered&) = delete;
  Lowered& operator=(const Lowered&) = delete;
  ~Lowered() = default;

  Dataflow flow;
  std::vector<FusedPass> passes;  // which point into `flow`
  std::optional<Slabs> slabs;
  std::vector<std::shared_ptr<const Compiled>> programs;
};

// From a bounded cache.
std::shared_ptr<const Lowered> lower(const Graph& graph, const Arrays& arrays);

}  // namespace lastbit
