#include "lastbit/view.h"

#include <algorithm>

#include "layout/shape.h"

namespace lastbit {

std::string to_string(const Dims& dims) {
  std::string text = "(";
  for (int k = 0; k < dims.size(); ++k) text += (k == 0 ? "" : ", ") + std::to_string(dims[k]);
  return text + (dims.size() == 1 ? ",)" : ")");
}

std::string to_string(Device device) {
  return device.is_cpu() ? "cpu" : "cuda:" + std::to_string(device.gpu);
}

// Products are unsigned: a shape that overflows is refused later, by name.
Dims row_major_strides(const Dims& shape, int element_size) {
  Dims strides = shape;
  u64 stride = element_size;
  for (int k = shape.size(); k-- > 0;) {
    strides[k] = static_cast<i64>(stride);
    stride *= std::max<i64>(shape[k], 1);
  }
  return strides;
}

bool View::is_row_major() const {
  return row_major_step(*this, size_of(dtype)) == size_of(dtype) || size() == 0;
}

// From the innermost axis on, new axes use up runs of evenly spaced elements. One that would reach
// past the end of a run cannot be a stride.
std::optional<View> View::reshaped(const Dims& extents) const {
  View moved = *this;
  moved.shape = extents;
  moved.strides = row_major_strides(extents, size_of(dtype));
  if (size() == 0) return moved;
  int old = rank();
  i64 run = 1;
  i64 step = 0;
  for (int axis = extents.size(); axis-- > 0;) {
    if (extents[axis] == 1) continue;
    while (run % extents[axis] != 0) {
      if (shape[--old] == 1) continue;
      if (run == 1) step = strides[old];
      if (strides[old] != step * run) return std::nullopt;
      run *= shape[old];
    }
    moved.strides[axis] = step;
    step *= extents[axis];
    run /= extents[axis];
  }
  return moved;
}

}  // namespace lastbit
