// A Kernel with rows, as a Schedule for each phase and the loops of its sinks.
#pragma once

#include <vector>

#include "backends/cpu/schedule.h"
#include "backends/cpu/tiling.h"
#include "ir/kernel.h"

namespace lastbit::cpu {

struct RowSchedule {
  struct Source {
    Place place;
    int size = 0;
    bool is_for_steps = false;  // and not only for a sink
  };
  struct Result {
    Sink sink;
    int size = 0;
    // Its values are an output of the steps, or else a source as it is.
    int output = Schedule::kNone;
    int source = Schedule::kNone;
    const Reducer* reducer = nullptr;
    int reduction = 0;  // among the Kernel's
  };
  struct Stage {
    Schedule steps;
    std::vector<Source> sources;
    std::vector<Result> results;
    bool is_per_row;
    int sweep;
  };

  explicit RowSchedule(const lastbit::Kernel& kernel);

  // Instructions per element.
  double cost_with(std::span<const u64> numbers) const;

  std::vector<Stage> stages;
  std::vector<lastbit::Kernel::Temporary> element_values;
  int row_values;
  int sweeps = 0;  // along the row
  Tiling::Needs needs;
};

}  // namespace lastbit::cpu
