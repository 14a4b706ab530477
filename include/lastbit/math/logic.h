// Comparisons, predicates and selection. A bool is a Mask here.
#pragma once

#include "lastbit/math/basics.h"

namespace lastbit::math {

template <class F>
LASTBIT_FN Mask<F> equal(F x, F y) {
  return x == y;
}

template <class F>
LASTBIT_FN Mask<F> not_equal(F x, F y) {
  return x != y;
}

template <class F>
LASTBIT_FN Mask<F> less(F x, F y) {
  return x < y;
}

template <class F>
LASTBIT_FN Mask<F> less_equal(F x, F y) {
  return x <= y;
}

template <class F>
LASTBIT_FN Mask<F> greater(F x, F y) {
  return x > y;
}

template <class F>
LASTBIT_FN Mask<F> greater_equal(F x, F y) {
  return x >= y;
}

template <class F>
LASTBIT_FN Mask<F> isnan(F x) {
  return is_nan(x);
}

template <class F>
LASTBIT_FN Mask<F> isinf(F x) {
  return abs(x) > Format<F>::kMax;
}

template <class F>
LASTBIT_FN Mask<F> isfinite(F x) {
  return abs(x) <= Format<F>::kMax;
}

// Each step rounds, as in NumPy and PyTorch. An infinity is close only to itself.
template <class F>
LASTBIT_FN Mask<F> isclose(F x, F y, F rtol, F atol) {
  return (x == y) | (isfinite(x) & isfinite(y) & (abs(x - y) <= atol + rtol * abs(y)));
}

template <class F>
LASTBIT_FN Mask<F> isclose_or_nan(F x, F y, F rtol, F atol) {
  return isclose(x, y, rtol, atol) | (is_nan(x) & is_nan(y));
}

template <class F>
LASTBIT_FN Mask<F> signbit(F x) {
  return sign_bit(x);
}

template <class M>
LASTBIT_FN M logical_and(M x, M y) {
  return x & y;
}

template <class M>
LASTBIT_FN M logical_or(M x, M y) {
  return x | y;
}

template <class M>
LASTBIT_FN M logical_xor(M x, M y) {
  return x ^ y;
}

template <class M>
LASTBIT_FN M logical_not(M x) {
  return !x;
}

template <class F>
LASTBIT_FN F where(Mask<F> condition, F x, F y) {
  return select(condition, x, y);
}

template <class F>
LASTBIT_FN F blend(Mask<F> condition, F x, F y) {
  return select(condition, x, y);
}

template <class F>
LASTBIT_FN Mask<F> is_discarded(F value, F cotangent) {
  return is_nan(value) & (cotangent == 0);
}

}  // namespace lastbit::math
