// pow, rsqrt and hypot.
#pragma once

#include "lastbit/math/exp_core.h"
#include "lastbit/math/integer_power.h"
#include "lastbit/math/log.h"
#include "lastbit/math/tables/power.h"
#include "lastbit/math/underflow.h"

namespace lastbit::math {

// log(2^k m) = k log 2 - log c + log(1 + r), with c from a table and r = m c - 1 exact. The Pair is
// nearly normalised. pow multiplies its relative error by up to 104 in float32 and 745 in float64,
// so only the terms from r^3 on, about 2^-13 or 2^-17 of the result, are left in one word.
template <class F>
LASTBIT_FN Pair<F> pow_log(const Octave<F>& k, F x) {
  using T = Element<F>;
  constexpr T kHigh = kAt<kPowLogTwo<T>, 0> * Octave<F>::kStep;
  constexpr T kLow = kAt<kPowLogTwo<T>, 1> * Octave<F>::kStep;
  constexpr int kShift = Format<F>::kFraction - kPowIndexBits<T>;
  const auto piece = lookup<kPowPieces<T>>((bits(x) - bits(F(kPowLow<T>))) >> kShift);
  const F r = fms(k.reduce(x), piece[0], 1);
  const F whole = fma(k.steps, kHigh, piece[1]);  // exact
  const F r2 = r * r;
  const F half = r * -0.5F;
  const F tail = fma(r2 * r, polynomial<kPowLogTail<T>>(r, r2), fma(k.steps, kLow, piece[2]));
  const F hi = whole + (fma(half, r, r) + tail);
  return {hi, fma(half, r, (whole - hi) + r) + tail};
}

// a^y for any y, and a not negative.
template <class F>
LASTBIT_FN F pow_of_magnitude(F a, F y) {
  const Pair<F> t = pow_log(octave_of(a, kPowLow<Element<F>>), a) * y;
  const auto [power, fraction] = exp_parts(t);
  const auto rare = [](F b, F z) {
    F normal = b;
    const Octave<F> k = octave_of_subnormal(normal, kPowLow<Element<F>>);
    const Pair<F> l = pow_log(k, normal);
    const F value = exp_times(Pair<F>{log_limits(b, l.hi), l.lo} * z, Pair<F>{1, 0});
    return select((b == 1) | (z == 0), F(1), value);
  };
  const Mask<F> unusual = outside_positive_normal(a) | !(abs(t.hi) < kExpNormal<F>);
  return patch(unusual, rounded(fraction) * power, rare, a, y);
}

// e^(y log |x|), with the sign and the special cases of C's Annex F.
template <class F>
LASTBIT_FN F pow_by_logarithm(F x, F y) {
  const F magnitude = pow_of_magnitude(abs(x), y);
  if (!any(sign_bit(x))) return magnitude;  // negative bases are too common to go out of line
  const Mask<F> whole = floor(y) == y;
  const Mask<F> odd = whole & (floor(y * 0.5F) != y * 0.5F);
  const Mask<F> no_root = (!whole) & (x < 0) & (x > -infinity<F>());
  return select(no_root, not_a_number<F>(), select(odd, mul_sign(magnitude, x), magnitude));
}

// By products for a small whole y, and otherwise by the logarithm.
// Worst error: float32 0.582 ULP at 0x1.6d5ef4p-2, -0x1.30a3c8p+1 (sampled);
// float64 0.571 ULP at 0x1.47fffffffffep+2, -0x1.2995eef4b3834p+1 (sampled).
template <class F>
LASTBIT_FN F pow(F x, F y) {
  const auto mixed = [](F a, F b) {
    constexpr Element<F> kWhole = Format<F>::kMinNormalBits;
    const F power = small_power(a, bits(abs(b) + kWhole) & 15, b < 0);
    const Mask<F> serves = is_small_exponent(b) & !is_extreme_power(a, power);
    return all(serves) ? power : select(serves, power, pow_by_logarithm(a, b));
  };
  if (__builtin_expect(any(is_small_exponent(y)), 0)) return outlined(mixed, x, y);
  return pow_by_logarithm(x, y);
}

template <class T>
  requires(!lanes::kIsFloat<T>)
LASTBIT_FN lanes::Scalar<T> pow(lanes::Scalar<T> x, lanes::Scalar<T> y) {
  integer_powers<1>(&x.v, &y.v, &x.v);
  return x;
}

// Up to here, 1 / x is a normal number with room to spare.
template <class F>
inline constexpr Element<F> kRsqrtLimit = by_precision<F>(0x1p124F, 0x1p1020);

// Halving x's bits gives g with w = x g^2 in [3/4, 27/32], and a short polynomial in w improves it.
// That y is cut to half the precision, so that e = 1 - x y^2 has one rounding, and the result is
// y / sqrt(1 - e). It all takes less time than a square root and a division.
template <class F>
LASTBIT_FN F rsqrt_of_normal(F x) {
  using Word = Format<F>;
  constexpr auto kGuess = Word::kOneBits / 2 * 3 - Word::kMinNormalBits / 4;
  constexpr auto kLastKept = Element<Bits<F>>{1} << (Word::kFraction / 2 + 1);
  const F g = from_bits<F>(kGuess - (bits(x) >> 1));
  const F y = from_bits<F>(bits(g * polynomial<kRsqrtSeed<Element<F>>>(x * g * g)) & -kLastKept);
  const F e = fnma(x, y * y, 1);
  return fma(y * e, polynomial<kRsqrtTail<Element<F>>>(e), y);
}

// 1 / sqrt(x).
// Worst error: float32 0.510 ULP at 0x1.622f6ep-126 (swept);
// float64 0.501 ULP at 0x1.49d4745bedc02p+0 (sampled).
template <class F>
LASTBIT_FN F rsqrt(F x) {
  const auto anywhere = [](F a) {
    const F scaled = select(a < 1, scale_up(abs(a), 0x1p64F), max(a, 1) * 0x1p-64F);
    const F y = rsqrt_of_normal(scaled) * select(a < 1, F(0x1p32F), F(0x1p-32F));
    const F limit =
        select(a == 0, copysign(infinity<F>(), a), select(a > 0, F(0), not_a_number<F>()));
    return select((a > 0) & (a < infinity<F>()), y, limit);
  };
  const Mask<F> unusual = outside_range(x, F(Format<F>::kMinNormal), F(kRsqrtLimit<F>));
  return unless_rare(unusual, [](F a) { return rsqrt_of_normal(a); }, anywhere, x);
}

// r + (large^2 + small^2 - r^2) / 2r, with r the root of the rounded sum.
template <class F>
LASTBIT_FN F hypot_unscaled(F large, F small) {
  const Pair<F> square = two_product(large, large);
  const F r = sqrt(fma(small, small, square.hi));
  const F residual = fma(small, small, fnma(r, r, square.hi)) + square.lo;
  return fma(residual, rough_quotient(Element<F>(0.475), r), r);
}

// sqrt(x^2 + y^2), scaled by a power of two where the squares would overflow or underflow.
// Subnormal results round twice, which keeps them between the same two floats.
// Worst error: float32 0.817 ULP at 0x1.093f6p-127, 0x1.263e5cp-127 (sampled);
// float64 0.823 ULP at 0x0.9c4fe7aefd8acp-1022, 0x0.81eca1abd377cp-1022 (sampled).
template <class F>
LASTBIT_FN F hypot(F x, F y) {
  constexpr Element<F> kLeast = by_precision<F>(0x1p-45F, 0x1p-480);
  constexpr Element<F> kMost = by_precision<F>(0x1p63F, 0x1p511);
  const F large = max(abs(x), abs(y));
  const F small = min(abs(y), abs(x));  // in this order, one of the two keeps a NaN
  const auto rare = [](F a, F b) {
    constexpr Element<F> kUp = by_precision<F>(0x1p100F, 0x1p700);
    const F scale = select(a < 1, F(kUp), F(1 / kUp));
    const F r = hypot_unscaled(a * scale, b * scale) * rough_quotient(1, scale);
    return select((a == infinity<F>()) | (b == infinity<F>()), infinity<F>(), r);
  };
  const Mask<F> unusual = outside_range(large, F(kLeast), F(kMost));
  return patch(unusual, hypot_unscaled(large, small), rare, large, small);
}

}  // namespace lastbit::math
