#include "layout/plan.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "layout/shape.h"

namespace lastbit {

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): inline_storage_ is raw memory
Plan::Plan(const Dims& shape, std::span<const View* const> views, int input_count,
           const RowAxes& rows)
    : input_count_(input_count) {
  operands_.resize(views.size());
  strides_.reserve(views.size() * (shape.size() + 2));
  for (std::size_t k = 0; k < views.size(); ++k) {
    operands_[k] = {static_cast<char*>(views[k]->data), size_of(views[k]->dtype)};
  }
  Dims axes;
  for (int axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1) axes.push_back(axis);
    size_ *= shape[axis];
  }

  if (rows.axes == 0) {
    sort_axes(axes, shape.size(), views, input_count);
    append_group(shape, views, axes, Direction::of_first_output);
    if (rank() == 1) {
      append_unit();
    } else {
      bring_tile_dimension_second();
    }
    return;
  }

  Dims by_memory = axes;
  sort_axes(by_memory, shape.size(), views);
  const auto is_along = [&](i64 axis) { return (rows.axes >> axis & 1) != 0; };
  Dims along;
  Dims kept;
  for (int k = 0; k < axes.size(); ++k) {
    if (const i64 axis = rows.has_any_order ? by_memory[k] : axes[k]; is_along(axis))
      along.push_back(axis);
    if (!is_along(by_memory[k])) kept.push_back(by_memory[k]);
  }
  rows_lie_across_ = !kept.empty() && kept[0] == by_memory[0];
  append_group(shape, views, along, rows.is_reversed ? Direction::backward : Direction::forward);
  row_rank_ = rank();
  append_group(shape, views, kept, Direction::forward);
}

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): inline_storage_ is raw memory
Plan::Plan(const Plan& other, int dim, int place)
    : operands_(other.operands_, &storage_),
      strides_(other.strides_, &storage_),
      extents_(other.extents_),
      size_(other.size_),
      input_count_(other.input_count_) {
  bring(dim, place);
}

// Appends at least one dimension, merging an axis into the last where every operand allows it.
void Plan::append_group(const Dims& shape, std::span<const View* const> views, const Dims& axes,
                        Direction direction) {
  const int first = rank();
  const auto count = static_cast<int>(views.size());
  for (const i64 given : axes) {
    const auto axis = static_cast<int>(given);
    const bool reverse = direction == Direction::of_first_output
                             ? broadcast_stride(*views[input_count_], shape.size(), axis) < 0
                             : direction == Direction::backward;
    const int last = rank() - 1;
    bool merges = last >= first;
    for (int k = 0; k < count; ++k) {
      i64 step = broadcast_stride(*views[k], shape.size(), axis);
      if (reverse) {
        operands_[k].data = advanced(operands_[k].data, step * (shape[axis] - 1));
        step = -step;
      }
      strides_.push_back(step);
      merges = merges && step == stride(k, last) * extents_[last];
    }
    if (merges) {
      extents_[last] *= shape[axis];
      strides_.resize(strides_.size() - count);
    } else {
      extents_.push_back(shape[axis]);
    }
  }
  if (rank() == first) append_unit();
}

void Plan::append_unit() {
  extents_.push_back(1);
  for (std::size_t k = 0; k < operands_.size(); ++k) strides_.push_back(0);
}

// The first operand that is closest along an outer dimension has that one moved to second place.
void Plan::bring_tile_dimension_second() {
  const auto count = static_cast<int>(operands_.size());
  for (int k = 0; k < count && !transposed_; ++k) {
    int closest = 0;
    for (int dim = 1; dim < rank(); ++dim) {
      const i64 step = std::abs(stride(k, dim));
      if (step != 0 && step < std::abs(stride(k, closest))) closest = dim;
    }
    if (closest == 0) continue;
    transposed_ = true;
    bring(closest, 1);
  }
}

void Plan::bring(int dim, int place) {
  const auto row = [&](int k) { return strides_.begin() + k * std::ssize(operands_); };
  std::rotate(extents_.begin() + place, extents_.begin() + dim, extents_.begin() + dim + 1);
  std::rotate(row(place), row(dim), row(dim + 1));
}

void Plan::seek(i64 first, char** addresses) const {
  const auto count = static_cast<int>(operands_.size());
  for (int k = 0; k < count; ++k) addresses[k] = operands_[k].data;
  for (int dim = 0; first != 0; ++dim) {
    const i64 outer = first < extent(dim) ? 0 : first / extent(dim);
    const i64 index = first - outer * extent(dim);
    for (int k = 0; k < count; ++k) addresses[k] = advanced(addresses[k], index * stride(k, dim));
    first = outer;
  }
}

bool Plan::is_transposed(int operand) const {
  return stride(operand, 1) != 0 && std::abs(stride(operand, 1)) < std::abs(stride(operand, 0));
}

i64 Plan::terms() const {
  i64 count = 1;
  for (int dim = 0; dim < row_rank_; ++dim) count *= extents_[dim];
  return count;
}

}  // namespace lastbit
