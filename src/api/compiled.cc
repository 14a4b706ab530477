#include "api/compiled.h"

#include <string>
#include <utility>

#include "api/cache.h"
#include "cpu/backend.h"
#include "cuda/backend.h"

namespace lastbit {
namespace {

constexpr std::size_t kMostKernels = 2048;
constexpr std::size_t kMostKeyBytes = 8 << 20;

}  // namespace

const Backend& backend_of(Device device) {
  return device.is_cpu() ? cpu::backend() : cuda::backend();
}

Compiled::Compiled(Kernel kernel) : kernel_(std::move(kernel)) { kernel_.verify(); }

Compiled::~Compiled() {
  for (const auto& executable : executables_) delete executable.load();
}

std::shared_ptr<const Compiled> compile(Kernel kernel) {
  auto& cache = Cache<Compiled, kMostKernels, kMostKeyBytes>::instance();
  std::string key = kernel.serialise();
  if (auto known = cache.find(key)) return known;
  const std::size_t bytes = key.size();
  return cache.add(std::move(key), std::make_shared<const Compiled>(std::move(kernel)), bytes);
}

}  // namespace lastbit
