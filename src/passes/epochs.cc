#include "passes/epochs.h"

#include <algorithm>

#include "layout/overlap.h"

namespace lastbit {

bool is_same_view(const View& a, const View& b) {
  return a.data == b.data && a.dtype == b.dtype && a.shape == b.shape && same_elements(a, b);
}

std::optional<std::size_t> Epochs::store_to(const View& view) {
  for (const std::size_t task : stores_) {
    if (is_same_view(flow_.tasks[task].target.view, view)) return task;
  }
  if (std::ranges::any_of(stores_, [&](std::size_t task) {
        return may_overlap(flow_.tasks[task].target.view, view);
      })) {
    stores_.clear();
    loads_.clear();
    ++flow_.last_epoch;
  }
  return std::nullopt;
}

std::optional<NodeId> Epochs::value_of(const View& view) {
  if (const auto task = store_to(view)) return flow_.tasks[*task].value;
  for (const NodeId leaf : loads_) {
    if (is_same_view(flow_.leaves[flow_.nodes[leaf].slot].view, view)) return leaf;
  }
  return std::nullopt;
}

void Epochs::overwrite(const View& view) {
  const auto dropped = store_to(view);
  if (!dropped) return;
  flow_.tasks.erase(flow_.tasks.begin() + static_cast<std::ptrdiff_t>(*dropped));
  std::erase(stores_, *dropped);
  for (std::size_t& task : stores_) task -= task > *dropped ? 1 : 0;
}

}  // namespace lastbit
