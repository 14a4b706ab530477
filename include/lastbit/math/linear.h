// ldexp and lerp, which are linear in x.
#pragma once

#include "lastbit/math/unbounded.h"

namespace lastbit::math {

// x 2^n for any n, as x 2^(n - k) 2^k with k = round(n). For a whole n only the last step rounds.
template <class F>
LASTBIT_FN F ldexp_anywhere(F x, F n) {
  using T = Element<F>;
  const auto [fraction, exponent] = unbounded(x);
  const F k = round(n);
  const Pair<F> r = Pair<F>{kExpLn2<T>, kExpLn2Rest<T>} * (n - k);
  const F y = rounded(Unbounded<F>{rounded(exp_near_zero(r.hi, r.lo) * fraction), exponent + k});
  const Mask<F> ordinary = (x != 0) & (abs(x) <= Format<F>::kMax);
  return select(abs(n) <= Format<F>::kMax, select(ordinary, y, x), x * max(F(0), n));
}

// x 2^n.
template <class F>
LASTBIT_FN F ldexp(F x, F n) {
  const F shifted = n + kExpShift<F>;
  const Mask<F> unusual = (abs(n) >= Format<F>::kBias) | (shifted - kExpShift<F> != n);
  return patch(
      unusual, x * exp_power(shifted), [](F a, F b) { return ldexp_anywhere(a, b); }, x, n);
}

// With y - x as a Pair. Where the two terms cancel, the inner sum is exact; so the error is under
// 1.5 ULP.
template <class F>
LASTBIT_FN F lerp_unscaled(F x, F y, F weight) {
  const Pair<F> gap = two_sum(y, -x);
  const F near = fma(weight, gap.hi, x);
  const F z = fma(weight, gap.lo, near);
  // A zero keeps the sign of `near`, unless that cancelled exactly, as then does its opposite.
  const Mask<F> has_sign = sign_bit(near) ^ sign_bit(fnma(weight, gap.hi, -x));
  return select((z == near) & has_sign, near, z);
}

// x + weight (y - x), which is x at 0 and y at 1.
template <class F>
LASTBIT_FN F lerp(F x, F y, F weight) {
  const auto rare = [](F a, F b, F w) {
    const F halved = lerp_unscaled(a * 0.5F, b * 0.5F, w);
    const Mask<F> finite = max(max(abs(a), abs(b)), abs(w)) <= Format<F>::kMax;
    return select(finite, halved + halved, fma(w, b - a, a));
  };
  const F z = lerp_unscaled(x, y, weight);
  const F between = patch(!(abs(z) <= Format<F>::kMax), z, rare, x, y, weight);
  return select((weight == 1) & (y != 0) & !is_nan(between), y, between);
}

}  // namespace lastbit::math
