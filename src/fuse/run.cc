// Runs a Recording's passes, or shows them.
#include <algorithm>
#include <sstream>

#include "api/draws.h"
#include "api/execute.h"
#include "cpu/float_mode.h"
#include "fuse/passes.h"
#include "lastbit/call.h"
#include "layout/overlap.h"
#include "refuse.h"

namespace lastbit {
namespace {

constexpr int kNone = Dataflow::kNone;

std::vector<const View*> views_of(const FusedPass& pass, const Dataflow& flow) {
  std::vector<const View*> views;
  views.reserve(pass.leaves.size() + pass.tasks.size());
  for (const u32 leaf : pass.leaves) views.push_back(&flow.leaves[leaf].view);
  for (const Dataflow::Task* task : pass.tasks) views.push_back(&task->target.view);
  return views;
}

// All before the first pass, so that only the copy of an overlapping input can fail midway.
void allocate_locals(Dataflow& flow, Library& library, Scratch& scratch) {
  for (Dataflow::Local& local : flow.locals) {
    if (local.result == kNone) {
      scratch.allocate(local.view);
    } else {
      local.view.data = library.allocate(local.view, local.result);
    }
    if (local.written < local.view.size()) copy("fuse", 0, local.view, library);
  }
  const auto place = [&](Dataflow::Memory& memory) {
    if (memory.local == kNone) return;
    memory.view.data =
        advanced(flow.locals[memory.local].view.data, reinterpret_cast<i64>(memory.view.data));
  };
  std::ranges::for_each(flow.leaves, place);
  std::ranges::for_each(flow.tasks, place, &Dataflow::Task::target);
}

// Copies what `pass` is about to overwrite, if a later pass must see it as it is now.
void keep_for_later(const FusedPass& pass, std::span<const FusedPass> later, Dataflow& flow,
                    Scratch& scratch) {
  for (const FusedPass& reader : later) {
    for (const u32 slot : reader.leaves) {
      Dataflow::Memory& leaf = flow.leaves[slot];
      const auto overwrites = [&](const Dataflow::Task* task) {
        return task->target.local == kNone && leaf.epoch <= task->target.epoch &&
               may_overlap(leaf.view, task->target.view);
      };
      if (leaf.local == kNone && leaf.epoch != kNone && std::ranges::any_of(pass.tasks, overwrites))
        leaf.view = scratch.copy_of(leaf.view);
    }
  }
}

template <class Show>
std::string show_passes(const Graph& graph, std::span<const View> inputs, const Show& show) {
  const Dataflow flow(graph, inputs, {});
  std::ostringstream text;
  int count = 0;
  for (const FusedPass& pass : plan_passes(graph, flow)) {
    text << "// Pass " << ++count << ", over shape " << to_string(*pass.shape) << '\n'
         << show(pass, flow);
  }
  return text.str();
}

}  // namespace

void Recording::run(std::span<const View> inputs, std::span<const View* const> outs,
                    Library& library) const {
  const cpu::DefaultFloatMode mode;
  Dataflow flow(*graph_, inputs, outs);
  if (graph_->holds_fresh_seed) check_not_captured("fuse", flow.device, library);
  const std::vector<FusedPass> passes = plan_passes(*graph_, flow);
  Scratch scratch(library);
  allocate_locals(flow, library, scratch);
  for (std::size_t k = 0; k < passes.size(); ++k) {
    const FusedPass& pass = passes[k];
    if (pass.writes_callers_memory)
      keep_for_later(pass, std::span(passes).subspan(k + 1), flow, scratch);
    std::vector<const View*> views = views_of(pass, flow);
    execute(*compile(pass.program),
            {.shape = *pass.shape,
             .views = views,
             .numbers = pass.numbers,
             .device = flow.device,
             .has_sum = pass.has_sum,
             .summed = pass.summed,
             .outputs_are_fresh = !pass.writes_callers_memory},
            library);
  }
}

std::string Recording::describe(std::span<const View> inputs) const {
  return show_passes(*graph_, inputs, [](const FusedPass& pass, const Dataflow&) {
    return pass.program.describe();
  });
}

std::string Recording::cuda_source(std::span<const View> inputs) const {
  std::vector<View> on_gpu(inputs.begin(), inputs.end());
  for (View& view : on_gpu) view.device = Device::cuda();
  return show_passes(*graph_, on_gpu, [](const FusedPass& pass, const Dataflow& flow) {
    if (std::ranges::find(*pass.shape, 0) != pass.shape->end()) return std::string();
    return cuda::source(
        pass.program, Plan(*pass.shape, views_of(pass, flow), static_cast<int>(pass.leaves.size()),
                           pass.has_sum, pass.summed));
  });
}

}  // namespace lastbit
