// The error function and its relatives.
#pragma once

#include "lastbit/math/exp_core.h"
#include "lastbit/math/gaussian_tail.h"
#include "lastbit/math/mills.h"
#include "lastbit/math/pair.h"
#include "lastbit/math/polynomial.h"
#include "lastbit/math/stages.h"
#include "lastbit/math/tables/erf.h"

namespace lastbit::math {

// float32: erf(c + d) = erf c + d P(d) on four pieces, as four rows cost least to look up. Each
// centre lies where erf is almost a float. The first piece is a + a P(a).
template <class F>
LASTBIT_FN F erf_by_pieces(F a) {
  using T = Element<F>;
  const F place = fma(min(a, 3), kErfPiecesPerUnit<T>, 4);  // in [4, 8)
  const auto row = lookup<kErfPieces<T>>(bits(place) >> (Format<F>::kFraction - 2));
  const F d = a - row[0];
  const F slope = row_polynomial<2, lanes::TypeOf<kErfPieces<T>>::kColumns - 1>(row, d);
  return fma(d, slope, select(d == a, a, row[1]));
}

// float64: erf a = ramp + P(a - c) on sixteen pieces, which get longer as erf flattens. The ramp is
// a in the first few and 1 in the others. That leaves P under a seventh of erf, so the last
// addition decides the error.
template <class X>
LASTBIT_FN X erf_by_ramp(X argument) {
  using F = Lanes<X>;
  using T = Element<F>;
  constexpr T kWhole = Format<F>::kMinNormalBits;  // sums with it are whole numbers
  const auto held = [](F x) { return min(kErfLimit<T>, abs(x)); };
  const auto index = [held](F x) {
    return bits(fma(held(x), polynomial<kErfDensity<T>>(held(x)), kWhole));
  };
  const auto piece = [held](F x, auto row) {
    constexpr int kLast = lanes::TypeOf<kErfPieces<T>>::kColumns - 1;
    const F a = held(x);
    return select(row[0] < kErfRampEnd<T>, a, F(1)) + row_polynomial<1, kLast>(row, a - row[0]);
  };
  return on_table_row<kErfPieces<T>>(argument, index, piece,
                                     [](F x, F y) { return copysign(y, x); });
}

// 2 / sqrt(pi) times the integral of e^(-t^2) from 0 to x.
// Worst error: float32 0.856 ULP at 0x1.996a3cp-1 (swept);
// float64 0.826 ULP at -0x1.b3171e4316ca5p-1021 (sampled).
template <class X>
LASTBIT_FN X erf(X argument) {
  using F = Lanes<X>;
  if constexpr (kSingle<F>) {
    return in_stages(
        argument, [](F x) { return carry(erf_by_pieces(min(kErfLimit<float>, abs(x)))); },
        [](F x, F y) { return mul_sign(y, x); });
  } else {
    return erf_by_ramp(argument);
  }
}

// In float32, erfc x = 2 ndtr(-x sqrt 2). In float64, erfc(-a) = 2 - erfc a.
// Worst error: float32 0.860 ULP at 0x1.f761bep+2 (swept);
// float64 0.907 ULP at -0x1.936f6ffde8878p-7 (sampled).
template <class X>
LASTBIT_FN X erfc(X argument) {
  using F = Lanes<X>;
  if constexpr (kSingle<F>) {
    constexpr float kRoot = kAt<kErfcRootTwo<float>, 0>;
    const auto step = [](F x) {
      const F held = clamped(x, -kNdtrHighest<float> / kRoot, -kNdtrLowest<float> / kRoot);
      return ndtr_step(held, -kRoot, [held](F c) {
        return fnma(held, kAt<kErfcRootTwo<float>, 1>, fms(held, -kRoot, c));
      });
    };
    return in_stages(argument, step, NdtrTerms{}, [](F /*x*/, F value, F rest) {
      return scale_down(value + rest, 2 * kTailScale<F>);
    });
  } else {
    return on_gaussian_tail<kErfcTail<double>, kErfcTailPieces<double>>(
        argument, [](F x, F value, F excess) {
          const F y = fma(value, excess, value);
          return select(x > 0, scale_down(y, kTailScale<F>), fnma(y, kTailScale<F>, 2));
        });
  }
}

// e^(x^2) erfc x: a Mills ratio, and erfcx(-a) = 2 e^(a^2) - erfcx a.
// Worst error: float32 0.768 ULP at 0x1.216c54p+123 (swept);
// float64 0.731 ULP at 0x1.1afb3dfe2b347p+1020 (sampled).
template <class F>
LASTBIT_FN F erfcx(F x) {
  using T = Element<F>;
  const F a = clamped(abs(x), kLinearLimit<F>, kErfcxFar<T>);
  const Pair<F> ratio = mills_near<kErfcxNearFit<T>>(a);
  F y = rounded(ratio);
  if (any(x < 0)) {
    const auto [power, e] = exp_parts(two_product(a, a));
    const F twice = power + power;
    const Pair<F> sum = fast_two_sum(e.hi * twice, -ratio.hi);
    y = select(x < 0, sum.hi + fma(e.lo, twice, sum.lo - ratio.lo), y);
  }
  const auto far = [](F v) {
    const F falling = rounded(mills_far<kErfcxFarFit<T>>(v));
    if (!any(v < -kErfcxFar<T>)) return falling;
    return select(v < 0, exp_times(two_product(v, v), Pair<F>{2, 0}), falling);
  };
  return patch(abs(x) > kErfcxFar<T>, y, far, x);
}

// erfcx' x = 2 x erfcx x - 2 / sqrt(pi). That cancels for x > 0, where its square root is fitted
// instead, having the shape of a Mills ratio.
template <class F>
LASTBIT_FN F erfcx_slope(F x) {
  using T = Element<F>;
  const F peak = kAt<kErfPeak<T>, 0>;
  const F near = rounded(mills_near<kErfcxSlopeRootNearFit<T>>(min(kErfcxFar<T>, abs(x))));
  const auto far = [](F v) { return rounded(mills_far<kErfcxSlopeRootFarFit<T>>(v)); };
  const F root = patch(x > kErfcxFar<T>, near, far, x);
  const F y = -(peak * root) * root;
  return any(x < 0) ? select(x < 0, fms(x + x, erfcx(x), peak), y) : y;
}

// erf' x = fraction power. The power has wrapped where it would be subnormal.
template <class F>
struct ErfSlope {
  F fraction;
  F power;
};

template <class F>
LASTBIT_FN ErfSlope<F> erf_slope_parts(F x) {
  const auto [power, e] = exp_parts(two_product(-x, x));
  const F peak = kAt<kErfPeak<Element<F>>, 0>;
  return {fma(e.hi, peak, fma(e.hi, kAt<kErfPeak<Element<F>>, 1>, e.lo * peak)), power};
}

// dy 2 / sqrt(pi) e^(-x^2). A large dy can make up for a Gaussian that is far below the least
// float, so there the power of two is applied in three steps, of which only the last may underflow
// to any effect.
// Worst error: float32 1.444 ULP at 0x1.39c492p-2, -0x1.e9cbf8p-45 (sampled);
// float64 1.463 ULP at -0x1.5ffff94d07793p-2, 0x1.f5c669598e0fp-2 (sampled).
template <class F>
LASTBIT_FN F erf_grad(F x, F dy) {
  using T = Element<F>;
  const auto far = [](F v, F factor) {
    constexpr T kZero = by_precision<F>(14, 38.25);  // from here on, for any finite dy
    constexpr T kFirst = by_precision<F>(0x1p-100F, 0x1p-900);
    constexpr T kLast = by_precision<F>(0x1p-60F, 0x1p-200);
    const ErfSlope<F> slope = erf_slope_parts(min(abs(v), kZero));
    const F raised = slope.fraction * exp_raised(exp_raised(slope.power, 1 / kFirst), 1 / kLast);
    return factor * kFirst * select(abs(v) > Format<F>::kMax, F(0), raised) * kLast;
  };
  const auto [fraction, power] = erf_slope_parts(x);
  return patch(x * x > kExpNormal<F> - 1, fraction * power * dy, far, x, dy);
}

}  // namespace lastbit::math
