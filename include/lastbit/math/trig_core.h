// The reduction of an angle modulo pi/2.
#pragma once

#include "lastbit/math/pair.h"
#include "lastbit/math/polynomial.h"
#include "lastbit/math/stages.h"
#include "lastbit/math/tables/trig_core.h"

namespace lastbit::math {

// The angle quadrant pi/2 + r, with |r| < 1.006 pi/4. Only the quadrant's low two bits count.
// r has at least 3 extra bits. Next to a multiple of pi/2 it is not normalised.
template <class F>
struct ReducedAngle {
  Pair<F> r;
  Bits<F> quadrant;
};

// A sum with this has the nearest integer in its low bits.
template <class F>
inline constexpr Element<F> kQuadrantShifter = by_precision<F>(0x1.8p23F, 0x1.8p52);

// Up to here, three words of pi/2 are enough for the floats nearest to its multiples.
template <class F>
inline constexpr Element<F> kModerateAngle = by_precision<F>(0x1p17F, 0x1p36);

template <class F, int kIndex>
inline constexpr Element<F> kHalfPiWord = kAt<kHalfPiWords<Element<F>>, kIndex>;

// x + kQuadrants pi/2, for |x| <= kModerateAngle (Cody and Waite). r.hi keeps the sign of a zero.
template <int kQuadrants, class F>
LASTBIT_FN ReducedAngle<F> reduce_moderate_angle(F x) {
  constexpr Element<F> kShifter = kQuadrantShifter<F> + kQuadrants;
  constexpr Element<F> kInverse = kTwoOverPi<Element<F>>;
  const F shifted = fma(x, kInverse, kShifter);
  const F n = shifted - kShifter;
  const F exact = fnma(n, kHalfPiWord<F, 0>, x);
  // Rounding the product first keeps exact - hi exact under any cancellation.
  const F hi = exact - fma(n, kHalfPiWord<F, 1>, 0);
  const F lo = fnma(n, kHalfPiWord<F, 2>, fnma(n, kHalfPiWord<F, 1>, exact - hi));
  return {{hi, lo}, bits(shifted)};
}

// The same for |x| > kModerateAngle (Payne and Hanek). Modulo 4, x 2/pi depends only on a window of
// the bits of 2/pi, which x's exponent picks. In float32, two float64 words give it to 2^-66.
template <int kQuadrants, class F>
  requires kSingle<F>
LASTBIT_FN ReducedAngle<F> reduce_huge_angle(F x) {
  using Wide = typename F::template With<double>;
  constexpr double kShifter = kQuadrantShifter<Wide> + kQuadrants;
  const Wide wide = convert<double>(x);
  const auto window = lookup<kTwoOverPiShortWindows<double>>(bits(wide) >> 56);
  const Wide shifted = fma(wide, window[0], kShifter);
  const Wide fraction = fma(wide, window[1], fms(wide, window[0], shifted - kShifter));
  const Wide r = fraction * kAt<kHalfPiWords<double>, 0>;
  const F hi = convert<float>(r);
  return {{hi, convert<float>(r - convert<double>(hi))}, convert<u32>(bits(shifted))};
}

// In float64, x = m 2^(32 j) with m a multiple of 2^-32 below 2^52. Four words give x 2/pi to
// 2^-124, and for no float64 is that within 2^-62 of an integer.
template <int kQuadrants, class F>
  requires(!kSingle<F>)
LASTBIT_FN ReducedAngle<F> reduce_huge_angle(F x) {
  constexpr u64 kFirstBinade = u64{Format<F>::kBias + 20} << 52;
  const Bits<F> excess = (bits(x) - kFirstBinade) & (u64{31} << 57);
  const auto window = lookup<kTwoOverPiWindows<Element<F>>>(excess >> 57);
  const F m = fma(x, 0, from_bits<F>(bits(x) - excess));  // NaN for an infinite x

  const auto modulo_4 = [](F a) { return fnma(round(a * 0.25), 4, a); };
  const Pair<F> first = two_product(m, window[0]);
  const Pair<F> second = two_product(m, window[1]);
  // Both remainders are multiples of 2^-51, so their sum is exact.
  const Pair<F> head = two_sum(modulo_4(first.hi) + modulo_4(first.lo), second.hi);
  constexpr Element<F> kShifter = kQuadrantShifter<F> + kQuadrants;
  const F shifted = head.hi + kShifter;
  const Pair<F> fraction = two_sum(head.hi - (shifted - kShifter), head.lo) +
                           Pair<F>{second.lo, m * window[3]} + two_product(m, window[2]);

  return {fraction * Pair<F>{kHalfPiWord<F, 0>, kHalfPiWord<F, 1>}, bits(shifted)};
}

// fn(the reduction of x + kQuadrants pi/2), for any x.
template <int kQuadrants, class Fn, class X>
LASTBIT_FN X on_reduced_angle(Fn fn, X argument) {
  using F = Lanes<X>;
  return in_stages(
      argument,
      [](F x) {
        const auto [r, quadrant] = reduce_moderate_angle<kQuadrants>(x);
        return carry(r.hi, r.lo, quadrant);
      },
      [fn](F /*x*/, F hi, F lo, Bits<F> quadrant) {
        return carry(fn(ReducedAngle<F>{{hi, lo}, quadrant}));
      },
      [fn](F x, F y) {
        const auto beyond = [fn](F huge) { return fn(reduce_huge_angle<kQuadrants>(huge)); };
        constexpr Element<F> kLimit = kModerateAngle<F>;
        return patch(abs(x) > kLimit, y, beyond, x);
      });
}

}  // namespace lastbit::math
