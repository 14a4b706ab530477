#include "lastbit/shapes.h"

#include <algorithm>

#include "lastbit/functions.h"
#include "layout/shape.h"
#include "refuse.h"

namespace lastbit {
namespace {

// x with that entry as the index of one of `rank` axes.
Expr indexed(std::string_view function, const Expr& x, i64 axis, int rank, const Index& entry) {
  u64 seen = 0;
  std::vector<Index> indices(checked_axis(function, axis, rank, seen), Slice{});
  indices.push_back(entry);
  return x.recording->slice(x, indices);
}

// Unlike a view, it leaves a computed x open to in-place steps.
Expr copy_with_axis(std::string_view function, const Expr& x, i64 axis) {
  Dims shape = {1};
  for (const i64 extent : x.shape()) shape.push_back(extent);
  const Expr lifted = broadcast_to(x, shape);
  u64 seen = 0;
  std::rotate(shape.begin(), shape.begin() + 1,
              shape.begin() + 1 + checked_axis(function, axis, shape.size(), seen));
  return reshape(lifted, shape);
}

}  // namespace

Expr squeeze(const Expr& x, i64 axis) {
  const Expr part = indexed("squeeze", x, axis, x.shape().size(), i64{0});
  if (x.shape()[static_cast<int>(axis < 0 ? axis + x.shape().size() : axis)] != 1)
    refuse<ValueError>("squeeze", "axis ", axis, " of shape ", to_string(x.shape()), " is not 1");
  return part;
}

Expr expand_dims(const Expr& x, i64 axis) {
  return indexed("expand_dims", x, axis, x.shape().size() + 1, NewAxis{});
}

std::vector<Expr> split(const Expr& x, const Dims& extents, i64 axis) {
  u64 seen = 0;
  const int rank = x.shape().size();
  const i64 whole = x.shape()[checked_axis("split", axis, rank, seen)];
  std::vector<Expr> parts;
  i64 start = 0;
  for (const i64 extent : extents) {
    if (extent < 0 || extent > whole - start) break;
    parts.push_back(indexed("split", x, axis, rank, Slice{start, start + extent}));
    start += extent;
  }
  if (start != whole || std::ssize(parts) != extents.size())
    refuse<ValueError>("split", "extents ", to_string(extents), " do not add up to ", whole);
  return parts;
}

Expr concat(const std::vector<Expr>& parts, i64 axis) {
  if (parts.empty()) refuse<ValueError>("concat", "there is no array");
  return parts[0].recording->concat(parts, axis);
}

Expr stack(const std::vector<Expr>& parts, i64 axis) {
  std::vector<Expr> layers;
  layers.reserve(parts.size());
  for (const Expr& part : parts) layers.push_back(copy_with_axis("stack", part, axis));
  return concat(layers, axis);
}

Expr arange(const Expr& like, i64 count) {
  return astype(like.recording->index({count}, {1}, 0), DType::int64);
}

Expr full_like(const Expr& x, Number value) {
  return broadcast_to(x.recording->cast(value, x.dtype), x.shape());
}

Expr masked_fill(const Expr& x, const Expr& mask, Number value) {
  return where(mask, x.recording->cast(value, x.dtype), x);
}

Expr matmul(const Expr& x, const Expr& y) {
  const Dims left = x.shape();
  const Dims right = y.shape();
  const int axis = right.size() == 1 ? -1 : -2;
  if (std::min(left.size(), right.size()) != 1 ||
      left[left.size() - 1] != right[right.size() + axis]) {
    refuse<ValueError>("matmul", "shapes ", to_string(left), " and ", to_string(right),
                       " are no matrix and vector that fit");
  }
  const Expr terms = (axis == -1 ? x : copy_with_axis("matmul", x, -1)) * y;
  return x.recording->reduce("sum", terms, {.axes = Dims{axis}, .dtype = terms.dtype});
}

}  // namespace lastbit
