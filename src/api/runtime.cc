#include <sstream>

#include "backends/cuda/backend.h"
#include "lastbit/runtime.h"

namespace lastbit {

void wait_for(Device device, void* stream) {
  if (!device.is_cpu()) cuda::wait_for(device, stream);
}

bool is_capturing(Device device, void* stream) {
  return !device.is_cpu() && cuda::is_capturing(device, stream);
}

std::string info() {
  std::ostringstream text;
  text << "lastbit " << LASTBIT_VERSION << "\nCPU: " << target() << ", of";
  for (const std::string_view name : targets()) text << ' ' << name;
  text << "; threads: " << get_num_threads() << "\nGPU: " << cuda::info();
  return text.str();
}

}  // namespace lastbit
