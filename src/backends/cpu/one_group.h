// A Program of several steps on one group of elements at most, for which a Plan and a Block would
// cost more than the work.
#pragma once

#include <span>

#include "backends/cpu/schedule.h"

namespace lastbit::cpu {

// For a schedule that `fits_one_group`. `operands` are the inputs by slot and then the outputs,
// each `count` elements in a row, at any step.
void run_one_group(const Schedule& schedule, std::span<const Grid> operands, i64 count,
                   std::span<const u64> numbers);

// An operation of one argument on one value, in place.
void run_on_one(Op op, DType dtype, void* value);

}  // namespace lastbit::cpu
