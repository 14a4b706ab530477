#include "backends/cuda/module.h"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <set>

namespace lastbit::cuda {
namespace {

constexpr std::size_t kIdleKernels = 256;

struct Loaded {
  std::string source;
  std::shared_ptr<const Module> kernel;
};

// What one GPU holds.
struct ModuleCache {
  explicit ModuleCache(Device device)
      : compiler(gpu(device).architecture, driver_version() / 1000) {}

  // The kernel of that source, which becomes the most recent.
  std::shared_ptr<const Module> find(const std::string& source) {
    const auto found = std::ranges::find_if(
        kernels, [&](const Loaded& loaded) { return loaded.source == source; });
    if (found == kernels.end()) return nullptr;
    kernels.splice(kernels.begin(), kernels, found);
    return found->kernel;
  }

  // `lock` is released meanwhile.
  std::string compile(const std::string& source, std::unique_lock<std::mutex>& lock) {
    const auto entry = compiling.insert(source).first;
    const auto finish = [&] {
      lock.lock();
      compiling.erase(entry);
      compiled.notify_all();
    };
    lock.unlock();
    std::string code;
    try {
      code = compiler.compile(source, DiskCache::of_user());
    } catch (...) {
      finish();
      throw;
    }
    finish();
    return code;
  }

  Compiler compiler;
  std::mutex mutex;
  std::list<Loaded> kernels;
  std::set<std::string> compiling;  // sources, each in one thread
  std::condition_variable compiled;
};

ModuleCache& module_cache(Device device) {
  static std::mutex mutex;
  static auto* const kCaches = new std::map<int, ModuleCache>;
  const std::scoped_lock lock(mutex);
  return kCaches->try_emplace(device.gpu, device).first->second;
}

}  // namespace

const Compiler& compiler_for(Device device) { return module_cache(device).compiler; }

std::shared_ptr<const Module> Module::of(const std::string& source, Device device, int shared_bytes,
                                         CUstream stream) {
  ModuleCache& here = module_cache(device);
  std::unique_lock lock(here.mutex);
  here.compiled.wait(lock, [&] { return !here.compiling.contains(source); });
  if (auto kernel = here.find(source)) return kernel;
  const std::string code = here.compile(source, lock);

  const BesideCapture beside;
  // The driver's unloading waits for queued work, so it happens only here. Waiting beforehand with
  // cuCtxSynchronize would break any other thread's capture.
  if (!is_capturing(stream)) {
    std::size_t idle = 0;
    here.kernels.remove_if([&](const Loaded& loaded) {
      return loaded.kernel.use_count() == 1 && !loaded.kernel->captured_ && ++idle >= kIdleKernels;
    });
  }
  here.kernels.push_front({source, std::make_shared<const Module>(code, shared_bytes)});
  return here.kernels.front().kernel;
}

Module::Module(const std::string& code, int shared_bytes)
    : module_(nullptr, driver().unload_module), shared_bytes_(shared_bytes) {
  const Driver& api = driver();
  CUmodule module = nullptr;
  check(api.load_module(&module, code.data()), "load a kernel");
  module_.reset(module);
  check(api.function(&function_, module, "lastbit_kernel"), "find a kernel");
  if (shared_bytes == 0) return;
  check(api.set_attribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes),
        "reserve shared memory");
}

void Module::launch(u32 blocks, u32 threads, const void* parameter, CUstream stream,
                    u32 rows_of_blocks) const {
  if (is_capturing(stream)) captured_ = true;
  std::array parameters{const_cast<void*>(parameter)};
  check(driver().launch(function_, blocks, rows_of_blocks, 1, threads, 1, 1, shared_bytes_, stream,
                        parameters.data(), nullptr),
        "launch a kernel");
}

}  // namespace lastbit::cuda
