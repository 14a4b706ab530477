// How long work takes on one core, roughly, and what is done about long work.
#pragma once

#include "lastbit/library.h"
#include "layout/plan.h"
#include "runtime/huge_pages.h"

namespace lastbit::cpu {

// Nanoseconds.
inline constexpr double kPerInstruction = 0.015;
inline constexpr double kPerByte = 0.008;
inline constexpr double kPerGathered = 0.2;
// Longer work goes through Library::compute, whose own cost is then lost in it.
inline constexpr double kShortNanoseconds = 5000;

// For that many instructions per element, walking along that dimension.
inline double nanoseconds(double instructions, const Plan& plan, int dim = 0) {
  double each = kPerInstruction * instructions;
  for (int k = 0; k < std::ssize(plan.operands()); ++k) {
    const int size = plan.operands()[k].size;
    const i64 stride = plan.stride(k, dim);
    each += stride == size || stride == 0 ? kPerByte * size : kPerGathered;
  }
  return each * static_cast<double>(plan.size());
}

template <class Work>
void compute(double time, Library& library, const Work& work) {
  time < kShortNanoseconds ? work() : library.compute(std::cref(work));
}

inline void ask_for_huge_pages(const Plan& plan, int output) {
  auto [data, size] = plan.operands()[output];
  const u64 bytes = plan.size() * size;
  if (bytes < kLeastHugeBytes) return;
  for (int dim = 0; dim < plan.rank(); ++dim)
    data += std::min<i64>(plan.stride(output, dim), 0) * (plan.extent(dim) - 1);
  lastbit::ask_for_huge_pages(data, bytes);
}

}  // namespace lastbit::cpu
