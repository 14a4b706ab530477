// Groups the tasks of a Dataflow into as few walks over memory as their order allows.
#pragma once

#include <vector>

#include "fuse/dataflow.h"

namespace lastbit {

// Tasks of one shape, whose sums are over the same axes.
struct FusedPass {
  Program program;
  std::vector<u32> leaves;                   // by the Program's slots
  std::vector<u32> numbers;                  // the Graph's slots, likewise
  std::vector<const Dataflow::Task*> tasks;  // by the Program's outputs
  const Dims* shape = nullptr;
  int level = 0;  // it needs only passes of lower levels
  bool has_sum = false;
  u64 summed = 0;
  bool writes_callers_memory = false;
};

// In the order in which to run them.
std::vector<FusedPass> plan_passes(const Dataflow& flow);

}  // namespace lastbit
