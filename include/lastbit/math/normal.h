// The standard normal distribution function, and what is built on it. Values come from
// gaussian_tail.h, and the logarithm from a grid of its own. Slopes use
// ndtr(-a) = e^(-a^2 / 2) R(a) / 2, with the Mills ratio R(a) = erfcx(a / sqrt 2).
#pragma once

#include "lastbit/math/gaussian_grid.h"
#include "lastbit/math/gaussian_tail.h"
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

// finish(x, value, excess), where ndtr(-|x|) = value (1 + excess) kTailScale. For float64.
template <class X, class Finish>
LASTBIT_FN X on_normal_tail(X argument, Finish finish) {
  return on_gaussian_tail<kNdtrTail<Element<X>>, kNdtrTailPieces<Element<X>>>(argument, finish);
}

// The probability that a standard normal variable is below x.
// Worst error: float32 0.805 ULP at -0x1.9eaf5p+3 (swept);
// float64 0.876 ULP at 0x1.24f0b90135c54p-6 (sampled).
template <class X>
LASTBIT_FN X ndtr(X argument) {
  using F = Lanes<X>;
  if constexpr (kSingle<F>) {
    return in_stages(
        argument, [](F x) { return ndtr_step(x); }, NdtrTerms{},
        [](F /*x*/, F value, F rest) { return scale_down(value + rest, kTailScale<F>); });
  } else {
    return on_normal_tail(argument, [](F x, F value, F excess) {
      const F y = fma(value, excess, value);
      return select(x < 0, scale_down(y, kTailScale<F>), fnma(y, kTailScale<F>, 1));
    });
  }
}

// ndtr' x = e^(-x^2 / 2) / sqrt(2 pi).
template <class F>
LASTBIT_FN F normal_density(F x) {
  const auto [power, e] = raised_gaussian(min(kNormalLimit<Element<F>>, abs(x)), 0.5);
  return rounded(e) * (kAt<kHalfNormalPeak<Element<F>>, 0> * kTailDrop / 2) * power;
}

// x ndtr x, with ndtr x / kTailScale as two terms. Far to the right, that is x.
// Worst error: float32 0.836 ULP at -0x1.a62e9p+3 (swept);
// float64 0.778 ULP at -0x1.2cf3391c59db5p+5 (sampled).
template <class X>
LASTBIT_FN X gelu(X argument) {
  using F = Lanes<X>;
  const auto product = [](F x, F value, F rest) {
    constexpr Element<F> kLimit = kNormalLimit<Element<F>>;
    const F a = min(abs(x), kLimit);
    return select(x < kLimit, copysign(scale_down(fma(a, value, a * rest), kTailScale<F>), x), x);
  };
  if constexpr (kSingle<F>) {
    return in_stages(argument, [](F x) { return ndtr_step(x); }, NdtrTerms{}, product);
  } else {
    return on_normal_tail(argument, [product](F x, F value, F excess) {
      const F term = mul_sign(value, -x);
      const Pair<F> sum = fast_two_sum(select(sign_bit(x), F(0), F(1 / kTailScale<F>)), term);
      return product(x, sum.hi, fma(term, excess, sum.lo));
    });
  }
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
  return fma(x * -0.5, x, rounded(log_pair(ratio * 0.5)));
}

// The same between kLogNdtrNearEnd and the grid, where the logarithm is a polynomial. In float32 it
// is a single one, since a GPU's loads are all taken by the grid.
template <class F>
LASTBIT_FN F log_ndtr_near_left(F x) {
  using T = Element<F>;
  if constexpr (kSingle<F>) {
    return fma(x * -0.5, x, polynomial<kLogNdtrNear<T>>(x - kLogNdtrNearCentre<T>));
  } else {
    constexpr int kLast = lanes::TypeOf<kLogNdtrPieces<T>>::kColumns - 1;
    const auto row = lookup<kLogNdtrPieces<T>>(bits(x) >> (Format<F>::kFraction - 2));
    return fma(x * -0.5, x, row_polynomial<1, kLast>(row, x - row[0]));
  }
}

// -q (1 + q / 2) with q = ndtr(-x), far to the right. Only float64 can see the second term.
template <class F>
LASTBIT_FN F log_ndtr_right(F x) {
  if constexpr (kSingle<F>) {
    return -ndtr(-x);
  } else {
    return on_normal_tail(x, [](F /*x*/, F value, F excess) {
      const F half_q = floored_product(fma(value, excess, value), F(kTailScale<F> / 2));
      return -scale_down(fma(value, fma(half_q, excess + 1, excess), value), kTailScale<F>);
    });
  }
}

// log ndtr c + log(1 + t), with t = ndtr x / ndtr c - 1 from a grid of its own. Its rows get
// denser in the tails, which keeps t small. The low word of log ndtr c joins t.
// Worst error: float32 0.805 ULP at 0x1.9eaf5p+3 (swept);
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
    const Mask<F> beyond = (x < kLogNdtrLowest<T>) | (x > kLogNdtrHighest<T>);
    if (!any(beyond)) return y;
    const auto far = [](F v) {
      const F left = any(v <= kLogNdtrNearEnd<T>) ? log_ndtr_left(v) : v;
      return any(v > kLogNdtrHighest<T>) ? select(v > 0, log_ndtr_right(v), left) : left;
    };
    return patch((x <= kLogNdtrNearEnd<T>) | (x > kLogNdtrHighest<T>),
                 select(beyond, log_ndtr_near_left(x), y), far, x);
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
