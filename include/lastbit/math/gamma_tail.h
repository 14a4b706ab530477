// The smaller tail of the gamma distribution, by the methods of tail.h.
#pragma once

#include "lastbit/math/tail.h"

namespace lastbit::math {

inline constexpr double kGammaUniformFrom = 12;

// The argument x 2^octaves, where x is positive and finite. Unless octaves is 0, x is under 2^-700
// and counts only through its logarithm.
template <class F>
struct GammaPoint {
  F x;
  F octaves;
};

// The density over the tail, as b(0) + a(1) / (b(1) + a(2) / (b(2) + ...)):
//
//   upper   b(n) = x - a + 1 + 2 n    a(n) = n (a - n)
//   lower   b(n) = a - x + n          a(n) = n x
//
// It runs backwards, which damps rounding errors, on a numerator and a denominator. The depths
// leave under 2^-56 (short: 2^-35).
template <class W, class F>
LASTBIT_FN W gamma_fraction(const Narrow<W>& a, F x, F is_upper) {
  using R = Narrow<W>;
  const Mask<F> upper = is_upper != 0;
  constexpr bool kFull = kIsWide<W>;
  const F small_depth = select(upper, F(kFull ? 98 : 38) / x + (kFull ? 10 : 8),
                               kFull ? min(fma(x, 2.2, 18), 36) : min(fma(x, 1.6, 13), 27));
  const F depth =
      select(primal(a) < kGammaUniformFrom, small_depth, F(kFull ? 22 : 11)) + 4 * kDualOrder<W>;

  const W first = renormalised(select(upper, W(x) - a, W(a) - x)) + is_upper;
  const F scale = normalising_power(min(primal(first) + 16, 0x1p1000));  // against overflow
  const R start = narrow(first) * scale;
  const F stride = (is_upper + 1) * scale;
  const R rate = select(upper, a, R(x)) * scale * scale;
  const F fall = is_upper * scale * -scale;
  R above(1);
  R below(0);
  const int top = deepest(depth);
  F n = top + 1;
  for (int group = top; group > 0; group -= 4) {
    for (int k = 0; k < 4; ++k) {
      const R older = mul_add(n, fall, rate) * n * below;
      n = n - 1;
      below = above;
      above = mul_add(mul_add(n, stride, start), above, older);
    }
    const Mask<F> started = depth > group - 4;
    above = select(started, above, R(1));
    below = select(started, below, R(0));
  }
  return renormalised(first + (select(upper, W(a) - 1, W(x)) * (below * scale) / W(above)));
}

template <class W>
struct GammaFactor {
  TailFactor<W> factor;
  W log;  // of x over the centre
};

// For positive, finite shapes.
template <class W, class Shapes, class Points>
LASTBIT_FN auto gamma_tail_steps(const Shapes& shapes, const Points& points, bool with_density) {
  using F = Primal<W>;
  using R = Narrow<W>;
  using Point = GammaPoint<F>;
  const auto densities = each_element([](const R& a) { return gamma_scale(W(a)) * a; }, shapes);
  const auto front = [](const R& a, const Point& point, const W& density) {
    const W x(point.x);
    const auto [value, log] = gamma_exponent(a, x, point.octaves, x - gamma_centre(W(a)));
    const W exponent = with_slopes<W>(value, differential(narrow(log), a));
    const F median = max(primal(a) - select(primal(a) < kGammaUniformFrom, F(1.0 / 3), F(0)), 1);
    return GammaFactor<W>{{exponent, density, one_if<F>(point.x > median)}, log};
  };
  const auto fronts = each_element(front, shapes, points, densities);
  const auto factors = each_element([](const GammaFactor<W>& f) { return f.factor; }, fronts);
  const auto xs = each_element([](const Point& point) { return point.x; }, points);

  const auto small =
      each_element([](const R& a, F x) { return (primal(a) < 1) & (x <= 1); }, shapes, xs);
  const auto near_mean = each_element(
      [](const R& a, const TailFactor<W>& f) {
        return is_near_mean(primal(a), kGammaUniformFrom, primal(f.exponent));
      },
      shapes, factors);
  const auto elsewhere =
      each_element([](Mask<F> p, Mask<F> q) { return !(p | q); }, small, near_mean);

  auto values = each_element([](F /*x*/) { return W(1); }, xs);
  const auto fraction = [](const R& a, F x, F upper) { return gamma_fraction<W>(a, x, upper); };
  const auto sides = each_element([](const TailFactor<W>& f) { return f.upper; }, factors);
  update_where(elsewhere, values, element_wise(fraction), shapes, xs, sides);

  const auto uniform = [](const R& a, F x, const TailFactor<W>& factor) {
    const R deviation = (x - a) / a;
    return uniform_tail<(kIsWide<W> ? 30 : 16)>(
        factor, a, deviation, [&] { return log1p_curvature(deviation); },
        [](int n) { return table_entry<kUniformGamma<double>>(n); });
  };
  update_where(near_mean, values, element_wise(uniform), shapes, xs, factors);

  auto tails = each_element([](const auto&... args) { return joined_tail(args...); }, factors,
                            values, near_mean);
  const auto series = [with_density](const auto& a, const auto& x, const auto& log) {
    const auto lgammas = each_element([](const R& v) { return lgamma1p_over_a<W>(v); }, a);
    const auto sum = [with_density](const R& v, F point, const W& log_x, const W& lgamma) {
      return small_shape_tail<W>({v, renormalised(log_x - lgamma) * v, W(-point), R(0), W(point)},
                                 with_density);
    };
    return each_element(sum, a, x, log, lgammas);
  };
  const auto logs = each_element([](const GammaFactor<W>& f) { return f.log; }, fronts);
  update_where(small, tails, series, shapes, xs, logs);
  return tails;
}

// A batch of Tail<W>. Without `with_density`, that member may be wrong.
template <class W, class Shapes, class Points>
LASTBIT_FN auto gamma_tail(const Shapes& shapes, const Points& points, bool with_density) {
  return out_of_line([](const auto&... args) { return gamma_tail_steps<W>(args...); }, shapes,
                     points, with_density);
}

}  // namespace lastbit::math
