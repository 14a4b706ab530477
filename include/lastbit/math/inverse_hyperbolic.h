// asinh, acosh and atanh.
#pragma once

#include "lastbit/math/log.h"
#include "lastbit/math/tables/inverse_hyperbolic.h"
#include "lastbit/math/underflow.h"

namespace lastbit::math {

// From here on asinh x and acosh x are log 2x. Below, the inverse of 4 x^2 is a normal number.
template <class F>
inline constexpr Element<F> kAreaHuge = by_precision<F>(0x1p60F, 0x1p500);

// log 2x, for x of at least 1, infinite or NaN.
template <class F>
LASTBIT_FN F log_of_twice(F x) {
  Octave<F> k = octave_of(x);
  k.steps = k.steps + 1 / Octave<F>::kStep;
  const F y = rounded(log_reduced<kLogSeries<Element<F>>>(k, k.reduce(x) - 1));
  return select(x < infinity<F>(), y, x);
}

// t = log1p(w), with w = a + sqrt(a^2 + 1) - 1 and a = |x|. A Newton step on sinh t = a makes up
// for all of w's roundings: it adds (2 (a - w) + w (2 a - w)) / ((1 + w)^2 + 1), in which both
// differences are exact. The step needs few bits, so its quotient takes no division.
// Worst error: float32 0.609 ULP at 0x1.9598f8p-2 (swept);
// float64 0.75 ULP at 0x1.aaaaaaaaaaaabp-2 (sampled).
template <class F>
LASTBIT_FN F asinh(F x) {
  const F y = linear_near_zero(min(abs(x), kAreaHuge<F>), [](F a) {
    const F w = a + (sqrt(fma(a, a, 1)) - 1);
    const F gap = a - w;
    const F divisor = fma(w + 1, w + 1, 1);
    const F inverse = rough_quotient(1, divisor);
    const F step = fma(w, a + gap, gap + gap) * inverse;
    const Pair<F> t = log1p_pair(w);
    return t.hi + fma(step, fnma(divisor, inverse, 2), t.lo);
  });
  const auto huge = [](auto a) { return log_of_twice(a); };
  return copysign(patch(!(abs(x) < kAreaHuge<F>), y, huge, abs(x)), x);
}

// t = log1p(w), with w = u + sqrt(x^2 - 1) and u = x - 1. As in asinh, a Newton step on cosh t = x
// adds (2 u + w (2 u - w)) / (w (w + 2)).
// Worst error: float32 0.591 ULP at 0x1.12a6cap+0 (swept);
// float64 0.557 ULP at 0x1.181ecab080c79p+0 (sampled).
template <class F>
LASTBIT_FN F acosh(F x) {
  const F held = min(x, kAreaHuge<F>);  // or the step's inverse could be subnormal
  const F u = held - 1;
  const F w = u + sqrt(fms(held, held, 1));
  const F inverse = rough_quotient(Element<F>(0.95), w * (w + 2));
  const Pair<F> t = log1p_pair(w);
  const F y = t.hi + fma(fma(w, (u + u) - w, u + u), inverse, t.lo);
  const auto rare = [](auto a) {
    return select(a < 1, not_a_number<decltype(a)>(), log_of_twice(a));
  };
  return patch(outside_range(x, F(1), F(kAreaHuge<F>)), y, rare, x);
}

// k log(2) / 2 + atanh s, with a = |x|, s = ((1 + a) - 2^k (1 - a)) / ((1 + a) + 2^k (1 - a)) and
// 2^k near (1 + a) / (1 - a). k is 0 up to a = 1/4, and from there t = 2^k (1 - a) - 1 and the
// numerator are exact. The residual of the quotient is used as in `log_from_quotient`.
// Worst error: float32 0.577 ULP at 0x1.d91a56p-2 (swept);
// float64 0.569 ULP at 0x1.d83ea23d05f65p-2 (sampled).
template <class F>
LASTBIT_FN F atanh(F x) {
  constexpr Element<F> kHalfStep = Octave<F>::kStep / 2;
  constexpr Element<F> kHalfLog = kLogTwoHigh<Element<F>> * kHalfStep;
  const F y = linear_near_zero(abs(x), [](F a) {
    const Octave<F> k(bits(a + 1) - bits(1 - a) + (Format<F>::kMinNormalBits / 4 - 2));
    const F power = from_bits<F>(k.field + Format<F>::kOneBits);
    const F t = fnma(power, a, power - 1);
    const F inverse = 1 / ((a + t) + 2);
    const F s = (a - t) * inverse;
    const F hi = fma(k.steps, kHalfLog, s);
    const F v = fnma(k.steps, kHalfLog, hi);
    const F residual = fnma(v, a + t, fnma(v, 2, a - t));
    const F lo = fma(residual, inverse, k.steps * (kLogTwoLow<Element<F>> * kHalfStep));
    const F z = s * s;
    return hi + fma(s * z, log_series<kAtanhSeries<Element<F>>>(z), lo);
  });
  // For the last float under 1, 2^k - 1 is no float, and 1 + a is as good as 2.
  constexpr Element<F> kLast = by_precision<F>(1 - 0x1p-24F, 1 - 0x1p-53);
  const auto rare = [](auto b) { return log((1 - b) * 0.5F) * -0.5F; };
  return copysign(patch(!(abs(x) < kLast), y, rare, abs(x)), x);
}

}  // namespace lastbit::math
