// sinh, cosh and tanh.
#pragma once

#include "lastbit/math/exp.h"
#include "lastbit/math/stages.h"
#include "lastbit/math/tables/hyperbolic.h"
#include "lastbit/math/underflow.h"

namespace lastbit::math {

// (e^x + kSign e^-x) / 2 for x >= 0. With x = k ln 2 + r, that is value cosh r + slope sinh r,
// where value and slope are 2^(k-1) +- 2^(-k-1). No division is needed.
template <int kSign, class F>
LASTBIT_FN F half_exp_sum(F x) {
  using T = Element<F>;
  const auto [k, up, r] = exp_reduce<1, -1>(x);
  const F down = from_bits<F>((bits(F(0.5)) << 1) - bits(up));
  // Once `down` is too small for the sum, it leaves the difference too, and returns as `lost`.
  const F sum = up + down;
  const F kept = sum - up;
  const F lost = kSign > 0 ? down - kept : kept - down;
  const F value = kSign > 0 ? sum : up - kept;
  const F slope = kSign > 0 ? up - kept : sum;

  const F rest = k * -kExpLn2Rest<T>;
  const F whole = r + rest;
  const F z = kSign > 0 ? floored_product(whole, whole) : flushed_product(whole, whole);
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

// float32: tanh(c + d) = tanh c + d P(d), on eight pieces for each binade of 1 + |x|. Each centre
// lies where tanh is almost a float. The first piece is a + a P(a).
template <class X>
LASTBIT_FN X tanh_by_pieces(X argument) {
  using F = Lanes<X>;
  using T = Element<F>;
  const auto held = [](F x) { return min(kTanhLimit<T>, abs(x)); };
  const auto index = [held](F x) { return bits(fma(held(x), 2, 2)) >> (Format<F>::kFraction - 3); };
  const auto piece = [held](F x, auto row) {
    const F a = held(x);
    const F d = a - row[0];
    const F slope = row_polynomial<2, lanes::TypeOf<kTanhPieces<T>>::kColumns - 1>(row, d);
    return fma(d, slope, select(d == a, a, row[1]));
  };
  return on_table_row<kTanhPieces<T>>(argument, index, piece,
                                      [](F x, F y) { return copysign(y, x); });
}

// float64: with |x| = k ln 2 / 2 + r, t = tanh r, and below and above for 2^k -+ 1,
//   tanh |x| = (below + above t) / (above + below t).
// A guess y with few bits makes both coefficients of the residual
// (below - y above) + (above - y below) t exact, and that corrects it.
template <class X>
LASTBIT_FN X tanh_by_quotient(X argument) {
  using F = Lanes<X>;
  using T = Element<F>;
  const auto reduce = [](F x) {
    const F a = min(F(20), abs(x));  // there the result rounds to 1
    const F shifted = fma(a, 2 * kExpInverseLn2<T>, kExpShift<F>);
    const F k = shifted - kExpShift<F>;
    const F r = fnma(k, kExpLn2<T> / 2, a);
    const F z = flushed_product(r, r);
    const F series = polynomial<kTanhSeries<T>, 1>(z);
    const F bend = fma(r * z, series, k * (-kExpLn2Rest<T> / 2));  // t - r
    return carry(r, bend, exp_power(shifted) + 1);
  };
  const auto divide = [](F /*x*/, F r, F bend, F above) {
    constexpr T kCoarse = 0x1.8p16;  // a sum keeps 36 places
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

// sinh x / cosh x.
// Worst error: float32 0.791 ULP at 0x1.007348p-3 (swept);
// float64 0.708 ULP at 0x1.2e3650d211556p+4 (sampled).
template <class X>
LASTBIT_FN X tanh(X argument) {
  if constexpr (kSingle<Lanes<X>>) {
    return tanh_by_pieces(argument);
  } else {
    return tanh_by_quotient(argument);
  }
}

}  // namespace lastbit::math
