#include "backends/cpu/backend.h"
#include "backends/cuda/backend.h"

namespace lastbit {

const Backend& backend_of(Device device) {
  return device.is_cpu() ? cpu::backend() : cuda::backend();
}

}  // namespace lastbit
