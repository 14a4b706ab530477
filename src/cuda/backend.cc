#include "cuda/backend.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <future>
#include <mutex>
#include <sstream>
#include <vector>

#include "cuda/driver.h"
#include "cuda/half_tables.h"
#include "cuda/kernel.h"
#include "cuda/launch.h"
#include "cuda/sequels.h"
#include "cuda/source.h"

namespace lastbit::cuda {
namespace {

constexpr Machine kH100{.multiprocessors = 132, .shared_bytes = 227 << 10};
constexpr std::size_t kMostVariants = 32;  // that one Program keeps at hand
constexpr std::size_t kMostCompilers = 8;  // threads; each may take a few hundred MB
constexpr u64 kAlignedAddress = 256;

// Where one call's work goes.
struct Queue {
  Queue(Device gpu_device, Library& its_library, std::vector<std::function<void()>>* jobs = nullptr)
      : device(gpu_device),
        machine{gpu(device).multiprocessors, gpu(device).shared_bytes},
        library(its_library),
        stream(static_cast<CUstream>(library.stream(device))),
        rehearsed(jobs) {}

  char* scratch(DType dtype, i64 count) const {
    if (rehearsed != nullptr) return std::bit_cast<char*>(kAlignedAddress);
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
  std::vector<std::function<void()>>* rehearsed;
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
  Variant variant;
  std::shared_ptr<const Kernel> kernel;
  std::shared_ptr<const Kernel> uploader;
  std::vector<u16*> tables;
};

}  // namespace

struct Executable::Kernels {
  explicit Kernels(const Program& given) : program(given), signature(given) {}

  std::shared_ptr<const Prepared> find(const Variant& variant, Device device) {
    const std::scoped_lock lock(mutex);
    for (const auto& each : prepared) {
      if (each->device == device && each->variant == variant) return each;
    }
    return nullptr;
  }

  std::shared_ptr<const Prepared> prepare(const Launch& launch, const Queue& queue,
                                          bool with_tables) {
    const ContextScope scope(queue.device);
    auto made = std::make_shared<Prepared>();
    made->device = queue.device;
    made->variant = launch.variant;
    made->kernel = Kernel::of(kernel_source(program, launch.variant), queue.device,
                              launch.shared_bytes(), queue.stream);
    if (launch.variant.form.uploaded) {
      made->uploader = Kernel::of(kUploadSource, queue.device, 0, queue.stream);
    }
    for (const Node& node : signature.tables) {
      if (with_tables) made->tables.push_back(half_table(node, queue.device));
    }
    const std::scoped_lock lock(mutex);
    if (prepared.size() == kMostVariants) prepared.pop_back();
    prepared.insert(prepared.begin(), made);
    return made;
  }

  // The Program that finishes this one's work: it adds partial sums, or reads its own table.
  Kernels& sequel() {
    std::call_once(has_sequel, [&] {
      const bool adds = std::ranges::count(signature.slots, Role::sum, &Signature::Slot::role) != 0;
      made_sequel = std::make_unique<Kernels>(adds ? adding_program(signature)
                                                   : lookup_program(signature.slots[0].dtype));
    });
    return *made_sequel;
  }

  void submit(const Layout& layout, const Launch& launch, std::span<const u64> numbers,
              const Queue& queue, u16* own_table) {
    std::shared_ptr<const Prepared> found = find(launch.variant, queue.device);
    if (queue.rehearsed != nullptr) {
      if (found != nullptr) return;
      queue.rehearsed->emplace_back([=, this] { prepare(launch, queue, own_table == nullptr); });
      return;
    }
    if (found == nullptr) {
      queue.library.compute([&] { found = prepare(launch, queue, own_table == nullptr); });
    }
    const auto tables =
        own_table != nullptr ? std::span(&own_table, 1) : std::span<u16* const>(found->tables);
    found->launch(launch, launch.arguments(layout, numbers.first(signature.number_count), tables),
                  queue);
  }

  // `own_table` stands in for the Program's one table.
  void walk(const Plan& plan, std::span<const u64> numbers, const Queue& queue,
            u16* own_table = nullptr) {
    Layout layout(signature, plan);
    Launch launch(signature, layout, queue.machine);
    std::vector<View> partial_sums;
    if (launch.chunks > 1) {
      partial_sums = divert_sums(layout, launch.chunks, [&](DType dtype, i64 count) {
        return queue.scratch(dtype, count);
      });
      launch = Launch(signature, layout, queue.machine);  // the same grid, with the new strides
    }
    submit(layout, launch, numbers, queue, own_table);
    if (partial_sums.empty()) return;

    std::vector<const View*> views(partial_sums.size());
    std::ranges::transform(partial_sums, views.begin(), [](const View& view) { return &view; });
    sequel().walk(Plan(views[0]->shape, views, static_cast<int>(views.size() / 2), true, 1), {},
                  queue);
  }

  void run(const Plan& plan, std::span<const u64> numbers, const Queue& queue) {
    const ContextScope scope(queue.device);
    if (!signature.repays_own_table(plan.size())) return walk(plan, numbers, queue);
    auto* const table = reinterpret_cast<u16*>(queue.scratch(DType::int16, kTableSize));
    walk(table_plan(every_half(queue.device), table), numbers, queue);
    sequel().walk(plan, {}, queue, table);
  }

  const Program program;
  const Signature signature;
  std::mutex mutex;  // never held while compiling, nor while the library runs
  std::vector<std::shared_ptr<const Prepared>> prepared;
  std::atomic<bool> is_new = true;
  std::once_flag has_sequel;
  std::unique_ptr<Kernels> made_sequel;
};

Executable::Executable(const Program& program) : kernels_(std::make_unique<Kernels>(program)) {}

Executable::~Executable() = default;

void Executable::run(const Plan& plan, std::span<const u64> numbers, Device device,
                     Library& library) const {
  if (is_new()) {
    Rehearsal rehearsal(device, library);
    rehearsal.add(*this, plan);
    rehearsal.compile();
  }
  kernels_->run(plan, numbers, Queue(device, library));
}

bool Executable::is_new() const { return kernels_->is_new; }

void Rehearsal::add(const Executable& executable, const Plan& plan) {
  executable.kernels_->is_new = false;
  executable.kernels_->run(plan, {}, Queue(device_, library_, &jobs_));
}

void Rehearsal::compile() {
  if (jobs_.empty()) return;
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t k = next++; k < jobs_.size(); k = next++) jobs_[k]();
  };
  library_.compute([&] {
    std::vector<std::future<void>> helpers;
    while (helpers.size() + 1 < std::min(jobs_.size(), kMostCompilers)) {
      helpers.push_back(std::async(work));
    }
    work();
    for (auto& helper : helpers) helper.get();
  });
}

std::string source(const Program& program, const Plan& plan) {
  const Signature signature(program);
  return kernel_source(program, Launch(signature, Layout(signature, plan), kH100).variant);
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
