// First and second derivatives of quantiles, by differentiating T(shapes, u) = p implicitly. First
// ones of gamma and t start from the function's own result. But that may be 0, or many deviations
// from the true quantile, and then they solve for u again, as all others do.
//
// The codes are those of tail_slopes.h, and the variable is p. With T the tail, l the logarithm of
// the density of u, r = dx/du, and c the derivative by u of the logarithm of the density of x:
//
//   x_a = r u_a    u_a = -T_a / T_u    x_ab = -r (T_ab / T_u + l_a u_b + l_b u_a + c u_a u_b)
//   x_p = r / T_u                      x_ap = -x_p (l_a + c u_a)         x_pp = -x_p c / T_u
//
// The quantile of large shapes moves by many deviations for each that it spreads, and those terms
// would cancel. There u = v + m, with m = log a or log(a / b), and the formulas give the slopes of
// v. With d = r_u / r, the drift m adds r m_a to x_a, x_p d m_a to x_ap, and to x_ab
//
//   r (d (v_a m_b + v_b m_a) + k m_a m_b),   k = d + m_ab / (m_a m_b).
#pragma once

#include "lastbit/math/quantile.h"
#include "lastbit/math/tail_slopes.h"

namespace lastbit::math {

// The ends of the support are moved just inside it.
template <class Requests, class X>
LASTBIT_FN auto slope_targets(const Requests& requests, const X& ps) {
  using F = Lanes<X>;
  const auto target = [](const SlopeRequest<F>& request, F p) {
    return quantile_target(select((p == 0) | (p == 1), F(0x1p-300), p),
                           (request.upper != 0) ^ (p == 1), 2);
  };
  return each_element(target, requests, ps);
}

// Whether a derivative may start from the rounded quantile x: it is normal in float32.
template <int kOrder, class F>
LASTBIT_FN Mask<F> is_usable_quantile(F x) {
  return (F(kOrder) == 1) & (x > 0x1p-120) & (x < 0x1p120);
}

// A batch of u, with solve(shapes, targets) in the place of each NaN.
template <class Logs, class Solve, class Shapes, class Targets>
LASTBIT_FN Logs known_or_solved(Logs logs, Solve solve, const Shapes& shapes,
                                const Targets& targets) {
  update_where(each_element([](const auto& u) { return is_nan(u.hi); }, logs), logs, solve, shapes,
               targets);
  return logs;
}

inline constexpr double kFollowsFrom = 64;

LASTBIT_FN TailOptions quantile_slope_options(bool single) {
  return {.with_density = true, .keeps_lower = true, .keeps_upper = true, .is_single = single};
}

template <class F>
struct QuantileDrift {
  F first;  // m's slopes in the two directions
  F second;
  F d;
  F k;
};

template <class F>
struct QuantileVariable {
  QuantileTarget<F> target;
  Wide<F> log_rate;  // log r
  F bend_u;          // the derivative of l by u
  F bend_x;          // c
  F stiffness;       // about minus their derivative by u
  F power;           // at an end of the support, the tail goes as this power of x; elsewhere NaN
  F edge;            // 0 inside the domain, and NaN outside it
  QuantileDrift<F> drift;
};

// The `power` above, from those at the two ends.
template <class F>
LASTBIT_FN F power_at_end(const SlopeRequest<F>& request, F p, F lower, F upper) {
  return select(p == request.upper, lower,
                select(p == 1 - request.upper, upper, not_a_number<F>()));
}

template <int kOrder, class R, class F>
LASTBIT_FN F requested_slope(const Tail<Wide<R>>& tail, const SlopeRequest<F>& request,
                             const QuantileVariable<F>& variable) {
  const F side = fnma(tail.factor.upper, 2, 1);
  const F density = primal(narrow(tail.factor.density));
  const F value = primal(narrow(tail.value));
  const Wide<F> wanted =
      select(tail.factor.upper != 0, variable.target.log_upper, variable.target.log_lower);

  // The tail's point is `offset` short of the quantile. Where the tail is steep, that is from the
  // point's rounding; where it is flat, from the solver's.
  F reach = value / density;  // T / |T_u|
  const F miss = narrow(without_slopes(tail.factor.exponent) - wanted +
                        shared_log(without_slopes(tail.value)));
  const Mask<F> is_flat = (reach > 8) & (abs(miss) * reach < 0x1p-36);
  const F offset =
      select(is_flat | ((reach < 1) & (abs(miss) < 0x1p-10)), -miss * reach * side, F(0));
  reach = fnma(fms(variable.bend_u, reach, side), offset, reach);
  const F c = variable.bend_x;

  const Slopes<F> e = slopes_of(tail.factor.exponent.hi);
  const Slopes<F> v = slopes_of(tail.value.hi);
  const Slopes<F> d = slopes_of(tail.factor.density.hi);
  const F u_a = fma(value, e.first, v.first) / density * -side;
  const F l_a = e.first + d.first / density;
  const F by_p = reach * fnma(request.upper, 2, 1);  // T du/dp
  constexpr int kSteps = kOrder - kDualOrder<R>;     // in p
  const QuantileDrift<F>& m = variable.drift;
  F slope = kSteps == 1 ? by_p : u_a + m.first;
  if constexpr (kSteps == 2) {
    slope = fms(variable.stiffness, offset, c) * by_p * by_p;
  } else if constexpr (kOrder == 2 && kSteps == 1) {
    slope = fms(m.d, m.first, fma(c, u_a, l_a)) * by_p;
  } else if constexpr (kOrder == 2) {
    const F u_b = fma(value, e.second, v.second) / density * -side;
    const F l_b = e.second + d.second / density;
    slope = -fma(both_slopes(value, e, v) / density, side, fma(fma(c, u_a, l_a), u_b, l_b * u_a));
    const F drifting = fma(m.d, fma(u_a, m.second, u_b * m.first), m.k * m.first * m.second);
    // What the offset adds, where v goes as 1 / sqrt(a), with the logarithmic slopes g.
    const F g_a = -fma(variable.bend_u, u_a, l_a);
    const F g_b = -fma(variable.bend_u, u_b, l_b);
    const F moved = offset * fma(m.d, fma(g_a, m.second, g_b * m.first), g_a * g_b * 3);
    slope = slope + select(m.first != 0, drifting + moved, F(0));
  }
  const Wide<F> log_rate = variable.log_rate + select(is_flat, m.d * offset, F(0));
  const F y = slope_times_exp(slope, log_rate - wanted * F(kSteps));

  const F growth = variable.power * kSteps;
  const F at_end = select(growth > 1, infinite_slope(slope), select(growth == 1, y, F(0)));
  const Mask<F> is_finite = is_nan(variable.power) | ((variable.power == 1) & (growth > 0));
  return select(is_finite, y, at_end) + variable.edge;
}

}  // namespace lastbit::math
