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
  // 1 where the odds x / y go as a / b when the shapes change, and 0 where x stays.
  [[no_unique_address]] IfSloped<W> follows = {};
};

// Where the point follows, a y, b x and the excess all have the slopes of the exponential of this.
// Those by a large shape are far smaller than the product rule's terms.
template <class R>
LASTBIT_FN R common_growth(const BetaShapes<R>& shapes, const R& x, const R& y) {
  return differential(y, log_slopes(shapes.a)) + differential(x, log_slopes(shapes.b));
}

// A point whose x and y have the slopes for it in the lanes of `follows`.
template <class W, class R>
LASTBIT_FN BetaPoint<W> following(BetaPoint<W> point, const BetaShapes<R>& shapes,
                                  Mask<Primal<W>> follows) {
  if constexpr (kDualOrder<W> > 0) {
    point.follows = one_if<Primal<W>>(follows);
    const R growth = common_growth(shapes, point.x.hi, point.y.hi);
    point.excess.hi =
        select(follows, with_log_slopes(primal(point.excess), growth), point.excess.hi);
  }
  return point;
}

// b x, where x is the point's own, or with the shapes exchanged its y.
template <class R, class F>
LASTBIT_FN R beta_count(const BetaShapes<R>& shapes, const R& x, const R& y, F follows) {
  const R count = shapes.b * x;
  return select(follows != 0, with_log_slopes(primal(count), common_growth(shapes, x, y)), count);
}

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
  [[no_unique_address]] IfSloped<W, Narrow<W>> count = {};  // b x
};

// The factors of `beta_fraction` that have a shape in them, scaled by s and t.
template <class W, class F = Primal<W>, class R = Narrow<W>>
struct BetaFractionTerms {
  LASTBIT_FN BetaFractionTerms(const BetaFraction<W>& f, const W& inverse, F t)
      : s(normalising_power(f.a + 16)),
        middle(f.a * s),
        older(leading(inverse) * normalising_power(s) * 0.5),
        share((f.a + f.b) * f.x * t),
        share_step(f.x * t),
        left(f.b * s),
        left_step(s),
        weight_step(f.x * t) {}

  F s;
  R middle;  // a s
  R older;   // 1 / ((a + 1) s)
  R share;   // (a + b) x t, or with slopes (a + b) x s t
  R share_step;
  R left;  // b s, or b x
  F left_step;
  F weight_step;  // x t, or t
};

// With slopes, a large a is itself the unit, and b comes only in b x, so that no slopes cancel.
template <class S, class F, class R>
struct BetaFractionTerms<Wide<Dual<S>>, F, R> {
  LASTBIT_FN BetaFractionTerms(const BetaFraction<Wide<R>>& f, const Wide<R>& /*inverse*/, F t)
      : s(select(primal(f.a) > 8, 1 / f.a, R(0.125))),
        middle(select(primal(f.a) > 8, R(1), f.a * 0.125)),
        older(1 / (middle + s)),
        share(mul_add(middle, f.x, f.count * s) * t),
        share_step(f.x * s * t),
        left(f.count),
        left_step(f.x),
        weight_step(t) {}

  R s, middle, older, share, share_step, left, left_step;
  F weight_step;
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
LASTBIT_FN W beta_fraction(const BetaFraction<W>& given, TailOptions options) {
  using F = Primal<W>;
  using R = Narrow<W>;
  const W& excess = given.excess;
  constexpr int kGroup = kDualOrder<W> > 0 ? 1 : 4;
  const W inverse = W(1) / renormalised(W(given.a) + 1);
  const W first = (excess + 1) * (-inverse + 1);
  constexpr double kTolerance = kDualOrder<W> > 0 ? 0x1p-58 : kIsWide<W> ? 0x1p-54 : 0x1p-35;
  const F least = primal(first) * (options.is_single     ? 0x1p-38
                                   : options.with_hazard ? kTolerance * 0x1p-16
                                                         : kTolerance);
  const F t = normalising_power(primal(excess) + 16);

  // Before step n, scaled: n - 1, a + n - 1, a + 2 n - 1, a + 2 n - 3, and so on.
  auto [s, middle, older, share, share_step, left, left_step, weight_step] =
      BetaFractionTerms<W>(given, inverse, t);
  older = older * (normalising_power(t) * 0.5);
  F weight = 0;
  R high = middle + s;
  // n (a + 2 n + 1) + (a + n) (e + 1 + n (1 + y)), by its first and second differences.
  const R line = (narrow(excess) + 1) * t;
  const R line_step = (given.y + 1) * t;
  const R bend = (line_step + (t + t)) * (s + s);
  R rise = mul_add(middle - s, line_step + t, line * s);
  R inner = middle * line;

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
      older = low;
      middle = middle + s;
      high = high + (s + s);
      rise = rise + bend;
      inner = inner + rise;
      share = share + share_step;
      weight = weight + weight_step;
      left = left - left_step;
      const R unit = weight * high;
      const R w = left * unit;
      const R above = w * carried;
      const R below = mul_add(low, inner, kDualOrder<W> > 0 ? w * s : w);
      const R p_next = k == 0 ? above * p_before : mul_add(below, p, above * p_before);
      const R q_next =
          k == 0 ? mul_add(above, q_before, below) : mul_add(below, q, above * q_before);
      p_before = k == 0 ? R(0) : p;
      q_before = k == 0 ? R(1) : q;
      p = p_next;
      q = q_next;
      size = size * (max(abs(primal(left)), primal(left_step)) * primal(unit) * primal(carried));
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

// p = a / (a + b) and q = 1 - p.
template <class R>
struct BetaShares {
  LASTBIT_FN explicit BetaShares(const BetaShapes<R>& shapes) {
    const auto& [a, b] = shapes;
    const R inverse = 1 / (a + b);
    if constexpr (PlainNumber<R>) {
      p = a * inverse;
      q = b * inverse;
      size = a * q;
      skew = (b - a) / (a + b);
    } else {  // from the lesser share, whose slopes do not cancel
      const auto is_first = primal(a) < primal(b);
      const R lesser = select(is_first, a, b);
      const R share = lesser * inverse;
      p = select(is_first, share, 1 - share);
      q = select(is_first, 1 - share, share);
      size = lesser * (1 - share);
      skew = q - p;
    }
  }

  R p, q;
  R size;  // a q
  R skew;  // q - p
};

// The coefficients of Temme's expansion, which are polynomials in the skew (b - a) / (a + b).
template <class W>
struct BetaExpansion {
  static constexpr int kTerms = kIsWide<W> ? 24 : 14;
  static constexpr double kLeastSize = 24;
  using R = Narrow<W>;

  BetaExpansion() = default;
  LASTBIT_FN explicit BetaExpansion(const BetaShapes<R>& shapes) {
    const R skew = BetaShares<R>(shapes).skew;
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
  const BetaShares<R> s(shapes);
  const R u = -narrow(excess) / s.size;
  const auto smooth = [&] {
    return s.q * log1p_curvature(s.q * u) + s.p * log1p_curvature(-s.p * u);
  };
  return uniform_tail<BetaExpansion<W>::kTerms>(factor, s.size, u, smooth,
                                                [&](int n) { return expansion.at[n]; });
}

// The slopes for a point that follows. Where b is large, with r = a / b and l = log(1 + r),
//
//   log_leading = a log(b x) + (a - 1/2) l + b (l - r) + Stirling's gap - lgamma(1 + a).
template <class W, class R>
LASTBIT_FN SmallShape<W> following_small_shape(SmallShape<W> series, const BetaShapes<R>& shapes,
                                               const R& y, const W& log_x,
                                               Mask<Primal<W>> follows) {
  const auto& [a, b] = shapes;
  const R& x = series.x;
  const R growth = common_growth(shapes, x, y);
  const R count = with_log_slopes(primal(series.count), growth);
  const R log_count = growth + narrow(without_slopes(log_x) + shared_log(without_slopes(W(b))));
  const R w = 1 / b;
  const R v = 1 / (a + b);
  const R r = a * w;
  const R bend = r * log1p_curvature(r);
  const R t = a * (log_count - bend - lgamma1p_over_a<W>(a).hi) + (a - 0.5) * r * (1 - bend) +
              stirling_gap(v, w, a * v);
  const auto take = [](auto serves, W& own, const R& slopes) {
    own.hi = select(serves, with_value(primal(own), slopes), own.hi);
  };
  take(follows & is_large_shape(b), series.log_leading, t);
  take(follows, series.log_rest, -count * mul_add(x, log1p_curvature(-x), 1));
  take(follows, series.count, count);
  return series;
}

// For a < 1 and x max(b, 1) <= y; on side 1, of b, a and y instead.
template <class W, class Shapes, class Points, class Sides>
LASTBIT_FN auto beta_small_shape(const Shapes& given, const Points& points, const Sides& sides,
                                 TailOptions options) {
  using F = Primal<W>;
  using R = Narrow<W>;
  const auto oriented = [](const BetaShapes<R>& s, F side) {
    return BetaShapes<R>{select(side != 0, s.b, s.a), select(side != 0, s.a, s.b)};
  };
  const auto shapes = each_element(oriented, given, sides);
  const auto constants = each_element(
      [](const BetaShapes<R>& s) {
        return log_rising_factorial(W(s.b), s.a) - lgamma1p_over_a<W>(s.a) * s.a;
      },
      shapes);
  const auto terms = [=](const BetaShapes<R>& s, const BetaPoint<W>& point, F side,
                         const W& constant) {
    const Mask<F> mirrored = side != 0;
    const W x = select(mirrored, point.y, point.x);
    const W log_x = log_ratio(x, W(1), x - 1, select(mirrored, point.y_octaves, point.x_octaves));
    const W log_rest = options.with_density ? log_ratio(-x + 1, W(1), -x) * s.b : W(0);
    const W t = log_x * s.a + constant;
    const SmallShape<W> series{s.a, W(leading(t)) + pair_of(t).lo, log_rest, narrow(x), x * s.b};
    if constexpr (kDualOrder<W> > 0) {
      const R y = narrow(select(mirrored, point.x, point.y));
      const auto follow = [](const auto&... args) { return following_small_shape(args...); };
      if (any(point.follows != 0))
        return out_of_line(follow, series, s, y, log_x, point.follows != 0);
    }
    return series;
  };
  const auto sum = [=](const SmallShape<W>& series, F side) {
    const F kept = select(side != 0, F(options.keeps_upper), F(options.keeps_lower));
    Tail<W> tail = small_shape_tail(series, options.with_density, kept != 0);
    tail.factor.upper = abs(tail.factor.upper - side);
    return tail;
  };
  return each_element(sum, each_element(terms, shapes, points, sides, constants), sides);
}

// The slopes of the sum of the two exponents. Where x stays, that by a shape is its `log`. Where
// the point follows, it is less by d = -+excess / shape, and for a large shape log(1 + d) - d.
template <class W, class R>
LASTBIT_FN R beta_exponent_slopes(const BetaShapes<R>& shapes, const BetaPoint<W>& point,
                                  const GammaExponent<W>& first, const GammaExponent<W>& second) {
  if constexpr (kDualOrder<W> == 0) {
    return 0;
  } else {
    const auto& [a, b] = shapes;
    const R excess = narrow(point.excess);
    // The slopes of log(1 + d), for either shape.
    const R growth = differential(excess / (a + b), log_slopes(a) - log_slopes(b));
    const auto by = [&](const R& shape, const R& other, const GammaExponent<W>& own, const R& d) {
      const auto is_large = is_large_shape(shape);
      const R moving = narrow(own.log) - d;
      const R staying =
          with_value(primal(narrow(own.log)),
                     log_slopes(select(is_large, other / shape + 1, gamma_centre(a + b))));
      const R beside_large =
          differential(-d, growth) + select(is_large, R(narrow(own.value) / primal(shape)),
                                            log_slopes(shape) + primal(moving));
      const R rate = select(is_large_shape(a + b), beside_large, moving);
      return differential(select(point.follows != 0, rate, staying), shape);
    };
    return by(a, b, first, -excess / a) + by(b, a, second, excess / b);
  }
}

template <class W, class Shapes, class Points>
LASTBIT_FN auto beta_tail_steps(const Shapes& shapes, const Points& points, TailOptions options) {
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
      return gamma_exponent(a, count, octaves, select(is_large_shape(a), distance, count - 1));
    };
    const auto first = share(s.a, point.x, point.x_octaves, -point.excess);
    const auto second = share(s.b, point.y, point.y_octaves, point.excess);
    const R slopes = beta_exponent_slopes(s, point, first, second);
    const F a = primal(s.a);
    const F b = primal(s.b);
    const F lead =
        select(min(a, b) < 1, fms(primal(point.y), max(a, 1), primal(point.x) * max(b, 1)),
               primal(point.excess));
    return Factor{with_slopes<W>(first.value + second.value, slopes), density, one_if<F>(lead < 0)};
  };
  const auto factors = each_element(front, shapes, points, densities);
  if (options.only_density) return densities_alone<W>(factors);

  // Regions 0 and 1 are short and long continued fractions, which a vector keeps apart.
  // The series has the better slopes, and a better complement.
  constexpr double kSeriesUnder = kIsWide<W> ? 0.5 : kShortSeriesUnder;
  const double series_under = kDualOrder<W> > 0 || options.with_hazard ? 1 : kSeriesUnder;
  constexpr int kUniform = 2;
  constexpr int kSeries = 3;
  const auto regions = each_element(
      [=](const Shape& s, const Point& point, const Factor& f) {
        const F a = primal(s.a);
        const F b = primal(s.b);
        const Mask<F> upper = f.upper != 0;
        const F own = select(upper, b, a);
        const F gap = select(upper, primal(point.x), primal(point.y));
        const F is_long = F::kLanes > 1 ? one_if<F>(gap * max(own, 30) < 6) : F(0);
        const Mask<F> is_uniform = is_near_mean(a * (b / (a + b)), BetaExpansion<W>::kLeastSize,
                                                primal(f.exponent), options);
        return select(own < series_under, F(kSeries), select(is_uniform, F(kUniform), is_long));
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
        BetaFraction<W> own{select(upper, s.b, s.a), select(upper, s.a, s.b), select(upper, y, x),
                            select(upper, x, y), select(upper, -point.excess, point.excess)};
        if constexpr (kDualOrder<W> > 0)
          own.count = beta_count(Shape{own.a, own.b}, own.x, own.y, point.follows);
        return own;
      },
      shapes, points, factors);
  const auto fraction = [options](const BetaFraction<W>& f) { return beta_fraction(f, options); };
  for (int is_long = 0; is_long < (F::kLanes > 1 ? 2 : 1); ++is_long)
    update_where(in_region(is_long), values, element_wise(fraction), oriented);

  const auto uniform = [](const auto& shape, const auto& excess, const auto& factor) {
    const auto expand = [](const Shape& s) { return BetaExpansion<W>(s); };
    const auto sum = [](const auto&... args) { return beta_uniform_tail<W>(args...); };
    if constexpr (kDualOrder<W> == 0) {
      return each_element(sum, shape, excess, factor, each_element(expand, shape));
    } else {  // a batch of dual coefficients would not fit the cache
      return each_element(
          [=](const Shape& s, const W& e, const Factor& f) { return sum(s, e, f, expand(s)); },
          shape, excess, factor);
    }
  };
  const auto near_mean = in_region(kUniform);
  if (any(near_mean)) {
    const auto excesses = each_element([](const Point& point) { return point.excess; }, points);
    update_where(near_mean, values, uniform, shapes, excesses, factors);
  }

  auto tails = each_element([](const auto&... args) { return joined_tail(args...); }, factors,
                            values, near_mean);
  const auto series = [=](const auto&... given) {
    return out_of_line([](const auto&... args) { return beta_small_shape<W>(args...); }, given...,
                       options);
  };
  const auto small = in_region(kSeries);
  if (any(small)) {
    const auto sides = each_element([](const Factor& f) { return f.upper; }, factors);
    update_where(small, tails, series, shapes, points, sides);
  }
  return tails;
}

// A batch of Tail<W>.
template <class W, class Shapes, class Points>
LASTBIT_FN auto beta_tail(const Shapes& shapes, const Points& points, TailOptions options) {
  return out_of_line([](const auto&... args) { return beta_tail_steps<W>(args...); }, shapes,
                     points, options);
}

}  // namespace lastbit::math
