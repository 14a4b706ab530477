#include "api/compiled.h"

#include <string>
#include <utility>

#include "api/cache.h"

namespace lastbit {
namespace {

constexpr std::size_t kMostPrograms = 2048;
constexpr std::size_t kMostKeyBytes = 8 << 20;

}  // namespace

Compiled::Compiled(Program program)
    : program_(std::move(program)), is_index_(program_.input_count()) {
  for (const Node& node : program_.nodes) {
    if (node.kind == Kind::index) is_index_[node.slot] = true;
  }
}

Compiled::~Compiled() {
  delete cpu_.load();
  delete cuda_.load();
}

std::shared_ptr<const Compiled> compile(const Program& program) {
  auto& cache = Cache<Compiled, kMostPrograms, kMostKeyBytes>::instance();
  std::string key = program.serialise();
  if (auto known = cache.find(key)) return known;
  const std::size_t bytes = key.size();
  return cache.add(std::move(key), std::make_shared<const Compiled>(program), bytes);
}

}  // namespace lastbit
