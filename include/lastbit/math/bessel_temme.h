// K_m(x) and K_(m+1)(x) for |m| <= 1/2, by Temme's two methods (1975): a series for small x, and a
// backward recurrence beyond. Whatever is even in m is computed from m^2, so that its slope keeps
// its relative accuracy at m = 0.
#pragma once

#include "lastbit/lanes/scalar.h"
#include "lastbit/math/dual.h"
#include "lastbit/math/exp_scaled.h"
#include "lastbit/math/tables/bessel_order.h"

namespace lastbit::math {

// Up to here, the terms of K_m's series do not cancel.
inline constexpr double kBesselSeriesEnd = 1;
// From here on, K' / K and K_(m+1) / K_m come from the recurrence. The series of K_(m+1) cancels
// sooner than K_m's, and in the derivatives of scaled functions K' / K cancels against x.
template <class Task>
inline constexpr double kBesselRatioStart = Task::kOrder > 0 ? 0.375
                                            : Task::kShort   ? 1
                                                             : 0.625;

template <class F, int kOrder>
struct BesselStart {
  // K_m and x K_(m+1), both times e^x from kBesselSeriesEnd on. The derivatives by m are of these
  // times e^(-m shift), which spares the second one a cancellation of log(x)^2.
  Sloped<F, kOrder> k, above;
  F above_lo;
  F shift;
  Pair<F> fall;  // -x K_m' / K_m
  F fall_slope;
  Pair<F> log_x;
};

// gamma(1 + m) = even e^(m (odd - Euler's constant)).
template <class F, int kOrder>
struct TemmeGamma {
  Sloped<F, kOrder> even, odd;
};

template <int kOrder, class F>
LASTBIT_FN TemmeGamma<F, kOrder> temme_gamma(F m) {
  const auto m2 = sloped<Sloped<F, kOrder>>(m * m, m + m, 2);
  return {polynomial_of<kTemmeEven<double>>(m2), m2 * polynomial_of<kTemmeOdd<double>>(m2)};
}

// With c_k = (x^2 / 4)^k / k!, the sums of c_k f_k, 2 c_k (p_k - k f_k) and c_k (g_k - 2 k f_k) are
// K_m, x K_(m+1) and -x K_m'. f and p are Temme's, and g is his p + q. `raised` marks the lanes
// that go on to higher orders. From kBesselSeriesEnd on, only log_x and shift have a meaning.
template <class Task, class F>
LASTBIT_FN BesselStart<F, Task::kOrder> temme_series(const TemmeGamma<F, Task::kOrder>& gamma, F m,
                                                     F x, Mask<F> raised) {
  using S = Sloped<F, Task::kOrder>;
  BesselStart<F, Task::kOrder> start = {};
  start.log_x = exponent_log<typename Task::T>(x);
  if (!any(x < kBesselSeriesEnd)) return start;

  const S order = sloped<S>(m, 1);
  const S m2 = sloped<S>(m * m, m + m, 2);
  constexpr double kHigh = kAt<kTemmeConstant<double>, 0>;
  constexpr double kLow = kAt<kTemmeConstant<double>, 1>;
  const Pair<F> sum = Pair<F>{kHigh, primal(gamma.odd) + kLow} + -start.log_x;
  const Pair<F> wide = two_sum(sum.hi, sum.lo);
  const S lambda = sloped<S>(wide.hi, slope_of(gamma.odd), slope_of<2>(gamma.odd));
  start.shift = select(raised & (x < kBesselRatioStart<Task>), wide.hi, F(0));

  const auto [power, fraction] = exp_parts(wide * m);
  const F e = rounded(fraction) * power;
  const F inverse = 1 / e;
  const S y = order * lambda;
  const S up = composed(y, e, e, e);
  const S down = composed(y, inverse, -inverse, inverse);
  const S y2 = m2 * (lambda * lambda);
  const Mask<F> small = primal(y2) < 1;
  const S scale = sloped<S>(1, -start.shift, start.shift * start.shift);
  S f = scale * select(small, lambda * polynomial_of<kTemmeSinhc<double>>(y2),
                       (up - down) * (1 / (order + order)));
  S g = scale * select(small, polynomial_of<kTemmeCosh<double>>(y2), (up + down) * F(0.5));
  S twice_p = composed(order * (lambda + -start.shift), e, e, e);

  start.k = f;
  start.above = twice_p;
  const S first_g = g;
  S k_rest = S(0);
  S above_rest = k_rest;
  S g_rest = k_rest;
  const F held = select(x < 0x1p-500, F(0), x);
  for (int k = 1; k <= (Task::kShort ? 6 : 10); ++k) {
    const S weight = held * held / (mul_add(-order, order, F(k * k)) * F(4 * k));
    const S next = mul_add(f, F(k), g) * weight;
    g = mul_add(g, F(k), m2 * f) * weight;
    f = next;
    twice_p = twice_p * (order + F(k)) * weight;
    k_rest = k_rest + f;
    above_rest = above_rest + mul_add(f, F(-2 * k), twice_p);
    g_rest = g_rest + mul_add(f, F(-2 * k), g);
  }
  start.k = gamma.even * (start.k + k_rest);
  start.above = gamma.even * (start.above + above_rest);
  if constexpr (Task::kOrder > 0) {
    const S fall = gamma.even * (first_g + g_rest);
    start.fall = Pair<F>{primal(fall), 0} / Pair<F>{primal(start.k), 0};
    start.fall_slope = fnma(start.fall.hi, slope_of(start.k), slope_of(fall)) / primal(start.k);
  }
  return start;
}

// The same start, with the lanes of larger x from U_k = U(m + 1/2 + k, 2m + 1, 2x). With
// a_k = (k - 1/2)^2 - m^2, their recurrence is U_(k-1) = 2 (k + x) U_k - a_(k+1) U_(k+1), and then
//
//   -x K' / K = x + 1/2 - a_1 U_1 / U_0,
//   K = sqrt(pi / 2x) e^-x U_0 / (the sum of U_k a_1 ... a_k / k!).
//
// The ratio converges four times as fast as the sum.
template <class Task, class F>
LASTBIT_FN BesselStart<F, Task::kOrder> temme_recurrence(BesselStart<F, Task::kOrder> start, F m,
                                                         F x) {
  using S = Sloped<F, Task::kOrder>;
  const Mask<F> by_series = x < kBesselSeriesEnd;
  const Mask<F> wanted = x >= kBesselRatioStart<Task>;
  const F reach = Task::kShort ? F(40) : select(by_series, F(44), F(166));
  const F depth = select(wanted, floor(reach / x) + (Task::kShort ? 7 : 14), F(0));
  int deepest = 0;
  while (deepest < 180 && any(depth > deepest)) deepest += 4;

  // The steps differentiate by m^2: a slope by a tiny m would underflow beside their small start.
  const S minus_m2 = -sloped<S>(m * m, 1);
  const auto by_m = [m](S y) {
    return composed(sloped<S>(m * m, m + m, 2), primal(y), slope_of(y), slope_of<2>(y));
  };
  S now = S(0);
  S weighted = now;  // a_(k+1) U_(k+1)
  S sum = now;
  for (int k = deepest; k > 0; --k) {
    now = with_value(select(depth == k, F(0x1p-600), primal(now)),
                     now);  // a lane is 0 until its own depth
    const F half = F(k) - 0.5;
    const S a = minus_m2 + half * half;
    const S next = mul_add(now, fma(x, 2, 2 * k), -weighted);
    weighted = a * now;
    sum = mul_add(a, sum, weighted) * F(lookup<kTemmeInverses<double>>(lanes::Scalar<u64>(k))[0].v);
    now = next;
  }
  const S inverse = 1 / now;
  const S excess = by_m(weighted * inverse);
  const S k = by_m(1 / mul_add(sum, inverse, F(1))) * (kAt<kDebyeConstant<double>, 1> / sqrt(x));
  start.k = select(by_series, start.k, k);

  const Pair<F> fall = two_sum(x, F(0.5)) + Pair<F>{-primal(excess), 0};
  const Pair<F> ratio = fall + Pair<F>{m, 0};
  const S above = sloped<S>(ratio.hi, 1 - slope_of(excess), -slope_of<2>(excess)) * start.k;
  start.above = select(wanted, above, start.above);
  start.above_lo = select(wanted, (ratio * primal(start.k)).lo, F(0));
  start.fall = {select(wanted, fall.hi, start.fall.hi), select(wanted, fall.lo, start.fall.lo)};
  start.fall_slope = select(wanted, -slope_of(excess), start.fall_slope);
  return start;
}

}  // namespace lastbit::math
