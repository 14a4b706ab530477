// The smaller tail of the beta distribution, by the methods of tail.h.
#pragma once

#include "lastbit/math/log_beta_core.h"
#include "lastbit/math/tail.h"

namespace lastbit::math {

// Positive, and with a normal sum under 2^1002.
template <class R>
struct BetaShapes {
  R a;
  R b;
};

// The argument x 2^x_octaves and its complement. Unless its octaves are 0, one of them is so small
// that it counts only through its logarithm.
template <class W>
struct BetaPoint {
  W x;
  W y;
  W excess;  // a y - b x, which is 0 at the mean
  Primal<W> x_octaves;
  Primal<W> y_octaves;
};

template <class W, class R, class F>
LASTBIT_FN BetaPoint<W> beta_point(const BetaShapes<R>& shapes, const Wide<R>& x, const Wide<R>& y,
                                   F x_octaves, F y_octaves) {
  const Wide<R> excess = y * shapes.a - x * shapes.b;
  const Wide<R> exact = Wide<R>(excess.hi) + excess.lo;  // the low word may be the larger
  return {from_wide<W>(x), from_wide<W>(y), from_wide<W>(exact), x_octaves, y_octaves};
}

// From the odds x / y, or with `is_inverse` y / x, as odds 2^octaves.
template <class W, class R, class F>
LASTBIT_FN BetaPoint<W> beta_point_of_odds(const BetaShapes<R>& shapes, const Wide<R>& odds,
                                           F octaves, Mask<F> is_inverse) {
  const Wide<R> larger = Wide<R>(1) / renormalised(odds + 1);
  const Wide<R> smaller = odds * larger;
  return beta_point<W>(shapes, select(is_inverse, larger, smaller),
                       select(is_inverse, smaller, larger), select(is_inverse, F(0), octaves),
                       select(is_inverse, octaves, F(0)));
}

// The arguments of `beta_fraction`.
template <class W>
struct BetaFraction {
  Narrow<W> a;
  Narrow<W> b;
  Narrow<W> x;
  Narrow<W> y;
  W excess;
};

// The density over the lower tail, as b(0) + a(1) / (b(1) + ...), in DiDonato and Morris's form of
// the fraction. With e the excess, which is over -1:
//
//   r(n) = (a + n) / (a + 2 n + 1)           w(n) = n (b - n) x / (a + 2 n - 1)
//   a(n) = w(n) r(n - 1) (a + b + n - 1) x   b(n) = n + w(n) + r(n) (e + 1 + n (1 + y))
//
// Multiplying b(n) by (a + 2 n - 1) (a + 2 n + 1) clears the denominators, and powers of two keep
// it near 1. Then a group of steps takes one division, and adds the change that it makes to a sum,
// as in Steed's method. It ends at a change under 2^-54 (short: 2^-35), within about 100 steps.
template <class W>
LASTBIT_FN W beta_fraction(const BetaFraction<W>& given) {
  const auto& [a, b, x, y, excess] = given;
  using F = Primal<W>;
  using R = Narrow<W>;
  constexpr int kGroup = kDualOrder<W> > 0 ? 1 : 4;
  const W inverse = W(1) / renormalised(W(a) + 1);
  const W first = (excess + 1) * (-inverse + 1);
  const F least = primal(first) * (kDualOrder<W> > 0 ? 0x1p-58 : kIsWide<W> ? 0x1p-54 : 0x1p-35);
  const F s = normalising_power(primal(a) + 16);
  const F t = normalising_power(primal(excess) + 16);
  const R line_step = (y + 1) * t;
  const R share_step = x * s;
  const R weight_step = x * t;

  // Before step n, scaled: n - 1, a + n - 1, a + 2 n - 1, a + 2 n - 3, and so on.
  F count = 0;
  R middle = a * s;
  R high = (a + 1) * s;
  R older = leading(inverse) * normalising_power(s) * 0.5;
  R line = (narrow(excess) + 1) * t;
  R share = (a + b) * x * s;
  R weight(0);
  R left = b;

  // The last but one convergent is (rest q_before + p_before) / q_before.
  R rest(0);
  R p_before(1);
  R q_before(0);
  F size = 1;  // of p_before, but as if b - n were not small: its slopes go on where it is 0
  Mask<F> open = !is_nan(least);
  for (int steps = 0; steps < 128 && any(open); steps += kGroup) {
    R p;
    R q;
    for (int k = 0; k < kGroup; ++k) {
      const R low = high;
      const R carried = middle * share * older;
      older = low * t;
      count = count + t;
      middle = middle + s;
      high = high + (s + s);
      line = line + line_step;
      share = share + share_step;
      weight = weight + weight_step;
      left = left - 1;
      const R unit = weight * high;
      const R w = left * unit;
      const R above = w * carried;
      const R below = mul_add(w, s, low * mul_add(high, count, middle * line));
      const R p_next = k == 0 ? above * p_before : mul_add(below, p, above * p_before);
      const R q_next =
          k == 0 ? mul_add(above, q_before, below) : mul_add(below, q, above * q_before);
      p_before = k == 0 ? R(0) : p;
      q_before = k == 0 ? R(1) : q;
      p = p_next;
      q = q_next;
      size = size * (max(abs(primal(left)), 1) * primal(unit) * primal(carried));
    }
    const R scale = 1 / q;
    const R change = p * scale;
    rest = select(open, rest + change, rest);
    p_before = mul_add(-change, q_before, p_before) * scale;
    q_before = q_before * scale;
    size = kDualOrder<W> > 0 ? size * primal(scale) * primal(scale) : abs(primal(p_before));
    open = open & (size > least * primal(q_before));
    p_before = select(open, p_before, R(0));  // or it would sink into slow subnormals
  }
  return renormalised(first + rest);
}

// The coefficients of Temme's expansion, which are polynomials in the skew (b - a) / (a + b).
template <class W>
struct BetaExpansion {
  static constexpr int kTerms = kIsWide<W> ? 24 : 14;
  static constexpr double kLeastSize = 24;
  using R = Narrow<W>;

  BetaExpansion() = default;
  LASTBIT_FN explicit BetaExpansion(const BetaShapes<R>& shapes) {
    const R skew = (shapes.b - shapes.a) / (shapes.a + shapes.b);
    const R square = skew * skew;
    for (int n = 0; n < kTerms; ++n) {
      TaylorTerms<Primal<W>> sum{table_entry<kUniformBeta<double>>(n, (n + 1) / 2), 0, 0};
      for (int k = (n + 1) / 2 - 1; k >= 0; --k)
        sum = sum.horner(primal(square), table_entry<kUniformBeta<double>>(n, k));
      at[n] = n % 2 == 0 ? sum.at(square) * skew : sum.at(square);
    }
  }

  R at[kTerms];
};

template <class W>
LASTBIT_FN W beta_uniform_tail(const BetaShapes<Narrow<W>>& shapes, const W& excess,
                               const TailFactor<W>& factor, const BetaExpansion<W>& expansion) {
  using R = Narrow<W>;
  const R inverse = 1 / (shapes.a + shapes.b);
  const R p = shapes.a * inverse;
  const R q = shapes.b * inverse;
  const R size = shapes.a * q;
  const R u = -narrow(excess) / size;
  const auto smooth = [&] { return q * log1p_curvature(q * u) + p * log1p_curvature(-p * u); };
  return uniform_tail<BetaExpansion<W>::kTerms>(factor, size, u, smooth,
                                                [&](int n) { return expansion.at[n]; });
}

// For a < 1 and x max(b, 1) <= y; with `mirrored`, of b, a and y instead.
template <class W, class Shapes, class Points>
LASTBIT_FN auto beta_small_shape(const Shapes& given, const Points& points, bool mirrored,
                                 bool with_density) {
  using R = Narrow<W>;
  const auto shapes = each_element(
      [mirrored](const BetaShapes<R>& s) { return mirrored ? BetaShapes<R>{s.b, s.a} : s; }, given);
  const auto constants = each_element(
      [](const BetaShapes<R>& s) {
        return log_rising_factorial(W(s.b), s.a) - lgamma1p_over_a<W>(s.a) * s.a;
      },
      shapes);
  const auto sum = [=](const BetaShapes<R>& s, const BetaPoint<W>& point, const W& constant) {
    const W x = mirrored ? point.y : point.x;
    const W log_x = log_ratio(x, W(1), x - 1, mirrored ? point.y_octaves : point.x_octaves);
    const W log_rest = with_density ? log_ratio(-x + 1, W(1), -x) * s.b : W(0);
    const W t = log_x * s.a + constant;
    Tail<W> tail = small_shape_tail<W>(
        {s.a, W(leading(t)) + pair_of(t).lo, log_rest, narrow(x), x * s.b}, with_density);
    if (mirrored) tail.factor.upper = 1 - tail.factor.upper;
    return tail;
  };
  return each_element(sum, shapes, points, constants);
}

template <class W, class Shapes, class Points>
LASTBIT_FN auto beta_tail_steps(const Shapes& shapes, const Points& points, bool with_density) {
  using F = Primal<W>;
  using R = Narrow<W>;
  using Shape = BetaShapes<R>;
  using Point = BetaPoint<W>;
  using Factor = TailFactor<W>;
  const auto densities =
      each_element([](const Shape& s) { return beta_scale(W(s.a), W(s.b)); }, shapes);
  const auto front = [](const Shape& s, const Point& point, const W& density) {
    const W centre = gamma_centre(renormalised(W(s.a) + s.b));
    const auto share = [&](const R& a, const W& x, F octaves, const W& distance) {
      const W count = centre * x;
      return gamma_exponent(a, count, octaves,
                            select(is_large_shape(primal(a)), distance, count - 1));
    };
    const auto first = share(s.a, point.x, point.x_octaves, -point.excess);
    const auto second = share(s.b, point.y, point.y_octaves, point.excess);
    const R logit = log_slopes(leading(point.x)) - log_slopes(leading(point.y));
    const R slopes = differential(narrow(first.log), s.a) + differential(narrow(second.log), s.b) +
                     differential(narrow(point.excess), logit);
    const F a = primal(s.a);
    const F b = primal(s.b);
    const F lead =
        select(min(a, b) < 1, fms(primal(point.y), max(a, 1), primal(point.x) * max(b, 1)),
               primal(point.excess));
    return Factor{with_slopes<W>(first.value + second.value, slopes), density, one_if<F>(lead < 0)};
  };
  const auto factors = each_element(front, shapes, points, densities);

  // Regions 0 and 1 are short and long continued fractions, which a vector keeps apart.
  constexpr double kSeriesUnder = kDualOrder<W> == 0 ? 0.5 : 1;  // its slopes are the better ones
  constexpr int kUniform = 2;
  constexpr int kSeries = 3;  // and 4, for the upper tail
  const auto regions = each_element(
      [](const Shape& s, const Point& point, const Factor& f) {
        const F a = primal(s.a);
        const F b = primal(s.b);
        const Mask<F> upper = f.upper != 0;
        const F own = select(upper, b, a);
        const F gap = select(upper, primal(point.x), primal(point.y));
        const F is_long = F::kLanes > 1 ? one_if<F>(gap * max(own, 30) < 6) : F(0);
        const Mask<F> is_uniform =
            is_near_mean(a * (b / (a + b)), BetaExpansion<W>::kLeastSize, primal(f.exponent));
        return select(own < kSeriesUnder, f.upper + kSeries,
                      select(is_uniform, F(kUniform), is_long));
      },
      shapes, points, factors);
  const auto in_region = [&](double region) {
    return each_element([region](F own) { return own == region; }, regions);
  };

  auto values = each_element([](F /*region*/) { return W(1); }, regions);
  const auto oriented = each_element(
      [](const Shape& s, const Point& point, const Factor& f) {
        const Mask<F> upper = f.upper != 0;
        const R x = narrow(point.x);
        const R y = narrow(point.y);
        return BetaFraction<W>{select(upper, s.b, s.a), select(upper, s.a, s.b),
                               select(upper, y, x), select(upper, x, y),
                               select(upper, -point.excess, point.excess)};
      },
      shapes, points, factors);
  const auto fraction = [](const BetaFraction<W>& f) { return beta_fraction(f); };
  for (int is_long = 0; is_long < (F::kLanes > 1 ? 2 : 1); ++is_long)
    update_where(in_region(is_long), values, element_wise(fraction), oriented);

  const auto uniform = [](const auto& shape, const auto& excess, const auto& factor) {
    const auto expand = [](const Shape& s) { return BetaExpansion<W>(s); };
    const auto sum = [](const auto&... args) { return beta_uniform_tail<W>(args...); };
    if constexpr (kDualOrder<W> == 0) {
      return each_element(sum, shape, excess, factor, each_element(expand, shape));
    } else {  // a batch of dual coefficients would not fit a small stack
      return each_element(
          [=](const Shape& s, const W& e, const Factor& f) { return sum(s, e, f, expand(s)); },
          shape, excess, factor);
    }
  };
  const auto excesses = each_element([](const Point& point) { return point.excess; }, points);
  const auto near_mean = in_region(kUniform);
  update_where(near_mean, values, uniform, shapes, excesses, factors);

  auto tails = each_element([](const auto&... args) { return joined_tail(args...); }, factors,
                            values, near_mean);
  for (int side = 0; side < 2; ++side) {
    const auto series = [=](const auto& shape, const auto& point) {
      return out_of_line([](const auto&... args) { return beta_small_shape<W>(args...); }, shape,
                         point, side == 1, with_density);
    };
    update_where(in_region(kSeries + side), tails, series, shapes, points);
  }
  return tails;
}

// A batch of Tail<W>. Without `with_density`, that member may be wrong.
template <class W, class Shapes, class Points>
LASTBIT_FN auto beta_tail(const Shapes& shapes, const Points& points, bool with_density) {
  return out_of_line([](const auto&... args) { return beta_tail_steps<W>(args...); }, shapes,
                     points, with_density);
}

}  // namespace lastbit::math
