// sinh, cosh and tanh, by the addition formulas at multiples of ln 2 and ln 2 / 2.
#pragma once

#include "lastbit/math/exp.h"
#include "lastbit/math/stages.h"
#include "lastbit/math/tables/hyperbolic.h"

namespace lastbit::math {

// (e^x + kSign e^-x) / 2 for x >= 0. With x = k ln 2 + r, that is value cosh r + slope sinh r,
// where value and slope are 2^(k-1) +- 2^(-k-1). No division is needed.
template <int kSign, class F>
LASTBIT_FN F half_exp_sum(F x) {
  using T = Element<F>;
  const auto [k, power, r] = exp_reduce(x);
  const F up = power * T{0.5};
  const F down = from_bits<F>((bits(F(0.5)) << 1) - bits(up));
  // Once `down` is too small for the sum, it leaves the difference too, and returns as `lost`.
  const F sum = up + down;
  const F kept = sum - up;
  const F lost = kSign > 0 ? down - kept : kept - down;
  const F value = kSign > 0 ? sum : up - kept;
  const F slope = kSign > 0 ? up - kept : sum;

  const F rest = k * -kExpLn2Rest<T>;
  const F whole = r + rest;
  const F z = whole * whole;
  const F curve = fma(value, polynomial<kExpm1Series<T>, 1, 2>(z),
                      slope * whole * polynomial<kExpm1Series<T>, 2, 2>(z));
  const Pair<F> line = fast_two_fma(slope, r, value);
  const F y = line.hi + fma(z, curve, fma(slope, rest, line.lo + fnma(lost, r, lost)));
  return patch(
      x > kExpNormal<F>, y,
      [](F a) {
        const auto [huge, fraction] = exp_parts(min(a, F(kExpLimit<F>)));
        const auto [first, second] = exp_halves(huge);
        return rounded(fraction) * T{0.5} * first * second;
      },
      x);
}

// (e^x - e^-x) / 2.
// Worst error: float32 0.779 ULP at 0x1.638b0cp-2 (swept);
// float64 0.780 ULP at 0x1.672d948ba59fep-2 (sampled).
template <class F>
LASTBIT_FN F sinh(F x) {
  return copysign(half_exp_sum<-1>(abs(x)), x);
}

// (e^x + e^-x) / 2.
// Worst error: float32 0.738 ULP at 0x1.fe592ap+2 (swept);
// float64 0.691 ULP at 0x1.1542457c270cp+3 (sampled).
template <class F>
LASTBIT_FN F cosh(F x) {
  return half_exp_sum<1>(abs(x));
}

// With |x| = k ln 2 / 2 + r and t = tanh r, tanh |x| = (below + above t) / (above + below t), where
// below and above are 2^k -+ 1. A guess y with few bits makes both coefficients of the residual
// (below - y above) + (above - y below) t exact, and that corrects it.
// Worst error: float32 0.708 ULP at -0x1.1acdd8p+3 (swept);
// float64 0.708 ULP at 0x1.2e3650d211556p+4 (sampled).
template <class X>
LASTBIT_FN X tanh(X argument) {
  using F = Lanes<X>;
  using T = Element<F>;
  const auto reduce = [](F x) {
    constexpr T kSaturated = by_precision<F>(9.5, 20);  // the result rounds to 1
    const F a = min(F(kSaturated), abs(x));
    const F shifted = fma(a, 2 * kExpInverseLn2<T>, kExpShift<F>);
    const F k = shifted - kExpShift<F>;
    const F r = fnma(k, kExpLn2<T> / 2, a);
    const F z = r * r;
    const F series = polynomial<kTanhSeries<T>, 1>(z);
    // t - r. In float32, the rest of ln 2 is worth only 0.06 ULP.
    const F bend = kSingle<F> ? r * z * series : fma(r * z, series, k * (-kExpLn2Rest<T> / 2));
    return carry(r, bend, exp_power(shifted) + 1);
  };
  const auto divide = [](F /*x*/, F r, F bend, F above) {
    constexpr T kCoarse = by_precision<F>(0x1.8p7F, 0x1.8p16);  // a sum keeps 16 or 36 places
    const F t = r + bend;
    const F below = above - 2;  // their difference stays 2 until the result is within an ULP of 1
    const F inverse = 1 / fma(below, t, above);
    const F y = fma(fma(above, t, below), inverse, kCoarse) - kCoarse;
    const F slope = fnma(y, below, above);
    const F residual = fma(slope, bend, fma(slope, r, fnma(y, above, below)));
    return carry(fma(residual, inverse, y));
  };
  return in_stages(argument, reduce, divide, [](F x, F y) { return copysign(y, x); });
}

}  // namespace lastbit::math
