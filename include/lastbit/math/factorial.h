// The gamma function, from the logarithm of the factorial. With y = 1 + a,
//
//   log a! = (y - 1/2) log y - y + g(a),
//
// where g, from pieces, falls from 1 to log(2 pi) / 2. Then gamma(a) = a! / a, and
// gamma(-a) = -pi / (sin(pi a) a!).
#pragma once

#include "lastbit/math/exp_core.h"
#include "lastbit/math/gamma.h"
#include "lastbit/math/power.h"
#include "lastbit/math/quarters.h"
#include "lastbit/math/sinc.h"
#include "lastbit/math/tables/factorial.h"

namespace lastbit::math {

// For 0 <= a < 255, normalised, with an absolute error of about 0.1 u.
template <class F>
LASTBIT_FN Pair<F> log_factorial(F a) {
  using T = Element<F>;
  const Pair<F> y = fast_two_sum(max(a, 1), min(F(1), a));
  const Pair<F> log_y = pow_log(octave_of(y.hi, kPowLow<T>), y.hi);
  const Pair<F> g = quarter_piece<kFactorialPieces<T>, 1>(a);
  const Pair<F> sum = log_y * (y.hi - 0.5) + fast_two_sum(-y.hi, g.hi);
  const F slope = log_y.hi - rough_quotient(T(0.475), y.hi);  // of all but g
  return two_sum(sum.hi, fma(y.lo, slope, sum.lo) + g.lo);
}

// Nearer to 0 than this, gamma(x) is 1 / x.
template <class F>
inline constexpr Element<F> kGammaTiny = by_precision<F>(0x1p-32F, 0x1p-60);

// gamma(x) factor for any x. The factor is at most a few powers of digamma(x).
template <class F>
LASTBIT_FN F gamma_times_anywhere(F x, F factor) {
  const F a = min(F(by_precision<F>(50, 200)), abs(x));  // beyond, the result is 0 or infinite
  const Pair<F> exponent = log_factorial(a);
  const HalfTurns<F> turns(abs(x));
  const Pair<F> sine = normalised(sinc_near_zero(turns.r) * (turns.r * -turns.sign));
  const Mask<F> negative = x < 0;
  const Pair<F> divisor = {select(negative, sine.hi, a), select(negative, sine.lo, F(0))};
  const F y = exp_times(Pair<F>{mul_sign(exponent.hi, x), mul_sign(exponent.lo, x)},
                        Pair<F>{factor, 0} / divisor);
  // At a negative integer the divisor is 0, and the quotient's low word is NaN.
  return select(a < kGammaTiny<F>, factor / x, select(x > Format<F>::kMax, x * factor, y));
}

// gamma(x) factor, also where gamma(x) alone would underflow.
template <class F>
LASTBIT_FN F gamma_times(F x, F factor) {
  const auto [power, fraction] = exp_parts(log_factorial(x));
  const F inverse = moderate_quotient(F(1), x);
  const F quotient = fraction.hi * inverse;
  const F y = fma(fnma(quotient, x, fraction.hi) + fraction.lo, inverse, quotient);
  return patch(
      outside_range(x, F(kGammaTiny<F>), F(by_precision<F>(33, 170))), y * power * factor,
      [](F a, F b) { return gamma_times_anywhere(a, b); }, x, factor);
}

// Worst error: float32 0.636 ULP at -0x1.df27fap+2 (swept);
// float64 0.614 ULP at -0x1.4301226b0257ap+7 (sampled).
template <class F>
LASTBIT_FN F gamma(F x) {
  return gamma_times(x, F(1));
}

template <class F>
LASTBIT_FN F gamma_slope(F x) {
  return gamma_times(x, digamma(x));
}

}  // namespace lastbit::math
