// A Kernel, ready for each kind of device that has asked for it.
#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "runtime/backend.h"

namespace lastbit {

class Compiled {
 public:
  explicit Compiled(Kernel kernel);
  Compiled(const Compiled&) = delete;
  Compiled& operator=(const Compiled&) = delete;
  ~Compiled();

  const Kernel& kernel() const { return kernel_; }
  const Executable& on(Device device) const {
    std::atomic<const Executable*>& slot = executables_[device.is_cpu() ? 0 : 1];
    const Executable* known = slot.load(std::memory_order_acquire);
    if (known != nullptr) return *known;
    // Racing threads each build one, and the first is kept.
    std::unique_ptr<const Executable> fresh = backend_of(device).compile(kernel_);
    return slot.compare_exchange_strong(known, fresh.get()) ? *fresh.release() : *known;
  }

 private:
  Kernel kernel_;
  mutable std::array<std::atomic<const Executable*>, 2> executables_{};
};

// From a cache of the most recently used Kernels, bounded in count and in nodes.
std::shared_ptr<const Compiled> compile(Kernel kernel);

}  // namespace lastbit
