// Steps that rearrange, pick or make elements, for the bodies of fused functions. They have the
// meanings of the Python array API standard.
#pragma once

#include <vector>

#include "lastbit/expr.h"

namespace lastbit {

// `shape`, with the extent in place of a -1 that gives it the size of `from`. Refuses other sizes.
Dims resolved_shape(const Dims& from, Dims shape);

// Views: a write to one of an argument goes to the array.
inline Expr reshape(const Expr& x, const Dims& shape) { return x.recording->reshape(x, shape); }
Expr squeeze(const Expr& x, i64 axis);
Expr expand_dims(const Expr& x, i64 axis);
// Parts with these extents along the axis.
std::vector<Expr> split(const Expr& x, const Dims& extents, i64 axis = 0);

// New values.
inline Expr broadcast_to(const Expr& x, const Dims& shape) {
  return x.recording->broadcast(x, shape);
}
Expr concat(const std::vector<Expr>& parts, i64 axis = 0);
Expr stack(const std::vector<Expr>& parts, i64 axis = 0);
// An index out of range throws an IndexError on the CPU, and gives NaN or 0 on a GPU.
inline Expr take(const Expr& x, const Expr& indices, i64 axis = 0) {
  return x.recording->take(x, indices, axis);
}
inline Expr take_along_axis(const Expr& x, const Expr& indices, i64 axis = -1) {
  return x.recording->take_along_axis(x, indices, axis);
}
// The int64 numbers from 0 up to `count`, in the function that `like` belongs to.
Expr arange(const Expr& like, i64 count);
Expr full_like(const Expr& x, Number value);
inline Expr zeros_like(const Expr& x) { return full_like(x, 0); }
inline Expr ones_like(const Expr& x) { return full_like(x, 1); }
Expr masked_fill(const Expr& x, const Expr& mask, Number value);
// At least one of them is a vector.
Expr matmul(const Expr& x, const Expr& y);

}  // namespace lastbit
