#include "runtime/compiled.h"

#include <string>
#include <utility>

#include "runtime/cache.h"

namespace lastbit {
namespace {

constexpr std::size_t kMostKernels = 2048;
constexpr std::size_t kMostKeyBytes = 8 << 20;

}  // namespace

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
