#include "backends/cpu/batch_memory.h"

#include <new>
#include <utility>

namespace lastbit::cpu {
namespace {

constexpr std::align_val_t kAlignment{64};

}  // namespace

BatchMemory& BatchMemory::of_this_thread() {
  thread_local BatchMemory memory;
  return memory;
}

BatchMemory::Block* BatchMemory::allocate(int arrays) {
  return new (operator new(arrays * kArrayBytes, kAlignment)) Block{nullptr};
}

BatchMemory::~BatchMemory() {
  for (Block*& first : spare) {
    while (first != nullptr) operator delete(std::exchange(first, first->next), kAlignment);
  }
}

}  // namespace lastbit::cpu
