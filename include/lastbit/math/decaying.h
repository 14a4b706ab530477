// The common shape of k0, k1 and exp1: a singularity at 0, and beyond it e^-x times a smooth ratio.
// The ratio has pieces from 1/4 to 64. A class D gives the rest:
//
//   D::piece(x)    the ratio, from those pieces
//   D::near(x)     the function itself, for 0 < x <= 1/4; an overflow gives hi = +inf
//   D::far(x)      the ratio, for finite x >= 64
#pragma once

#include "lastbit/math/exp_core.h"
#include "lastbit/math/quarters.h"

namespace lastbit::math {

// y, but near(x) on (0, 1/4), far(x) from 64 on, `at_zero` at 0, and NaN below.
template <class F, class Near, class Far>
LASTBIT_FN F with_decaying_ends(F y, F x, Near near, Far far, F at_zero) {
  const auto ends = [near, far](F a, F pole) {
    F z = select(a == 0, pole, not_a_number<F>());
    const Mask<F> small = (a > 0) & (a < 0.25);
    if (any(small)) z = select(small, near(select(small, a, F(0.25))), z);
    if (any(a >= 64)) z = select(a >= 64, far(min(max(a, 64), Format<F>::kMax)), z);
    return select(a > Format<F>::kMax, copysign(F(0), pole), z);
  };
  return patch(outside_range(x, F(0.25), F(64)), y, ends, x, at_zero);
}

template <class F>
LASTBIT_FN F rounded_or_infinite(Pair<F> a) {
  return select(a.hi > Format<F>::kMax, a.hi, rounded(a));
}

// e^(kSign x) factor, for |x| <= kExpNormal and a normal result.
template <int kSign, class F>
LASTBIT_FN F exp_times_normal(F x, Pair<F> factor) {
  const auto [power, fraction] = exp_parts<kSign>(x);
  const Pair<F> a = normalised(factor);
  return fma(fraction.hi, a.hi, fma(fraction.hi, a.lo, fraction.lo * a.hi)) * power;
}

template <class D, class F>
LASTBIT_FN F decaying(F x) {
  return with_decaying_ends(
      exp_times_normal<-1>(x, D::piece(x)), x, [](F a) { return rounded_or_infinite(D::near(a)); },
      [](F a) { return exp_times(Pair<F>{-a, 0}, D::far(a)); }, infinity<F>());
}

// The function times e^x, for 0 < x <= 1/4.
template <class D, class F>
LASTBIT_FN F undecayed_near(F x) {
  const Pair<F> y = D::near(x);
  return select(y.hi > Format<F>::kMax, y.hi, exp_times_normal<1>(x, y));
}

// The function times e^x.
template <class D, class F>
LASTBIT_FN F undecayed(F x) {
  return with_decaying_ends(
      rounded(D::piece(x)), x, [](F a) { return undecayed_near<D>(a); },
      [](F a) { return rounded(D::far(a)); }, infinity<F>());
}

}  // namespace lastbit::math
