// Logarithms as Pairs, with about four bits to spare: hi + lo is within 0.06 ULP of the true
// value for log, and 0.11 ULP for log1p, also next to log 1 = 0. The one exception is log1p of
// the float just under 1/2, at 0.35 ULP.
//
//   log_pair(x)             x positive, normal and finite: not `outside_positive_normal(x)`
//   log_pair_subnormal(x)   x positive and finite
//   log_pair(Pair x)        x.hi positive, normal and under kLogPairLimit
//   log1p_pair(x)           -1 < x < kLogPairLimit; -0 gives +0
//   log1p_pair(Pair x)      the same for x.hi
//
// A Pair argument's lo is at most a few ULP of its hi; for log1p_pair, also of 1 + hi. Results are
// NOT normalised: lo reaches 1.4% of hi. Other inputs are safe, and give meaningless values.
//
// All write x = 2^k (1 + f) and use log(1 + f) = 2 atanh s with s = f / (2 + f). That takes no
// table, one division and about 20 other operations in float32, or 26 in float64.
#pragma once

#include "lastbit/math/basics.h"
#include "lastbit/math/pair.h"
#include "lastbit/math/polynomial.h"
#include "lastbit/math/tables/log_core.h"

namespace lastbit::math {

// Below this, 2^-k is a normal number.
template <class F>
inline constexpr Element<F> kLogPairLimit = by_precision<F>(0x1p126F, 0x1p1022);

// Zero, subnormal, negative, infinite or NaN. Lanes may overload it.
template <class F>
LASTBIT_FN Mask<F> outside_positive_normal(F x) {
  return outside_range(x, F(Format<F>::kMinNormal), infinity<F>());
}

// An integer k, in the two forms that a logarithm needs.
template <class F>
struct Octave {
  // Counts of k in `steps`: float32 converts the field as it stands, which saves a shift.
  static constexpr Element<F> kStep = by_precision<F>(0x1p-23F, 1);

  // From a signed number whose bits above the fraction's are k.
  LASTBIT_FN explicit Octave(Bits<F> word) : field(word & ~(Format<F>::kMinNormalBits - 1)) {
    if constexpr (kSingle<F>) {
      steps = convert<float>(as<i32>(field));
    } else {  // AVX2 converts no 64-bit integer, so put k + 2^11 in the low bits of 2^52
      steps = from_bits<F>((word >> 52) ^ bits(F(0x1p52 + 0x1p11))) - (0x1p52 + 0x1p11);
    }
  }

  // x 2^-k, if that and x are normal.
  LASTBIT_FN F reduce(F x) const { return from_bits<F>(bits(x) - field); }

  Bits<F> field;  // k, in the place of a float's exponent
  F steps;        // k / kStep
};

// The k for which x 2^-k is in [low, 2 low).
template <class F>
LASTBIT_FN Octave<F> octave_of(F x, Element<F> low = (kLogSeriesLow<Element<F>>)) {
  return Octave<F>(bits(x) - bits(F(low)));
}

// The same, but subnormal x is first scaled up in place, and `steps` allows for that.
template <class F>
LASTBIT_FN Octave<F> octave_of_subnormal(F& x, Element<F> low = (kLogSeriesLow<Element<F>>)) {
  // x's bits as an integer, by way of 2^kFraction: multiplying a subnormal is slow on x86.
  constexpr Element<F> kWhole = Format<F>::kMinNormalBits;
  constexpr Element<F> kShift = Format<F>::kBias - 1 + Format<F>::kFraction;
  const Mask<F> subnormal = x < Format<F>::kMinNormal;
  x = select(subnormal, from_bits<F>(bits(x) | bits(F(kWhole))) - kWhole, x);
  Octave<F> k = octave_of(x, low);
  k.steps = k.steps - select(subnormal, F(kShift / Octave<F>::kStep), F(0));
  return k;
}

// Only float64's series are long enough to gain from two chains.
template <const auto& kSeries, class F>
LASTBIT_FN F log_series(F z) {
  return kSingle<F> ? polynomial<kSeries>(z) : polynomial<kSeries>(z, z * z);
}

// k log 2 + log(1 + f), from s near f / (2 + f). v is s without the bits that its sum with
// k log(2) / 2 loses, and e = residual(v) = f - v (2 + f). The true quotient is v + e (1 - s) / 2,
// so one residual makes up for that sum's rounding and for the division's.
template <const auto& kSeries, class F, class Residual>
LASTBIT_FN Pair<F> log_from_quotient(const Octave<F>& k, F s, Residual residual) {
  constexpr Element<F> kHalfLog = kLogTwoHigh<Element<F>> * Octave<F>::kStep / 2;
  constexpr Element<F> kLogLow = kLogTwoLow<Element<F>> * Octave<F>::kStep;
  const F half = fma(k.steps, kHalfLog, s);
  const F e = residual(fnma(k.steps, kHalfLog, half));
  const F z = s * s;
  return {half + half, fma(s, fms(z, log_series<kSeries>(z), e), fma(k.steps, kLogLow, e))};
}

// k log 2 + log(1 + f), for 1 + f in the range of kSeries.
template <const auto& kSeries, class F>
LASTBIT_FN Pair<F> log_reduced(const Octave<F>& k, F f) {
  return log_from_quotient<kSeries>(k, moderate_quotient(f, f + 2),
                                    [f](F v) { return fnma(v, f, fnma(v, 2, f)); });
}

template <const auto& kSeries, class F>
LASTBIT_FN Pair<F> log_reduced(const Octave<F>& k, Pair<F> f) {
  return log_from_quotient<kSeries>(k, moderate_quotient(f.hi, f.hi + 2), [f](F v) {
    return fnma(v, f.hi, fnma(v, 2, f.hi)) + fnma(v, f.lo, f.lo);
  });
}

template <class F>
LASTBIT_FN Pair<F> log_pair(F x) {
  const Octave<F> k = octave_of(x);
  return log_reduced<kLogSeries<Element<F>>>(k, k.reduce(x) - 1);
}

template <class F>
LASTBIT_FN Pair<F> log_pair_subnormal(F x) {
  const Octave<F> k = octave_of_subnormal(x);
  return log_reduced<kLogSeries<Element<F>>>(k, k.reduce(x) - 1);
}

template <class F>
LASTBIT_FN Pair<F> log_pair(Pair<F> x) {
  const Octave<F> k = octave_of(x.hi);
  return log_reduced<kLogSeries<Element<F>>>(k,
                                             fast_two_fma(x.lo, k.reduce(1), k.reduce(x.hi) - 1));
}

// With 1 + f in [3/4, 3/2), f = 2^-k x + (2^-k - 1) is exact until 1 no longer counts beside x.
// It loses a bit where 1 + x rounds up to 3/2.
template <class F>
LASTBIT_FN Pair<F> log1p_pair(F x) {
  const Octave<F> k = octave_of(x + 1, 0.75);
  const F scale = k.reduce(1);
  return log_reduced<kLogWideSeries<Element<F>>>(k, fma(x, scale, scale - 1));
}

template <class F>
LASTBIT_FN Pair<F> log1p_pair(Pair<F> x) {
  const Octave<F> k = octave_of(x.hi + 1, 0.75);
  const F scale = k.reduce(1);
  const Pair<F> f = fast_two_fma(x.lo, scale, fma(x.hi, scale, scale - 1));
  return log_reduced<kLogWideSeries<Element<F>>>(k, f);
}

}  // namespace lastbit::math
