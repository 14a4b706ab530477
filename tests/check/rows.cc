#include "check/rows.h"

#include <cmath>
#include <vector>

namespace lastbit::check {
namespace {

template <class T>
T combined(Op op, T a, T b) {
  if (op == Op::add) return static_cast<T>(a + b);
  if (op == Op::mul) return static_cast<T>(a * b);
  if (std::isnan(a) || std::isnan(b)) return op == Op::fmax ? (std::isnan(a) ? b : a) : a + b;
  const bool is_less = a < b || (a == b && std::signbit(a));
  return is_less == (op == Op::minimum) ? a : b;
}

// use(x in the dtype that it is combined in, a zero of that).
template <class Use>
Tensor in_wide_dtype(Op op, const Tensor& x, const Use& use) {
  if (x.dtype == DType::float64) return use(x, 0.0);
  if (is_float(x.dtype)) return use(astype(x, DType::float32), 0.0F);
  if (op == Op::add || op == Op::mul || x.dtype == DType::uint64)
    return use(astype(x, DType::uint64), u64{0});
  return use(astype(x, DType::int64), i64{0});
}

// The places of each row's terms, for the rows in order.
std::vector<std::vector<i64>> rows_of(const Dims& shape, u64 axes, Dims& kept) {
  kept = shape;
  for (int k = 0; k < shape.size(); ++k) kept[k] = (axes >> k & 1) != 0 ? 1 : shape[k];
  std::vector<std::vector<i64>> rows(kept.product());
  for (i64 place = 0; place < shape.product(); ++place) {
    i64 row = 0;
    i64 rest = place;
    i64 pitch = 1;
    for (int k = shape.size(); k-- > 0; rest /= shape[k], pitch *= kept[k])
      row += rest % shape[k] % kept[k] * pitch;
    rows[row].push_back(place);
  }
  return rows;
}

Tensor one_tree(Op op, const Tensor& given, u64 axes) {
  return in_wide_dtype(op, given, [&]<class T>(const Tensor& x, T /*zero*/) {
    Dims kept;
    const auto rows = rows_of(x.shape, axes, kept);
    Tensor totals = Tensor::empty(kept, x.dtype);
    T* total = totals.values<T>().data();
    const std::span<const T> values = x.values<T>();
    for (const std::vector<i64>& row : rows) {
      std::vector<T> terms;
      terms.reserve(row.size());
      for (const i64 place : row) terms.push_back(values[place]);
      for (std::size_t gap = 1; gap < terms.size(); gap *= 2) {
        for (std::size_t k = 0; k + gap < terms.size(); k += 2 * gap)
          terms[k] = combined(op, terms[k], terms[k + gap]);
      }
      *total++ = terms.empty() ? T(op == Op::mul ? 1 : 0) : terms[0];
    }
    return totals;
  });
}

}  // namespace

// A product takes one axis at a time, from the last. So does a sum of more than 2^14 terms, but as
// many together as have 128.
Tensor reduced(Op combiner, const Tensor& x, const Dims& axes) {
  i64 count = 1;
  for (const i64 axis : axes) count *= x.shape[static_cast<int>(axis)];
  const i64 least = combiner == Op::mul                      ? 2
                    : combiner == Op::add && count > 1 << 14 ? 128
                                                             : count + 1;
  u64 inner = 0;
  i64 inner_count = 1;
  for (int k = axes.size(); k-- > 0 && (inner_count < least || count == 0);) {
    inner |= u64{1} << axes[k];
    inner_count *= x.shape[static_cast<int>(axes[k])];
  }
  const Tensor totals = one_tree(combiner, x, inner);
  return inner_count == count ? totals : reduced(combiner, totals, axes);
}

Tensor scanned(Op combiner, const Tensor& given, int axis) {
  return in_wide_dtype(combiner, given, [&]<class T>(const Tensor& x, T /*zero*/) {
    Tensor result = clone(x);
    const std::span<T> y = result.values<T>();
    Dims kept;
    for (const std::vector<i64>& row : rows_of(x.shape, u64{1} << axis, kept)) {
      for (std::size_t span = 1; span < row.size(); span *= 2) {
        for (std::size_t k = 0; k < row.size(); ++k) {
          if ((k & span) != 0)
            y[row[k]] = combined(combiner, y[row[k / span * span - 1]], y[row[k]]);
        }
      }
    }
    return result;
  });
}

}  // namespace lastbit::check
