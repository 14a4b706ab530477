// First and second derivatives of quantiles, by differentiating T(shapes, u) = p implicitly. They
// solve for u again: a rounded quantile may be many deviations from the true one, or be 0 or 1.
// The codes are those of tail_slopes.h, and the variable is p. With T the tail, l the logarithm of
// the density of u, r = dx/du, and c the derivative by u of the logarithm of the density of x:
//
//   x_a = r u_a    u_a = -T_a / T_u    x_ab = -r (T_ab / T_u + l_a u_b + l_b u_a + c u_a u_b)
//   x_p = r / T_u                      x_ap = -x_p (l_a + c u_a)         x_pp = -x_p c / T_u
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
                           (request.upper != 0) ^ (p == 1));
  };
  return each_element(target, requests, ps);
}

template <class F>
struct QuantileVariable {
  QuantileTarget<F> target;
  Wide<F> log_rate;  // log r
  F bend_u;          // the derivative of l by u
  F bend_x;          // c
  F stiffness;       // about minus their derivative by u
  F power;           // at an end of the support, the tail goes as this power of x; elsewhere NaN
  F edge;            // 0 inside the domain, and NaN outside it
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

  // The tail's point is rounded, which counts where the tail is steep. It is `offset` short of u.
  F reach = value / density;  // T / |T_u|
  const F miss = narrow(without_slopes(tail.factor.exponent) - wanted +
                        shared_log(without_slopes(tail.value)));
  const F offset = select((reach < 1) & (abs(miss) < 0x1p-10), -miss * reach * side, F(0));
  reach = fnma(fms(variable.bend_u, reach, side), offset, reach);
  const F c = fnma(variable.stiffness, offset, variable.bend_x);

  const Slopes<F> e = slopes_of(tail.factor.exponent.hi);
  const Slopes<F> v = slopes_of(tail.value.hi);
  const Slopes<F> d = slopes_of(tail.factor.density.hi);
  const F u_a = fma(value, e.first, v.first) / density * -side;
  const F l_a = e.first + d.first / density;
  const F by_p = reach * fnma(request.upper, 2, 1);  // T du/dp
  constexpr int kSteps = kOrder - kDualOrder<R>;     // in p
  F slope = kSteps == 1 ? by_p : u_a;
  if constexpr (kSteps == 2) {
    slope = -c * by_p * by_p;
  } else if constexpr (kOrder == 2 && kSteps == 1) {
    slope = -fma(c, u_a, l_a) * by_p;
  } else if constexpr (kOrder == 2) {
    const F u_b = fma(value, e.second, v.second) / density * -side;
    const F l_b = e.second + d.second / density;
    slope = -fma(both_slopes(value, e, v) / density, side, fma(fma(c, u_a, l_a), u_b, l_b * u_a));
  }
  const F y = slope_times_exp(slope, variable.log_rate - wanted * F(kSteps));

  const F growth = variable.power * kSteps;
  const F at_end = select(growth > 1, copysign(infinity<F>(), slope), select(growth == 1, y, F(0)));
  const Mask<F> is_finite = is_nan(variable.power) | ((variable.power == 1) & (growth > 0));
  return select(is_finite, y, at_end) + variable.edge;
}

}  // namespace lastbit::math
