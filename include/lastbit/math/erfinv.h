// The inverses of erf, erfc and the normal distribution function, and their slopes.
//
// All find y >= 0 from a = erf(y) or q = erfc(y) = 1 - a, in one of two ways.
//
// From about q = 2^-16 up, the bits of q pick an anchor (a0, y0) nearby. Since y'' = 2 y y'^2, the
// way from there depends on y0 and u = (a - a0) y'(a0) alone:
//
//   y = y0 + u (1 + s + (4 s^2 + v) / 3 + ...),   s = y0 u,   v = u^2.
//
// So all pieces share one fitted polynomial in s and v, a row of the table is four numbers, and
// there is no logarithm, root or division.
//
// Below that lies the tail, which takes under one uniform draw in 50,000. With w = -log q,
//
//   y^2 = w - log(pi w) / 2 - h,   h a polynomial in log w,   -0.04 < h < 0.
#pragma once

#include "lastbit/math/basics.h"
#include "lastbit/math/log_core.h"
#include "lastbit/math/pair.h"
#include "lastbit/math/polynomial.h"
#include "lastbit/math/stages.h"
#include "lastbit/math/tables/erfinv.h"
#include "lastbit/math/underflow.h"

namespace lastbit::math {

// y = start + d slope + (start_lo + u bend), where u = d slope. All count in kUnit, a small
// power of two, so that u bend keeps its leading bits when y is near the subnormals.
template <class F>
struct ErfinvStep {
  using T = Element<F>;
  static constexpr T kUnit = kErfinvUnit<T>;

  // From the anchor in `row`, and d = a - a0, which is exact.
  template <class Row>
  LASTBIT_FN ErfinvStep(const Row& row, F distance)
      : d(distance), slope(row[1]), start(row[2]), start_lo(row[3]) {
    u = d * slope;
    const F s = start * u;
    const F v = floored_product(u, u);
    bend = fma(polynomial<kErfinvStep3<T>>(s), v, polynomial<kErfinvStep2<T>>(s));
    bend = fma(bend, v, polynomial<kErfinvStep1<T>>(s));
    bend = fma(bend, v, polynomial<kErfinvStep0<T>>(s));
  }

  LASTBIT_FN F value() const { return (start + fma(d, slope, fma(u, bend, start_lo))) * kUnit; }

  // sqrt(2) y, rounded once.
  LASTBIT_FN F value_times_root_two() const {
    constexpr T kHigh = kAt<kErfinvRootTwo<T>, 0> * kUnit;
    constexpr T kLow = kAt<kErfinvRootTwo<T>, 1> * kUnit;
    const Pair<F> tangent = fast_two_fma(d, slope, start);
    const F rest = fma(u, bend, tangent.lo + start_lo);
    return fma(tangent.hi, kHigh, fma(rest, kHigh, tangent.hi * kLow));
  }

  // y'(a) = y'(a0) exp(y^2 - y0^2).
  LASTBIT_FN F derivative() const {
    const F rise = fma(u, bend, u);
    const F power = floored_product(rise, fma(start, 2, rise)) * (kUnit * kUnit);
    return fma(slope * power, polynomial<kErfinvExp<T>, 1>(power), slope) * kUnit;
  }

  F d, slope, start, start_lo, u, bend;
};

// Here q may be rounded, as it only picks the piece.
template <class F>
LASTBIT_FN auto erfinv_anchor(F q) {
  using T = Element<F>;
  return lookup<kErfinvAnchors<T>>(bits(q) >> (Format<F>::kFraction - kErfinvPieceBits<T>));
}

template <class F, class Row>
LASTBIT_FN ErfinvStep<F> step_to_erf(F a, const Row& anchor) {
  return {anchor, a - anchor[0]};
}

template <class F, class Row>
LASTBIT_FN ErfinvStep<F> step_to_erfc(F q, const Row& anchor) {
  return {anchor, (1 - anchor[0]) - q};
}

template <class F>
LASTBIT_FN ErfinvStep<F> step_to_erfc(F q) {
  return step_to_erfc(q, erfinv_anchor(q));
}

// The terms of y^2 = w - log(pi w) / 2 - h, for q > 0 in the tail.
template <class F>
struct ErfinvTail {
  using T = Element<F>;

  LASTBIT_FN explicit ErfinvTail(F q)
      : w(normalised(-log_pair_subnormal(q))), log_w(normalised(log_pair(w.hi))) {
    const F t = log_w.hi - kErfinvTailCentre<T> + log_w.lo;
    h = polynomial<kErfinvTail<T>>(t, t * t);
  }

  // sqrt(scale) y, where scale is a power of two.
  LASTBIT_FN F value(F scale) const {
    const Pair<F> square = fast_two_fma(log_w.hi, F(-0.5), w.hi);
    const F rest = fma(log_w.lo, F(-0.5), square.lo + w.lo) - h;
    const Pair<F> y2 = fast_two_sum(square.hi, rest - kErfinvHalfLogPi<T>);
    const F root = sqrt(y2.hi * scale);
    return root + fma(y2.lo, scale, fnma(root, root, y2.hi * scale)) / (root + root);
  }

  // q y'(a) = q sqrt(pi) / 2 exp(y^2) = exp(-h) / (2 sqrt w).
  LASTBIT_FN F derivative_times_q() const { return polynomial<kErfinvExp<T>>(-h) / sqrt(4 * w.hi); }

  Pair<F> w, log_w;
  F h;
};

// y, but tail(q) in the tail, infinity at q = 0 and NaN below. A NaN q stays on the common path.
template <class F, class Tail>
LASTBIT_FN F with_erfinv_tail(F y, F q, Tail tail) {
  const auto rare = [tail](F p) {
    const F edge = select(p == 0, infinity<F>(), not_a_number<F>());
    const Mask<F> inside = (p > 0) & (p < kErfinvTailStart<Element<F>>);
    return any(inside) ? select(inside, tail(p), edge) : edge;
  };
  return patch(q < kErfinvTailStart<Element<F>>, y, rare, q);
}

template <class F>
LASTBIT_FN F with_erfinv_tail_value(F y, F q) {
  return with_erfinv_tail(y, q, [](F p) { return ErfinvTail<F>(p).value(1); });
}

template <class F>
LASTBIT_FN F with_erfinv_tail_slope(F slope, F q) {
  return with_erfinv_tail(slope, q, [](F p) { return ErfinvTail<F>(p).derivative_times_q() / p; });
}

// q = erfc |y|, from erfc y.
template <class F>
LASTBIT_FN F nearer_tail(F x) {
  return min(x, 2 - x);
}

// The y with erf(y) = x.
// Worst error: float32 0.782 ULP at 0x1.667558p-127 (swept);
// float64 0.774 ULP at -0x1.0000000000789p-6 (sampled).
template <class X>
LASTBIT_FN X erfinv(X argument) {
  using F = Lanes<X>;
  return in_stages(
      argument, [](F x) { return carry(erfinv_anchor(1 - abs(x))); },
      [](F x, auto anchor) { return carry(step_to_erf(abs(x), anchor).value()); },
      [](F x, F y) { return mul_sign(with_erfinv_tail_value(y, 1 - abs(x)), x); });
}

// erfinv(1 - x).
// Worst error: float32 0.769 ULP at 0x1.bbddbp-1 (swept);
// float64 0.772 ULP at 0x1.f7fffffffffdap-1 (sampled).
template <class X>
LASTBIT_FN X erfcinv(X argument) {
  using F = Lanes<X>;
  return in_stages(
      argument, [](F x) { return carry(erfinv_anchor(nearer_tail(x))); },
      [](F x, auto anchor) { return carry(step_to_erfc(nearer_tail(x), anchor).value()); },
      [](F x, F y) { return mul_sign(with_erfinv_tail_value(y, nearer_tail(x)), 1 - x); });
}

// sqrt(2) erfinv(2 x - 1).
// Worst error: float32 0.548 ULP at 0x1.800f42p-3 (swept);
// float64 0.526 ULP at 0x1.7fffffe0dee5cp-3 (sampled).
template <class X>
LASTBIT_FN X ndtri(X argument) {
  using F = Lanes<X>;
  return in_stages(
      argument, [](F x) { return carry(erfinv_anchor(nearer_tail(x + x))); },
      [](F x, auto anchor) {
        return carry(step_to_erfc(nearer_tail(x + x), anchor).value_times_root_two());
      },
      [](F x, F z) {
        const auto tail = [](F p) { return ErfinvTail<F>(p).value(2); };
        return mul_sign(with_erfinv_tail(z, nearer_tail(x + x), tail), x - 0.5);
      });
}

// erfinv'(x) = sqrt(pi) / 2 exp(erfinv(x)^2).
// Worst error: float32 2.24 ULP at 0x1.ffffcap-1 (sampled);
// float64 1.90 ULP at -0x1.ffff295174762p-1 (sampled).
template <class F>
LASTBIT_FN F erfinv_slope(F x) {
  const F a = abs(x);
  return with_erfinv_tail_slope(step_to_erf(a, erfinv_anchor(1 - a)).derivative(), 1 - a);
}

// erfcinv'(x) = -erfinv'(1 - x).
// Worst error: float32 2.92 ULP at 0x1.1a2fd4p-24 (sampled);
// float64 2.47 ULP at 0x1.a1975e4b563aap-703 (sampled).
template <class F>
LASTBIT_FN F erfcinv_slope(F x) {
  const F q = nearer_tail(x);
  return -with_erfinv_tail_slope(step_to_erfc(q).derivative(), q);
}

}  // namespace lastbit::math
