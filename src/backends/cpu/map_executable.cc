#include "backends/cpu/map_executable.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/elementwise.h"
#include "backends/cpu/estimate.h"
#include "backends/cpu/one_group.h"
#include "backends/cpu/one_step.h"
#include "backends/cpu/threads.h"
#include "backends/cpu/thresholds.h"
#include "layout/shape.h"

namespace lastbit::cpu {
namespace {

// Writing through the cache reads each line first. More expensive work than this hides that read,
// but would wait for the streaming.
constexpr int kStreamedCost = 2 * kCheap;

bool pays_to_stream(const Schedule& schedule, const Plan& plan) {
  const auto operands = plan.operands();
  const auto inputs = operands.first(plan.input_count());
  if (schedule.cost > kStreamedCost || plan.extent(1) != 1) return false;
  return std::ranges::all_of(operands.subspan(inputs.size()), [&](const Plan::Operand& output) {
    return plan.size() * output.size >= thresholds().streamed_bytes &&
           std::ranges::find(inputs, output.data, &Plan::Operand::data) == inputs.end();
  });
}

}  // namespace

void MapExecutable::run(const Pass& pass, Library& library) const {
  if (run_if_trivial(pass.views, pass.shape.product(), pass.numbers)) return;
  const Plan plan(pass.shape, pass.views,
                  static_cast<int>(pass.views.size() - schedule_.outputs.size()));
  compute(nanoseconds(schedule_.cost_with(pass.numbers), plan), library,
          [&] { run(plan, pass.numbers, pass.outputs_are_fresh, &library); });
}

void MapExecutable::run(const Plan& plan, std::span<const u64> numbers, bool outputs_are_fresh,
                        Library* polled) const {
  for (int k = plan.input_count(); outputs_are_fresh && k < std::ssize(plan.operands()); ++k)
    ask_for_huge_pages(plan, k);
  run_elementwise({schedule_, plan, numbers, !outputs_are_fresh && pays_to_stream(schedule_, plan)},
                  ParallelFor(nanoseconds(schedule_.cost_with(numbers), plan), polled));
}

bool MapExecutable::run_if_trivial(std::span<const View* const> views, i64 size,
                                   std::span<const u64> numbers) const {
  const Schedule& schedule = schedule_;
  const double each = kPerInstruction * schedule.cost_with(numbers) +
                      kPerByte * schedule.widest * static_cast<double>(views.size());
  const bool is_one_step =
      schedule.is_one_step && each * static_cast<double>(size) < kShortNanoseconds;
  const bool is_one_group =
      schedule.fits_one_group && size <= kGroup && each * kGroup < kShortNanoseconds;
  if (!is_one_step && !is_one_group) return false;
  static_assert(Schedule::kMostGroups <= kMostStreams, "each operand has a group or a stream");
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init)
  OneStep::Operands operands;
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
