// Runs a Recording's passes, or shows them.
#include <algorithm>
#include <sstream>

#include "api/draws.h"
#include "api/execute.h"
#include "cpu/float_mode.h"
#include "fuse/lowered.h"
#include "lastbit/call.h"
#include "layout/overlap.h"

namespace lastbit {
namespace {

constexpr int kNone = Dataflow::kNone;

// A Dataflow's memory at the addresses of one call.
class Placement {
 public:
  // `locals` has the address of each local array.
  Placement(const Dataflow& flow, const Arrays& arrays, std::span<void* const> locals)
      : flow_(flow) {
    views_.reserve(flow.leaves.size() + flow.tasks.size());
    const auto place = [&](const Dataflow::Memory& memory) {
      void* const first = memory.local != kNone   ? locals[memory.local]
                          : memory.array != kNone ? arrays[memory.array]->data
                                                  : nullptr;
      views_.emplace_back(memory.view).data =
          advanced(first, reinterpret_cast<i64>(memory.view.data));
    };
    std::ranges::for_each(flow.leaves, place);
    std::ranges::for_each(flow.tasks, place, &Dataflow::Task::target);
  }

  // Its Program's inputs, and then the outputs.
  std::vector<const View*> views_of(const FusedPass& pass) const {
    std::vector<const View*> views;
    views.reserve(pass.leaves.size() + pass.tasks.size());
    for (const u32 leaf : pass.leaves) views.push_back(&views_[leaf]);
    for (const Dataflow::Task* task : pass.tasks) views.push_back(&target_of(task));
    return views;
  }

  // Copies what `pass` is about to overwrite, if a later pass must see it as it is now.
  void keep_for_later(const FusedPass& pass, std::span<const FusedPass> later, Scratch& scratch) {
    for (const FusedPass& reader : later) {
      for (const u32 slot : reader.leaves) {
        const Dataflow::Memory& leaf = flow_.leaves[slot];
        const auto overwrites = [&](const Dataflow::Task* task) {
          return task->target.array != kNone && leaf.epoch <= task->target.epoch &&
                 may_overlap(views_[slot], target_of(task));
        };
        if (leaf.array != kNone && std::ranges::any_of(pass.tasks, overwrites))
          views_[slot] = scratch.copy_of(views_[slot]);
      }
    }
  }

 private:
  const View& target_of(const Dataflow::Task* task) const {
    return views_[flow_.leaves.size() + (task - flow_.tasks.data())];
  }

  const Dataflow& flow_;
  std::vector<View> views_;  // of the leaves, and then of the tasks' targets
};

// All before the first pass, so that only the copy of an overlapping input can fail midway.
std::vector<void*> allocate_locals(const Dataflow& flow, Library& library, Scratch& scratch) {
  std::vector<void*> addresses;
  addresses.reserve(flow.locals.size());
  for (const Dataflow::Local& local : flow.locals) {
    View view = local.view;
    if (local.result == kNone) {
      scratch.allocate(view);
    } else {
      view.data = library.allocate(view, local.result);
    }
    if (local.written < view.size()) copy("fuse", 0, view, library);
    addresses.push_back(view.data);
  }
  return addresses;
}

Plan plan_of(const FusedPass& pass, std::span<const View* const> views) {
  return {*pass.shape, views, static_cast<int>(pass.leaves.size()), pass.has_sum, pass.summed};
}

bool is_empty(const FusedPass& pass) {
  return std::ranges::find(*pass.shape, 0) != pass.shape->end();
}

// A first call on a GPU then waits for its slowest kernel to compile, and not for each in turn.
void rehearse(const Lowered& lowered, const Placement& placement, Device device, Library& library) {
  cuda::Rehearsal rehearsal(device, library);
  for (std::size_t k = 0; k < lowered.passes.size(); ++k) {
    const FusedPass& pass = lowered.passes[k];
    const cuda::Executable& executable = lowered.programs[k]->on_cuda();
    if (executable.is_new() && !is_empty(pass)) {
      rehearsal.add(executable, plan_of(pass, placement.views_of(pass)));
    }
  }
  rehearsal.compile();
}

template <class Show>
std::string show_passes(const Graph& graph, std::span<const View> inputs, const Show& show) {
  const Arrays arrays(graph, inputs, {});
  const Dataflow flow(graph, arrays);
  const Placement placement(flow, arrays, std::vector<void*>(flow.locals.size()));
  std::ostringstream text;
  int count = 0;
  for (const FusedPass& pass : plan_passes(flow)) {
    text << "// Pass " << ++count << ", over shape " << to_string(*pass.shape) << '\n'
         << show(pass, placement.views_of(pass));
  }
  return text.str();
}

}  // namespace

void Recording::run(std::span<const View> inputs, std::span<const View* const> outs,
                    Library& library) const {
  const cpu::DefaultFloatMode mode;
  const Arrays arrays(*graph_, inputs, outs);
  const std::shared_ptr<const Lowered> lowered = lower(*graph_, arrays);
  if (graph_->holds_fresh_seed) check_not_captured("fuse", arrays.device, library);
  Scratch scratch(library);
  Placement placement(lowered->flow, arrays, allocate_locals(lowered->flow, library, scratch));
  if (!arrays.device.is_cpu()) rehearse(*lowered, placement, arrays.device, library);
  const std::span passes = lowered->passes;
  std::vector<u64> numbers;
  for (std::size_t k = 0; k < passes.size(); ++k) {
    const FusedPass& pass = passes[k];
    if (pass.writes_callers_memory) placement.keep_for_later(pass, passes.subspan(k + 1), scratch);
    std::vector<const View*> views = placement.views_of(pass);
    numbers.resize(pass.numbers.size());
    std::ranges::transform(pass.numbers, numbers.begin(),
                           [&](u32 slot) { return graph_->numbers[slot]; });
    execute(*lowered->programs[k],
            {.shape = *pass.shape,
             .views = views,
             .numbers = numbers,
             .device = arrays.device,
             .has_sum = pass.has_sum,
             .summed = pass.summed,
             .outputs_are_fresh = !pass.writes_callers_memory},
            library);
  }
}

std::string Recording::describe(std::span<const View> inputs) const {
  return show_passes(*graph_, inputs, [](const FusedPass& pass, std::span<const View* const>) {
    return pass.program.describe();
  });
}

std::string Recording::cuda_source(std::span<const View> inputs) const {
  std::vector<View> on_gpu(inputs.begin(), inputs.end());
  for (View& view : on_gpu) view.device = Device::cuda();
  return show_passes(
      *graph_, on_gpu, [](const FusedPass& pass, std::span<const View* const> views) {
        return is_empty(pass) ? std::string() : cuda::source(pass.program, plan_of(pass, views));
      });
}

}  // namespace lastbit
