#include "extents.h"

#include <algorithm>

namespace lastbit::python {

Extent Extent::of(const View& view, i64 element_size) {
  Extent extent{reinterpret_cast<i64>(view.data), reinterpret_cast<i64>(view.data) + element_size};
  for (int k = 0; k < view.rank(); ++k) {
    if (view.shape[k] == 0) return {};
    (view.strides[k] < 0 ? extent.first : extent.end) += (view.shape[k] - 1) * view.strides[k];
  }
  return extent;
}

Extent Extent::of(nb::handle array, const Adapter& adapter) {
  View view;
  if (is_any_ndarray(array)) {
    const i64 element_size = read_layout(array, view);
    return of(view, element_size);
  }
  if (adapter.has_labels) {
    Extent all;
    for (const nb::handle part : invoke(adapter.self.attr("memory"), array)) {
      const Extent own = of(part, adapter);
      if (!all.is_known()) all = own;
      if (own.is_known()) all = {std::min(all.first, own.first), std::max(all.end, own.end)};
    }
    return all;
  }
  std::vector<nb::object> kept;
  // Asking a DLPack producer may make its stream wait.
  if (adapter.adopt || !read_array(array, adapter, view, kept)) return {};
  return of(view, size_of(view.dtype));
}

}  // namespace lastbit::python
