#include "passes/memory_versions.h"

namespace lastbit {

bool is_same_view(const View& a, const View& b) {
  return a.data == b.data && a.dtype == b.dtype && a.shape == b.shape && same_elements(a, b);
}

std::optional<std::size_t> MemoryVersions::store_to(const View& view) {
  std::optional<std::size_t> same;
  bool overlaps = false;
  stores_.any(view, [&](std::size_t k) {
    const Dataflow::Task& task = flow_.tasks[k];
    if (task.is_dropped) return false;
    if (is_same_view(task.target.view, view)) same = k;
    overlaps = overlaps || (!same && may_overlap(task.target.view, view));
    return same.has_value();
  });
  if (overlaps && !same) {
    stores_.clear();
    loads_.clear();
    ++flow_.last_version;
  }
  return same;
}

std::optional<NodeId> MemoryVersions::value_of(const View& view) {
  if (const auto task = store_to(view)) return flow_.tasks[*task].value;
  for (auto [load, end] = loads_.equal_range(view.data); load != end; ++load) {
    if (is_same_view(flow_.leaves[flow_.nodes[load->second].slot].view, view)) return load->second;
  }
  return std::nullopt;
}

void MemoryVersions::overwrite(const View& view) {
  if (const auto task = store_to(view)) flow_.tasks[*task].is_dropped = true;
}

}  // namespace lastbit
