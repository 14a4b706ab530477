#include "cpu/backend.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "cpu/elementwise.h"
#include "cpu/one_group.h"
#include "cpu/one_step.h"
#include "cpu/sums.h"
#include "cpu/threads.h"
#include "layout/shape.h"

namespace lastbit::cpu {
namespace {

// Nanoseconds.
constexpr double kPerInstruction = 0.015;
constexpr double kPerByte = 0.008;
constexpr double kPerGathered = 0.2;

// An output this large would leave the cache before it is read, and writing it through the cache
// reads each line first. Dearer work hides that read, but would wait for the streaming.
constexpr i64 kStreamedBytes = 16 << 20;
constexpr int kStreamedCost = 2 * kCheap;

bool pays_to_stream(const Schedule& schedule, const Plan& plan) {
  const auto operands = plan.operands();
  const auto inputs = operands.first(plan.input_count());
  if (schedule.cost > kStreamedCost || plan.has_sum() || plan.extent(1) != 1) return false;
  return std::ranges::all_of(operands.subspan(inputs.size()), [&](const Plan::Operand& output) {
    return plan.size() * output.size >= kStreamedBytes &&
           std::ranges::find(inputs, output.data, &Plan::Operand::data) == inputs.end();
  });
}

// Faulting in a fresh output by small pages takes four times as long as copying it.
void ask_for_huge_pages(const Schedule& schedule, const Plan& plan) {
  constexpr u64 kHugePage = 2 << 20;
  for (int k = 0; k < std::ssize(schedule.outputs); ++k) {
    const auto [data, size] = plan.operands()[plan.input_count() + k];
    const u64 bytes = plan.size() * size;
    if (schedule.outputs[k].summed || bytes < 2 * kHugePage) continue;
    const u64 skipped = -reinterpret_cast<u64>(data) % kHugePage;
    madvise(data + skipped, (bytes - skipped) / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
}

}  // namespace

double Executable::nanoseconds(const Plan& plan, std::span<const u64> numbers) const {
  double each = kPerInstruction * schedule_.cost_with(numbers);
  for (int k = 0; k < std::ssize(plan.operands()); ++k) {
    const int size = plan.operands()[k].size;
    const i64 stride = plan.stride(k, 0);
    each += stride == size || stride == 0 ? kPerByte * size : kPerGathered;
  }
  return each * static_cast<double>(plan.size());
}

void Executable::run(const Plan& plan, std::span<const u64> numbers, bool outputs_are_fresh,
                     Library* polled) const {
  if (outputs_are_fresh) ask_for_huge_pages(schedule_, plan);
  const Job job{schedule_, plan, numbers, !outputs_are_fresh && pays_to_stream(schedule_, plan)};
  const Crew crew(nanoseconds(plan, numbers), polled);
  if (plan.has_sum()) {
    run_sums(job, crew);
  } else {
    run_elementwise(job, crew);
  }
}

bool Executable::run_if_trivial(std::span<const View* const> views, i64 size,
                                std::span<const u64> numbers) const {
  const Schedule& schedule = schedule_;
  const double each = kPerInstruction * schedule.cost_with(numbers) +
                      kPerByte * schedule.widest * static_cast<double>(views.size());
  const bool is_one_step =
      schedule.is_one_step && each * static_cast<double>(size) < kShortNanoseconds;
  const bool is_one_group =
      schedule.fits_one_group && size <= kGroup && each * kGroup < kShortNanoseconds;
  if (!is_one_step && !is_one_group) return false;
  // Each operand has a buffer, so there are no more of them than groups.
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init)
  std::array<Grid, Schedule::kMostGroups> operands;
  bool is_direct = is_one_step;
  for (int k = 0; k < std::ssize(views); ++k) {
    const View& view = *views[k];
    const bool is_index = k < std::ssize(schedule.inputs) && schedule.inputs[k].is_index;
    const i64 dense = is_index ? kCounting : size_of(view.dtype);
    const i64 count = view.size();
    const std::optional<i64> step = row_major_step(view, count == size ? dense : 0);
    if (!step || (count != size && count != 1) || (is_index && step != dense)) return false;
    is_direct = is_direct && OneStep::takes(schedule, k, *step, reinterpret_cast<u64>(view.data));
    operands[k] = {static_cast<char*>(view.data), *step, 0};
  }
  if (is_direct && schedule.is_plain_copy && operands[0].along != 0) {
    std::memmove(operands[1].data, operands[0].data, size * operands[0].along);
  } else if (is_direct) {
    OneStep(schedule, numbers).run(operands, size, 1);
  } else if (is_one_group) {
    run_one_group(schedule, operands, size, numbers);
  }
  return is_direct || is_one_group;
}

}  // namespace lastbit::cpu
