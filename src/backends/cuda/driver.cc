#include "backends/cuda/driver.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <bit>
#include <new>
#include <vector>

#include "backends/cuda/backend.h"

namespace lastbit::cuda {
namespace {

constexpr int kOldestDriver = 12000;
constexpr const char* kForked =
    "CUDA cannot be used in a process that was forked after its parent used CUDA: start workers "
    "with the 'spawn' or 'forkserver' method";

std::atomic<bool> forked = false;

void check(const Driver& api, CUresult result, const char* action) {
  if (result == CUDA_SUCCESS) return;
  if (result == CUDA_ERROR_OUT_OF_MEMORY) throw std::bad_alloc();
  // After cuInit, which every call here follows, this is how the driver reports a fork.
  if (result == CUDA_ERROR_NOT_INITIALIZED) throw DeviceError(kForked);
  const char* reason = nullptr;
  api.error_string(result, &reason);
  throw DeviceError(std::string("CUDA could not ") + action + ": " +
                    (reason != nullptr ? reason : "unknown error") + " (error " +
                    std::to_string(result) + ")");
}

int version_of(const Driver& api) {
  int version = 0;
  check(api, api.version(&version), "tell its version");
  return version;
}

Driver start_driver() {
  const std::string remedy = ": install NVIDIA's driver 525 or later, for CUDA 12 or 13";
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw DeviceError("libcuda.so.1 was not found" + remedy);
  const Driver api{library};
  int version = 0;  // a stub fails to tell it
  if (api.version(&version) == CUDA_SUCCESS && version < kOldestDriver)
    throw DeviceError("the GPU's driver is too old" + remedy);
  const CUresult started = api.init(0);
  if (started == CUDA_ERROR_STUB_LIBRARY) throw DeviceError("libcuda.so.1 is only a stub" + remedy);
  if (started == CUDA_ERROR_SYSTEM_DRIVER_MISMATCH ||
      started == CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE) {
    throw DeviceError("libcuda.so.1 does not match the kernel's NVIDIA module" + remedy +
                      ", and reboot");
  }
  check(api, started, "start");
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
  return api;
}

struct Slot {
  Gpu gpu;
  CUdevice handle = 0;
  std::atomic<CUcontext> context = nullptr;        // made at first use: it takes memory on the GPU
  std::atomic<unsigned long long> context_id = 0;  // NOLINT(google-runtime-int): the driver's type
};

std::vector<Slot> find_gpus() {
  const Driver& api = driver();
  int count = 0;
  check(api, api.device_count(&count), "count the GPUs");
  std::vector<Slot> slots(count);
  for (int k = 0; k < count; ++k) {
    CUdevice& handle = slots[k].handle;
    check(api, api.device(&handle, k), "find a GPU");
    const auto attribute = [&](CUdevice_attribute which) {
      int value = 0;
      check(api, api.device_attribute(&value, which, handle), "describe a GPU");
      return value;
    };
    std::array<char, 256> name{};
    check(api, api.device_name(name.data(), name.size(), handle), "name a GPU");
    slots[k].gpu = {name.data(),
                    10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                        attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
                    attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                    attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
                    attribute(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH) != 0};
  }
  return slots;
}

// Never destroyed, like all of the back end's state: calls may be in flight at exit.
std::vector<Slot>& slots() {
  driver();
  static auto* const kSlots = new std::vector<Slot>(find_gpus());
  return *kSlots;
}

Slot& slot_of(Device device) {
  std::vector<Slot>& all = slots();
  if (device.gpu < 0 || device.gpu >= std::ssize(all)) {
    throw DeviceError("there is no device " + to_string(device) + ": the driver sees " +
                      std::to_string(all.size()) + " GPUs");
  }
  return all[device.gpu];
}

}  // namespace

const Driver& driver() {
  if (forked) throw DeviceError(kForked);
  static const Driver kDriver = start_driver();
  return kDriver;
}

int driver_version() { return version_of(driver()); }

void check(CUresult result, const char* action) { check(driver(), result, action); }

int gpu_count() { return static_cast<int>(slots().size()); }

const Gpu& gpu(Device device) { return slot_of(device).gpu; }

ContextScope::ContextScope(Device device) : api_(driver()) {
  Slot& slot = slot_of(device);
  CUcontext primary = slot.context;
  decltype(slot.context_id)::value_type id = 0;
  if (primary == nullptr) {
    check(api_.primary_context(&primary, slot.handle), "open the GPU");
    check(api_.context_id(primary, &id), "open the GPU");
    slot.context_id = id;
    slot.context = primary;
  }
  const CUresult found = api_.context_id(primary, &id);
  if (found != CUDA_ERROR_CONTEXT_IS_DESTROYED) check(found, "use the GPU");
  if (found != CUDA_SUCCESS || id != slot.context_id) {
    throw DeviceError(to_string(device) + " was reset after lastbit used it: start a new process");
  }
  CUcontext current = nullptr;
  check(api_.current_context(&current), "read the current context");
  if (current == primary) return;
  check(api_.push_context(primary), "select the GPU");
  pushed_ = true;
}

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  if (pushed_) api_.pop_context(&popped);
}

bool is_capturing(CUstream stream) {
  if (stream == nullptr || stream == CU_STREAM_LEGACY) return false;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  check(driver().capture_status(stream, &status), "use the stream");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

std::shared_ptr<void> allocate(Device device, std::size_t bytes, void* stream) {
  const ContextScope scope(device);
  if (bytes == 0) return nullptr;
  auto* const order = static_cast<CUstream>(stream);
  CUdeviceptr address = 0;
  check(driver().allocate_async(&address, bytes, order), "allocate memory");
  const auto release = [=](void*) {
    try {
      const ContextScope inside(device);
      driver().free_async(address, order);
    } catch (const std::exception&) {
      return;  // after a fork or at exit, the memory is not this process's to free
    }
  };
  return {std::bit_cast<void*>(address), release};
}

}  // namespace lastbit::cuda
