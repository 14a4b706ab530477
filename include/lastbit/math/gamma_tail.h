// The smaller tail of the gamma distribution, by the methods of tail.h.
#pragma once

#include "lastbit/math/tail.h"

namespace lastbit::math {

inline constexpr double kGammaUniformFrom = 12;

// The argument x 2^octaves, where x is positive and finite. Unless octaves is 0, x is under 2^-700
// and counts only through its logarithm.
template <class R>
struct GammaPoint {
  Primal<R> x;
  Primal<R> octaves;
  [[no_unique_address]] IfSloped<R> follows = {};  // 1 where x goes as a, and 0 where it stays
};

// What the methods take of a point.
template <class R>
LASTBIT_FN auto gamma_argument(const GammaPoint<R>& point) {
  if constexpr (PlainNumber<R>) {
    return point.x;
  } else {
    return point;
  }
}

template <class W>
struct GammaVariable {
  LASTBIT_FN GammaVariable(const Narrow<W>& a, Primal<W> given) : x(given), distance(x - a) {}

  LASTBIT_FN GammaVariable(const Narrow<W>& a, const GammaPoint<Narrow<W>>& point)
      : GammaVariable(a, point.x) {
    const auto follow = [&](W& own) {
      const auto moving = with_value(primal(own), a * (primal(narrow(own)) / primal(a)));
      own.hi = select(point.follows != 0, moving, own.hi);
    };
    follow(x);
    follow(distance);
  }

  W x;
  W distance;  // x - a
};

// Whether the upper tail is the one computed. The lower fraction is the shorter up to x = 2.25, and
// the short form has bits to spare for a complement of 2^-8.
template <class W, class F>
LASTBIT_FN Mask<F> is_gamma_upper(F a, F x) {
  const F least =
      kIsWide<W> ? F(1) : select(a < kShortSeriesUnder, F(1), min(fma(a, 4, 1.25), 2.25));
  return x > max(a - select(a < kGammaUniformFrom, F(1.0 / 3), F(0)), least);
}

// The density over the tail, as b(0) + a(1) / (b(1) + a(2) / (b(2) + ...)):
//
//   upper   b(n) = x - a + 1 + 2 n    a(n) = n (a - n)
//   lower   b(n) = a - x + n          a(n) = n x
//
// It runs backwards, which damps rounding errors, on a numerator and a denominator. The depths
// leave under 2^-56 (short: 2^-35 of the lower tail, and 2^-30 of the upper).
template <class W>
LASTBIT_FN W gamma_fraction(const Narrow<W>& a, const GammaVariable<W>& variable,
                            TailOptions options) {
  using R = Narrow<W>;
  using F = Primal<W>;
  const F x = primal(variable.x);
  const Mask<F> upper = is_gamma_upper<W>(primal(a), x);
  const F is_upper = one_if<F>(upper);
  const bool is_full = kIsWide<W> && !options.is_single;
  const F small_depth = select(
      upper, F(is_full ? 98 : 29) / x + (is_full ? 10 : 7),
      is_full ? min(fma(x, 2.2, 18), 36) : min(min(fma(x, 4, 12), max(fma(x, 1.6, 13), 20)), 27));
  F large_depth = is_full ? 22 : 11;
  if (is_full && options.with_hazard) {  // from two deviations on
    const F distance = primal(variable.distance);
    large_depth = min(fma(primal(a) / distance, 380 / distance, 26), 120);
  }
  const F depth = select(primal(a) < kGammaUniformFrom, small_depth, large_depth) +
                  (4 * kDualOrder<W> + (options.with_hazard ? 8 : 0));

  const W first = renormalised(select(upper, variable.distance, -variable.distance)) + is_upper;
  const F scale = normalising_power(min(primal(first) + 16, 0x1p1000));  // against overflow
  const R start = narrow(first) * scale;
  const F stride = (is_upper + 1) * scale;
  const R rate = select(upper, a, leading(variable.x)) * scale * scale;
  const F fall = is_upper * scale * -scale;
  R above(1);
  R below(0);
  const int top = deepest(depth);
  F n = top + 1;
  F offset = n * stride;
  for (int group = top; group > 0; group -= 4) {
    for (int k = 0; k < 4; ++k) {
      const R older = mul_add(n, fall, rate) * n * below;
      n = n - 1;
      below = above;
      offset = offset - stride;
      above = mul_add(start + offset, above, older);
    }
    restart_shallow(depth, group - 4, above, below);
  }
  return renormalised(first + (select(upper, W(a) - 1, variable.x) * (below * scale) / W(above)));
}

// For positive, finite shapes.
template <class W, class Shapes, class Points>
LASTBIT_FN auto gamma_tail_steps(const Shapes& shapes, const Points& points, TailOptions options) {
  using F = Primal<W>;
  using R = Narrow<W>;
  using Point = GammaPoint<R>;
  using Argument = decltype(gamma_argument(Point()));
  const auto densities = each_element([](const R& a) { return gamma_scale(W(a)) * a; }, shapes);
  const auto front = [](const R& a, const Point& point, const W& density) {
    const auto [x, distance] = GammaVariable<W>(a, gamma_argument(point));
    W from_centre = x - gamma_centre(W(a));
    if constexpr (kDualOrder<W> > 0)
      from_centre = select(point.follows != 0, distance, from_centre);
    const auto [value, log] = gamma_exponent(a, x, point.octaves, from_centre);
    R rate = narrow(log);  // NOLINT(misc-const-correctness): slopes change it
    if constexpr (kDualOrder<W> > 0)
      rate = select(point.follows != 0, R(narrow(value) / primal(a)), rate);
    const W exponent = with_slopes<W>(value, differential(rate, a));
    return TailFactor<W>{exponent, density, one_if<F>(is_gamma_upper<W>(primal(a), point.x))};
  };
  const auto factors = each_element(front, shapes, points, densities);
  if (options.only_density) return densities_alone<W>(factors);

  const auto small = each_element(
      [](const R& a, const Point& point) {
        return (primal(a) < (kIsWide<W> ? 1 : kShortSeriesUnder)) & (point.x <= 1);
      },
      shapes, points);
  const auto near_mean = each_element(
      [options](const R& a, const TailFactor<W>& f) {
        return is_near_mean(primal(a), kGammaUniformFrom, primal(f.exponent), options);
      },
      shapes, factors);
  const auto elsewhere =
      each_element([](Mask<F> p, Mask<F> q) { return !(p | q); }, small, near_mean);

  const auto xs = each_element([](const Point& point) { return gamma_argument(point); }, points);
  auto values = each_element([](const Argument& /*x*/) { return W(1); }, xs);
  const auto fraction = [options](const R& a, const Argument& x) {
    return gamma_fraction(a, GammaVariable<W>(a, x), options);
  };
  update_where(elsewhere, values, element_wise(fraction), shapes, xs);

  const auto uniform = [](const R& a, const Argument& x, const TailFactor<W>& factor) {
    const R deviation = narrow(GammaVariable<W>(a, x).distance) / a;
    return uniform_tail<(kIsWide<W> ? 30 : 16)>(
        factor, a, deviation, [&] { return log1p_curvature(deviation); },
        [](int n) { return table_entry<kUniformGamma<double>>(n); });
  };
  update_where(near_mean, values, element_wise(uniform), shapes, xs, factors);

  auto tails = each_element([](const auto&... args) { return joined_tail(args...); }, factors,
                            values, near_mean);
  const auto series = [options](const auto& a, const auto& point) {
    const auto lgammas = each_element([](const R& v) { return lgamma1p_over_a<W>(v); }, a);
    const auto log = [](const Point& at) {
      return log_ratio(W(at.x), W(1), W(at.x) - 1, at.octaves);
    };
    const auto sum = [options](const R& v, const Point& at, const W& log_x, const W& lgamma) {
      return small_shape_tail<W>({v, renormalised(log_x - lgamma) * v, W(-at.x), R(0), W(at.x)},
                                 options.with_density, F(options.keeps_lower) != 0);
    };
    return each_element(sum, a, point, each_element(log, point), lgammas);
  };
  update_where(small, tails, series, shapes, points);
  return tails;
}

// A batch of Tail<W>.
template <class W, class Shapes, class Points>
LASTBIT_FN auto gamma_tail(const Shapes& shapes, const Points& points, TailOptions options) {
  return out_of_line([](const auto&... args) { return gamma_tail_steps<W>(args...); }, shapes,
                     points, options);
}

}  // namespace lastbit::math
