// The one exponential: x = k ln 2 + r with |r| <= ln 2 / 2, and e^x = 2^k e^r. It has no table,
// because the few terms that a table saves cost less than reading it.
//
//   exp_parts(x)             2^k, and e^r as a nearly normalised Pair; 17 operations in float32
//   rounded(a) * power       a 2^k, if both 2^k and the result are normal
//   scale_once(a, power)     a 2^k, rounded once, also into subnormals and to infinity
//   exp_times(x, factor)     factor e^x for any x, likewise; 40 operations, so for rare paths
//
// The relative error of e^r is under 0.15 u, with u = 2^-24 or 2^-53. That adds at most 0.15 ULP
// to a result's last rounding. A NaN argument gives a NaN result.
#pragma once

#include "lastbit/math/pair.h"
#include "lastbit/math/polynomial.h"
#include "lastbit/math/tables/exp_core.h"

namespace lastbit::math {

// Up to this |x|, 2^k and e^x are normal numbers.
template <class F>
inline constexpr Element<F> kExpNormal = by_precision<F>(87, 708);

// Up to this |x|, the reduction and `scale_once` are right.
template <class F>
inline constexpr Element<F> kExpLimit = by_precision<F>(170, 1400);

// A sum with this is rounded to an integer k, and its low bits are the exponent field of 2^k.
template <class F>
inline constexpr Element<F> kExpShift = by_precision<F>(0x1.8p23F, 0x1.8p52) + Format<F>::kBias;

// 2^k from k + kExpShift. Beyond the normal range the exponent wraps through the sign bit, and
// only `exp_raised` and `scale_once` can read it.
template <class F>
LASTBIT_FN F exp_power(F shifted) {
  return from_bits<F>(bits(shifted) << Format<F>::kFraction);
}

// An exponential's power times a power of two, also if the former has wrapped.
template <class F>
LASTBIT_FN F exp_raised(F power, Element<F> factor) {
  return from_bits<F>(bits(power) + (bits(F(factor)) - Format<F>::kOneBits));
}

// x = k kExpLn2 + r exactly.
template <class F>
struct ExpReduced {
  F k;
  F power;
  F r;
};

// At no extra cost, kSign = -1 reduces -x, and the power is 2^(k + kBinades).
template <int kSign = 1, int kBinades = 0, class F>
LASTBIT_FN ExpReduced<F> exp_reduce(F x) {
  using T = Element<F>;
  constexpr T kShift = kExpShift<F> + kBinades;
  const F shifted = fma(x, kSign * kExpInverseLn2<T>, kShift);
  const F k = shifted - kShift;
  return {k, exp_power(shifted), kSign > 0 ? fnma(k, kExpLn2<T>, x) : fms(k, -kExpLn2<T>, x)};
}

// e^(r + rest) = (1 + r + r^2 P(r)) (1 + rest). The low word is at most 1 ULP + |rest| e^r.
template <class F>
LASTBIT_FN Pair<F> exp_near_zero(F r, F rest) {
  const F r2 = r * r;
  const F p = polynomial<kExpSeries<Element<F>>, 2>(r);
  const F hi = fma(r2, p, r + 1);
  return {hi, fma(hi, rest, fma(r2, p, (1 - hi) + r))};
}

// e^x = power (fraction.hi + fraction.lo), with the fraction in [0.707, 1.415].
template <class F>
struct ExpParts {
  F power;
  Pair<F> fraction;
};

// Of e^(kSign x), for |x| <= kExpLimit.
template <int kSign = 1, class F>
LASTBIT_FN ExpParts<F> exp_parts(F x) {
  const auto [k, power, r] = exp_reduce<kSign>(x);
  return {power, exp_near_zero(r, k * -kExpLn2Rest<Element<F>>)};
}

// For |x.hi| <= kExpLimit, and |x.lo| under 2^-15 in float32 or 2^-30 in float64, as it is when x
// is normalised.
template <class F>
LASTBIT_FN ExpParts<F> exp_parts(Pair<F> x) {
  const auto [k, power, r] = exp_reduce(x.hi);
  return {power, exp_near_zero(r, fnma(k, kExpLn2Rest<Element<F>>, x.lo))};
}

// 2^k as the product of two normal numbers.
template <class F>
struct ExpHalves {
  F first;
  F second;
};

template <class F>
LASTBIT_FN ExpHalves<F> exp_halves(F power) {
  using Word = Format<F>;
  const Bits<F> doubly_biased = bits(power) + Word::kOneBits;
  const Bits<F> first = (doubly_biased >> 1) & Word::kInfinityBits;
  return {from_bits<F>(first), from_bits<F>(doubly_biased - first)};
}

// a 2^k, for |a.lo| < |a.hi| / 4 and a.hi 2^(k/2) finite. Where the result is subnormal, adding
// the image of the least normal number first makes the sum round at the subnormals' spacing,
// and its low bits are the result's.
template <class F>
LASTBIT_FN F scale_once(Pair<F> a, F power) {
  using Word = Format<F>;
  const auto [first, second] = exp_halves(power);
  const F hi = a.hi * first;
  const F lo = a.lo * first;
  // kMinNormal / second, or a negative number where that would underflow.
  const F least = from_bits<F>(Bits<F>(Word::kOneBits + Word::kMinNormalBits) - bits(second));
  const Mask<F> subnormal = abs(hi + lo) < least;
  const Pair<F> sum = fast_two_sum(select(subnormal, copysign(least, hi), F(0)), hi);
  const F total = abs(sum.hi + (sum.lo + lo));
  return copysign(select(subnormal, from_bits<F>(bits(total) - bits(least)), total * second), hi);
}

// factor e^x for any x.hi, infinities too, which is held to kExpLimit. So |factor| is under 2^90
// (float64: 2^940), and under 16 where e^x may be huge.
template <class F>
LASTBIT_FN F exp_times(Pair<F> x, Pair<F> factor) {
  const Mask<F> beyond = abs(x.hi) > kExpLimit<F>;
  const auto [power, fraction] = exp_parts(
      Pair<F>{select(beyond, copysign(kExpLimit<F>, x.hi), x.hi), select(beyond, F(0), x.lo)});
  return scale_once(fraction * normalised(factor), power);
}

}  // namespace lastbit::math
