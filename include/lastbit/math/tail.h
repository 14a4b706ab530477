// What the incomplete gamma and beta functions share. Each computes the tail that is under about
// 5/6 (in the short form 0.995), as a value times an exponential, by one of three methods:
//
//   a small shape, and an argument next to that end      a power series, `small_shape_tail`
//   large shapes, within six deviations of the mean      Temme's expansion, `uniform_tail`
//   elsewhere                                            a continued fraction
//
// The other tail and the logarithms follow from it without cancellation.
#pragma once

#include "lastbit/math/erf.h"
#include "lastbit/math/gamma_scale.h"

namespace lastbit::math {

// The density of u is e^exponent density, where u = log x for gamma and logit x for beta.
template <class W>
struct TailFactor {
  W exponent;
  W density;
  Primal<W> upper;  // 1 if the tail above the argument is computed, and 0 if that below it
};

// That tail is e^exponent value.
template <class W>
struct Tail {
  TailFactor<W> factor;
  W value;
};

struct TailOptions {
  bool with_density = false;  // without it, that member may be wrong
  // Whether a small shape's series gives the tail next to the lower or the upper end also where
  // that is the larger one. Its logarithm is then known to its last bits, and so are its slopes.
  bool keeps_lower = false;
  bool keeps_upper = false;
  // Whether density / tail is wanted to a few more bits, because its leading terms will cancel.
  bool with_hazard = false;
  bool is_single = false;     // the fractions may stop at the precision of the short form
  bool only_density = false;  // the value is then 1
};

template <class F>
LASTBIT_FN F one_if(Mask<F> condition) {
  return select(condition, F(1), F(0));
}

template <class F>
LASTBIT_FN Mask<F> is_positive_finite(F x) {
  return (x > 0) & (x < infinity<F>());
}

// From the value that `uniform_tail` gave, or else the continued fraction that divides the density.
// With one direction, the density's slope then joins the exponent's, so that the slope of value /
// density is no difference of large terms. With two, a factor a would cancel instead.
template <class W>
LASTBIT_FN Tail<W> joined_tail(TailFactor<W> factor, const W& result, Mask<Primal<W>> is_uniform) {
  if constexpr (kDualOrder<W> == 1) {
    W& density = factor.density;
    factor.exponent.hi =
        factor.exponent.hi + select(is_uniform, Narrow<W>(0), log_slopes(density.hi));
    density.hi.slope = select(is_uniform, density.hi.slope, Primal<W>(0));
  }
  return {factor, select(is_uniform, result, factor.density / result)};
}

template <class W, class Factors>
LASTBIT_FN auto densities_alone(const Factors& factors) {
  return each_element([](const TailFactor<W>& f) { return Tail<W>{f, W(1)}; }, factors);
}

// 1 in the place of a shape at an edge, whose tail is not used.
template <class F>
LASTBIT_FN F usable_shape(F a) {
  return select(is_positive_finite(a), a, F(1));
}

// The least multiple of 4 that no lane's depth exceeds. Depths are at most 128.
template <class F>
LASTBIT_FN int deepest(F depth) {
  if constexpr (F::kLanes == 1) {
    return 4 * convert<i32>(ceil(max(min(depth, 128), 4) * 0.25)).v;
  } else {
    int n = 4;
    while (n < 128 && any(depth > n)) n += 4;
    return n;
  }
}

// In a backward recurrence that has done its steps over n, a lane that is not as deep starts anew.
template <class R, class F>
LASTBIT_FN void restart_shallow(F depth, int n, R& one, R& zero) {
  if constexpr (F::kLanes > 1) {
    one = select(depth > n, one, R(1));
    zero = select(depth > n, zero, R(0));
  }
}

// From this shape on, the short form takes a fraction's complement in the place of the series.
inline constexpr double kShortSeriesUnder = 0x1p-4;

template <class W>
struct SmallShape {
  Narrow<W> a;
  W log_leading;  // t = log(x^a / (a B(a, b))), or log(x^a / gamma(1 + a))
  W log_rest;     // b log(1 - x), or -x; only the density needs it
  Narrow<W> x;    // at most 1/2, and 0 for gamma
  W count;        // b x, or gamma's x; at most 1
};

// The lower tail is e^t (1 - a T), with T = -sum of c(n) / (a + n) for n >= 1, and
// c(n) = c(n - 1) (x - count / n). The upper one is e^t a T - expm1(t), which keeps its digits as
// a goes to 0. Horner's rule runs on a numerator and a denominator, so it divides only once.
template <class W>
LASTBIT_FN Tail<W> small_shape_tail(const SmallShape<W>& given, bool with_density,
                                    Mask<Primal<W>> keeps_lower) {
  using F = Primal<W>;
  using R = Narrow<W>;
  const auto& [a, t, log_rest, x, count] = given;
  const R minus_count = -narrow(count);
  const F depth = kIsWide<W> ? fma(primal(x), 72, 16) : fma(primal(x), 40, 11);
  R above(0);
  R below(1);
  const int top = deepest(depth);
  F n = top + 2;
  for (int group = top; group > 0; group -= 4) {
    for (int k = 0; k < 4; ++k) {
      const R step = mul_add(x, n, minus_count);
      const R larger = below * n;
      n = n - 1;
      above = mul_add(step * (a + n), above, larger);
      below = larger * (a + n);
    }
    restart_shallow(depth, group - 4, below, above);
  }
  const R later = mul_add(minus_count, 0.5, x) * above / below;
  const W sum = (count - x) * (W(1) / (W(a) + 1) + later) * a;

  const R near = narrow(t);
  const W expm1 =
      t + near * near * wide_series<W, kExpm1Rest<double>, kExpm1RestShort<double>>(near);
  const Mask<F> upper = fnma(primal(sum), 1.2, primal(t)) > select(keeps_lower, F(1), F(-0.7));
  const W value = renormalised(select(upper, (expm1 + 1) * sum - expm1, -sum + 1));
  W density(a);
  if (with_density) density = density * narrow_exp(select(upper, t + log_rest, log_rest));
  return {{select(upper, W(0), t), density, one_if<F>(upper)}, value};
}

// Where Temme's expansion serves: the exponent is -size z^2 / 2, and the series is in |z| < 0.9.
// A hazard's leading terms are exact only in a continued fraction.
template <class F>
LASTBIT_FN Mask<F> is_near_mean(F size, double least_size, F exponent, TailOptions options) {
  return (size >= least_size) & (exponent > max(size * -0.37, options.with_hazard ? -2 : -18));
}

// (m - log(1 + m)) / m^2, for m from -0.7 to 1.4, by the series of atanh. Derivatives need it,
// because the root of the exponent has none at the mean.
template <class R>
LASTBIT_FN R log1p_curvature(const R& m) {
  const R inverse = 1 / (m + 2);
  const R s = m * inverse;
  const R z = s * s;
  return (1 - s * polynomial_of<kAtanhTaylor<double>>(z) * inverse) * inverse;
}

// Temme's expansion: erfcx(|z| sqrt(size / 2)) / 2 +- density / size times the sum of b(n) z^n.
// b(n) = d(n) + (n + 2) b(n + 2) / size integrates the Taylor series of du / dz, whose term in
// z^(n + 1) is d(n), against the Gaussian. z is positive on the side of the computed tail.
template <int kTerms, class W, class Coefficient>
LASTBIT_FN W uniform_sum(const TailFactor<W>& factor, const Narrow<W>& size, const Narrow<W>& z,
                         const Narrow<W>& root, Coefficient d) {
  using F = Primal<W>;
  using R = Narrow<W>;
  const F sign = fms(factor.upper, 2, 1);
  const R inverse = 1 / size;
  const R signed_z = z * sign;
  const R square = z * z;
  R odd(d(kTerms - 1));
  R even(d(kTerms - 2));
  R odd_sum = odd;
  R even_sum = even;
  F weight = kTerms;
  for (int n = kTerms - 4; n >= 0; n -= 2) {
    weight = weight - 2;
    odd = mul_add(inverse * (weight + 1), odd, d(n + 1));
    even = mul_add(inverse * weight, even, d(n));
    odd_sum = mul_add(odd_sum, square, odd);
    even_sum = mul_add(even_sum, square, even);
  }
  const R sum = mul_add(odd_sum, signed_z, even_sum) * sign;

  constexpr double kHalfPeak = 0.5641895835477563;  // 1 / sqrt(pi)
  const F half = erfcx(primal(root)) * 0.5;
  const F slope = fms(primal(root) * 2, half, kHalfPeak);
  const R normal = composed(root, half, slope, fma(primal(root), slope, half) * 2);
  return W(normal) + narrow(factor.density) * inverse * sum;
}

// The same, with z from the exponent, or from `smooth` = z^2 / 2 over `deviation` squared.
template <int kTerms, class W, class Smooth, class Coefficient>
LASTBIT_FN W uniform_tail(const TailFactor<W>& factor, const Narrow<W>& size,
                          const Narrow<W>& deviation, Smooth smooth, Coefficient d) {
  using R = Narrow<W>;
  if constexpr (kDualOrder<W> == 0) {
    const R root = sqrt(abs(narrow(factor.exponent)));
    return uniform_sum<kTerms>(factor, size, root * sqrt(1 / size * 2), root, d);
  } else {
    const R z = deviation * sqrt(smooth() * 2) * fms(factor.upper, 2, 1);
    return uniform_sum<kTerms>(factor, size, z, z * sqrt(size * 0.5), d);
  }
}

// Entry `column` of row n of a table, for all lanes.
template <const auto& kTable>
LASTBIT_FN double table_entry(int n, int column = 0) {
  return lookup<kTable>(lanes::Scalar<u64>(n))[column].v;
}

// What a public function gives of a distribution.
enum class TailForm : u8 { lower, upper, log_lower, log_upper };

// An edge is the lower tail where the arguments fix it, as 0, 1 or NaN. Elsewhere it is this.
inline constexpr double kNoEdge = -1;

template <class W>
LASTBIT_FN Primal<W> tail_probability(const Tail<W>& tail) {
  // A subnormal shape may leave a value that has rounded below 0.
  return max(times_exp(tail.value, tail.factor.exponent), 0);
}

// The lower or upper tail of each element.
template <class Tails, class Edges>
LASTBIT_FN auto tail_probabilities(const Tails& tails, const Edges& edges, bool upper) {
  const auto finish = [side = upper ? 1.0 : 0.0](const auto& tail, auto edge) {
    const auto p = tail_probability(tail);
    return select(edge == kNoEdge, select(tail.factor.upper == side, p, 1 - p), abs(edge - side));
  };
  return each_element(finish, tails, edges);
}

template <class Tails, class Edges>
LASTBIT_FN auto tail_logarithms(const Tails& tails, const Edges& edges, bool upper) {
  const auto finish = [side = upper ? 1.0 : 0.0]<class W, class F>(const Tail<W>& tail, F edge) {
    const Mask<F> same = tail.factor.upper == side;
    const F p = tail_probability(tail);
    const W value = select(primal(tail.value) > 0, tail.value, W(0x1p-1074));
    const W log = log_ratio(select(same, value, W(1) - p), W(1), select(same, value - 1, W(-p)));
    const W sum = select(same, tail.factor.exponent, W(0)) + log;
    // The difference of two logarithms would lose the last bit of a subnormal p.
    const F y = select(same | (p > 0x1p-60), narrow(sum), -p);
    const F limit = abs(edge - side);
    return select(edge == kNoEdge, select(primal(sum) < -Format<F>::kMax, primal(sum), y),
                  select(limit == 0, -infinity<F>(), limit - 1));
  };
  return each_element(finish, tails, edges);
}

template <TailForm kForm, class Tails, class Edges>
LASTBIT_FN auto tail_results(const Tails& tails, const Edges& edges) {
  if constexpr (kForm == TailForm::lower || kForm == TailForm::upper) {
    return tail_probabilities(tails, edges, kForm == TailForm::upper);
  } else {
    return tail_logarithms(tails, edges, kForm == TailForm::log_upper);
  }
}

}  // namespace lastbit::math
