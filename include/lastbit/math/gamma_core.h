// lgamma, digamma and trigamma of positive x. Each is a head plus one polynomial from a table:
//
//                  head of lgamma         digamma   trigamma   polynomial
//   x < 1/2        -log x                 -1/x      1/x^2      the piece that holds 1 + x
//   x < 15/2       0                      0         0          one of eight pieces a binade
//   beyond         (x - 1/2)(log x - 1)   log x     1/x        Stirling's series, in 1/x
//
// Where there is a head it is at least four times the polynomial, so one fma may join them. All
// three ranges run the same instructions, and data that mixes them costs no more.
//
// In float32, pieces of the same form also cover 2^-12 <= x < 2^20 by themselves, with no head.
#pragma once

#include "lastbit/math/basics.h"
#include "lastbit/math/log_core.h"
#include "lastbit/math/pair.h"
#include "lastbit/math/polynomial.h"
#include "lastbit/math/tables/gamma.h"
#include "lastbit/math/underflow.h"

namespace lastbit::math {

// From here on x - 1/2 is inexact, and every float is a whole number.
template <class F>
inline constexpr Element<F> kGammaWhole = Format<F>::kMinNormalBits;

// weight factor + rest.
template <class F>
struct GammaTerms {
  F weight;
  F factor;
  Pair<F> rest;
};

template <class F>
LASTBIT_FN F rounded(const GammaTerms<F>& terms) {
  return fma(terms.weight, terms.factor, rounded(terms.rest));
}

template <class F>
LASTBIT_FN Pair<F> as_pair(const GammaTerms<F>& terms) {
  return two_product(terms.weight, terms.factor) + normalised(terms.rest);
}

// 1/x, from its rounded value.
template <class F>
LASTBIT_FN Pair<F> gamma_inverse(F x, F inverse) {
  return {inverse, fnma(inverse, x, 1) * inverse};
}

template <class F>
LASTBIT_FN Pair<F> gamma_inverse(F x) {
  return gamma_inverse(x, F(1) / x);
}

// The piece that holds x, of eight a binade.
template <const auto& kPieces, class F>
LASTBIT_FN auto gamma_piece(F x) {
  return lookup<kPieces>(bits(x) >> (Format<F>::kFraction - 3));
}

// c0 + c1 t + t (c1' + c2 t + ...) + low. c0 is a float by the choice of the centre, and c1 is a
// secant's slope, which keeps the bracket small.
template <class Row, class F>
LASTBIT_FN Pair<F> gamma_polynomial(const Row& row, F t, F low) {
  F bracket;
  if constexpr (kSingle<F>) {
    bracket = row_polynomial<3, 7>(row, t);
  } else {
    const F t2 = floored_product(t, t);
    const auto [even, odd] = row_polynomials<6, 13>(row, t2);
    const F higher = fma(even, t, fma(odd, t2, row[5]));
    bracket = fma(fma(higher, t, row[4]), t, row[3]);
  }
  return {row[1], fma(t, row[2], fma(t, bracket, low))};
}

// Which of the three ranges x is in.
template <class F>
struct GammaRange {
  static constexpr Element<F> kStirling = 7.5;

  LASTBIT_FN explicit GammaRange(F argument)
      : x(argument), small(x < 0.5), large(x >= kStirling), shift(select(small, F(1), F(0))) {}

  // In t = x - centre, or the `inverse` 1/x in Stirling's row. `low` is the head's low word.
  template <class Row>
  LASTBIT_FN Pair<F> piece(const Row& row, F inverse, F low) const {
    return gamma_polynomial(row, select(large, inverse, x + (shift - row[0])), low);
  }

  F x;
  Mask<F> small;
  Mask<F> large;
  F shift;  // 1 where the piece is that of 1 + x
};

// The row that goes with the head of x.
template <const auto& kPieces, class F>
LASTBIT_FN auto gamma_row(F x) {
  return gamma_piece<kPieces>(min(x + GammaRange<F>(x).shift, GammaRange<F>::kStirling));
}

// For 0 < x < kGammaWhole, given its logarithm.
template <class F, class Row>
LASTBIT_FN GammaTerms<F> lgamma_terms(F x, Pair<F> log_x, const Row& row) {
  const GammaRange<F> range(x);
  const F weight = select(range.large, x - 0.5, -range.shift);
  return {weight, log_x.hi - select(range.large, F(1), F(0)),
          range.piece(row, moderate_quotient(F(1), x), weight * log_x.lo)};
}

template <class F>
LASTBIT_FN GammaTerms<F> lgamma_terms(F x, Pair<F> log_x) {
  return lgamma_terms(x, log_x, gamma_row<kLgammaPieces<Element<F>>>(x));
}

// For normal, finite x > 0.
template <class F, class Row>
LASTBIT_FN GammaTerms<F> digamma_terms(F x, Pair<F> log_x, const Row& row) {
  const GammaRange<F> range(x);
  // A subnormal 1/x may come out as 0, which changes no bit beside log x.
  const Pair<F> inverse = gamma_inverse(x, moderate_quotient(F(1), x));
  const F weight = select(range.large, F(1), -range.shift);
  // Next to the zero, c0 is tiny and must join before the last rounding; all pieces allow for it.
  const F low = fma(weight, select(range.large, log_x.lo, inverse.lo), kDigammaAtZero<Element<F>>);
  return {weight, select(range.large, log_x.hi, inverse.hi), range.piece(row, inverse.hi, low)};
}

template <class F>
LASTBIT_FN GammaTerms<F> digamma_terms(F x) {
  return digamma_terms(x, log_pair(x), gamma_row<kDigammaPieces<Element<F>>>(x));
}

// Here 1/x^2 has overflowed, but its low word has not.
template <class F>
inline constexpr Element<F> kTrigammaLeast = by_precision<F>(0x1p-70F, 0x1p-520);

// For finite x >= kTrigammaLeast.
template <class F, class Row>
LASTBIT_FN GammaTerms<F> trigamma_terms(F x, const Row& row) {
  const GammaRange<F> range(x);
  const Pair<F> inverse = gamma_inverse(x);
  const F pole = select(range.small, inverse.hi, F(0));
  const F weight = pole + select(range.large, F(1), F(0));
  return {weight, inverse.hi, range.piece(row, inverse.hi, (weight + pole) * inverse.lo)};
}

template <class F>
LASTBIT_FN GammaTerms<F> trigamma_terms(F x) {
  return trigamma_terms(x, gamma_row<kTrigammaPieces<Element<F>>>(x));
}

}  // namespace lastbit::math
