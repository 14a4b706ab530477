// The two places where I is made with the help of K: negative orders, and the slope by an order
// near 0. In both, `k` is K unscaled, and `shift` is x where `i` is scaled and otherwise 0.
#pragma once

#include "lastbit/math/bessel_debye.h"
#include "lastbit/math/sinc.h"

namespace lastbit::math {

// I is even in v but for a part of e^-2x. Where this holds, its slope by v is too small for the
// recurrence, whose terms cancel, or lacks that part in Debye's expansion.
template <class Task, class F>
LASTBIT_FN Mask<F> bessel_i_is_flat(F v, F x) {
  return (x > 1) & (x < 400) & (v < select(Task::is_small(v, x), x * 0.125, F(0x1p-30)));
}

// `i` with new slopes by v, which are sums of terms of one sign. With I^2 = the sum of c_k, each a
// multiple of x^(2v + 2k), the slope of x I' / I is the mean of v / (v + k) with the weights c_k.
// The slope of log I then follows from the Wronskian: 1 / (I K) = x I' / I - x K' / K.
// Debye's slopes only need their values at v = 0 added, which are 1 / I^2 and -K / I.
template <class Task, class F>
LASTBIT_FN BesselParts<F> bessel_i_flat(BesselParts<F> i, const BesselParts<F>& k, F v, F x,
                                        F shift) {
  const F square = min(x * x, Task::kLeast * Task::kLeast);
  F weight = 1;
  F total = 1;
  F sum = 1;
  for (int n = 1; n <= 72; ++n) {
    const F outer = fma(v, 2, n) * n;
    const F share = weight * square * (v + (n - 0.5)) / (outer * (v + n) * (v + n));
    weight = share * (v + n);
    total = total + weight;
    sum = fma(share, v, sum);
  }
  const F inverse_square =
      exp_scaled<double>((i.exponent + Pair<F>{shift, 0}) * F(-2), 1 / (i.factor * i.factor));
  const F product = 1 / (i.by_x + shift - k.by_x);  // I K
  const Mask<F> small = Task::is_small(v, x);
  i.by_both = select(small, sum / total, i.by_both + inverse_square);
  i.by_v = select(small, fms(k.by_both - i.by_both, product, k.by_v),
                  fnma(inverse_square, product, i.by_v));
  return i;
}

// Whether K counts in I at the order v, or in its derivative that is taken `times` by v.
template <class F>
LASTBIT_FN Mask<F> bessel_i_is_reflected(F v, F x, F times) {
  return (v < 0) & ((v != floor(v)) | (times > 0)) & (x < fnma(v, 2, 400));
}

// I at the order -v, which is I + (2 / pi) sin(pi v) K. The derivatives are still by v. They are
// those of the logarithm only where `is_log`; elsewhere they just combine to the function's own.
template <class Task, class F>
LASTBIT_FN BesselParts<F> bessel_i_reflected(const BesselParts<F>& i, const BesselParts<F>& k, F v,
                                             F shift, Mask<F> is_log) {
  const Pair<F> k_exponent = k.exponent + Pair<F>{-shift, 0};
  const Pair<F> rough_gap = k_exponent + -i.exponent;
  const Pair<F> gap = two_sum(rough_gap.hi, rough_gap.lo);
  const Mask<F> k_leads = gap.hi > 0;
  const F lesser =
      exp_scaled<double>(Pair<F>{-abs(gap.hi), select(k_leads, -gap.lo, gap.lo)}, F(1));
  const HalfTurns<F> turns(v);
  const F r = select(turns.r == 0, F(0x1p-900), turns.r);  // K's slope needs a weight to go with
  const F twice_k = (turns.sign + turns.sign) * k.factor * select(k_leads, F(1), lesser);
  const F a = i.factor * select(k_leads, lesser, F(1));
  const F b = twice_k * rounded(sinc_near_zero(r) * r);

  BesselParts<F> y = {};
  y.factor = select(a == -b, a * 0x1p-54, a + b);
  const F undefined = select(is_log & (y.factor < 0), not_a_number<F>(), F(0));
  y.exponent = {select(k_leads, k_exponent.hi, i.exponent.hi),
                select(k_leads, k_exponent.lo, i.exponent.lo) + undefined};
  if constexpr (Task::kOrder == 0) return y;

  const F inverse = 1 / y.factor + undefined;
  const auto mixed = [=](F of_i, F of_k) { return fma(a * inverse, of_i, b * inverse * of_k); };
  const F t = 0.5 - abs(r);
  const F turning = twice_k * rounded(sinc_near_zero(t) * t) * kSincPi<double> * inverse;
  const F k_by_x = k.by_x - shift;
  const F by_v = mixed(i.by_v, k.by_v) + turning;
  y.by_x = mixed(i.by_x, k_by_x);
  y.by_v = Task::kOrder == 1 ? by_v : select(is_log, by_v, F(0));
  y.curvature = mixed(i.curvature, fma(k_by_x, k_by_x, k.by_x_twice));
  const F apart = i.by_x - k_by_x;
  y.by_x_twice = fma(a * inverse * apart, b * inverse * apart, mixed(i.by_x_twice, k.by_x_twice));
  const F both = mixed(fma(i.by_x, i.by_v, i.by_both), fma(k_by_x, k.by_v, k.by_both));
  y.by_both = fnma(y.by_x, y.by_v, fma(turning, k_by_x, both));
  const F twice = mixed(fma(i.by_v, i.by_v, i.by_v_twice),
                        fma(k.by_v, k.by_v, k.by_v_twice) - kSincPiSquared<double>);
  y.by_v_twice = fnma(y.by_v, y.by_v, fma(turning + turning, k.by_v, twice));
  return y;
}

}  // namespace lastbit::math
