// Ratios of gamma functions, on the number types of wide.h.
#pragma once

#include "lastbit/math/gamma_scale.h"

namespace lastbit::math {

// (S(w) - S(v)) / (w - v), for Stirling's series S(w) = w P(w^2) and P the list from kFirst on.
template <class R>
struct DividedDifference {
  R value;  // P(v^2)
  R slope;  // (P(w^2) - P(v^2)) / (w^2 - v^2)
};

template <const auto& kList, int kFirst = 0, class R>
LASTBIT_FN DividedDifference<R> divided_difference(const R& v2, const R& w2) {
  constexpr double kLowest = kAt<kList, kFirst>;
  if constexpr (kFirst + 1 == lanes::TypeOf<kList>::kSize) {
    return {R(kLowest), R(0)};
  } else {
    const auto [value, slope] = divided_difference<kList, kFirst + 1>(v2, w2);
    return {mul_add(value, v2, kLowest), mul_add(slope, w2, value)};
  }
}

// S(1 / (z + n)) - S(1 / z), for z >= 8 (with slopes, 3), given v = 1 / (z + n), w = 1 / z and
// share = n v.
template <class R>
LASTBIT_FN R stirling_gap(const R& v, const R& w, const R& share) {
  const auto gap = [](const R& p, const R& q, const R& part) {
    const auto [value, slope] = kDualOrder<R> == 0
                                    ? divided_difference<kStirlingRest<double>>(p * p, q * q)
                                    : divided_difference<kStirlingRestWide<double>>(p * p, q * q);
    return -(part * q * mul_add(q * (p + q), slope, value));
  };
  return out_of_line_if<(kDualOrder<R> > 0)>(gap, v, w, share);
}

// a b / (a + b) times the scales of a and b over that of their sum: what is left of 1 / B(a, b)
// beside the exponents of gamma_scale.h. It is multiplied by `lift`, a power of two.
template <class W>
  requires kIsWide<W>
LASTBIT_FN W beta_scale(const W& a, const W& b, Primal<W> lift = 1) {
  const auto is_first = primal(a) < primal(b);
  const W lesser = select(is_first, a, b);
  const W greater = select(is_first, b, a);
  const W sum = renormalised(a + b);
  W ratio = gamma_scale(greater) * greater / (gamma_scale(sum) * sum);
  if constexpr (kDualOrder<W> > 0) {  // the slopes of that quotient would cancel
    const auto v = 1 / sum.hi;
    const auto w = 1 / greater.hi;
    const auto log = stirling_gap(v, w, lesser.hi * v) - log_slopes(lesser.hi * w + 1) * 0.5;
    ratio.hi = select(is_large_shape(greater), with_log_slopes(primal(ratio), log), ratio.hi);
  }
  return gamma_scale(lesser) * ratio * scaled(lesser, lift);
}

// In the short form, with one root and two divisions in the place of three and four. The shapes are
// under 2^300.
template <PlainNumber F>
LASTBIT_FN F beta_scale(const F& a, const F& b, Primal<F> lift = 1) {
  const F sum = a + b;
  const F own_a = gamma_centre(a);
  const F own_b = gamma_centre(b);
  const F own_sum = gamma_centre(sum);
  const F both = own_a * own_b;
  const F inverse = 1 / (both * own_sum);
  const F over_both = inverse * own_sum;
  const F scales =
      rootless_gamma_scale(a, over_both * own_b) * rootless_gamma_scale(b, over_both * own_a);
  return max(a, b) / (rootless_gamma_scale(sum, inverse * both) * sum) *
         (scales * sqrt(over_both * own_sum)) * (min(a, b) * lift);
}

// log B(a, b), for positive a and b with a normal sum.
template <class W>
LASTBIT_FN W log_beta_of_positive(const W& a, const W& b) {
  const auto is_first = primal(a) < primal(b);
  const W lesser = select(is_first, a, b);
  const W greater = select(is_first, b, a);
  const W centre = gamma_centre(renormalised(a + b));
  const W gap = select(is_large_shape(primal(greater)), -lesser, -centre + 1);
  const W own = gamma_centre(lesser);
  using F = Primal<W>;
  const Mask<F> tiny = primal(lesser) < 0x1p-500;
  const W scale = beta_scale(a, b, select(tiny, F(0x1p200), F(1)));
  const W log_scale = log_ratio(scale, W(1), scale - 1, select(tiny, F(-200), F(0)));
  return (log_ratio(gamma_centre(greater), centre, gap) * greater - gap) +
         log_ratio(own, centre, own - centre) * lesser - (log_scale + own);
}

// lgamma(x + n) - lgamma(x), for x > 0 and n >= 0, with its relative accuracy as n goes to 0.
// Stirling's formula serves from z = 8 on. Below, z = x + 8, and the eight factors that this adds
// are taken in pairs: (x + j)(x + 7 - j) = x (x + 7) + j (7 - j).
template <class W>
LASTBIT_FN W log_rising_factorial(const W& x, const Narrow<W>& n) {
  using F = Primal<W>;
  using R = Narrow<W>;
  const Mask<F> shifted = primal(x) < 8;
  const W z = renormalised(x + select(shifted, F(8), F(0)));
  const W y = renormalised(z + n);

  // z log(y / z) - n, without its cancelling terms as in `gamma_exponent`.
  using V = decltype(without_slopes(x));
  const auto [log, parts] = sloped_log_ratio(y, z, W(n), F(0));
  const Mask<F> near = parts.k == 0;
  const V excess = select(near, parts.rest, parts.log) * without_slopes(z) -
                   select(near, parts.s, V(1)) * primal(n);
  const R v = 1 / leading(y);
  const R w = 1 / leading(z);
  const R share = n * v;
  const R slopes = differential(narrow(log), leading(z)) - differential(share, leading(y));
  W result = with_slopes<W>(excess, slopes) + wide_log(y) * n - scaled(log, F(0.5)) +
             stirling_gap(v, w, share);

  if (any(shifted)) {
    const W base = select(shifted, x, W(8));
    const R step = select(primal(n) < 0x1p100, n, R(0x1p100));  // beyond, the factors do not count
    const W pair = base * (base + 7);
    const W growth = (scaled(base, F(2)) + step + 7) * step;
    W product = scaled(base, F(0x1p100)) * (base + 7);
    W gain = (scaled(base, F(2)) + step + 7) * (step * 0x1p100);  // the other product less this
    for (int j = 1; j < 4; ++j) {
      const W factor = pair + j * (7 - j);
      gain = gain * (factor + growth) + product * growth;
      product = product * factor;
    }
    result = select(shifted, result - log_ratio(product + gain, product, gain), result);
  }
  return result;
}

}  // namespace lastbit::math
