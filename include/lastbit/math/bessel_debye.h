// Debye's expansion of I_v(x) and K_v(x) (DLMF 10.41), in logarithms. With W = hypot(v, x), and the
// sign s = 1 for I and -1 for K,
//
//   log f = s (W - v asinh(v / x)) - log(W) / 2 + constant + L(s / W, v^2 / W^2).
//
// L is a polynomial, whose error depends on W alone. So the expansion also serves at v = 0.
#pragma once

#include "lastbit/math/dual.h"
#include "lastbit/math/exp_scaled.h"
#include "lastbit/math/tables/bessel_order.h"

namespace lastbit::math {

// What a computation is for: the result's type, and the order of the derivative.
template <class Result, int kHighest>
struct BesselTask {
  using T = Result;
  static constexpr int kOrder = kHighest;
  static constexpr bool kShort = lanes::kSame<T, float>;
  // The expansion is used from this W on, with so many powers of 1 / W.
  static constexpr double kLeast = kShort ? 12 : 32;
  static constexpr int kTerms = kShort ? 9 : 14 + 2 * kOrder;

  template <class F>
  LASTBIT_FN static Mask<F> is_small(F v, F x) {
    return fma(v, v, x * x) < kLeast * kLeast;
  }
};

// f = factor e^exponent, which is I or K, or in the lanes that ask for it I e^-x or K e^x.
// Derivatives are of G = log f, and each one by x is multiplied by x.
template <class F>
struct BesselParts {
  Pair<F> exponent;
  F factor;
  F by_v;
  F by_v_twice;
  F by_x;
  F by_both;
  F by_x_twice;
  F curvature;  // x^2 f'' / f, which by_x^2 + by_x_twice would give with cancellation

  LASTBIT_FN friend BesselParts select(Mask<F> take, const BesselParts& a, const BesselParts& b) {
    return {
        {select(take, a.exponent.hi, b.exponent.hi), select(take, a.exponent.lo, b.exponent.lo)},
        select(take, a.factor, b.factor),
        select(take, a.by_v, b.by_v),
        select(take, a.by_v_twice, b.by_v_twice),
        select(take, a.by_x, b.by_x),
        select(take, a.by_both, b.by_both),
        select(take, a.by_x_twice, b.by_x_twice),
        select(take, a.curvature, b.curvature)};
  }
};

// L(g, t) and its derivatives, of which the compiler drops those that are not used.
template <class F>
struct DebyeSum {
  TaylorTerms<F> in_g;
  F by_t;
  F half_by_t_twice;
  F by_both;
};

template <int k, class F>
LASTBIT_FN void debye_sum(DebyeSum<F>& sum, const F& g, const F& t) {
  constexpr int kFirst = k * (k + 1) / 2;
  const TaylorTerms<F> term = taylor_terms<kDebyeSeries<double>, kFirst, kFirst + k>(t);
  sum = {sum.in_g.horner(g, term.value), fma(sum.by_t, g, term.first),
         fma(sum.half_by_t_twice, g, term.half_second), fma(sum.by_both, g, sum.by_t)};
  if constexpr (k > 0) debye_sum<k - 1>(sum, g, t);
}

// For finite v.hi + v.lo >= 0 and x > 0, with W >= Task::kLeast.
template <class Task, class F>
LASTBIT_FN BesselParts<F> bessel_debye(F sign, Pair<F> v, F x, Mask<F> scaled) {
  // In units of a power of two, so that no square overflows.
  const Octave<F> unit = octave_of(min(max(v.hi, x), 0x1p1000), 1);
  const F down = unit.reduce(1);
  const F up = from_bits<F>(bits(F(1)) + unit.field);
  const F a = v.hi * down;
  const F b = max(x, 0x1p-400 * up) * down;
  const Pair<F> a2 = two_product(a, a);
  const Pair<F> w2 = a2 + two_product(b, b);
  const F root = sqrt(w2.hi);
  const F inverse = 1 / root;
  const Pair<F> w = {root, (fnma(root, root, w2.hi) + w2.lo) * (0.5 * inverse)};

  // W - v asinh(v / x) = (W - c v) - v log((v + W) / (x e^c)) for any c. Unscaled, c makes both
  // terms vanish where the whole does, so nothing cancels at any v. Scaled, c = 0 and W - x = v^2 /
  // (W + x).
  F fraction = x;
  const Octave<F> x_octave = octave_of_subnormal(fraction, 1);
  const F c = select(scaled, F(0), F(kDebyeBalance<double>));
  const Pair<F> shrink = {select(scaled, F(1), F(kAt<kDebyeShrink<double>, 0>)),
                          select(scaled, F(0), F(kAt<kDebyeShrink<double>, 1>))};
  const Pair<F> ratio = (w + Pair<F>{a, 0}) * shrink / Pair<F>{x_octave.reduce(fraction), 0};
  const Pair<F> log_ratio =
      exponent_log<typename Task::T>(normalised(ratio), unit.steps - x_octave.steps);
  const Pair<F> excess = a2 / normalised(w + Pair<F>{b, 0});
  const Pair<F> plain = w + two_product(-c, a);
  const Pair<F> head = {select(scaled, excess.hi, plain.hi), select(scaled, excess.lo, plain.lo)};
  const Pair<F> sum = head + log_ratio * -a;
  // For tiny z the sum is -(W - x), while the logarithm's error times a huge v would swamp it.
  const F z = v.hi / x;
  const Mask<F> far = scaled & (z < 0x1p-32);
  const Pair<F> phase = two_sum(select(far, -excess.hi, sum.hi), select(far, -excess.lo, sum.lo));

  const F angle =
      select(z < 0x1p-16, z * fnma(z, z * (1.0 / 6), 1), (log_ratio.hi + c) + log_ratio.lo);
  const F h = inverse * down;
  const F p = a * inverse;
  const F t = p * p;
  const F g = sign * max(h, 0x1p-80);  // spares x86 its slow underflows
  DebyeSum<F> l = {{0, 0, 0}, 0, 0, 0};
  debye_sum<Task::kTerms>(l, g, t);

  BesselParts<F> y = {};
  const F low = fnma(v.lo, fma(p * 0.5, h, sign * angle), l.in_g.value);
  y.exponent = {phase.hi * (sign * up), fma(phase.lo, sign * up, low)};
  y.factor =
      select(sign > 0, F(kAt<kDebyeConstant<double>, 0>), F(kAt<kDebyeConstant<double>, 1>)) /
      sqrt(min(root * up, Format<F>::kMax));
  if constexpr (Task::kOrder == 0) return y;

  // With r = x^2 / W^2 = 1 - t, the operator x d/dx takes g to -g r, and t to -2 t r. d/dv takes
  // them to -g u and 2 r u, with u = v / W^2. Below, a subscript h stands for g d/dg.
  const F r = (b * inverse) * (b * inverse);
  const F u = p * h;
  const F l_h = g * l.in_g.first;
  const F l_hh = fma(2 * g * g, l.in_g.half_second, l_h);
  const F l_ht = g * l.by_both;
  const F l_tt = l.half_by_t_twice * 2;
  const F along_x = fma(2 * t, l.by_t, l_h) + 0.5;
  const F along_v = fnma(2 * r, l.by_t, l_h) + 0.5;
  const F twice_x = fma(4 * t, fma(t, l_tt, l_ht + l.by_t), l_hh);
  const F shared = fms(2 * r, fma(l.by_t, 2, l_ht), l_hh);
  const F cross = fms(2 * r, l_tt, l_ht);
  const F lead = sign * up * select(scaled, rounded(excess), root);
  y.by_v = fnma(u, along_v, -sign * angle);
  y.by_v_twice =
      fnma(h * h, fma(fnma(2, t, 1), along_v, t * fnma(2 * r, cross, shared)), -sign * h);
  y.by_x = fnma(r, along_x, lead);
  y.by_both = fma(u * r, 2 * along_x - fma(2 * t, cross, shared), sign * p);
  y.by_x_twice = fma(r, fma(along_x, fnma(2, t, 1), r * twice_x), -sign * v.hi * p);
  y.curvature = fma(y.by_x, y.by_x, y.by_x_twice);
  return y;
}

}  // namespace lastbit::math
