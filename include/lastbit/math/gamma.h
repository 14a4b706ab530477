// The logarithm of the gamma function, and its first two derivatives, on the whole real line.
//
// gamma_core.h has x > 0. Negative x = -a is reflected, in float64 Pairs for both precisions. With
// r = a - round(a) and G(r) = log(pi r / sin(pi r)), which is smooth and even:
//
//   lgamma(-a)   = -lgamma(a)   - log(a |r|)     + G(r)
//   digamma(-a)  =  digamma(a)  + 1/a   + 1/r    - G'(r)
//   trigamma(-a) = -trigamma(a) + 1/a^2 + 1/r^2  + G''(r)
//
// The first two cancel at their zeros, where about 2^-54 is left as an absolute error. That is
// enough for float32: its least result there is digamma(-0x1.0b2f02p+6) = -2^-27.2.
#pragma once

#include "lastbit/math/basics.h"
#include "lastbit/math/gamma_core.h"
#include "lastbit/math/log_core.h"
#include "lastbit/math/pair.h"
#include "lastbit/math/polynomial.h"
#include "lastbit/math/stages.h"

namespace lastbit::math {

// Nearer to 0 than this, only the pole counts in float64.
inline constexpr double kGammaPole = 0x1p-60;

// G / r^2, G' / r or G'', from z = r^2.
template <const auto& kSeries, class F>
LASTBIT_FN Pair<F> gamma_reflection(Pair<F> z) {
  const Pair<F> second = fast_two_fma(z.hi, polynomial<kSeries, 4>(z.hi, z.hi * z.hi),  //
                                      F(kAt<kSeries, 2>));
  return Pair<F>{kAt<kSeries, 0>, kAt<kSeries, 1>} +
         z * Pair<F>{second.hi, second.lo + kAt<kSeries, 3>};
}

// y, but in the lanes of `rare`, a float64 function of x.
template <class F, class Fn>
LASTBIT_FN F gamma_patch(Mask<F> rare, F y, Fn fn, F x) {
  if constexpr (kSingle<F>) {
    return patch(rare, y, [](auto a) { return in_double(Fn{}, a); }, x);
  } else {
    return patch(rare, y, fn, x);
  }
}

// float32: the wide piece of x plus `low`, or beyond(x) where there is none.
template <const auto& kPieces, class X, class Beyond>
LASTBIT_FN X gamma_by_wide_pieces(X argument, float low, Beyond beyond) {
  using F = Lanes<X>;
  return in_stages(
      argument, [](F x) { return carry(gamma_piece<kPieces>(x)); },
      [low](F x, auto row) { return carry(rounded(gamma_polynomial(row, x - row[0], F(low)))); },
      [beyond](F x, F y) {
        return patch(outside_range(x, F(kGammaWideLow<float>), F(kGammaWideHigh<float>)), y, beyond,
                     x);
      });
}

// float32: huge(x) for finite x above the wide pieces, and elsewhere(x) for the rest.
template <class F, class Elsewhere, class Huge>
LASTBIT_FN F gamma_beyond_pieces(F x, Elsewhere elsewhere, Huge huge) {
  const F y = any(x >= kGammaWideHigh<float>) ? huge(x) : x;
  return patch(outside_range(x, F(kGammaWideLow<float>), infinity<F>()), y, elsewhere, x);
}

// x (log x - 1) - log(x) / 2 + log(2 pi) / 2, for x from 2^20 on in float32, or kGammaWhole.
template <class F>
LASTBIT_FN F lgamma_huge(F x, Pair<F> log_x) {
  return fma(x, log_x.hi - 1, fms(x, log_x.lo, fms(log_x.hi, 0.5F, 0.919F)));
}

// The rare paths take float64 lanes.
template <class F>
LASTBIT_FN F lgamma_anywhere(F x) {
  const F a = abs(x);
  const F r = abs(a - round(a));
  const Pair<F> log_a = log_pair_subnormal(a);
  const Pair<F> direct = as_pair(lgamma_terms(a, log_a));
  F y = select(a < kGammaWhole<F>, rounded(direct), lgamma_huge(a, log_a));
  const Mask<F> reflected = x < -kGammaPole;
  if (any(reflected)) {
    const Pair<F> z = two_product(r, r);
    const Pair<F> smooth = z * gamma_reflection<kLgammaReflection<double>>(z);
    y = select(reflected, rounded(smooth + -(direct + log_pair(two_product(a, r)))), y);
  }
  return select(((x <= 0) & (r == 0)) | (a > Format<F>::kMax), infinity<F>(), y);
}

template <class X>
LASTBIT_FN X lgamma_by_heads(X argument) {
  using F = Lanes<X>;
  return in_stages(
      argument,
      [](F x) {
        const auto [hi, lo] = log_pair(x);
        return carry(hi, lo, gamma_row<kLgammaPieces<Element<F>>>(x));
      },
      [](F x, F hi, F lo, auto row) { return carry(rounded(lgamma_terms(x, {hi, lo}, row))); },
      [](F x, F y) {
        return gamma_patch((x < Format<F>::kMinNormal) | (x >= kGammaWhole<F>), y,
                           [](auto w) { return lgamma_anywhere(w); }, x);
      });
}

// log |gamma(x)|.
// Worst error: float32 0.916 ULP at 0x1.1d5eb2p+0 (swept);
// float64 0.775 ULP at 0x1.200000000000dp+0 (sampled).
template <class X>
LASTBIT_FN X lgamma(X argument) {
  using F = Lanes<X>;
  if constexpr (kSingle<F>) {
    return gamma_by_wide_pieces<kLgammaWidePieces<float>>(argument, 0, [](F x) {
      return gamma_beyond_pieces(
          x, [](F v) { return lgamma_by_heads(v); },
          [](F v) { return lgamma_huge(v, log_pair(v)); });
    });
  } else {
    return lgamma_by_heads(argument);
  }
}

// float32: log x - 1 / 2x, for x from 2^20 on. The second term is at most half an ULP.
template <class F>
LASTBIT_FN F digamma_huge(F x) {
  const auto [hi, lo] = log_pair(x);
  return hi + (lo - rough_quotient(0.475F, min(x, 0x1p60F)));
}

// For x under the smallest normal float32, and +inf.
template <class F>
LASTBIT_FN F digamma_elsewhere(F x) {
  const F a = max(F(kGammaPole / 2), abs(x));
  const F r = a - round(a);
  const Pair<F> smooth = gamma_reflection<kDigammaReflection<double>>(two_product(r, r)) * r;
  const Pair<F> cotangent = gamma_inverse(r) + -smooth;
  const F y = rounded(as_pair(digamma_terms(a)) + gamma_inverse(a) + cotangent);
  // At a negative integer r is 0, and 1/r has a NaN low word.
  return select(a < kGammaPole, F(-1) / x, select(x > 0, x, y));
}

template <class X>
LASTBIT_FN X digamma_by_heads(X argument) {
  using F = Lanes<X>;
  return in_stages(
      argument,
      [](F x) {
        const auto [hi, lo] = log_pair(x);
        return carry(hi, lo, gamma_row<kDigammaPieces<Element<F>>>(x));
      },
      [](F x, F hi, F lo, auto row) { return carry(rounded(digamma_terms(x, {hi, lo}, row))); },
      [](F x, F y) {
        return gamma_patch((x < Format<F>::kMinNormal) | (x > Format<F>::kMax), y,
                           [](auto w) { return digamma_elsewhere(w); }, x);
      });
}

// The derivative of lgamma.
// Worst error: float32 0.754 ULP at 0x1.400f72p+0 (swept);
// float64 0.642 ULP at 0x1.3ca358d3883a8p+0 (sampled).
template <class X>
LASTBIT_FN X digamma(X argument) {
  using F = Lanes<X>;
  if constexpr (kSingle<F>) {
    return gamma_by_wide_pieces<kDigammaWidePieces<float>>(
        argument, kDigammaAtZero<float>, [](F x) {
          return gamma_beyond_pieces(
              x, [](F v) { return digamma_by_heads(v); }, [](F v) { return digamma_huge(v); });
        });
  } else {
    return digamma_by_heads(argument);
  }
}

// For x under float32's kTrigammaLeast, and +inf.
template <class F>
LASTBIT_FN F trigamma_elsewhere(F x) {
  const F a = max(abs(x), kTrigammaLeast<F>);
  const F r = max(a, kGammaPole / 2) - round(a);
  const GammaTerms<F> direct = trigamma_terms(a);
  const Pair<F> over_a = gamma_inverse(a);
  const Pair<F> over_r = gamma_inverse(r);
  const Pair<F> smooth = gamma_reflection<kTrigammaReflection<double>>(two_product(r, r));
  const F y = rounded(over_a * over_a + -as_pair(direct) + (over_r * over_r + smooth));
  return select(a < kGammaPole, rounded(direct),
                select(x > 0, F(0), select(r == 0, infinity<F>(), y)));
}

template <class X>
LASTBIT_FN X trigamma_by_heads(X argument) {
  using F = Lanes<X>;
  return in_stages(
      argument, [](F x) { return carry(gamma_row<kTrigammaPieces<Element<F>>>(x)); },
      [](F x, auto row) { return carry(rounded(trigamma_terms(x, row))); },
      [](F x, F y) {
        return gamma_patch((x < kTrigammaLeast<F>) | (x > Format<F>::kMax), y,
                           [](auto w) { return trigamma_elsewhere(w); }, x);
      });
}

// The derivative of digamma.
// Worst error: float32 0.808 ULP at 0x1.000474p-11 (swept);
// float64 0.749 ULP at 0x1.c1ce64dfc183dp+1020 (sampled).
template <class X>
LASTBIT_FN X trigamma(X argument) {
  using F = Lanes<X>;
  if constexpr (kSingle<F>) {
    return gamma_by_wide_pieces<kTrigammaWidePieces<float>>(
        argument, 0, [](F x) { return trigamma_by_heads(x); });
  } else {
    return trigamma_by_heads(argument);
  }
}

}  // namespace lastbit::math
