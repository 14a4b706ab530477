#include "backends/cuda/backend.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <limits>
#include <mutex>
#include <sstream>
#include <vector>

#include "backends/cuda/batches.h"
#include "backends/cuda/driver.h"
#include "backends/cuda/half_tables.h"
#include "backends/cuda/indexed.h"
#include "backends/cuda/launch.h"
#include "backends/cuda/module.h"
#include "backends/cuda/second_stage.h"
#include "backends/cuda/source.h"
#include "ir/guards.h"

namespace lastbit::cuda {
namespace {

constexpr Machine kH100{
    .multiprocessors = 132, .shared_bytes = 227 << 10, .largest_cluster = kLargestCluster};
constexpr std::size_t kMostSpecialisations = 32;  // that one Kernel keeps at hand
constexpr u64 kAlignedAddress = 256;

Machine machine_of(Device device) {
  const Gpu& own = gpu(device);
  return {own.multiprocessors, own.shared_bytes, own.has_clusters ? kLargestCluster : 1};
}

Traits traits_of(Machine machine) {
  constexpr i64 kBlockTerms = i64{kMostTeams} * kWarp * kMostHeld;
  return {.most_operands = 192,  // NVRTC's time grows with their square, to 40 s at 1,000
          .most_depth = 512,
          .runs_together = true,
          .compiles = true,
          .hoisted_bytes = std::numeric_limits<i64>::max(),
          .longest_row_bytes = kBlockTerms * machine.largest_cluster * 4,
          .longest_row_across = kMostHeld,
          .short_row = 4096,
          .least_long_rows = 16,
          .kept_cost = kLeastFunctionCost};
}

Plan plan_of(const Kernel& kernel, const Pass& pass) {
  return {pass.shape, pass.views, static_cast<int>(pass.views.size()) - kernel.output_count(),
          pass.rows};
}

// Where one call's work goes.
struct Queue {
  Queue(Device gpu_device, Library& its_library, Executable::Jobs* its_jobs = nullptr)
      : device(gpu_device),
        machine(machine_of(device)),
        library(its_library),
        stream(static_cast<CUstream>(library.stream(device))),
        jobs(its_jobs) {}

  char* scratch(DType dtype, i64 count) const {
    if (jobs != nullptr) return std::bit_cast<char*>(kAlignedAddress);
    View layout;
    layout.dtype = dtype;
    layout.device = device;
    layout.shape = {count};
    layout.strides = {size_of(dtype)};
    return static_cast<char*>(library.allocate(layout, Library::kScratch));
  }

  Device device;
  Machine machine;
  Library& library;
  CUstream stream;
  // If given, nothing is allocated or launched, and this gets a job for each missing kernel.
  Executable::Jobs* jobs;
};

// A kernel with all that it needs on one GPU.
struct Prepared {
  // `words` are its Arguments.
  void launch(const Launch& launch, const std::vector<u64>& words, const Queue& queue) const {
    if (uploader == nullptr) {
      return kernel->launch(launch.blocks, launch.block_threads, words.data(), queue.stream);
    }
    auto* const copy = reinterpret_cast<u64*>(queue.scratch(DType::int64, std::ssize(words)));
    for (std::size_t first = 0; first < words.size(); first += Upload::kWords) {
      const auto count =
          static_cast<u32>(std::min<std::size_t>(Upload::kWords, words.size() - first));
      Upload piece{copy + first, {}};
      std::copy_n(&words[first], count, piece.words);
      uploader->launch(1, count, &piece, queue.stream);
    }
    kernel->launch(launch.blocks, launch.block_threads, static_cast<const void*>(&copy),
                   queue.stream);
  }

  Device device;
  Specialisation specialisation;
  std::shared_ptr<const Module> kernel;
  std::shared_ptr<const Module> uploader;
  std::vector<u16*> tables;
};

}  // namespace

namespace {

// A Kernel's specialisations.
struct Kernels {
  explicit Kernels(const Kernel& given) : kernel(given), signature(given) {}

  std::shared_ptr<const Prepared> find(const Specialisation& specialisation, Device device) {
    const std::scoped_lock lock(mutex);
    for (const auto& each : prepared) {
      if (each->device == device && each->specialisation == specialisation) return each;
    }
    return nullptr;
  }

  std::shared_ptr<const Prepared> prepare(const Launch& launch, const Queue& queue,
                                          bool with_tables) {
    const ContextScope scope(queue.device);
    auto made = std::make_shared<Prepared>();
    made->device = queue.device;
    made->specialisation = launch.specialisation;
    made->kernel = Module::of(kernel_source(kernel, launch.specialisation), queue.device,
                              launch.shared_bytes(), queue.stream);
    if (launch.specialisation.form.uploaded) {
      made->uploader = Module::of(kUploadSource, queue.device, 0, queue.stream);
    }
    for (const Node& node : signature.tables) {
      if (with_tables) made->tables.push_back(half_table(node, queue.device));
    }
    const std::scoped_lock lock(mutex);
    if (prepared.size() == kMostSpecialisations) prepared.pop_back();
    prepared.insert(prepared.begin(), made);
    return made;
  }

  std::shared_ptr<const Prepared> ready(const Launch& launch, const Queue& queue,
                                        bool with_tables) {
    std::shared_ptr<const Prepared> found = find(launch.specialisation, queue.device);
    if (found == nullptr)
      queue.library.compute([&] { found = prepare(launch, queue, with_tables); });
    return found;
  }

  // The Kernel that finishes this one's work: it joins partial totals, or reads its own table.
  Kernels& second_stage() {
    std::call_once(has_second_stage, [&] {
      const bool adds =
          std::ranges::count(signature.slots, Role::total, &Signature::Slot::role) != 0;
      made_second_stage = std::make_unique<Kernels>(adds ? joining_kernel(signature)
                                                         : lookup_kernel(signature.slots[0].dtype));
    });
    return *made_second_stage;
  }

  void submit(const Layout& layout, const Launch& launch, std::span<const u64> numbers,
              const Queue& queue, u16* own_table) {
    if (queue.jobs != nullptr) {
      if (find(launch.specialisation, queue.device) != nullptr) return;
      queue.jobs->emplace_back([=, this] { prepare(launch, queue, own_table == nullptr); });
      return;
    }
    const std::shared_ptr<const Prepared> found = ready(launch, queue, own_table == nullptr);
    char* carries = nullptr;
    if (launch.carry_words != 0) {
      carries = queue.scratch(DType::int64, launch.carry_words);
      check(driver().fill_bytes(std::bit_cast<CUdeviceptr>(carries), 0,
                                launch.carry_words * sizeof(u64), queue.stream),
            "zero memory");
    }
    const auto tables =
        own_table != nullptr ? std::span(&own_table, 1) : std::span<u16* const>(found->tables);
    found->launch(launch,
                  launch.arguments(layout, numbers.first(signature.number_count), tables, carries),
                  queue);
  }

  // `own_table` stands in for the Kernel's one table.
  void walk(const Plan& plan, std::span<const u64> numbers, const Queue& queue,
            u16* own_table = nullptr) {
    Layout layout(signature, plan);
    Launch launch(signature, layout, queue.machine);
    std::vector<View> partials;
    if (launch.chunks > 1) {
      partials = divert_totals(layout, launch.chunks,
                               [&](DType dtype, i64 count) { return queue.scratch(dtype, count); });
      launch = Launch(signature, layout, queue.machine);  // the same grid, with the new strides
    }
    submit(layout, launch, numbers, queue, own_table);
    if (partials.empty()) return;

    std::vector<const View*> views(partials.size());
    std::ranges::transform(partials, views.begin(), [](const View& view) { return &view; });
    second_stage().walk(
        Plan(views[0]->shape, views, static_cast<int>(views.size() / 2), {.axes = 1}), {}, queue);
  }

  void run(const Plan& plan, std::span<const u64> numbers, const Queue& queue) {
    const ContextScope scope(queue.device);
    if (!signature.repays_own_table(plan.size())) return walk(plan, numbers, queue);
    auto* const table = reinterpret_cast<u16*>(queue.scratch(DType::int16, kTableSize));
    walk(table_plan(every_half(queue.device), table), numbers, queue);
    second_stage().walk(plan, {}, queue, table);
  }

  const Kernel kernel;
  const Signature signature;
  std::mutex mutex;  // never held while compiling, nor while the library runs
  std::vector<std::shared_ptr<const Prepared>> prepared;
  std::once_flag has_second_stage;
  std::unique_ptr<Kernels> made_second_stage;
};

class CudaExecutable final : public Executable {
 public:
  explicit CudaExecutable(const Kernel& kernel) : kernels_(kernel) {}

  void run(const Pass& pass, Library& library) const override {
    if (is_new()) {
      Jobs jobs;
      precompile(pass, library, jobs);
      run_jobs(jobs, library);
    }
    kernels_.run(plan_of(kernels_.kernel, pass), pass.numbers, Queue(pass.device, library));
  }

  void run_together(std::span<const Pass> passes, Library& library) const override {
    const Queue queue(passes[0].device, library);
    const Batches batches(kernels_.signature, passes, queue.machine);
    for (const Pass* pass : batches.alone) run(*pass, library);
    const ContextScope scope(queue.device);
    for (const auto& [launch, count, words] : batches.shared)
      kernels_.ready(launch, queue, true)
          ->kernel->launch(launch.blocks, launch.block_threads, words.data(), queue.stream, count);
  }

  bool is_new() const override { return is_new_; }

  void precompile(const Pass& pass, Library& library, Jobs& jobs) const override {
    is_new_ = false;
    kernels_.run(plan_of(kernels_.kernel, pass), {}, Queue(pass.device, library, &jobs));
  }

 private:
  mutable Kernels kernels_;
  mutable std::atomic<bool> is_new_ = true;
};

class IndexedExecutable final : public Executable {
 public:
  explicit IndexedExecutable(const Kernel& kernel) : kernel_(kernel) {}

  void run(const Pass& pass, Library& library) const override {
    const IndexedLaunch launch(kernel_, pass);
    const Queue queue(pass.device, library);
    const ContextScope scope(queue.device);
    std::shared_ptr<const Module> module;
    library.compute([&] { module = Module::of(launch.source, queue.device, 0, queue.stream); });
    module->launch(launch.blocks, kBlock, &launch.arguments, queue.stream);
  }

  void precompile(const Pass& pass, Library& library, Jobs& jobs) const override {
    jobs.emplace_back(
        [source = IndexedLaunch(kernel_, pass).source, queue = Queue(pass.device, library)] {
          const ContextScope scope(queue.device);
          Module::of(source, queue.device, 0, queue.stream);
        });
  }

 private:
  const Kernel& kernel_;
};

class Cuda final : public Backend {
 public:
  Traits traits(Device device) const override { return traits_of(machine_of(device)); }
  std::unique_ptr<Executable> compile(const Kernel& kernel) const override {
    if (kernel.is_indexed()) return std::make_unique<IndexedExecutable>(kernel);
    return std::make_unique<CudaExecutable>(kernel);
  }
};

}  // namespace

const Backend& backend() {
  static const Backend* const kBackend = new Cuda;
  return *kBackend;
}

Traits traits_of_h100() { return traits_of(kH100); }

std::string source(const Kernel& kernel, const Pass& pass) {
  if (kernel.is_indexed()) return IndexedLaunch(kernel, pass).source;
  const Signature signature(kernel);
  return kernel_source(
      kernel, Launch(signature, Layout(signature, plan_of(kernel, pass)), kH100).specialisation);
}

std::string source_of_batch(const Kernel& kernel, std::span<const Pass> passes) {
  const Batches batches(Signature(kernel), passes, kH100);
  return "// In " + std::to_string(batches.shared.size() + batches.alone.size()) + " launches\n" +
         (batches.shared.empty() ? source(kernel, passes[0])
                                 : kernel_source(kernel, batches.shared[0].launch.specialisation));
}

bool is_capturing(Device device, void* stream) {
  const ContextScope scope(device);
  return is_capturing(static_cast<CUstream>(stream));
}

void wait_for(Device device, void* stream) {
  const ContextScope scope(device);
  check(driver().synchronise(static_cast<CUstream>(stream)), "waiting for a stream");
}

std::string info() {
  std::ostringstream text;
  try {
    const int version = driver_version();
    text << "driver for CUDA " << version / 1000 << '.' << version % 1000 / 10;
    for (Device device = Device::cuda(); device.gpu < gpu_count(); ++device.gpu) {
      text << "\n  " << to_string(device) << ": " << gpu(device).name << ", sm_"
           << gpu(device).architecture << ", ";
      text << compiler_for(device).describe();
    }
  } catch (const DeviceError& error) {
    text << error.what();
  }
  return text.str();
}

}  // namespace lastbit::cuda
