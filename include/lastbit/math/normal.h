// The standard normal distribution function, and what is built on it. Values come from grids, by
// gaussian_grid.h. Beyond them, and for slopes, ndtr(-a) = e^(-a^2 / 2) R(a) / 2, with the Mills
// ratio R(a) = erfcx(a / sqrt 2).
#pragma once

#include "lastbit/math/gaussian_grid.h"
#include "lastbit/math/log_core.h"
#include "lastbit/math/mills.h"
#include "lastbit/math/pair.h"
#include "lastbit/math/stages.h"
#include "lastbit/math/tables/normal.h"

namespace lastbit::math {

// Both factors at a = |x|, which is held to a limit. The power is raised by 1 / kTailDrop.
template <class F>
struct NormalTail {
  F a;
  Pair<F> ratio;
  F power;
  Pair<F> e;
};

template <class F>
LASTBIT_FN NormalTail<F> normal_tail(F x) {
  const F a = min(kNormalLimit<Element<F>>, abs(x));
  const Pair<F> ratio = mills_near<kNormalNearFit<Element<F>>>(a);
  const auto [power, e] = raised_gaussian(a, 0.5);
  return {a, ratio, power, e};
}

// The probability that a standard normal variable is below x.
// Worst error: float32 0.784 ULP at -0x1.9f3b72p+3 (swept);
// float64 0.798 ULP at -0x1.2c28da28fb97dp+5 (sampled).
template <class X>
LASTBIT_FN X ndtr(X argument) {
  using F = Lanes<X>;
  const auto finish = [](F x, F value, F rest) {
    const auto far = [](F v) {
      const auto [a, ratio, power, e] = normal_tail(v);
      return tail_product(e, ratio) * (kTailDrop / 2) * power;
    };
    return patch(x < kNdtrLowest<Element<F>>, value + rest, far, x);
  };
  return in_stages(argument, [](F x) { return ndtr_step(x); }, NdtrTerms{}, finish);
}

// ndtr' x = e^(-x^2 / 2) / sqrt(2 pi).
template <class F>
LASTBIT_FN F normal_density(F x) {
  const auto [power, e] = raised_gaussian(min(kNormalLimit<Element<F>>, abs(x)), 0.5);
  return rounded(e) * (kAt<kHalfNormalPeak<Element<F>>, 0> * kTailDrop / 2) * power;
}

// x ndtr x. The rest is +0 at a zero and positive in the last row, so zeros and infinity stay.
// Worst error: float32 0.781 ULP at -0x1.a4d61cp+3 (swept);
// float64 0.768 ULP at -0x1.2cf76fee1e549p+5 (sampled).
template <class X>
LASTBIT_FN X gelu(X argument) {
  using F = Lanes<X>;
  const auto finish = [](F x, F value, F rest) {
    const auto far = [](F v) {
      const auto [a, ratio, power, e] = normal_tail(v);
      return tail_product(e, ratio * a) * (-kTailDrop / 2) * power;
    };
    return patch(x < kNdtrLowest<Element<F>>, fma(x, value, x * rest), far, x);
  };
  return in_stages(argument, [](F x) { return ndtr_step(x); }, NdtrTerms{}, finish);
}

// gelu' x = ndtr x + x ndtr' x, and gelu'(a) = 1 - gelu'(-a).
template <class F>
LASTBIT_FN F gelu_slope(F x) {
  const auto [a, ratio, power, e] = normal_tail(x);
  const F factor = fnma(a, kAt<kHalfNormalPeak<Element<F>>, 0>, ratio.hi) + ratio.lo;
  return fnma(factor * (rounded(e) * (kTailDrop / 2)), mul_sign(power, x),
              select(sign_bit(x), F(0), F(1)));
}

// log(R(-x) / 2) - x^2 / 2, far to the left.
template <class F>
LASTBIT_FN F log_ndtr_left(F x) {
  const F ratio = rounded(mills_far<kNormalFarFit<Element<F>>>(min(abs(x), 0x1p32F)));
  const Pair<F> square = two_product(x * -0.5, x);
  // min drops the NaN or infinity that an overflow leaves in the low word.
  return square.hi + min(square.lo + rounded(log_pair(ratio * 0.5)), Format<F>::kMax);
}

// -q (1 + q / 2) with q = ndtr(-x), far to the right.
template <class F>
LASTBIT_FN F log_ndtr_right(F x) {
  const NormalTail<F> tail = normal_tail(x);
  const F ratio = rounded(tail.ratio);
  const F half_q = rounded(tail.e) * ratio * (kTailDrop / 4) * tail.power;
  const F product = tail_product(tail.e, {tail.ratio.hi, fma(half_q, ratio, tail.ratio.lo)});
  return product * (-kTailDrop / 2) * tail.power;
}

// log ndtr c + log(1 + t), with t = ndtr x / ndtr c - 1 from a grid of its own. Its rows get
// denser in the tails, which keeps t small. The low word of log ndtr c joins t.
// Worst error: float32 0.784 ULP at 0x1.9f3b72p+3 (swept);
// float64 0.666 ULP at 0x1.aa047fce2f9p+2 (sampled).
template <class X>
LASTBIT_FN X log_ndtr(X argument) {
  using F = Lanes<X>;
  using T = Element<F>;
  const auto place = [](F x) {
    constexpr T kWhole = Format<F>::kMinNormalBits;  // sums with it are whole numbers
    const F density = fma(abs(x), kAt<kLogNdtrPlace<T>, 2>, kAt<kLogNdtrPlace<T>, 1>);
    return carry(lookup<kLogNdtrGrid<T>>(bits(fma(x, density, kWhole + kAt<kLogNdtrPlace<T>, 0>))));
  };
  const auto step = [](F x, auto row) {
    const F d = x - row[0];
    const F rest = fma(d * row[1], gaussian_step_excess(row[0], d), row[3]);
    return carry(row[2], fma(d, row[1], rest));
  };
  const auto its_log = [](F /*x*/, F value, F t) {
    return carry(value + fma(t * t, log_series<kLogNdtrStep<T>>(t), t));
  };
  return in_stages(argument, place, step, its_log, [](F x, F y) {
    const auto far = [](F v) {
      const F left = log_ndtr_left(v);
      return any(v > kLogNdtrHighest<T>) ? select(v > 0, log_ndtr_right(v), left) : left;
    };
    return patch((x < kLogNdtrLowest<T>) | (x > kLogNdtrHighest<T>), y, far, x);
  });
}

// ndtr' x / ndtr x: sqrt(2 / pi) / R(a) for x = -a, which tends to a.
template <class F>
LASTBIT_FN F log_ndtr_slope(F x) {
  using T = Element<F>;
  constexpr T kPeak = kAt<kHalfNormalPeak<T>, 0>;
  const auto [a, pair, power, e] = normal_tail(x);
  const F ratio = rounded(pair);
  const F fraction = rounded(e) * kTailDrop;
  const Mask<F> left = x < 0;
  const F quotient = select(left, F(kPeak), fraction * kPeak) /
                     select(left, ratio, fnma(fraction * ratio, power, 2));
  const auto far = [](F v) {
    return select(v > 0x1p32F, v, kPeak / rounded(mills_far<kNormalFarFit<T>>(v)));
  };
  return patch(x < -kNormalLimit<T>, select(left, quotient, quotient * power), far, -x);
}

}  // namespace lastbit::math
