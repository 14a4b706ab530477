// The factor x^a e^-x / gamma(1 + a), which the incomplete gamma and beta functions rest on. With
// the centre c = a for a large shape, and c = 1 for a small one, it is
//
//   exp(a log(x / c) - (x - c))  times  c^a e^-c / gamma(1 + a)
//
// The exponent is then no larger than the logarithm of the result, and the scale is smooth in a.
#pragma once

#include "lastbit/math/wide_functions.h"

namespace lastbit::math {

// About the centre 1, a slope has terms of size log a that cancel. So with slopes, 3 is large.
template <class W>
LASTBIT_FN Mask<Primal<W>> is_large_shape(const W& a) {
  return primal(a) > (kDualOrder<W> == 0 ? 7.25 : 3);
}

template <class W>
LASTBIT_FN W gamma_centre(const W& a) {
  return select(is_large_shape(a), a, W(1));
}

template <int kFirst, int kLast, class Row, class F>
LASTBIT_FN TaylorTerms<F> row_taylor_terms(const Row& row, F x) {
  if constexpr (kFirst == kLast) {
    return {row[kLast], 0, 0};
  } else {
    return row_taylor_terms<kFirst + 1, kLast>(row, x).horner(x, row[kFirst]);
  }
}

template <const auto& kTable, class W>
LASTBIT_FN W gamma_scale_from(const W& shape) {
  using F = Primal<W>;
  using R = Narrow<W>;
  const F a = primal(shape);
  const Mask<F> large = is_large_shape(a);
  const F place = fma(min(a, 7.5), 2, 0x1p52);  // whose low bits count the rows
  const auto row = lookup<kTable>(bits(place));
  const R inverse = 1 / select(large, leading(shape), R(1));
  const R t = select(large, inverse, leading(shape) - (place - 0x1p52) * 0.5 + pair_of(shape).lo);
  const auto rest = row_taylor_terms<2, lanes::TypeOf<kTable>::kColumns - 1>(row, primal(t));
  const TaylorTerms<F> whole = rest.horner(primal(t), row[0]);
  const F low = fma(rest.value, primal(t), row[0] - whole.value) + row[1];

  const R root = sqrt(inverse);
  const Pair<F> square = two_product(primal(root), primal(root));
  const F miss = fnma(a, square.lo, fnma(a, square.hi, 1));
  return from_words<W>(whole.at(t), low) *
         from_words<W>(root, select(large, primal(root) * miss * 0.5, F(0)));
}

// The table has the centre 1 up to 7.25. From 3 to there, Stirling's series serves.
template <class W>
LASTBIT_FN W sloped_gamma_scale(const W& a) {
  const W tabulated = gamma_scale_from<kGammaScale<double>>(a);
  const auto is_between = is_large_shape(a) & !is_large_shape(primal(a));
  if (!any(is_between)) return tabulated;
  const auto w = 1 / select(is_between, narrow(a), Narrow<W>(4));
  const auto log = w * polynomial_of<kStirlingRestWide<double>>(w * w) + kHalfLogTwoPi<double>;
  return select(is_between, W(narrow_exp(W(-log)) * sqrt(w)), tabulated);
}

// c^a e^-c / gamma(1 + a), for a finite a >= 0.
template <class W>
LASTBIT_FN W gamma_scale(const W& a) {
  if constexpr (!kIsWide<W>) {
    return gamma_scale_from<kGammaScaleShort<double>>(a);
  } else if constexpr (kDualOrder<W> == 0) {
    return gamma_scale_from<kGammaScale<double>>(a);
  } else {
    return out_of_line([](const W& v) { return sloped_gamma_scale(v); }, a);
  }
}

// The short form alone. For a large shape, `inverse` is 1 / a and the factor 1 / sqrt(a) is left
// out.
template <class F>
LASTBIT_FN F rootless_gamma_scale(F a, F inverse) {
  constexpr int kLast = lanes::TypeOf<kGammaScaleShort<double>>::kColumns - 1;
  const F place = fma(min(a, 7.5), 2, 0x1p52);
  const auto row = lookup<kGammaScaleShort<double>>(bits(place));
  const F t = select(is_large_shape(a), inverse, fnma(place - 0x1p52, 0.5, a));
  return fma(row_polynomial<2, kLast>(row, t), t, row[0]);
}

template <class W>
struct GammaExponent {
  decltype(without_slopes(W())) value;
  W log;  // log(x / c), which is the exponent's derivative by a
};

// a log(x / c) - d, for the argument x 2^octaves and its distance d from the centre. Next to a
// large shape those terms cancel, and 2 a s - d = -d s takes their leading parts out.
template <class W>
LASTBIT_FN GammaExponent<W> gamma_exponent(const Narrow<W>& a, const W& x, Primal<W> octaves,
                                           const W& distance) {
  using V = decltype(without_slopes(x));
  const auto [log, parts] = sloped_log_ratio(x, gamma_centre(W(a)), distance, octaves);
  const auto near = (parts.k == 0) & is_large_shape(a);
  return {select(near, parts.rest, parts.log) * primal(a) -
              select(near, parts.s, V(1)) * without_slopes(distance),
          log};
}

// lgamma(1 + a) / a, for a from 0 to 1.
template <class W>
LASTBIT_FN W lgamma1p_over_a(const Narrow<W>& a) {
  const auto rest = wide_series<W, kLgamma1p<double>, kLgamma1pShort<double>>(a);
  return W(a) * rest - wide_constant<W, kEuler<double>>();
}

}  // namespace lastbit::math
