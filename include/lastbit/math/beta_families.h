// The distributions that are an incomplete beta function: their shapes, arguments and edges.
#pragma once

#include "lastbit/math/beta_tail.h"

namespace lastbit::math {

// The families of a derivative's code, with what they take.
inline constexpr int kPlainBeta = 0;         // a, b, x
inline constexpr int kBinomial = 1;          // k, n, p: the lower tail is that of the counts over k
inline constexpr int kNegativeBinomial = 2;  // k, n, p
inline constexpr int kFisher = 3;            // the two degrees of freedom, and F
inline constexpr int kStudent = 4;           // 1, the degrees of freedom, and t, with F = t^2

// Beyond this a shape's gamma variate is constant to 2^-75, so F and t no longer depend on it.
inline constexpr double kBetaShapeSettles = 0x1p150;

// NaN outside the domain.
template <class F>
LASTBIT_FN BetaShapes<F> beta_shapes(F family, F first, F second) {
  if (all((family == kPlainBeta) & (first >= 0) & (second >= 0))) return {first, second};
  const Mask<F> binomial = family == kBinomial;
  const Mask<F> negative = family == kNegativeBinomial;
  const Mask<F> ratio = family >= kFisher;
  if (all(ratio & (min(first, second) > 0x1p-1000) & (first + second < kBetaShapeSettles)))
    return {first * 0.5, second * 0.5};
  const F n = trunc(second);
  const auto halved = [family](F v) {
    const F half = min(max(v * 0.5, 0x1p-1020), kBetaShapeSettles);
    return select((family == kFisher) & (v == infinity<F>()), v, half);
  };
  const F a =
      select(binomial, floor(first) + 1, select(negative, n, select(ratio, halved(first), first)));
  const F b = select(binomial, n - floor(first),
                     select(negative, trunc(first) + 1, select(ratio, halved(second), second)));
  const Mask<F> finite = (first < infinity<F>()) & (second < infinity<F>());
  const Mask<F> valid =
      ((family == kPlainBeta) & (a >= 0) & (b >= 0)) | (binomial & finite & (a > 0) & (b >= 0)) |
      (negative & finite & (a > 0) & (b > 0)) | (ratio & (first > 0) & (second > 0));
  return {select(valid, a, not_a_number<F>()), select(valid, b, not_a_number<F>())};
}

// At the ends of the range only the shapes' ratio counts, and both are scaled towards its middle.
template <class F>
LASTBIT_FN BetaShapes<F> usable_shapes(const BetaShapes<F>& given) {
  const auto is_extreme = [](F v) { return outside_range(v, F(0x1p-900), F(0x1p900)); };
  if (!any(is_extreme(given.a) | is_extreme(given.b))) return given;
  const F a = usable_shape(given.a);
  const F b = usable_shape(given.b);
  const F lift =
      select(max(a, b) < 0x1p-900, F(0x1p200), select(min(a, b) > 0x1p900, F(0x1p-30), F(1)));
  return {min(a * lift, 0x1p1000), min(b * lift, 0x1p1000)};
}

template <class F>
LASTBIT_FN F beta_edge(F family, const BetaShapes<F>& shapes, F given) {
  const auto [a, b] = shapes;
  const F x = select(family == kStudent, abs(given), given);
  const F end = select(family >= kFisher, infinity<F>(), F(1));
  if (all((a > 0) & (b > 0) & (a + b < infinity<F>()) & (x > 0) & (x < end))) return kNoEdge;
  const F inner = select((a == 0) | (b == infinity<F>()), F(1),
                         select((b == 0) | (a == infinity<F>()), F(0), F(kNoEdge)));
  const Mask<F> no_trials_left = (family == kBinomial) & (b == 0);
  const F edge = select((x == 0) | no_trials_left, F(0), select(x == end, F(1), inner));
  const Mask<F> no_limit = ((family == kFisher) & (a + b == infinity<F>()) & (x != end)) |
                           ((family == kPlainBeta) & (a == b) & !is_positive_finite(a));
  return select((!is_nan(a)) & (x >= 0) & (x <= end) & !no_limit, edge, not_a_number<F>());
}

// The ends of the support are moved just inside it.
template <class W, class R, class F>
LASTBIT_FN BetaPoint<W> beta_point_of_fraction(const BetaShapes<R>& shapes, F given) {
  const F x = select(given > 0, min(given, 1), F(0x1p-1000));
  const Mask<F> lifted = (x < 0x1p-800) & (primal(shapes.b) < 0x1p400);
  const Wide<R> y = select(x < 1, Wide<R>(1) - x, Wide<R>(0x1p-1000));
  return beta_point<W>(shapes, Wide<R>(select(lifted, x * 0x1p280, x)), y,
                       select(lifted, F(-280), F(0)), F(0));
}

// The same from a float32 x, which has no low word.
template <class F>
LASTBIT_FN BetaPoint<F> beta_point_of_single_fraction(const BetaShapes<F>& shapes, F given) {
  const F x = select(given > 0, min(given, 1), F(0x1p-200));
  const Pair<F> y = fast_two_sum(F(1), -x);
  const Pair<F> count = two_product(shapes.b, x);
  const F excess = fms(shapes.a, y.hi, count.hi) + fms(shapes.a, y.lo, count.lo);
  return {x, max(y.hi, 0x1p-200), excess, 0, 0};
}

// The odds are a F / b, which may be far outside the range of floats.
template <class W, class R, class F>
LASTBIT_FN BetaPoint<W> beta_point_of_ratio(const BetaShapes<R>& shapes, F given, Mask<F> squared) {
  const F size = select(abs(given) > 0, min(abs(given), Format<F>::kMax), F(0x1p-1074));
  const Mask<F> tiny = size < 0x1p-900;
  const F f = select(tiny, size * 0x1p200, size);
  const F fraction = f * normalising_power(f) * 0.5;
  const F k = (binary_exponent(f) - select(tiny, F(200), F(0))) * select(squared, F(2), F(1)) +
              (binary_exponent(primal(shapes.a)) - binary_exponent(primal(shapes.b)));
  const Wide<R> top = Wide<R>(fraction) * select(squared, fraction, F(1)) *
                      (shapes.a * normalising_power(primal(shapes.a)));
  const Wide<R> bottom(shapes.b * normalising_power(primal(shapes.b)));
  const Mask<F> is_inverse = k > 0;
  const F kept = max(-abs(k), -790);
  const Wide<R> odds = select(is_inverse, bottom, top) / select(is_inverse, top, bottom);
  return beta_point_of_odds<W>(shapes, scaled(odds, exp_power(kept + kExpShift<F>)), -abs(k) - kept,
                               is_inverse);
}

// The same from float32 arguments, whose products all fit float64.
template <class F>
LASTBIT_FN BetaPoint<F> beta_point_of_single_ratio(const BetaShapes<F>& shapes, F given,
                                                   Mask<F> squared) {
  const F size = min(max(abs(given), 0x1p-150), 0x1p128);
  const F f = select(squared, size * size, size);
  const F inverse = 1 / fma(shapes.a, f, shapes.b);
  const F y = shapes.b * inverse;
  return {shapes.a * f * inverse, y, shapes.a * y * (1 - f), 0, 0};
}

template <class W, class X, class Shapes>
LASTBIT_FN auto beta_points(int family, const Shapes& shapes, const X& xs) {
  using F = Lanes<X>;
  const auto point = [family](const BetaShapes<F>& s, F x) {
    const Mask<F> squared = F(family) == kStudent;
    if constexpr (kIsWide<W>) {
      return family < kFisher ? beta_point_of_fraction<W>(s, x)
                              : beta_point_of_ratio<W>(s, x, squared);
    } else {
      return family < kFisher ? beta_point_of_single_fraction(s, x)
                              : beta_point_of_single_ratio(s, x, squared);
    }
  };
  return each_element(point, shapes, xs);
}

template <class X, class Shapes>
LASTBIT_FN X beta_edges(int family, const Shapes& shapes, const X& xs) {
  using F = Lanes<X>;
  return each_element([family](const BetaShapes<F>& s, F x) { return beta_edge(F(family), s, x); },
                      shapes, xs);
}

template <class F, class Shapes>
LASTBIT_FN Shapes usable_beta_shapes(const Shapes& shapes, double largest) {
  const auto usable = [largest](const BetaShapes<F>& given) {
    const auto [a, b] = usable_shapes(given);
    return BetaShapes<F>{min(a, largest), min(b, largest)};
  };
  return each_element(usable, shapes);
}

}  // namespace lastbit::math
