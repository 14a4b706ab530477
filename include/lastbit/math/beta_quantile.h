// Quantiles of the beta distribution, as u = logit x, by quantile.h.
#pragma once

#include "lastbit/math/beta_families.h"
#include "lastbit/math/quantile.h"

namespace lastbit::math {

struct BetaQuantiles {
  template <class W, class F>
  LASTBIT_FN static BetaPoint<W> point(const BetaShapes<F>& shapes, const Wide<F>& u) {
    const Mask<F> is_inverse = u.hi > 0;
    const auto [odds, octaves] = lifted_exp(select(is_inverse, -u, u));
    return beta_point_of_odds<W>(shapes, odds, octaves, is_inverse);
  }

  template <class W, class Shapes, class Points>
  LASTBIT_FN static auto tail(const Shapes& shapes, const Points& points) {
    return beta_tail<W>(shapes, points, {.with_density = true});
  }

  template <class W, class F>
  LASTBIT_FN static F bend(const BetaShapes<F>& /*shapes*/, const BetaPoint<W>& point) {
    return narrow(point.excess);
  }

  template <class W, class F>
  LASTBIT_FN static F stiffness(const BetaShapes<F>& shapes, const BetaPoint<W>& point) {
    return (shapes.a + shapes.b) * primal(point.x) * primal(point.y);
  }
};

// What a guess needs of the shapes, which it takes with a <= b.
template <class F>
struct BetaGuessShapes {
  F a;
  F b;
  F is_mirrored;
  Wide<F> log_odds;  // of the mean
  F log_a_beta;      // log(a B(a, b))
  F log_b_beta;
  GammaGuessShape<F> gamma;

  BetaGuessShapes() = default;
  LASTBIT_FN explicit BetaGuessShapes(const BetaShapes<F>& given)
      : a(min(given.a, given.b)),
        b(max(given.a, given.b)),
        is_mirrored(one_if<F>(given.a > given.b)),
        log_odds(renormalised(log_quotient(a, b))),
        gamma(a) {
    // Where a is tiny the sum would be all error, and digamma(1 + b) is nearly a logarithm.
    const F limit = fnma(a, rough_log(fma(b, 1.78, 1)), rough_log1p(a / b));
    log_a_beta = select(a < 0x1p-20, limit, log_beta_of_positive(a, b) + gamma.log.hi);
    log_b_beta = log_a_beta - narrow(log_odds);
  }
};

// Next to an end of the support, from the series' first two terms. Otherwise -(b + (a - 1) / 2)
// log(1 - x) is nearly a gamma variate, or for large shapes the logit nearly a normal one
// (Abramowitz and Stegun, 26.5.22).
template <class F>
LASTBIT_FN QuantileGuess<F> beta_quantile_guess(const BetaGuessShapes<F>& s,
                                                const QuantileTarget<F>& given) {
  const F a = s.a;
  const F b = s.b;
  const Mask<F> mirrored = s.is_mirrored != 0;
  const QuantileTarget<F> target{select(mirrored, given.log_upper, given.log_lower),
                                 select(mirrored, given.log_lower, given.log_upper)};
  const F z = rough_normal_quantile(target);

  const F size = max(fma(a - 1, 0.5, b), b * 0.5);
  const F variate = rough_exp(s.gamma.log.hi + gamma_quantile_guess(a, s.gamma, target, z)) / size;
  const F odds =
      select(variate < 0.01, fma(variate * 0.5, variate, variate), rough_exp(variate) - 1);
  F u = rough_log(odds);

  const F log_x = (target.log_lower.hi + s.log_a_beta) / a;
  const F log_y = (target.log_upper.hi + s.log_b_beta) / b;
  const F x = rough_exp(min(log_x, 0));
  const F y = rough_exp(min(log_y, 0));
  const F x_share = x * (a + b) / (a + 1);
  const F y_share = y * (a + b) / (b + 1);
  const Mask<F> is_low = x_share < 0.3;
  const Mask<F> is_high = y_share < 0.3;
  const Mask<F> near_end = is_low | is_high | (b < 1);
  const Mask<F> is_x = (x < 0.5) & (x_share < y_share);
  u = select(near_end,
             select(is_x, fma(x_share, x_share + 1, log_x), -fma(y_share, y_share + 1, log_y)), u);

  const F over_a = 1 / fms(a, 2, 1);
  const F over_b = 1 / fms(b, 2, 1);
  const F width = (over_a + over_b) * 0.5;
  const F skew = fms(z * z, 1.0 / 6, 0.5);
  const F normal = fma(z, sqrt(fma(skew, width, 1) * width),
                       (over_b - over_a) * fnma(width, 2.0 / 3, skew + 5.0 / 6));
  const Mask<F> is_normal = (a > 4) & ((z * z < a) | (a * a * sqrt(a) > size * size * 10));
  const Wide<F> guess = select(is_normal, s.log_odds + normal * 2, Wide<F>(min(max(u, -1e4), 1e4)));
  return {select(mirrored, -guess, guess), 0};
}

// For a = 1/2 and b >= 1/16, as in Student's t. With s = b - 1/4 and g = -s log(1 - x), the upper
// tail is nearly erfc sqrt(g (1 + (g + 3/2) / (48 s^2))) (Hill). Next to x = 1 the series serves,
// with (b B(1/2, b))^2 / pi near b + 1/4 + 1 / (28 b + 14.6). For b < 1/2, the lower tail is
// 2 / B times the integral of sech^(2 b) up to asinh(sqrt(odds)).
template <class F>
LASTBIT_FN QuantileGuess<F> student_quantile_guess(const BetaShapes<F>& shapes,
                                                   const QuantileTarget<F>& target) {
  const F b = shapes.b;
  const F level = -target.log_upper.hi;
  const F w = 1 / sqrt(level + 1);
  const F z = level * w * polynomial<kRoughErfcinv<double>>(w);
  const F s = b - 0.25;
  const F plain = z * z * s / fma(fma(z, z, 1.5), 1.0 / 48, s * s);
  F odds = select(plain < 0x1p-10, fma(plain * 0.5, plain, plain), rough_exp(plain) - 1);
  const F square = (b + 0.25 + 1 / fma(b, 28, 14.6)) * 3.1416;
  Mask<F> is_far = z * z > s * 2.5;
  if (const Mask<F> is_small = b < 0.5; any(is_small)) {
    const F lower = select(level < 0.01, fnma(level * 0.5, level, level), 1 - rough_exp(-level));
    const F area = lower * lower * square / (b * b * 4);  // that integral, squared
    odds = select(is_small, area * fma(area, fma(b, 2, 1) * fma(area, 0.08, 1.0 / 3), 1), odds);
    is_far = (is_small & (area > 0.9)) | (is_far & !is_small);
  }
  const F log = rough_log(select(is_far, square, odds));
  if (!any(is_far)) return {Wide<F>(log), one_if<F>(b > 3)};
  const F log_y = fms(log, 0.5, level) / b;
  return {Wide<F>(select(is_far, fma(rough_exp(log_y), 1 / fma(b, 2, 2) - 1, -log_y), log)),
          one_if<F>((b > 3) & !is_far)};
}

// A batch of u, for shapes up to kBetaShapeSettles.
template <class F, class Shapes, class Targets>
LASTBIT_FN auto beta_logits(const Shapes& given, const Targets& goals, bool is_single) {
  const auto solve = [](const Shapes& shapes, const Targets& targets, bool single) {
    const auto general = [](const Shapes& shape, const Targets& target) {
      return each_element(
          [](const auto&... args) { return beta_quantile_guess(args...); },
          each_element([](const BetaShapes<F>& s) { return BetaGuessShapes<F>(s); }, shape),
          target);
    };
    const auto student = [](const auto&... args) { return student_quantile_guess(args...); };
    const auto is_student =
        each_element([](const BetaShapes<F>& s) { return (s.a == 0.5) & (s.b >= 0.0625); }, shapes);
    auto guesses = each_element(
        [](const QuantileTarget<F>& /*target*/) { return QuantileGuess<F>{Wide<F>(0), 0}; },
        targets);
    update_where(is_student, guesses, element_wise(student), shapes, targets);
    update_where(each_element([](Mask<F> m) { return !m; }, is_student), guesses, general, shapes,
                 targets);
    return solve_quantiles<BetaQuantiles, F>(guesses, targets, shapes, single);
  };
  return out_of_line(solve, given, goals, is_single);
}

// log F, from the logit.
template <class F>
LASTBIT_FN Wide<F> log_variance_ratio(const BetaShapes<F>& shapes, const Wide<F>& u) {
  return renormalised(u - log_quotient(shapes.a, shapes.b));
}

// F to the power 1 or 1/2.
template <class F>
LASTBIT_FN F variance_ratio(const BetaShapes<F>& shapes, const Wide<F>& u, double power,
                            bool single) {
  if (!single) return times_exp(Wide<F>(1), scaled(log_variance_ratio(shapes, u), F(power)));
  const F ratio = shapes.b / shapes.a;
  return quantile_exp(power == 1 ? ratio : sqrt(ratio), scaled(u, F(power)), true);
}

}  // namespace lastbit::math
