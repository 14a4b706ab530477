// asin, acos, atan and atan2.
#pragma once

#include "lastbit/math/pair.h"
#include "lastbit/math/polynomial.h"
#include "lastbit/math/tables/inverse_trig.h"
#include "lastbit/math/tables/trig_core.h"
#include "lastbit/math/underflow.h"

namespace lastbit::math {

template <class F>
inline constexpr Element<F> kHalfPiHigh = kAt<kHalfPiWords<Element<F>>, 0>;
template <class F>
inline constexpr Element<F> kHalfPiLow = kAt<kHalfPiWords<Element<F>>, 1>;

// 1/x to within 6%, from its bits: enough to scale a residual. x is normal and under half the
// largest float; 0 gives a finite value.
template <class F>
LASTBIT_FN F rough_reciprocal(F x) {
  constexpr auto kMirror = 2 * Format<F>::kOneBits - Format<F>::kMinNormalBits / 10;
  return from_bits<F>(kMirror - bits(x));
}

// One polynomial serves both halves of 0 <= a <= 1:
//   asin a = a (1 + tail)     up to 1/2,
//   acos a = chord (1 + tail) beyond, where chord = sqrt(2 - 2a) = 2 sin(acos(a) / 2).
template <class F>
struct ArcSeries {
  LASTBIT_FN explicit ArcSeries(F a) : chord_squared(fnma(a, 2, 2)), chord(sqrt(chord_squared)) {
    const F twice = a + a;
    const F z = min(floored_product(twice, twice), chord_squared);
    tail = z * polynomial<kAsinTail<Element<F>>>(z, z * z);
  }

  F chord_squared;
  F chord;
  F tail;
};

// asin x, as pi/2 - acos |x| beyond 1/2.
// Worst error: float32 0.729 ULP at 0x1.12f79cp-1 (swept);
// float64 0.778 ULP at -0x1.000003734e31cp-1 (sampled).
template <class F>
LASTBIT_FN F asin(F x) {
  const F a = abs(x);
  const ArcSeries<F> arc(a);
  const F head = kHalfPiHigh<F> - arc.chord;
  // What was really subtracted: its residual covers the roundings of both the root and the head.
  const F chord = kHalfPiHigh<F> - head;
  const F residual = fnma(chord, chord, arc.chord_squared);
  const F low = fms(residual, rough_reciprocal(arc.chord + arc.chord), kHalfPiLow<F>);
  const F outer = head - fma(arc.chord, arc.tail, low);
  return copysign(select(a < 0.5F, fma(a, arc.tail, a), outer), x);
}

// acos x = k pi/2 - v (1 + tail): (k, v) is (2, chord) below -1/2, (0, -chord) above 1/2, and
// (1, x) between.
// Worst error: float32 0.720 ULP at 0x1.150258p-1 (swept);
// float64 0.730 ULP at 0x1.22a838f67823fp-1 (sampled).
template <class F>
LASTBIT_FN F acos(F x) {
  const F a = abs(x);
  const ArcSeries<F> arc(a);
  const Mask<F> outer = a > 0.5F;
  const F minus_v = mul_sign(select(outer, arc.chord, -a), x);
  const F k = 1 - select(outer, copysign(F(1), x), 0);
  const F residual = select(outer, fnma(arc.chord, arc.chord, arc.chord_squared), 0);
  const F head = fma(k, kHalfPiHigh<F>, minus_v);
  const F low = fma(k, kHalfPiLow<F>, fms(k, kHalfPiHigh<F>, head) + minus_v);
  return head + fma(minus_v, arc.tail, fma(residual, rough_reciprocal(minus_v + minus_v), low));
}

// Where atan is pi/2 to the last bit.
template <class F>
inline constexpr Element<F> kAtanSaturation = by_precision<F>(0x1p30F, 0x1p60);

// atan a = angle + t + t tail, for 0 <= a <= kAtanSaturation, from t = (a - c) / (1 + a c) and
// angle = atan c. Up to 3/8, c is 0 and t exact; beyond, t is too small for its roundings to
// matter.
template <class F>
struct AtanSeries {
  LASTBIT_FN explicit AtanSeries(F a) {
    const F half_binade = min(max(a, 0.25F), 3);
    const auto pivot =
        lookup<kAtanPivots<Element<F>>>(bits(half_binade) >> (Format<F>::kFraction - 1));
    const F c = pivot[0];
    angle = pivot[1];
    t = (a - c) / fma(a, c, 1);
    const F z = floored_product(t, t);
    tail = z * polynomial<kAtanTail<Element<F>>>(z);
  }

  F angle;
  F t;
  F tail;
};

// atan x = atan c + atan((x - c) / (1 + x c)).
// Worst error: float32 0.747 ULP at 0x1.4b3708p+9 (swept);
// float64 0.707 ULP at 0x1.00002a63ab6dbp-1 (sampled).
template <class F>
LASTBIT_FN F atan(F x) {
  const AtanSeries<F> series(min(kAtanSaturation<F>, abs(x)));
  return copysign(series.angle + fma(series.t, series.tail, series.t), x);
}

// A point of extreme size moved along its ray into the middle of the range. At an infinity and at
// the origin, `scale` is 0 and the point has the direction that C's Annex F gives it.
template <class F>
struct RescaledPoint {
  LASTBIT_FN RescaledPoint(F given_y, F given_x) {
    constexpr Element<F> kUp = by_precision<F>(0x1p88F, 0x1p570);
    const F size = max(abs(given_y), abs(given_x));
    const Mask<F> degenerate = (size == infinity<F>()) | (size == 0);
    scale = select(degenerate, 0, select(size > 1, F(1 / kUp), kUp));
    y = select(abs(given_y) == infinity<F>(), copysign(F(1), given_y), given_y * scale);
    x = select(degenerate & (abs(given_x) == size), copysign(F(1), given_x), given_x * scale);
  }

  F y;
  F x;
  F scale;
};

// With q near |y / x|, the angle in the first quadrant is atan q + atan(residual / size), where
// residual = |y| - q |x| and size = |x| + q |y|. `angle` holds where the size is ordinary.
template <class F>
struct PolarAngle {
  LASTBIT_FN PolarAngle(F y, F x) {
    const F rise = abs(y);
    const F run = abs(x);
    const F q = min(kAtanSaturation<F>, rise / run);
    size = fma(q, rise, run);
    const AtanSeries<F> series(q);
    // For a negative x, |angle - pi|. The table makes the leading difference exact.
    const Mask<F> left = sign_bit(x);
    const F head = series.angle - select(left, F(2 * kHalfPiHigh<F>), 0);
    const F low =
        fms(fnma(q, run, rise), rough_reciprocal(size), select(left, F(2 * kHalfPiLow<F>), 0));
    angle = copysign(head + (series.t + fma(series.t, series.tail, low)), y);
  }

  F angle;
  F size;
};

// The angle of the point (x, y), in [-pi, pi]: atan of the quotient, corrected by its residual.
// Worst error: float32 0.811 ULP at 0x1.081062p-124, 0x1.d13e72p+0 (sampled);
// float64 0.74 ULP at (0x1.962a7f66cb247p-918, 0x1.a0805b77a939p+102) (sampled).
template <class F>
LASTBIT_FN F atan2(F y, F x) {
  const PolarAngle<F> polar(y, x);
  const Mask<F> ordinary = (polar.size > by_precision<F>(0x1p-90F, 0x1p-950)) &
                           (polar.size < by_precision<F>(0x1p120F, 0x1p1016));
  const auto extreme = [](F rise, F run) {
    const RescaledPoint<F> point(rise, run);
    return PolarAngle<F>(point.y, point.x).angle;
  };
  return patch(!ordinary, polar.angle, extreme, y, x);
}

// The derivative of atan2 by y, x / (x^2 + y^2), and 0 at the origin. Under 3 ULP (sampled).
template <class F>
LASTBIT_FN F atan2_slope(F y, F x) {
  constexpr Element<F> kLargest = by_precision<F>(0x1p121F, 0x1p1001);
  const F norm = fma(y, y, x * x);
  const auto extreme = [](F rise, F run) {
    const RescaledPoint<F> point(rise, run);
    return point.x / fma(point.y, point.y, point.x * point.x) * point.scale;
  };
  return patch((norm < 1 / kLargest) | (norm > kLargest), x / norm, extreme, y, x);
}

}  // namespace lastbit::math
