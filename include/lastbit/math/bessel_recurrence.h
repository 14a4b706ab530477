// I_v(x) and K_v(x) where hypot(v, x) is too small for Debye's expansion. Both I_k / x^k and K_k
// x^k obey one recurrence of positive terms, in steps of -1 for I and of +1 for K:
//
//   Y_next = 2 k Y_k + x^2 Y_previous.
//
// I starts from Debye's expansion at a higher order, and K from bessel_temme.h. For float64 the
// steps carry their rounding errors. That also gives x f' / f as a Pair, whose cancellation against
// x in the scaled functions then costs nothing.
#pragma once

#include "lastbit/math/bessel_debye.h"
#include "lastbit/math/bessel_temme.h"

namespace lastbit::math {

// Two neighbours of the recurrence, as dual numbers in v, with the low words of their values.
template <class Task, class F>
struct BesselLadder {
  using S = Sloped<F, Task::kOrder>;

  // `count` steps from the order k + k_lo, where k + direction, k + 2 direction, ... are exact.
  LASTBIT_FN void climb(F k, F k_lo, F count, double direction, Pair<F> x2) {
    F twice = k + k;
    for (int step = 0; step <= Task::kLeast && any(count > step); ++step) {
      const S rough = mul_add(sloped<S>(twice, 2, 0), now, before * x2.hi);
      const Pair<F> sum = Task::kShort
                              ? Pair<F>{primal(rough), 0}
                              : Pair<F>{twice, k_lo + k_lo} * Pair<F>{primal(now), now_lo} +
                                    x2 * Pair<F>{primal(before), before_lo};
      const Mask<F> active = count > step;
      before = select(active, now, before);
      before_lo = select(active, now_lo, before_lo);
      now = select(active, sloped<S>(sum.hi, slope_of(rough), slope_of<2>(rough)), now);
      now_lo = select(active, sum.lo, now_lo);
      twice = twice + 2 * direction;
    }
  }

  // The value and its derivatives by v.
  LASTBIT_FN void multiply_into(BesselParts<F>& y) const {
    const F rate = slope_of(now) / primal(now);
    y.factor = fma(y.factor, primal(now), y.factor * now_lo);
    y.by_v = y.by_v + rate;
    y.by_v_twice = y.by_v_twice + fnma(rate, rate, slope_of<2>(now) / primal(now));
  }

  // weight Y_previous / Y_k, and its derivative by v.
  LASTBIT_FN Pair<F> ratio(F weight) const {
    return Pair<F>{primal(before), before_lo} * weight / fast_two_sum(primal(now), now_lo);
  }
  LASTBIT_FN F ratio_slope(F weight) const {
    return fnma(primal(before) * weight, slope_of(now) / primal(now), slope_of(before) * weight) /
           primal(now);
  }

  S now, before;
  F now_lo = 0;
  F before_lo = 0;
};

// I at the order v, from y at `top`, which is v + count. The ratio of I's two highest orders is
// the same recurrence from further up, which forgets its start (Miller).
template <class Task, class F>
LASTBIT_FN BesselParts<F> bessel_i_lowered(BesselParts<F> y, F v, Pair<F> top, F count, F x,
                                           Mask<F> scaled) {
  using S = Sloped<F, Task::kOrder>;
  const Pair<F> x2 = two_product(max(x, 0x1p-300), max(x, 0x1p-300));
  S near = S(1);
  S far = S(0);
  for (int k = Task::kShort ? 10 : 20; k > 0; --k) {
    const S next = mul_add(sloped<S>(2 * (top.hi + k), 2, 0), near, far * x2.hi);
    far = near;
    near = next;
  }
  BesselLadder<Task, F> ladder = {S(1), far * (1 / near)};
  ladder.climb(top.hi, top.lo, count, -1, x2);
  ladder.multiply_into(y);
  const Pair<F> power = exponent_log<typename Task::T>(x) * -count;
  y.exponent = y.exponent + power;
  if constexpr (Task::kOrder == 0) return y;

  // With q = I_(v+1) / (x I_v): x I' / I = v + x^2 q, and Bessel's equation gives the rest.
  const Pair<F> q = ladder.ratio(1);
  const Pair<F> xq = q * x;
  const F c = select(scaled, F(1), F(0));
  const Pair<F> one = {1, 0};
  const Pair<F> order = {v, 0};
  const Pair<F> square = two_product(x, x);
  y.by_x = rounded(order + (xq + Pair<F>{-c, 0}) * x);
  y.by_both = fma(square.hi, ladder.ratio_slope(1), 1);
  y.by_x_twice = rounded(square * (one + -(two_sum(v + v, F(1)) * q + xq * xq)) + -order);
  const Pair<F> inner = Pair<F>{c + 1, 0} + -(q + xq * (c + c));
  y.curvature = rounded((two_sum(v, F(-1)) + Pair<F>{-2 * c * x, 0}) * v + square * inner);
  return y;
}

// K at the order v < Task::kLeast, from its start at v - round(v).
template <class Task, class F>
LASTBIT_FN BesselParts<F> bessel_k_raised(const BesselStart<F, Task::kOrder>& start, F v, F x,
                                          Mask<F> scaled) {
  const F count = round(v);
  const Mask<F> raised = count > 0;
  const Pair<F> square = two_product(x, x);
  BesselLadder<Task, F> ladder = {select(raised, start.above, start.k), start.k,
                                  select(raised, start.above_lo, F(0))};
  ladder.climb((v - count) + 1, 0, count - 1, 1, square);
  BesselParts<F> y = {};
  const F c = select(scaled, x, F(0));
  y.exponent = start.log_x * -count + Pair<F>{c - select(x < kBesselSeriesEnd, F(0), x), 0};
  y.factor = 1;
  y.by_v = start.shift;
  ladder.multiply_into(y);
  if constexpr (Task::kOrder == 0) return y;

  // -x K' / K = v + x K_(v-1) / K_v, and Bessel's equation gives the rest.
  const Pair<F> stepped = Pair<F>{v, 0} + ladder.ratio(x) * x;
  const Pair<F> fall = {select(raised, stepped.hi, start.fall.hi),
                        select(raised, stepped.lo, start.fall.lo)};
  const Pair<F> by_x = Pair<F>{c, 0} + -fall;
  const Pair<F> twice = (square + two_product(v, v) + fall) + -(fall * fall);
  y.by_x = rounded(by_x);
  y.by_both = -select(raised, fma(ladder.ratio_slope(x), x, 1), start.fall_slope);
  y.by_x_twice = rounded(twice);
  y.curvature = rounded(twice + normalised(by_x) * by_x);
  return y;
}

}  // namespace lastbit::math
