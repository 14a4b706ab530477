// Floats with an exponent of any size, for products whose factors overflow or underflow although
// the result does not. They are slow, and meant for rare paths.
#pragma once

#include "lastbit/math/exp_core.h"
#include "lastbit/math/log_core.h"

namespace lastbit::math {

// fraction 2^exponent. Zeros, infinities and NaN stay in the fraction, which must not overflow
// itself: each product or quotient moves it by a factor of 2 at most.
template <class F>
struct Unbounded {
  F fraction;
  F exponent;
};

template <class F>
LASTBIT_FN Unbounded<F> unbounded(F x) {
  F size = abs(x);
  const Mask<F> ordinary = (size > 0) & (size <= Format<F>::kMax);
  const Octave<F> k = octave_of_subnormal(size, 1);
  return {select(ordinary, copysign(k.reduce(size), x), x),
          select(ordinary, k.steps * Octave<F>::kStep, F(0))};
}

template <class F>
LASTBIT_FN Unbounded<F> operator*(Unbounded<F> a, Unbounded<F> b) {
  return {a.fraction * b.fraction, a.exponent + b.exponent};
}

template <class F>
LASTBIT_FN Unbounded<F> operator/(Unbounded<F> a, Unbounded<F> b) {
  return {a.fraction / b.fraction, a.exponent - b.exponent};
}

// The power of two is applied in halves, of which only the second can round.
template <class F>
LASTBIT_FN F rounded(Unbounded<F> a) {
  constexpr Element<F> kMost = by_precision<F>(160, 1090);
  const auto [fraction, more] = unbounded(a.fraction);
  const F exponent = max(min(a.exponent + more, F(kMost)), F(-kMost));
  const F half = floor(exponent * 0.5F);
  return fraction * exp_power(half + kExpShift<F>) * exp_power(exponent - half + kExpShift<F>);
}

// factor e^x, for a factor under 2^10 times the largest float. One of 0 gives 0, and so does an
// infinite one if e^x is far below every float.
template <class F>
LASTBIT_FN F unbounded_exp(Pair<F> x, Unbounded<F> factor) {
  constexpr Element<F> kLimit = by_precision<F>(200, 1470);  // no finite factor makes up for more
  const Unbounded<F> power{rounded(exp_parts(x).fraction), exp_reduce(x.hi).k};
  const F limit = select((x.hi < 0) | (factor.fraction == 0), F(0), infinity<F>());
  return select((abs(x.hi) > kLimit) & !is_nan(factor.fraction), copysign(limit, factor.fraction),
                rounded(power * factor));
}

}  // namespace lastbit::math
