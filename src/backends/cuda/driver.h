// The CUDA driver, and the GPUs that it finds.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <string>

#include "backends/cuda/shared_library.h"
#include "lastbit/view.h"

namespace lastbit::cuda {

// The names are those of the library, where cuda.h's macros add a version.
struct Driver {
  Symbol find(const char* name) const { return {library, name}; }

  void* library;
  decltype(&cuInit) init = find("cuInit");
  decltype(&cuDriverGetVersion) version = find("cuDriverGetVersion");
  decltype(&cuGetErrorString) error_string = find("cuGetErrorString");
  decltype(&cuDeviceGetCount) device_count = find("cuDeviceGetCount");
  decltype(&cuDeviceGet) device = find("cuDeviceGet");
  decltype(&cuDeviceGetName) device_name = find("cuDeviceGetName");
  decltype(&cuDeviceGetAttribute) device_attribute = find("cuDeviceGetAttribute");
  decltype(&cuDevicePrimaryCtxRetain) primary_context = find("cuDevicePrimaryCtxRetain");
  decltype(&cuCtxGetCurrent) current_context = find("cuCtxGetCurrent");
  decltype(&cuCtxGetId) context_id = find("cuCtxGetId");
  decltype(&cuCtxPushCurrent) push_context = find("cuCtxPushCurrent_v2");
  decltype(&cuCtxPopCurrent) pop_context = find("cuCtxPopCurrent_v2");
  decltype(&cuModuleLoadData) load_module = find("cuModuleLoadData");
  decltype(&cuModuleUnload) unload_module = find("cuModuleUnload");
  decltype(&cuModuleGetFunction) function = find("cuModuleGetFunction");
  decltype(&cuFuncSetAttribute) set_attribute = find("cuFuncSetAttribute");
  decltype(&cuLaunchKernel) launch = find("cuLaunchKernel");
  decltype(&cuMemAlloc) allocate = find("cuMemAlloc_v2");
  decltype(&cuMemFree) free = find("cuMemFree_v2");
  decltype(&cuMemAllocAsync) allocate_async = find("cuMemAllocAsync");
  decltype(&cuMemFreeAsync) free_async = find("cuMemFreeAsync");
  decltype(&cuMemcpyHtoDAsync) copy_to_device = find("cuMemcpyHtoDAsync_v2");
  decltype(&cuMemsetD8Async) fill_bytes = find("cuMemsetD8Async");
  decltype(&cuStreamCreate) create_stream = find("cuStreamCreate");
  decltype(&cuStreamDestroy) destroy_stream = find("cuStreamDestroy_v2");
  decltype(&cuStreamSynchronize) synchronise = find("cuStreamSynchronize");
  decltype(&cuStreamIsCapturing) capture_status = find("cuStreamIsCapturing");
  decltype(&cuThreadExchangeStreamCaptureMode) exchange_capture_mode =
      find("cuThreadExchangeStreamCaptureMode");
};

// Loads and starts the driver at first use. Throws if it is missing, and in a forked child.
const Driver& driver();

// As cuda.h counts: 13000 is CUDA 13.0.
int driver_version();

// Throws std::bad_alloc or a DeviceError, which says that `action` failed.
void check(CUresult result, const char* action);

struct Gpu {
  std::string name;
  int architecture = 0;  // 90 is compute capability 9.0
  int multiprocessors = 0;
  int shared_bytes = 0;  // the most that a block may have
  bool has_clusters = false;
};

int gpu_count();
const Gpu& gpu(Device device);

// Makes a GPU's primary context current, until the caller's is put back. Throws if that context was
// reset since the first use, which destroyed the kernels and tables in it.
class ContextScope {
 public:
  explicit ContextScope(Device device);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  const Driver& api_;
  bool pushed_ = false;
};

// Lets this thread load, allocate and wait while some stream is being captured into a graph.
class BesideCapture {
 public:
  BesideCapture() { api_.exchange_capture_mode(&mode_); }
  BesideCapture(const BesideCapture&) = delete;
  BesideCapture& operator=(const BesideCapture&) = delete;
  ~BesideCapture() { api_.exchange_capture_mode(&mode_); }

 private:
  const Driver& api_ = driver();
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

bool is_capturing(CUstream stream);

}  // namespace lastbit::cuda
