// Where a kernel's batches (kernels/batches.h) lie. Together they take a few hundred kB, which is
// too much for the stack of some threads.
#pragma once

#include <cstddef>

namespace lastbit::cpu {

inline constexpr int kBatchSize = 512;

// A thread's spare blocks, listed by the number of float64 arrays that a block holds. The block
// that was given back last is taken first, and so is still in the cache.
struct BatchMemory {
  static constexpr int kMostArrays = 32;
  static constexpr std::size_t kArrayBytes = kBatchSize * sizeof(double);

  struct Block {
    Block* next;
  };

  static BatchMemory& of_this_thread();
  static Block* allocate(int arrays);

  BatchMemory() = default;
  BatchMemory(const BatchMemory&) = delete;
  BatchMemory& operator=(const BatchMemory&) = delete;
  ~BatchMemory();

  Block* spare[kMostArrays + 1] = {};
};

}  // namespace lastbit::cpu
