// Kernels loaded on a GPU, one for each distinct source. All of this needs that GPU's context.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "backends/cuda/compiler.h"
#include "backends/cuda/driver.h"

namespace lastbit::cuda {

const Compiler& compiler_for(Device device);

class Module {
 public:
  // The source's function `lastbit_kernel`: from memory, from the disk, or compiled. Kernels that
  // are no longer held anywhere stay loaded until there are too many.
  static std::shared_ptr<const Module> of(const std::string& source, Device device,
                                          int shared_bytes, CUstream stream);

  Module(const std::string& code, int shared_bytes);

  // `parameter` is the bytes of the function's only one.
  void launch(u32 blocks, u32 threads, const void* parameter, CUstream stream,
              u32 rows_of_blocks = 1) const;

 private:
  std::unique_ptr<CUmod_st, decltype(&cuModuleUnload)> module_;
  CUfunction function_ = nullptr;
  int shared_bytes_;
  mutable std::atomic<bool> captured_ = false;  // a graph may launch it at any later time
};

}  // namespace lastbit::cuda
