// sinc(x) = sin(pi x) / (pi x) = (-1)^n sinc(r) r / x, where x = n + r exactly and |r| <= 1/2.
#pragma once

#include "lastbit/math/pair.h"
#include "lastbit/math/polynomial.h"
#include "lastbit/math/tables/sinc.h"

namespace lastbit::math {

// For |r| <= 1/2, nearly normalised.
template <class F>
LASTBIT_FN Pair<F> sinc_near_zero(F r) {
  using T = Element<F>;
  const Pair<F> z = two_product(r, r);
  const Pair<F> slope =
      fast_two_fma(z.hi, polynomial<kSincSeries<T>, 2>(z.hi), F(kAt<kSincSeries<T>, 0>));
  const Pair<F> y = fast_two_fma(z.hi, slope.hi, F(1));
  return {y.hi, fma(z.lo, slope.hi, fma(z.hi, slope.lo + kAt<kSincSeries<T>, 1>, y.lo))};
}

// a = n + r for a >= 0, with `sign` negative for odd n. At infinity r is NaN.
template <class F>
struct HalfTurns {
  LASTBIT_FN explicit HalfTurns(F a) {
    const F n = round(a);
    r = a - n;
    sign = select(floor(n * 0.5) == n * 0.5, F(1), F(-1));
  }
  F r;
  F sign;
};

// Worst error: float32 0.576 ULP at 0x1.4e03bcp+6 (swept);
// float64 0.556 ULP at -0x1.82ffeb2dbae98p+0 (sampled).
template <class F>
LASTBIT_FN F sinc(F x) {
  const F a = max(F(0x1p-40F), abs(x));  // below that the result is 1
  const HalfTurns<F> turns(a);
  const Pair<F> y = sinc_near_zero(turns.r);
  const F r = turns.r * turns.sign;
  const F inverse = moderate_quotient(F(1), min(a, 0x1p60F));
  const F ratio = r * inverse;
  const F rest = fma(ratio, y.lo, fnma(ratio, a, r) * inverse * y.hi);
  return fma(ratio, y.hi, rest) + 0;  // the zeros are +0
}

// (cos(pi a) - sinc(a)) / a, for a >= 1/2. The cosine is a sine of 1/2 - |r|.
template <class F>
LASTBIT_FN F sinc_slope_far(F a, F value) {
  const HalfTurns<F> turns(a);
  const F t = 0.5 - abs(turns.r);
  return fms(t * turns.sign * kSincPi<Element<F>>, rounded(sinc_near_zero(t)), value) / a;
}

template <class F>
LASTBIT_FN F sinc_slope(F x) {
  const F a = abs(x);
  const F near = a * polynomial<kSincSlope<Element<F>>>(a * a);
  return mul_sign(select(a < 0.5, near, sinc_slope_far(a, sinc(a))), x);
}

// -pi^2 sinc(x) - 2 sinc'(x) / x. That cancels below 1, where a polynomial has the zero as a
// factor.
template <class F>
LASTBIT_FN F sinc_curvature(F x) {
  using T = Element<F>;
  const F a = abs(x);
  const F value = sinc(a);
  const F far = fnma(value, kSincPiSquared<T>, -2 * sinc_slope_far(a, value) / a);
  const F offset = fms(a, a, kAt<kSincInflection<T>, 0>) - kAt<kSincInflection<T>, 1>;
  return select(a < 1, offset * polynomial<kSincCurvature<T>>(a * a), far);
}

}  // namespace lastbit::math
