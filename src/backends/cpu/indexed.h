// Runs a gather or a scatter.
#pragma once

#include "runtime/backend.h"

namespace lastbit::cpu {

class IndexedExecutable final : public Executable {
 public:
  explicit IndexedExecutable(const lastbit::Kernel& kernel) : kernel_(kernel) {}

  // Throws an IndexError that names a position out of range, which is never followed.
  void run(const Pass& pass, Library& library) const override;

 private:
  const lastbit::Kernel& kernel_;
};

}  // namespace lastbit::cpu
