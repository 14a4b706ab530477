// Polynomials, with coefficients from the lowest power up. The order of the operations is fixed
// here, because it decides the bits.
#pragma once

#include "lastbit/math/basics.h"

namespace lastbit::math {

template <const auto& kList, int kIndex>
inline constexpr auto kAt = kList.at[kIndex];

// c[kFirst] + x (c[kFirst + kStep] + x (...)), by Horner's rule.
template <const auto& kList, int kFirst = 0, int kStep = 1, class F>
LASTBIT_FN F polynomial(F x) {
  constexpr Element<F> kLowest = kAt<kList, kFirst>;
  if constexpr (kFirst + kStep >= lanes::TypeOf<kList>::kSize) {
    return kLowest;
  } else {
    return fma(polynomial<kList, kFirst + kStep, kStep>(x), x, kLowest);
  }
}

// The same polynomial as even(x^2) + x odd(x^2): two chains of half the length.
template <const auto& kList, int kFirst = 0, class F>
LASTBIT_FN F polynomial(F x, F x2) {
  return fma(polynomial<kList, kFirst + 1, 2>(x2), x, polynomial<kList, kFirst, 2>(x2));
}

// row[kFirst] + x (row[kFirst + 1] + ... + x row[kLast]), for a row from `lookup`.
template <int kFirst, int kLast, class Row, class F>
LASTBIT_FN F row_polynomial(const Row& row, F x) {
  if constexpr (kFirst == kLast) {
    return row[kLast];
  } else {
    const F higher = row_polynomial<kFirst + 1, kLast>(row, x);
    return fma(higher, x, row[kFirst]);
  }
}

template <class F>
struct EvenOdd {
  F even;
  F odd;
};

// The polynomials of every other column from kFirst and from kFirst + 1. They advance in step,
// because neighbouring columns are loaded together.
template <int kFirst, int kLast, class Row, class F>
LASTBIT_FN EvenOdd<F> row_polynomials(const Row& row, F x) {
  if constexpr (kFirst + 1 == kLast) {
    return {row[kFirst], row[kLast]};
  } else {
    const auto [even, odd] = row_polynomials<kFirst + 2, kLast>(row, x);
    return {fma(even, x, row[kFirst]), fma(odd, x, row[kFirst + 1])};
  }
}

}  // namespace lastbit::math
