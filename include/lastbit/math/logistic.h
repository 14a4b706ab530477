// The logistic function, its inverse, and the logarithms of sums of exponentials.
#pragma once

#include "lastbit/math/exp.h"
#include "lastbit/math/log.h"
#include "lastbit/math/stages.h"
#include "lastbit/math/tables/logistic.h"
#include "lastbit/math/underflow.h"

namespace lastbit::math {

// Up to this |x|, both words of e^-|x| keep their bits. Beyond it, 1 + e^-|x| is 1.
template <class F>
inline constexpr Element<F> kLogisticTail = by_precision<F>(80, 700);

// Up to this |x|, the low word of e^-|x| is a normal number too.
template <class F>
inline constexpr Element<F> kLogisticNormal = by_precision<F>(60, 600);

// 1 / (1 + e^-x). The denominator 1 + 2^k (1 + r g(r)) is rounded once, to d, and what that loses
// goes into the residual that corrects 1 / d. Far to the left, the result is e^x.
// Worst error: float32 0.932 ULP at -0x1.1b2974p+4 (swept);
// float64 0.715 ULP at -0x1.0fb6bc4c54b04p+4 (sampled).
template <class F>
LASTBIT_FN F sigmoid(F x) {
  using T = Element<F>;
  constexpr T kSaturated = by_precision<F>(18, 38);  // the result rounds to 1
  const auto [k, power, r] = exp_reduce<-1>(clamped(x, -kExpNormal<F>, kSaturated));
  const F linear = power * r;
  const F g = polynomial<kExpSeries<T>, 1>(r);
  const F start = power + 1;
  const F d = fma(linear, g, start);
  // The shorter form can drop the 1 at k = 26, for 0.25 ULP: too tight where inputs are sampled.
  const F rounding = kSingle<F> ? fma(linear, g, (power - d) + 1)
                                : fma(linear, g, start - d) + ((power - start) + 1);
  const F lost = fma(k * -kExpLn2Rest<T>, d - 1, rounding);
  const F y = 1 / d;
  return patch(
      x < -kExpNormal<F>, fma(y, fnma(y, lost, fnma(y, d, 1)), y),
      [](F a) { return exp_where(a < -kExpNormal<F>, a); }, x);
}

// The derivative of sigmoid: e / (1 + e)^2, with e = e^-|x|.
template <class F>
LASTBIT_FN F sigmoid_slope(F x) {
  const F e = exp(-abs(x));
  return e / fma(e, e + 2, 1);
}

// (x + c) e^x for x under -kLogisticNormal, down to -infinity.
template <class F>
LASTBIT_FN F silu_tail(F x, Element<F> c) {
  constexpr Element<F> kVanished = by_precision<F>(-110, -753);
  if (!any((x > kVanished) & (x < -kLogisticNormal<F>))) return -0.0F;
  const F held = clamped(x, kVanished, -kLogisticNormal<F>);
  const auto [power, fraction] = exp_parts(held);
  return scale_once(fraction * (held + c), power);
}

// x / (1 + e^-x), with the denominator as a Pair.
// Worst error: float32 0.628 ULP at -0x1.6871d4p+4 (swept);
// float64 0.589 ULP at -0x1.5bfff5a81da22p+6 (sampled).
template <class X>
LASTBIT_FN X silu(X argument) {
  using F = Lanes<X>;
  const auto exponential = [](F x) {
    constexpr Element<F> kCoarse = by_precision<F>(0x1p-30F, 0x1p-100);  // flushes a tiny x to 0
    const F held = (exp_clamp(x, kLogisticNormal<F>) + kCoarse) - kCoarse;
    const auto [power, fraction] = exp_parts<-1>(held);
    return carry(power, fraction.hi, fraction.lo);
  };
  const auto divide = [](F x, F power, F hi, F lo) {
    const F e = power * hi;
    const Pair<F> d = fast_two_sum(max(e, F(1)), min(e, F(1)));
    const F inverse = 1 / d.hi;
    const F residual = fnma(inverse, fma(power, lo, d.lo), fnma(inverse, d.hi, 1));
    return carry(fma(x, inverse, min(F(kLogisticNormal<F>), x) * inverse * residual));
  };
  return in_stages(argument, exponential, divide, [](F x, F y) {
    return patch(x < -kLogisticNormal<F>, y, [](F a) { return silu_tail(a, 0); }, x);
  });
}

// The derivative of silu. With e = e^-|x|, it is e (1 + x + e) / (1 + e)^2 for x < 0, and
// (1 + (1 + x) e) / (1 + e)^2 otherwise.
template <class F>
LASTBIT_FN F silu_slope(F x) {
  const F e = exp_normal(-min(F(kLogisticTail<F>), abs(x)));
  const F y = select(x < 0, e * ((x + 1) + e), fma(x + 1, e, 1)) / fma(e, e + 2, 1);
  const auto tails = [](F a) { return select(a > 0, F(1), silu_tail(a, 1)); };
  return patch(abs(x) > kLogisticTail<F>, y, tails, x);
}

template <class F>
LASTBIT_FN Pair<F> scaled(const ExpParts<F>& e) {
  return {e.power * e.fraction.hi, e.power * e.fraction.lo};
}

// m + log(1 + e) for 0 < e <= 1. That needs no reduction: log(1 + e) = 2 atanh s, with
// s = e / (2 + e) <= 1/3. The division's residual enters with the weight 1 / (1 + s).
template <class F>
LASTBIT_FN F add_log1p(F m, Pair<F> e) {
  const F hi = e.hi;
  const F s = hi / (hi + 2);
  const F floored = max(F(by_precision<F>(0x1p-37F, 0x1p-100)), s);  // keeps s^2 and s hi normal
  const F z = floored * floored;
  const F complement = 1 - s;
  const F residual = fma(e.lo, complement, fnma(floored, hi, fnma(s, 2, hi)));
  const Pair<F> sum = two_sum(m, s + s);
  const F small = fma(residual, complement + z, sum.lo);
  return sum.hi + fma(s, z * polynomial<kSoftplusSeries<Element<F>>>(z), small);
}

// s log(1 + e^(s x)) for s = kSign, with log(1 + e^x) = max(x, 0) + log(1 + e^-|x|).
template <int kSign, class X>
LASTBIT_FN X signed_softplus(X argument) {
  using F = Lanes<X>;
  return in_stages(
      argument,
      [](F x) {
        const auto [hi, lo] =
            scaled(exp_parts<-1>(clamped(abs(x), kNegligible<F>, kLogisticNormal<F>)));
        return carry(hi, lo);
      },
      [](F x, F hi, F lo) { return carry(add_log1p(max(kSign > 0 ? x : -x, F(0)), {hi, lo})); },
      [](F x, F y) {
        const auto tails = [](F a) {
          return select(a > 0, a, exp_where(a < -kLogisticNormal<F>, a));
        };
        const F v = kSign > 0 ? x : -x;
        y = patch((v < -kLogisticNormal<F>) | (v > Format<F>::kMax), y, tails, v);
        return kSign > 0 ? y : -y;
      });
}

// log(1 + e^x).
// Worst error: float32 0.651 ULP at 0x1.f186b8p-12 (swept);
// float64 0.584 ULP at -0x1.deb5954fb8767p-9 (sampled).
template <class X>
LASTBIT_FN X softplus(X argument) {
  return signed_softplus<1>(argument);
}

// log(1 / (1 + e^-x)) = -softplus(-x).
// Worst error: float32 0.651 ULP at -0x1.f186b8p-12 (swept);
// float64 0.593 ULP at -0x1.1737696c312d5p-15 (sampled).
template <class X>
LASTBIT_FN X log_sigmoid(X argument) {
  return signed_softplus<-1>(argument);
}

// log(e^a + e^b) = high + log(1 + e^(low - high)), with the difference as a Pair. Where the two
// are far apart, e^low counts only if `high` is almost 0.
// Worst error: float32 0.704 ULP at -0x1.38842p-3, -0x1.fc01bep-3 (sampled);
// float64 0.637 ULP at -0x1.e46b5f6c17764p-3, -0x1.37b4998556e8p-2 (sampled).
template <class F>
LASTBIT_FN F logaddexp(F a, F b) {
  constexpr Element<F> kAlmostZero = by_precision<F>(0x1p-85F, 0x1p-950);
  const F high = max(a, b);
  const F low = min(b, a);  // the other one, also if either is NaN
  const Pair<F> gap = two_sum(low, -high);
  const Mask<F> close = gap.hi > -kLogisticTail<F>;
  const F y =
      select(close, add_log1p(high, scaled(exp_parts(gap))), select(is_nan(low), low, high));
  const auto tail = [](F p, F q) { return p + exp_anywhere(q); };
  return patch((!close) & (abs(high) < kAlmostZero), y, tail, high, low);
}

// log(1 - e^x) = log(b + (c - e^x)), with b + c = 1. Next to 0, c = 1 takes the cancellation
// exactly; elsewhere b = 1 does, inside the logarithm's reduction.
// Worst error: float32 0.659 ULP at -0x1.3ba41ep-2 (swept);
// float64 0.625 ULP at -0x1.5fcc9b2b8bdbfp-2 (sampled).
template <class X>
LASTBIT_FN X log1mexp(X argument) {
  using F = Lanes<X>;
  const auto difference = [](F x) {
    const ExpReduced<F> reduced =
        exp_reduce(clamped(x, -kLogisticNormal<F>, -Format<F>::kMinNormal));
    const F c = select(reduced.k < -1, F(0), F(1));
    const Pair<F> v = normalised(exp_minus(reduced, c));
    return carry(1 - c, v.hi, v.lo);
  };
  const auto its_log = [](F x, F b, F hi, F lo) {
    const Mask<F> linear = x < by_precision<F>(-20, -45);  // the result is -e^x
    const F high = select(linear, F(0.125F), hi);
    const Octave<F> k = octave_of(b - high, 0.75);
    const F scale = k.reduce(1);
    const Pair<F> f = fast_two_fma(lo, -scale, fnma(high, scale, fms(b, scale, 1)));
    return carry(select(linear, -hi, rounded(log_reduced<kLogWideSeries<Element<F>>>(k, f))));
  };
  return in_stages(argument, difference, its_log, [](F x, F y) {
    const auto ends = [](F a) {
      const F left = -exp_where(a < -kLogisticNormal<F>, a);
      return patch(a > -Format<F>::kMinNormal, left, [](F b) { return log(-b); }, a);
    };
    return patch((x < -kLogisticNormal<F>) | (x > -Format<F>::kMinNormal), y, ends, x);
  });
}

// log(x / c) = k log 2 + 2 atanh s, with c = 1 - x, s = n / (n + 2 c) and n = 2^-k x - c, which is
// exact where k is 0. The difference of the two's bits gives a k that keeps |s| under 1/5. The
// residual of the quotient is used as in `log_from_quotient`.
// Worst error: float32 0.656 ULP at 0x1.aa8a24p-2 (swept);
// float64 0.624 ULP at 0x1.a90f4298c0a1dp-2 (sampled).
template <class X>
LASTBIT_FN X logit(X argument) {
  using F = Lanes<X>;
  using T = Element<F>;
  const auto odds = [](F x) {
    const F c = 1 - x;
    const F c_lo = (1 - c) - x;
    const Octave<F> k(bits(x) - bits(c) + Format<F>::kMinNormalBits / 2);
    return carry(k.steps, (k.reduce(x) - c) - c_lo, 1 / (k.reduce(x) + c), c_lo);
  };
  const auto its_log = [](F x, F steps, F n, F inverse, F c_lo) {
    constexpr T kHalfLog = kLogTwoHigh<T> * Octave<F>::kStep / 2;
    const F s = n * inverse;
    const F half = fma(steps, kHalfLog, s);
    const F v = fnma(steps, kHalfLog, half);
    const F residual = fnma(v + v, c_lo, fnma(v, n, fnma(v + v, 1 - x, n)));
    const F lo = fma(residual, inverse + inverse, steps * (kLogTwoLow<T> * Octave<F>::kStep));
    const F z = s * s;
    return carry(fma(half, 2, fma(s * z, log_series<kLogWideSeries<T>>(z), lo)));
  };
  return in_stages(argument, odds, its_log, [](F x, F y) {
    const auto ends = [](F a) {
      return select(a < 1, log(a), select(a == 1, infinity<F>(), not_a_number<F>()));
    };
    return patch((x < Format<F>::kMinNormal) | (x >= 1), y, ends, x);
  });
}

// A logarithm within 0.75 ULP, so that its product with any number is within 2.
template <class F>
struct RoundedPairLog {
  static constexpr Element<F> kLow = kLogSeriesLow<Element<F>>;

  LASTBIT_FN static F of(const Octave<F>& k, F m) {
    return rounded(log_reduced<kLogSeries<Element<F>>>(k, m - 1));
  }
};

// x log y, but 0 where x is 0 and y is a number.
// Worst error: float32 1.454 ULP at -0x1.fa8c8cp-1, 0x1.dcc9eep+2 (sampled);
// float64 1.443 ULP at 0x1.f70bc864c2b7p+0, 0x1.a6b25817e866p+0 (sampled).
template <class F>
LASTBIT_FN F xlogy(F x, F y) {
  return select((x == 0) & !is_nan(y), F(0), x * logarithm<RoundedPairLog<F>>(y));
}

// x log(1 + y), likewise.
// Worst error: float32 1.512 ULP at 0x1.f8467ep-2, 0x1.2431a8p-2 (sampled);
// float64 1.457 ULP at 0x1.f6f953ea122c2p+2, 0x1.9b8237cfe507fp+2 (sampled).
template <class F>
LASTBIT_FN F xlog1py(F x, F y) {
  return select((x == 0) & !is_nan(y), F(0), x * log1p(y));
}

}  // namespace lastbit::math
