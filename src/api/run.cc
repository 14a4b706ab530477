// Runs a Recording's passes, or shows them.
#include <algorithm>
#include <chrono>
#include <ranges>
#include <sstream>

#include "api/draws.h"
#include "backends/cuda/backend.h"
#include "lastbit/call.h"
#include "layout/overlap.h"
#include "passes/lowered.h"
#include "runtime/execute.h"
#include "runtime/float_mode.h"
#include "runtime/huge_pages.h"

namespace lastbit {
namespace {

constexpr int kNone = Dataflow::kNone;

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

// The passes at the addresses of one call.
class Call {
 public:
  Call(const Lowered& lowered, const Arrays& arrays, std::span<const u64> numbers)
      : lowered_(lowered),
        arrays_(arrays),
        numbers_(numbers),
        locals_(lowered.locals.size(), nullptr, &memory_) {}

  // All before the first pass, so that only the copy of an overlapping input can fail midway.
  void allocate(Library& library, Scratch& scratch) {
    View block;
    if (lowered_.scratch_bytes != 0) {
      block = View(static_cast<u8*>(nullptr), {lowered_.scratch_bytes}, arrays_.device);
      scratch.allocate(block);
    }
    for (std::size_t k = 0; k < locals_.size(); ++k) {
      const Dataflow::Local& local = lowered_.locals[k];
      locals_[k] = local.result != kNone ? library.allocate(local.view, local.result)
                                         : advanced(block.data, lowered_.offsets[k]);
    }
  }

  // It is valid until the next one is asked for. `first` is where a tile begins.
  Pass located(const FusedPass& pass, i64 first = 0) {
    const std::optional<OuterTiles>& tiles = lowered_.tiles;
    views_.clear();
    views_.reserve(pass.operands.size());
    pointers_.clear();
    for (const Dataflow::Memory& memory : pass.operands) {
      void* base = memory.array != kNone ? arrays_[memory.array]->data : nullptr;
      if (memory.local != kNone) base = locals_[memory.local];
      View& view = views_.emplace_back(memory.view);
      view.data = advanced(base, reinterpret_cast<i64>(memory.view.data));
      if (tiles)
        tiles->cut(view, first, memory.local != kNone && lowered_.locals[memory.local].is_hoisted);
      pointers_.push_back(&view);
    }
    own_numbers_.clear();
    for (const u32 slot : pass.numbers) own_numbers_.push_back(numbers_[slot]);
    if (tiles) shape_ = tiles->cut(pass.shape, first);
    return {.shape = tiles ? shape_ : pass.shape,
            .views = pointers_,
            .numbers = own_numbers_,
            .device = arrays_.device,
            .rows = pass.rows,
            .outputs_are_fresh = !pass.writes_callers_memory};
  }

  // A first call then waits for its slowest kernel to compile, and not for each in turn.
  // It looks only at Kernels that have never run, unless it `is_thorough`.
  void precompile(Library& library, bool is_thorough = false) {
    Executable::Jobs jobs;
    for (std::size_t k = 0, batched = 1; k < lowered_.passes.size(); k += batched) {
      const FusedPass& pass = lowered_.passes[k];
      batched = pass.batch;
      const Executable& executable = pass.compiled->on(arrays_.device);
      if ((is_thorough || executable.is_new()) && pass.shape.product() != 0 && batched == 1)
        executable.precompile(located(pass), library, jobs);
    }
    run_jobs(jobs, library);
  }

  void run(Library& library, i64 first = 0) {
    for (std::span rest(lowered_.passes); !rest.empty(); rest = rest.subspan(rest[0].batch)) {
      if (rest[0].batch == 1) {
        run(rest[0], library, first);
      } else {
        rest[0].compiled->on(arrays_.device).run_together(Batch(*this, rest).passes, library);
      }
    }
  }

  // The batch at the front of `rest`, at the addresses of this call.
  struct Batch {
    Batch(Call& call, std::span<const FusedPass> rest) {
      views.reserve(rest[0].batch * rest[0].operands.size());
      pointers.reserve(views.capacity());
      numbers.reserve(rest[0].batch * rest[0].numbers.size());
      for (const FusedPass& each : rest.first(rest[0].batch)) {
        Pass& pass = passes.emplace_back(call.located(each));
        for (const View* view : pass.views) pointers.push_back(&views.emplace_back(*view));
        numbers.insert(numbers.end(), pass.numbers.begin(), pass.numbers.end());
        pass.views = std::span(pointers).last(pass.views.size());
        pass.numbers = std::span(numbers).last(pass.numbers.size());
      }
    }

    std::vector<View> views;
    std::vector<const View*> pointers;
    std::vector<u64> numbers;
    std::vector<Pass> passes;
  };

  // An index out of range then takes back what earlier passes have written.
  void run_undoably(Library& library, Scratch& scratch) {
    std::vector<std::pair<View, View>> saved;
    try {
      for (std::size_t k = 0; k < lowered_.passes.size(); ++k) {
        const FusedPass& pass = lowered_.passes[k];
        if (k < lowered_.undoable_passes && pass.writes_callers_memory) {
          for (const View* out : located(pass).views.last(pass.outputs().size()))
            saved.emplace_back(scratch.copy_of(*out), *out);
        }
        run(pass, library, 0);
      }
    } catch (const IndexError&) {
      for (const auto& [values, out] : saved | std::views::reverse)
        copy("fuse", values, out, library);
      throw;
    }
  }

 private:
  void run(const FusedPass& pass, Library& library, i64 first) {
    for (const int local : pass.zeroed) {
      View view = lowered_.locals[local].view;
      view.data = locals_[local];
      if (view.device.is_cpu()) ask_for_huge_pages(view.data, view.size() * size_of(view.dtype));
      copy("fuse", 0, view, library);
    }
    execute(*pass.compiled, located(pass, first), library);
  }

  const Lowered& lowered_;
  const Arrays& arrays_;
  std::span<const u64> numbers_;
  std::array<std::byte, 8192> inline_memory_;
  std::pmr::monotonic_buffer_resource memory_{inline_memory_.data(), inline_memory_.size()};
  std::pmr::vector<void*> locals_;
  std::pmr::vector<View> views_{&memory_};
  std::pmr::vector<const View*> pointers_{&memory_};
  std::pmr::vector<u64> own_numbers_{&memory_};
  Dims shape_;
};

bool updates_inputs(const Graph& graph, const Arrays& arrays) {
  if (!graph.stores.empty() || std::ranges::count(arrays.outs, nullptr) == std::ssize(arrays.outs))
    return !graph.stores.empty();
  ViewIndex inputs;
  for (std::size_t k = 0; k < arrays.inputs.size(); ++k) inputs.add(arrays.inputs[k], k);
  return std::ranges::any_of(arrays.outs, [&](const View* out) {
    return out != nullptr &&
           inputs.any(*out, [&](std::size_t k) { return may_overlap(arrays.inputs[k], *out); });
  });
}

// show(kernel, passes) for each batch.
template <class Show>
std::string show_passes(const Graph& graph, std::span<const View> inputs, const Traits& traits,
                        const Show& show) {
  const Arrays arrays(graph, inputs, {});
  const Lowered lowered(graph, arrays, traits, !traits.compiles);
  Call call(lowered, arrays, graph.numbers);
  std::ostringstream text;
  int count = 0;
  for (std::span rest(lowered.passes); !rest.empty(); rest = rest.subspan(rest[0].batch)) {
    const FusedPass& pass = rest[0];
    text << "// Pass " << ++count << ", over shape " << to_string(pass.shape);
    if (pass.batch > 1) text << " and " << pass.batch - 1 << " more";
    Dims axes;
    for (int axis = 0; axis < pass.shape.size(); ++axis) {
      if ((pass.rows.axes >> axis & 1) != 0) axes.push_back(axis);
    }
    if (!axes.empty()) text << ", with rows along axes " << to_string(axes);
    text << (pass.rows.is_reversed ? ", backwards\n" : "\n")
         << show(pass.compiled->kernel(), Call::Batch(call, rest).passes);
  }
  return text.str();
}

}  // namespace

void Lowered::run(const Arrays& arrays, std::span<const u64> numbers, Library& library) const {
  Scratch scratch(library);
  Call call(*this, arrays, numbers);
  call.allocate(library, scratch);
  if (passes.size() > 1) call.precompile(library);
  if (undoable_passes != 0) return call.run_undoably(library, scratch);
  if (!tiles) return call.run(library);
  library.compute([&] {
    Computing computing(library);
    for (i64 first = 0; first < tiles->extent; first += tiles->thickness) {
      call.run(computing, first);
      computing.poll();
    }
  });
}

void Recording::run(std::span<const View> inputs, std::span<const View* const> outs,
                    Library& library) const {
  const DefaultFloatMode mode;
  const Arrays arrays(*graph_, inputs, outs);
  const std::shared_ptr<const Lowered> lowered = lower(*graph_, arrays);
  if (graph_->holds_fresh_seed) check_not_captured("fuse", arrays.device, library);
  library.updates_inputs = updates_inputs(*graph_, arrays);
  lowered->run(arrays, graph_->numbers, library);
}

void Recording::precompile(std::span<const View> inputs, std::span<const View* const> outs,
                           Library& library) const {
  const DefaultFloatMode mode;
  const Arrays arrays(*graph_, inputs, outs);
  const std::shared_ptr<const Lowered> lowered = lower(*graph_, arrays);
  Call(*lowered, arrays, graph_->numbers).precompile(library, true);
}

std::vector<Dims> Recording::result_strides(std::span<const View> inputs,
                                            std::span<const View* const> outs) const {
  const DefaultFloatMode mode;
  const std::shared_ptr<const Lowered> lowered = lower(*graph_, Arrays(*graph_, inputs, outs));
  std::vector<Dims> strides(graph_->results.size());
  for (const Dataflow::Local& local : lowered->locals) {
    if (local.result != kNone) strides[local.result] = local.view.strides;
  }
  return strides;
}

std::string Recording::describe(std::span<const View> inputs) const {
  const Device device = inputs.empty() ? Device() : inputs[0].device;
  return show_passes(*graph_, inputs, backend_of(device).traits(device),
                     [](const Kernel& kernel, std::span<const Pass>) { return kernel.describe(); });
}

std::string Recording::cuda_source(std::span<const View> inputs) const {
  std::vector<View> on_gpu(inputs.begin(), inputs.end());
  for (View& view : on_gpu) view.device = Device::cuda();
  return show_passes(*graph_, on_gpu, cuda::traits_of_h100(),
                     [](const Kernel& kernel, std::span<const Pass> passes) {
                       if (passes.size() > 1) return cuda::source_of_batch(kernel, passes);
                       return passes[0].shape.product() == 0 ? std::string()
                                                             : cuda::source(kernel, passes[0]);
                     });
}

}  // namespace lastbit
