// exp, exp2 and expm1.
#pragma once

#include "lastbit/math/exact.h"
#include "lastbit/math/exp_core.h"
#include "lastbit/math/tables/exp.h"
#include "lastbit/math/underflow.h"

namespace lastbit::math {

// x held to [-limit, limit]; NaN stays.
template <class F>
LASTBIT_FN F exp_clamp(F x, Element<F> limit) {
  return clamped(x, -limit, limit);
}

// Under this, e^x rounds to 0.
template <class F>
inline constexpr Element<F> kExpVanished = by_precision<F>(-104, -746);

// e^x for any x, rounded once, on a rare path.
template <class F>
LASTBIT_FN F exp_anywhere(F x) {
  const auto [power, fraction] = exp_parts(exp_clamp(x, kExpLimit<F>));
  return scale_once(fraction, power);
}

// e^x in the lanes of `wanted`. Masked logits, at -infinity or -1e9, get their 0 without the work.
template <class F>
LASTBIT_FN F exp_where(Mask<F> wanted, F x) {
  return patch(wanted & (x > kExpVanished<F>), F(0), [](F a) { return exp_anywhere(a); }, x);
}

// 2^k and e^r, with r rounded once and e^r by Horner's rule.
template <class F>
struct ExpFactors {
  LASTBIT_FN explicit ExpFactors(F x) {
    const ExpReduced<F> reduced = exp_reduce(x);
    power = reduced.power;
    fraction =
        polynomial<kExpSeries<Element<F>>>(fnma(reduced.k, kExpLn2Rest<Element<F>>, reduced.r));
  }
  F power;
  F fraction;
};

// Their product, for |x| <= kExpNormal.
template <class F>
LASTBIT_FN F exp_normal(F x) {
  const ExpFactors<F> e(x);
  return e.fraction * e.power;
}

// The product of such factors, from where it vanishes to where it overflows. A subnormal one is
// rounded a second time, at least twice as coarsely.
template <class F, class Factors>
LASTBIT_FN F exp_product(const Factors& e, Mask<F> under_one) {
  const F y =
      e.fraction * select(under_one, exp_raised(e.power, 0x1p64F), exp_raised(e.power, 0.5F));
  return select(under_one, scale_down(y, 0x1p-64F), y + y);
}

// exp_normal, extended to any x.
template <class F>
LASTBIT_FN F exp_extended(F x) {
  constexpr Element<F> kOverflowed = by_precision<F>(89, 710);
  return exp_product<F>(ExpFactors<F>(clamped(x, kExpVanished<F>, kOverflowed)), x < 0);
}

// e^x = 2^k e^r.
// Worst error: float32 0.892 ULP at -0x1.765026p+2 (swept);
// float64 0.905 ULP at -0x1.6263739ef642bp+9 (sampled).
template <class F>
LASTBIT_FN F exp(F x) {
  return unless_rare(
      abs(x) > kExpNormal<F>, [](F a) { return exp_normal(a); },
      [](F a) { return exp_extended(a); }, x);
}

// The same bits for x <= 0 or NaN, as in a softmax. A GPU's thread does without a branch, which
// would cost it more than the scaling, and which masked logits would take.
template <class F>
LASTBIT_FN F exp_nonpositive(F x) {
  if constexpr (F::kLanes == 1) {
    const auto [k, power, r] = exp_reduce<1, 64>(maximum(x, F(kExpVanished<F>)));
    return polynomial<kExpSeries<Element<F>>>(fnma(k, kExpLn2Rest<Element<F>>, r)) * power *
           Element<F>(0x1p-64);
  } else {
    return exp(x);
  }
}

// 2^k and 2^r, where r = x - round(x) is exact.
template <class F>
struct Exp2Factors {
  LASTBIT_FN explicit Exp2Factors(F x) {
    const F shifted = x + kExpShift<F>;
    power = exp_power(shifted);
    fraction = polynomial<kExp2Series<Element<F>>>(x - (shifted - kExpShift<F>));
  }
  F power;
  F fraction;
};

// 2^x = 2^k 2^r.
// Worst error: float32 0.879 ULP at -0x1.f9fc6ap+6 (swept);
// float64 0.888 ULP at -0x1.ff3de69716c1dp+9 (sampled).
template <class F>
LASTBIT_FN F exp2(F x) {
  constexpr Element<F> kBias = Format<F>::kBias;
  const auto normal = [](F a) {
    const Exp2Factors<F> e(a);
    return e.fraction * e.power;
  };
  const auto anywhere = [](F a) {
    constexpr Element<F> kVanished = -kBias - Format<F>::kFraction - 1;
    return exp_product<F>(Exp2Factors<F>(clamped(a, kVanished, kBias + 1)), a < 0);
  };
  return unless_rare(abs(x) > kBias - 2, normal, anywhere, x);
}

// e^x - c = (2^k - c) + 2^k r + 2^k r^2 P(r) for c = 0 or 1, but for the rounding of 2^k - c.
// The first two terms are summed exactly, so the cancellation at small k costs little.
template <class F>
LASTBIT_FN Pair<F> exp_minus(const ExpReduced<F>& x, F c) {
  const F square = x.power * flushed_product(x.r, x.r);
  const F p = polynomial<kExpm1Series<Element<F>>, 1>(x.r);
  const Pair<F> sum = fast_two_fma(x.power, x.r, x.power - c);
  const F slope = fma(square, p, fma(x.power, x.r, x.power));
  return {sum.hi, fma(square, p, fnma(x.k * kExpLn2Rest<Element<F>>, slope, sum.lo))};
}

// For x <= kExpNormal.
template <class F>
LASTBIT_FN F expm1_normal(F x) {
  constexpr Element<F> kSaturated = by_precision<F>(-18, -38);  // the result rounds to -1
  const ExpReduced<F> reduced = exp_reduce(max(F(kSaturated), x));
  const Pair<F> y = exp_minus(reduced, F(1));
  const F lost = (reduced.power - (reduced.power - 1)) - 1;
  return copysign(y.hi + (y.lo + lost), x);
}

// e^x - 1, with the sign of x.
// Worst error: float32 0.859 ULP at 0x1.69e9d4p-2 (swept);
// float64 0.850 ULP at 0x1.6a1c662704713p-2 (sampled).
template <class F>
LASTBIT_FN F expm1(F x) {
  const auto anywhere = [](F a) {
    return select(a > kExpNormal<F>, exp_extended(a), expm1_normal(min(F(kExpNormal<F>), a)));
  };
  return unless_rare(x > kExpNormal<F>, [](F a) { return expm1_normal(a); }, anywhere, x);
}

}  // namespace lastbit::math
