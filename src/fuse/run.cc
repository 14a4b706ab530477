// Runs a Recording's passes, or shows them.
#include <algorithm>
#include <chrono>
#include <sstream>

#include "api/draws.h"
#include "api/execute.h"
#include "cpu/float_mode.h"
#include "fuse/lowered.h"
#include "fuse/placement.h"
#include "lastbit/call.h"
#include "layout/overlap.h"

namespace lastbit {
namespace {

constexpr int kNone = Dataflow::kNone;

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

bool updates_inputs(const Graph& graph, const Arrays& arrays) {
  const auto overlaps_input = [&](const View* out) {
    return out != nullptr && std::ranges::any_of(arrays.inputs, [&](const View& input) {
             return may_overlap(input, *out);
           });
  };
  return !graph.stores.empty() || std::ranges::any_of(arrays.outs, overlaps_input);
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

// `shapes` is empty, or has each pass's in one slab.
void run_passes(const Lowered& lowered, const Graph& graph, Placement& placement, Library& library,
                std::span<const Dims> shapes = {}) {
  const std::span passes = lowered.passes;
  Scratch scratch(library);
  std::vector<u64> numbers;
  for (std::size_t k = 0; k < passes.size(); ++k) {
    const FusedPass& pass = passes[k];
    if (pass.writes_callers_memory) placement.keep_for_later(pass, passes.subspan(k + 1), scratch);
    std::vector<const View*> views = placement.views_of(pass);
    numbers.resize(pass.numbers.size());
    std::ranges::transform(pass.numbers, numbers.begin(),
                           [&](u32 slot) { return graph.numbers[slot]; });
    execute(*lowered.programs[k],
            {.shape = shapes.empty() ? *pass.shape : shapes[k],
             .views = views,
             .numbers = numbers,
             .device = lowered.flow.device,
             .has_sum = pass.has_sum,
             .summed = pass.summed,
             .outputs_are_fresh = !pass.writes_callers_memory},
            library);
  }
}

// A Library whose `compute` is already under way, so that short passes do not each wait for an
// interpreter's lock.
class Computing final : public Library {
 public:
  explicit Computing(Library& outer) : Library(outer.promotion), outer_(outer) {}

  void* allocate(const View& layout, int result) override {
    return outer_.allocate(layout, result);
  }
  void* stream(Device device) override { return outer_.stream(device); }
  void poll() override {
    if (Clock::now() < polled_ + std::chrono::milliseconds(40)) return;
    outer_.poll_unless_updating();
    polled_ = Clock::now();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Library& outer_;
  Clock::time_point polled_ = Clock::now();
};

void run_slabs(const Lowered& lowered, const Slabs& slabs, const Graph& graph,
               const Placement& whole, Library& library) {
  Computing computing(library);
  for (i64 first = 0; first < slabs.extent; first += slabs.thickness) {
    const auto cut = [&](Dims shape) {
      if (const auto axis = slabs.axis_of(shape))
        shape[*axis] = std::min(slabs.thickness, slabs.extent - first);
      return shape;
    };
    Placement slab = whole;
    slab.each([&](const Dataflow::Memory& memory, View& view) {
      const std::optional<int> axis = slabs.axis_of(view.shape);
      if (axis && !lowered.flow.is_hoisted(memory))
        view.data = advanced(view.data, static_cast<i64>(u64(first) * u64(view.strides[*axis])));
      view.shape = cut(view.shape);
    });
    std::vector<Dims> shapes;
    shapes.reserve(lowered.passes.size());
    for (const FusedPass& pass : lowered.passes) shapes.push_back(cut(*pass.shape));
    run_passes(lowered, graph, slab, computing, shapes);
    computing.poll();
  }
}

template <class Show>
std::string show_passes(const Graph& graph, std::span<const View> inputs, const Show& show) {
  const Arrays arrays(graph, inputs, {});
  const Lowered lowered(graph, arrays, arrays.device.is_cpu());
  const Placement placement(lowered.flow, arrays, std::vector<void*>(lowered.flow.locals.size()));
  std::ostringstream text;
  int count = 0;
  for (const FusedPass& pass : lowered.passes) {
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
  library.updates_inputs = updates_inputs(*graph_, arrays);
  Scratch scratch(library);
  Placement placement(lowered->flow, arrays, allocate_locals(lowered->flow, library, scratch));
  if (!arrays.device.is_cpu()) rehearse(*lowered, placement, arrays.device, library);
  if (const std::optional<Slabs>& slabs = lowered->slabs) {
    library.compute([&] { run_slabs(*lowered, *slabs, *graph_, placement, library); });
  } else {
    run_passes(*lowered, *graph_, placement, library);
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
