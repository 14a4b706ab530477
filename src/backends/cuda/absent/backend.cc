// Takes the CUDA back end's place in a build without it.
#include "backends/cuda/backend.h"

#include "lastbit/error.h"

namespace lastbit::cuda {
namespace {

[[noreturn]] void refuse() { throw DeviceError(info()); }

}  // namespace

std::string info() { return "lastbit was built without CUDA; build it with -DLASTBIT_CUDA=ON"; }

const Backend& backend() { refuse(); }
Traits traits_of_h100() { refuse(); }
std::string source(const Kernel& /*kernel*/, const Pass& /*pass*/) { refuse(); }
std::string source_of_batch(const Kernel& /*kernel*/, std::span<const Pass> /*passes*/) {
  refuse();
}
std::shared_ptr<void> allocate(Device /*device*/, std::size_t /*bytes*/, void* /*stream*/) {
  refuse();
}
bool is_capturing(Device /*device*/, void* /*stream*/) { refuse(); }
void wait_for(Device /*device*/, void* /*stream*/) { refuse(); }

}  // namespace lastbit::cuda
