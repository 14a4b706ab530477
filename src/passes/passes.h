// The Kernels of a Dataflow, each with the memory that it runs on.
#pragma once

#include <memory>
#include <vector>

#include "passes/dataflow.h"
#include "runtime/compiled.h"

namespace lastbit {

struct FusedPass {
  std::shared_ptr<const Compiled> compiled;
  Dims shape;
  RowAxes rows = {};
  std::vector<Dataflow::Memory> operands = {};  // the Kernel's, broadcasting to `shape`
  std::vector<u32> numbers = {};                // the Graph's slots, by the Kernel's
  std::vector<int> zeroed = {};                 // local arrays, just before it
  bool writes_callers_memory = false;
  std::size_t batch = 1;  // passes from this one on that have one Kernel, and may run together

  std::span<const Dataflow::Memory> outputs() const {
    return std::span(operands).subspan(compiled->kernel().input_count);
  }
};

// In the order in which to run them. `arrays` tell what overlaps.
std::vector<FusedPass> plan_passes(Dataflow& flow, const Arrays& arrays);
// Sets `batch`, once the passes have their buffers.
void find_batches(std::span<FusedPass> passes, const Dataflow& flow, const Arrays& arrays);

}  // namespace lastbit
