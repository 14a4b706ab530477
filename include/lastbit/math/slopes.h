// Derivatives that no formula in other operations gives accurately for all arguments, mostly
// because a part of it would overflow or become subnormal. An argument named `value` is the result
// of the function being differentiated, which spares the common path from computing it again.
// docs/derivatives.md has the measured errors.
#pragma once

#include "lastbit/math/erf.h"
#include "lastbit/math/exp.h"
#include "lastbit/math/inverse_trig.h"
#include "lastbit/math/log.h"
#include "lastbit/math/mills.h"
#include "lastbit/math/power.h"
#include "lastbit/math/tables/slopes.h"
#include "lastbit/math/unbounded.h"

namespace lastbit::math {

// The greatest n in the functions below. It grows by 1 or 2 with each order of derivative.
inline constexpr int kGreatestOrder = 64;

template <class F>
LASTBIT_FN F unbounded_over_power(F a, F b, Unbounded<F> y, F n) {
  Unbounded<F> quotient = unbounded(a) * unbounded(b);
  for (int k = 0; k < kGreatestOrder && any(n > k); ++k) {
    const Unbounded<F> next = quotient / y;
    quotient = {select(n > k, next.fraction, quotient.fraction),
                select(n > k, next.exponent, quotient.exponent)};
  }
  return rounded(quotient);
}

// a b / y^n, from the first and the last of the quotients b / y, ..., b / y^n.
template <class F>
LASTBIT_FN F over_power_from(F first, F last, F a, F b, F y, F n) {
  const Mask<F> lost =
      (min(abs(first), abs(last)) < Format<F>::kMinNormal) | (abs(last) > Format<F>::kMax);
  const auto rare = [](F p, F q, F r, F count) {
    return unbounded_over_power(p, q, unbounded(r), count);
  };
  return patch(lost & (b != 0), a * last, rare, a, b, y, n);
}

// a b / y^n, for a whole n from 1 up.
template <class F>
LASTBIT_FN F over_power(F a, F b, F y, F n) {
  const F first = b / y;
  F last = first;
  for (int k = 1; k < kGreatestOrder && any(n > k); ++k) last = select(n > k, last / y, last);
  return over_power_from(first, last, a, b, y, n);
}

// -dy x / y^2, where value = x / y.
template <class F>
LASTBIT_FN F divisor_grad(F x, F y, F value, F dy) {
  return over_power_from(value, value / y, -dy, x, y, F(2));
}

// a y / hypot(x, y)^n, and 0 at the origin and at infinity.
template <class F>
LASTBIT_FN F over_radius(F a, F x, F y, F n) {
  const F scale = select(max(abs(x), abs(y)) < 1, F(0x1p60F), F(0.25F));
  const F radius = hypot(x * scale, y * scale);
  const F quotient = unbounded_over_power(a, y, unbounded(radius) / unbounded(scale), n);
  return select((radius == 0) | (radius > Format<F>::kMax), F(0), quotient);
}

// x / value, where value = hypot(x, y), and 0 at the origin.
template <class F>
LASTBIT_FN F hypot_slope(F x, F y, F value) {
  const auto rare = [](F run, F rise) {
    const RescaledPoint<F> point(rise, run);
    const F cosine = point.x / sqrt(fma(point.x, point.x, point.y * point.y));
    return select((run == 0) & (rise == 0), F(0), cosine);
  };
  return patch(outside_positive_normal(value), x / value, rare, x, y);
}

// c x^(y - n) for a whole n, with y - n exact. Like the limit in x, it is 0 where c is, and where
// the power is 0 and c a logarithm's infinity.
template <class F>
LASTBIT_FN F pow_term(F c, F x, F y, F n) {
  const F size = abs(x);
  F normal = size;
  const Octave<F> k = octave_of_subnormal(normal, kPowLow<Element<F>>);
  const Pair<F> log_x = pow_log(k, normal);
  const Pair<F> order = two_sum(y, -n);
  const Pair<F> exponent = Pair<F>{log_limits(size, log_x.hi), log_x.lo} * order;
  const F term = select((size == 1) | (order.hi == 0), c, unbounded_exp(exponent, unbounded(c)));

  const auto is_odd = [](F whole) { return floor(whole * 0.5F) != whole * 0.5F; };
  const Mask<F> whole = floor(y) == y;
  const Mask<F> no_root = (!whole) & (x < 0) & (size <= Format<F>::kMax);
  const F signed_term = select(whole & (is_odd(y) ^ is_odd(n)), mul_sign(term, x), term);
  return select(no_root, not_a_number<F>(), select(c == 0, c, signed_term));
}

// y x^(y - 1), where value = x^y.
template <class F>
LASTBIT_FN F pow_base_slope(F x, F y, F value) {
  const F lower = value / x;
  const auto rare = [](F base, F order) { return pow_term(order, base, order, F(1)); };
  return patch(outside_positive_normal(abs(value)) | outside_positive_normal(abs(lower)), y * lower,
               rare, x, y);
}

// x^y log x, where value = x^y, and 0 at x = y = 0.
template <class F>
LASTBIT_FN F pow_exponent_slope(F x, F y, F value) {
  const F log_x = log(x);
  const auto rare = [](F c, F base, F order) {
    return select((base == 0) & (order == 0), F(0), pow_term(c, base, order, F(0)));
  };
  return patch(outside_positive_normal(value) | (x == 0), value * log_x, rare, log_x, x, y);
}

// sigmoid(a - b). The rounding of the difference would cost up to |a - b| / 2 ULP, so it is made
// up for. Equal infinities are a tie like any other.
template <class F>
LASTBIT_FN F logaddexp_slope(F a, F b) {
  const auto [hi, lo] = two_sum(a, -b);
  const F rough = exp(-abs(hi));
  const F e = select(rough > 0, fnma(rough, mul_sign(lo, hi), rough), rough);
  return select(a == b, F(0.5F), select(hi < 0, e, F(1)) / (e + 1));
}

// dy / (x (1 - x)).
template <class F>
LASTBIT_FN F logit_grad(F x, F dy) {
  return dy / fnma(x, x, x);
}

// c value, where value is the normal density at x if it is subnormal.
template <class F>
LASTBIT_FN F times_density(F c, F x, F value) {
  const auto rare = [](F factor, F at) {
    return unbounded_exp(two_product(at * -0.5F, at), unbounded(factor * kDensityPeak<Element<F>>));
  };
  return patch(value < Format<F>::kMinNormal, c * value, rare, c, x);
}

// Derivative n >= 1 by x of erf_grad(x, dy): that times (-1)^n H(n, x), Hermite's polynomial.
template <class F>
LASTBIT_FN F erf_hermite(F x, F dy, F n) {
  const F slope = exp_clamp(x, 40) * -2;  // past 40 the Gaussian is 0 for any dy
  F before = 1;
  F hermite = slope;
  for (int k = 1; k < kGreatestOrder && any(n > k); ++k) {
    const F next = fma(slope, hermite, before * (-2 * k));
    before = hermite;
    hermite = select(n > k, next, hermite);
  }
  const F gaussian = erf_grad(x, F(1));
  const F product = hermite * gaussian;
  const auto rare = [](F at, F h, F factor) {
    const Unbounded<F> peak{kAt<kErfPeak<Element<F>>, 0>, 0};
    return unbounded_exp(two_product(-at, at), unbounded(h) * unbounded(factor) * peak);
  };
  const Mask<F> lost = (min(gaussian, abs(product)) < Format<F>::kMinNormal) & (x != 0);
  return patch(lost, product * dy, rare, x, hermite, dy);
}

// erfcx'' x = (4 x^2 + 2) erfcx x - 4 x / sqrt(pi). That cancels for x > 0, where its cube root is
// fitted instead, having the shape of a Mills ratio.
template <class F>
LASTBIT_FN F erfcx_curvature(F x) {
  using T = Element<F>;
  const F near = rounded(mills_near<kCurvatureRootNearFit<T>>(min(kCurvatureRootFar<T>, abs(x))));
  const auto far = [](F v) { return rounded(mills_far<kCurvatureRootFarFit<T>>(v)); };
  const F root = patch(x > kCurvatureRootFar<T>, near, far, x);
  const F y = (root + root) * root * root;
  if (!any(x < 0)) return y;
  return select(x < 0, fma(fma(x * 4, x, 2), erfcx(x), x * kCurvatureLinear<T>), y);
}

// ndtr(value) over the density there, where value = ndtri_exp(x). Mills's ratio of the nearer tail
// is insensitive to the rounding of the value.
template <class F>
LASTBIT_FN F ndtri_exp_slope(F x, F value) {
  using T = Element<F>;
  const F ratio = erfcx(abs(value) * kRootHalf<T>) * kMillsAtZero<T>;
  return select(x == 0, value, ratio / select(value > 0, expm1(-x), F(1)));
}

}  // namespace lastbit::math
