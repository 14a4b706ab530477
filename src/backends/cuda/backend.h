// The CUDA back end. The driver and NVRTC are loaded at first use, so one build serves machines
// with and without a GPU. Every function leaves the caller's device and context as they were.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "runtime/backend.h"

namespace lastbit::cuda {

// It queues work on the library's stream, and compiles a kernel when a Plan first needs it.
const Backend& backend();

// These three need no GPU.
Traits traits_of_h100();
std::string source(const Kernel& kernel, const Pass& pass);
// Of the first launch, after a comment that counts them.
std::string source_of_batch(const Kernel& kernel, std::span<const Pass> passes);

// Device memory, allocated and freed in the order of `stream`.
std::shared_ptr<void> allocate(Device device, std::size_t bytes, void* stream);

// Whether work on `stream` goes into a graph.
bool is_capturing(Device device, void* stream);

void wait_for(Device device, void* stream);

// The GPUs, the driver and NVRTC, or what is missing and how to install it.
std::string info();

}  // namespace lastbit::cuda
