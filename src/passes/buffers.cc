#include "passes/buffers.h"

#include <algorithm>
#include <map>
#include <utility>

namespace lastbit {

Buffers::Buffers(const Dataflow& flow, std::span<FusedPass> passes) : offsets(flow.locals.size()) {
  constexpr int kNone = Dataflow::kNone;
  constexpr i64 kAlignment = 256;
  std::vector<std::size_t> last_use(flow.locals.size());
  for (std::size_t k = 0; k < passes.size(); ++k) {
    for (const Dataflow::Memory& operand : passes[k].operands) {
      if (operand.local != kNone) last_use[operand.local] = k;
    }
  }

  std::vector<i64> sizes;  // of the buffers
  std::multimap<i64, int> unused;
  std::vector<int> buffer_of(flow.locals.size(), kNone);
  std::vector<bool> has_begun(flow.locals.size());
  // The smallest that is large enough, or else the largest, which grows.
  const auto take = [&](i64 size) {
    if (unused.empty()) {
      unused.emplace(0, sizes.size());
      sizes.push_back(0);
    }
    auto best = unused.lower_bound(size);
    const int buffer = unused.extract(best == unused.end() ? --best : best).mapped();
    sizes[buffer] = std::max(sizes[buffer], size);
    return buffer;
  };
  for (std::size_t k = 0; k < passes.size(); ++k) {
    std::vector<int> ending;
    for (const Dataflow::Memory& operand : passes[k].operands) {
      const int index = operand.local;
      if (index == kNone) continue;
      const Dataflow::Local& local = flow.locals[index];
      if (!has_begun[index] && local.written < local.view.size()) passes[k].zeroed.push_back(index);
      if (!has_begun[index] && local.result == kNone)
        buffer_of[index] =
            take((local.view.size() * size_of(local.view.dtype) / kAlignment + 1) * kAlignment);
      has_begun[index] = true;
      if (buffer_of[index] != kNone && last_use[index] == k) {
        last_use[index] = passes.size();
        ending.push_back(buffer_of[index]);
      }
    }
    for (const int buffer : ending) unused.emplace(sizes[buffer], buffer);
  }

  for (i64& size : sizes) size = std::exchange(bytes, bytes + size);  // now its offset
  for (std::size_t k = 0; k < offsets.size(); ++k)
    offsets[k] = buffer_of[k] == kNone ? 0 : sizes[buffer_of[k]];
}

}  // namespace lastbit
