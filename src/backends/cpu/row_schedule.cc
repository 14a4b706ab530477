#include "backends/cpu/row_schedule.h"

#include <algorithm>
#include <utility>

namespace lastbit::cpu {

RowSchedule::RowSchedule(const lastbit::Kernel& kernel)
    : element_values(kernel.element_values),
      row_values(static_cast<int>(kernel.row_values.size())),
      needs{.widest = 1,
            .buffers = 0,
            .reductions = 0,
            .has_scans = kernel.count(Sink::Action::scan) != 0} {
  stages.reserve(kernel.phases.size());
  for (const Phase& phase : kernel.phases) {
    Program steps{phase.body.nodes, {}};
    std::vector<Source> sources;
    std::vector<Result> results;
    sources.reserve(phase.sources.size());
    for (const Place place : phase.sources)
      sources.push_back({place, size_of(kernel.dtype_of(place))});
    for (std::size_t k = 0; k < phase.sinks.size(); ++k) {
      const Sink& sink = phase.sinks[k];
      const Node& node = phase.body.nodes[phase.body.outputs[k]];
      Result& result = results.emplace_back(Result{sink, size_of(node.dtype)});
      if (sink.action != Sink::Action::store)
        result.reducer = find_reducer(sink.combiner, node.dtype);
      if (sink.action == Sink::Action::reduce) result.reduction = needs.reductions++;
      if (result.reducer != nullptr && node.kind == Kind::input) {
        result.source = static_cast<int>(node.slot);
      } else {
        result.output = static_cast<int>(steps.outputs.size());
        steps.outputs.push_back(phase.body.outputs[k]);
      }
    }
    const auto note_use = [&](NodeId id) {
      if (steps.nodes[id].arity == 0 && steps.nodes[id].kind != Kind::number)
        sources[steps.nodes[id].slot].is_for_steps = true;
    };
    for (const Node& node : steps.nodes) std::ranges::for_each(node.arguments(), note_use);
    std::ranges::for_each(steps.outputs, note_use);

    const Stage& stage = stages.emplace_back(Stage{
        Schedule(steps), std::move(sources), std::move(results), phase.is_per_row, phase.sweep});
    if (phase.is_per_row) continue;
    sweeps = phase.sweep + 1;
    needs.widest = std::max(needs.widest, stage.steps.widest);
    if (!stage.steps.steps.empty() || needs.has_scans)
      needs.buffers += stage.steps.buffer_count + 1;
  }
}

double RowSchedule::cost_with(std::span<const u64> numbers) const {
  constexpr double kPerReduction = 2;
  constexpr double kScans = 10;
  double total = needs.reductions * kPerReduction + (needs.has_scans ? kScans : 0);
  for (const Stage& stage : stages) total += stage.is_per_row ? 0 : stage.steps.cost_with(numbers);
  return total;
}

}  // namespace lastbit::cpu
