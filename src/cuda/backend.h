// The CUDA back end. The driver and NVRTC are loaded at first use, so one build serves machines
// with and without a GPU. Every function leaves the caller's device and context as they were.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lastbit/library.h"
#include "layout/plan.h"
#include "program/program.h"

namespace lastbit::cuda {

// A Program's kernels, each compiled when a Plan first needs it. Safe from many threads.
class Executable {
 public:
  explicit Executable(const Program& program);
  ~Executable();

  // Queues the work on the library's stream.
  void run(const Plan& plan, std::span<const u64> numbers, Device device, Library& library) const;

  // Whether it has been neither run nor rehearsed.
  bool is_new() const;

 private:
  friend class Rehearsal;
  struct Kernels;
  std::unique_ptr<Kernels> kernels_;
};

// Finds the kernels that some runs are about to need, and compiles them side by side.
class Rehearsal {
 public:
  Rehearsal(Device device, Library& library) : device_(device), library_(library) {}

  void add(const Executable& executable, const Plan& plan);
  void compile();

 private:
  Device device_;
  Library& library_;
  std::vector<std::function<void()>> jobs_;
};

// The source of the kernel that `run` would use on an H100. Needs no GPU.
std::string source(const Program& program, const Plan& plan);

// Device memory, allocated and freed in the order of `stream`.
std::shared_ptr<void> allocate(Device device, std::size_t bytes, void* stream);

// Whether work on `stream` goes into a graph.
bool is_capturing(Device device, void* stream);

void wait_for(Device device, void* stream);

// The GPUs, the driver and NVRTC, or what is missing and how to install it.
std::string info();

}  // namespace lastbit::cuda
