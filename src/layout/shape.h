// Broadcasting, and the order of dimensions in memory.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "lastbit/view.h"

namespace lastbit {

// Widens `shape` to hold `other` too; false if they do not broadcast.
bool broadcast_into(Dims& shape, const Dims& other);
bool broadcasts_to(const Dims& from, const Dims& to);

// The number of elements. Refuses a negative extent, and more elements than 2^63 bytes hold.
i64 checked_size(std::string_view function, std::string_view argument, const Dims& shape);

// Counts a negative axis from the end, and refuses one out of range or among those `seen`.
int checked_axis(std::string_view function, i64 axis, int rank, u64& seen);

// The stride of a view along an axis of the `rank` dimensions that it is broadcast to.
inline i64 broadcast_stride(const View& view, int rank, int axis) {
  const int own = axis - (rank - view.rank());
  return own < 0 || view.shape[own] == 1 ? 0 : view.strides[own];
}

// The distance between neighbours in row-major order, if it is the same throughout; `alone` for one
// element. Products are unsigned: a shape that overflows is refused later, by name.
inline std::optional<i64> row_major_step(const View& view, i64 alone) {
  i64 step = alone;
  u64 count = 1;
  for (int axis = view.rank(); axis-- > 0; count *= view.shape[axis]) {
    if (view.shape[axis] == 1) continue;
    if (count == 1) step = view.strides[axis];
    if (view.strides[axis] != static_cast<i64>(count * step)) return std::nullopt;
  }
  return step;
}

// Sorts axes, given innermost first, by their strides. Between two axes, the first view that moves
// along both decides, counting round from views[first].
void sort_axes(Dims& axes, int rank, std::span<const View* const> views, int first = 0);

// Dense strides in the dimension order of `like`.
Dims dense_strides(const Dims& shape, int element_size, std::span<const View* const> like);

}  // namespace lastbit
