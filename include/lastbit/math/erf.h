// The error function and its relatives.
#pragma once

#include "lastbit/math/exp_core.h"
#include "lastbit/math/gaussian_grid.h"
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

// float64: erf(c + d) = erf c + d erf' c (1 + excess), around the nearest point c of an even grid.
// The table holds the difference from the exact ramp min(c, top) + d. That is several times smaller
// than erf, so two columns are enough and the last addition decides the error.
template <class F>
LASTBIT_FN F erf_by_grid(F a) {
  using T = Element<F>;
  constexpr T kShift = Format<F>::kMinNormalBits;  // sums with it are whole numbers
  const F shifted = fma(a, 1 / kErfStep<T>, kShift);
  const auto row = lookup<kErfGrid<T>>(bits(shifted));
  const F c = fms(shifted, kErfStep<T>, kShift * kErfStep<T>);
  const F d = a - c;
  const F twice = d + d;  // e^(-t^2) is the standard Gaussian at t sqrt 2
  const F excess = gaussian_mean_excess<6>(c * twice, d * twice);
  const F slope = fma(row[1] + 1, excess, row[1]);
  return (min(c, kErfRampTop<T>) + d) + fma(d, slope, row[0]);
}

// 2 / sqrt(pi) times the integral of e^(-t^2) from 0 to x.
// Worst error: float32 0.856 ULP at 0x1.996a3cp-1 (swept);
// float64 0.826 ULP at -0x1.b3171e4316ca5p-1021 (sampled).
template <class F>
LASTBIT_FN F erf(F x) {
  const F a = min(kErfLimit<Element<F>>, abs(x));
  if constexpr (kSingle<F>) {
    return mul_sign(erf_by_pieces(a), x);
  } else {
    return mul_sign(erf_by_grid(a), x);
  }
}

// erfc x = 2 ndtr(-x sqrt 2), and e^(-x^2) erfcx x beyond the grid of ndtr.
// Worst error: float32 0.784 ULP at 0x1.26c9cep+3 (swept);
// float64 0.787 ULP at 0x1.a8b2b265d2b5cp+4 (sampled).
template <class X>
LASTBIT_FN X erfc(X argument) {
  using F = Lanes<X>;
  using T = Element<F>;
  constexpr T kRoot = kAt<kErfcRootTwo<T>, 0>;
  const auto step = [](F x) {
    const F held = max(-kNdtrHighest<T> / kRoot, x);
    return ndtr_step(held * -kRoot, [held](F c) {
      return fnma(held, kAt<kErfcRootTwo<T>, 1>, fms(held, -kRoot, c));
    });
  };
  return in_stages(argument, step, NdtrTerms{}, [](F x, F value, F rest) {
    const F half = value + rest;
    const auto far = [](F v) {
      const F a = min(abs(v), kErfcLimit<T>);
      const Pair<F> ratio = mills_near<kErfcxNearFit<T>>(a);
      const auto [power, e] = raised_gaussian(a, 1);
      return tail_product(e, ratio) * kTailDrop * power;
    };
    return patch(x > -kNdtrLowest<T> / kRoot, half + half, far, x);
  });
}

// e^(x^2) erfc x: a Mills ratio, and erfcx(-a) = 2 e^(a^2) - erfcx a.
// Worst error: float32 0.768 ULP at 0x1.216c54p+123 (swept);
// float64 0.731 ULP at 0x1.1afb3dfe2b347p+1020 (sampled).
template <class F>
LASTBIT_FN F erfcx(F x) {
  using T = Element<F>;
  const F a = min(kErfcxFar<T>, abs(x));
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
