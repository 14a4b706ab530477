#include "layout/shape.h"

#include <algorithm>
#include <cstdlib>

#include "refuse.h"

namespace lastbit {

bool broadcast_into(Dims& shape, const Dims& other) {
  if (const int added = other.size() - shape.size(); added > 0) {
    for (int k = 0; k < added; ++k) shape.push_back(1);
    if (shape.size() > added) std::rotate(shape.begin(), shape.end() - added, shape.end());
  }
  i64* extent = shape.end() - other.size();
  for (const i64 given : other) {
    if (*extent == 1) *extent = given;
    if (given != 1 && given != *extent) return false;
    ++extent;
  }
  return true;
}

bool broadcasts_to(const Dims& from, const Dims& to) {
  return from.size() <= to.size() &&
         std::equal(from.begin(), from.end(), to.end() - from.size(),
                    [](i64 given, i64 wanted) { return given == 1 || given == wanted; });
}

i64 checked_size(std::string_view function, std::string_view argument, const Dims& shape) {
  i64 bytes = 8;
  bool empty = false;
  for (const i64 extent : shape) {
    empty |= extent == 0;
    if (extent < 0 || __builtin_mul_overflow(bytes, std::max<i64>(extent, 1), &bytes)) {
      refuse<ValueError>(
          function, argument, " has shape ", to_string(shape),
          extent < 0 ? ", with a negative extent" : ", whose size overflows 64 bits");
    }
  }
  return empty ? 0 : bytes / 8;
}

int checked_axis(std::string_view function, i64 axis, int rank, u64& seen) {
  if (axis < -rank || axis >= rank)
    refuse<ValueError>(function, "axis ", axis, " is out of range for ", rank, " dimensions");
  const auto counted = static_cast<int>(axis < 0 ? axis + rank : axis);
  if ((seen >> counted & 1) != 0) refuse<ValueError>(function, "axis ", axis, " is given twice");
  seen |= u64{1} << counted;
  return counted;
}

void sort_axes(Dims& axes, int rank, std::span<const View* const> views, int first) {
  // Negative if a lies inside b, and 0 if no view can tell.
  const auto compare = [&](i64 a, i64 b) -> i64 {
    for (std::size_t k = 0; k < views.size(); ++k) {
      const View& view = *views[(first + k) % views.size()];
      const i64 along_a = std::abs(broadcast_stride(view, rank, static_cast<int>(a)));
      const i64 along_b = std::abs(broadcast_stride(view, rank, static_cast<int>(b)));
      if (along_a != 0 && along_b != 0 && along_a != along_b) return along_a - along_b;
    }
    return 0;
  };
  // An insertion sort, since the order is partial: an axis passes those it cannot be compared with.
  for (int k = 1; k < axes.size(); ++k) {
    int place = k;
    for (int earlier = k; earlier-- > 0;) {
      const i64 order = compare(axes[k], axes[earlier]);
      if (order > 0) break;
      if (order < 0) place = earlier;
    }
    std::rotate(axes.begin() + place, axes.begin() + k, axes.begin() + k + 1);
  }
}

Dims dense_strides(const Dims& shape, int element_size, std::span<const View* const> like) {
  Dims axes;
  for (int k = shape.size(); k-- > 0;) axes.push_back(k);
  sort_axes(axes, shape.size(), like);
  Dims strides = shape;
  i64 stride = element_size;
  for (const i64 axis : axes) {
    strides[static_cast<int>(axis)] = stride;
    stride *= std::max<i64>(shape[static_cast<int>(axis)], 1);
  }
  return strides;
}

}  // namespace lastbit
