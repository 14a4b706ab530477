// Functions whose results are exact or correctly rounded, on floats and integers. abs, ceil, floor,
// round, trunc, sqrt, fma and copysign are lane operations already.
#pragma once

#include "lastbit/math/basics.h"

namespace lastbit::math {

template <class F>
LASTBIT_FN F neg(F x) {
  return -x;
}

template <class F>
LASTBIT_FN F positive(F x) {
  return x;
}

template <class F>
LASTBIT_FN F add(F x, F y) {
  return x + y;
}

template <class F>
LASTBIT_FN F sub(F x, F y) {
  return x - y;
}

template <class F>
LASTBIT_FN F mul(F x, F y) {
  return x * y;
}

template <class F>
LASTBIT_FN F div(F x, F y) {
  return x / y;
}

template <class F>
LASTBIT_FN F square(F x) {
  return x * x;
}

template <class F>
LASTBIT_FN F reciprocal(F x) {
  return F(1) / x;
}

template <class F>
LASTBIT_FN F frac(F x) {
  return x - trunc(x);
}

// Zeros and NaN pass through.
template <class F>
LASTBIT_FN F sign(F x) {
  return select(x > 0, F(1), select(x < 0, -F(1), x));
}

// The two orders of min differ only on a NaN or on zeros of both signs, where the OR of their bits
// is a NaN or -0.
template <class F>
LASTBIT_FN F minimum(F x, F y) {
  if constexpr (lanes::kIsFloat<Element<F>>) {
    return from_bits<F>(bits(min(x, y)) | bits(min(y, x)));
  } else {
    return min(x, y);
  }
}

template <class F>
LASTBIT_FN F maximum(F x, F y) {
  if constexpr (lanes::kIsFloat<Element<F>>) {
    const Bits<F> a = bits(max(x, y));
    const Bits<F> b = bits(max(y, x));
    return from_bits<F>((a | b) ^ ((a ^ b) & Format<F>::kSignBit));  // the AND of the signs
  } else {
    return max(x, y);
  }
}

template <class F>
LASTBIT_FN F fmin(F x, F y) {
  return minimum(select(is_nan(x), y, x), select(is_nan(y), x, y));
}

template <class F>
LASTBIT_FN F fmax(F x, F y) {
  return maximum(select(is_nan(x), y, x), select(is_nan(y), x, y));
}

template <class F>
LASTBIT_FN F relu(F x) {
  return select(x <= 0, F(0), x);
}

template <class F>
LASTBIT_FN F leaky_relu(F x, F slope) {
  return select(x > 0, x, x * slope);
}

template <class F>
LASTBIT_FN F nan_to_num(F x, F nan, F above, F below) {
  if constexpr (lanes::kIsFloat<Element<F>>) {
    constexpr Element<F> kMax = Format<F>::kMax;
    return select(is_nan(x), nan, select(x > kMax, above, select(x < -kMax, below, x)));
  } else {
    return x;
  }
}

template <class F>
LASTBIT_FN F clamp_min(F x, F low) {
  return maximum(x, low);
}

template <class F>
LASTBIT_FN F clamp_max(F x, F high) {
  return minimum(x, high);
}

template <class F>
LASTBIT_FN F clamp(F x, F low, F high) {
  return minimum(maximum(x, low), high);
}

// On the bits alone, so that it serves the 16-bit formats too: magnitudes are ordered as integers.
template <class F>
LASTBIT_FN F nextafter(F x, F y) {
  using I = Signed<F>;
  constexpr auto kMagnitude = static_cast<Element<I>>(Format<F>::kSignBit - 1);
  constexpr auto kInfinity = static_cast<Element<I>>(Format<F>::kInfinityBits);
  const I from = as<Element<I>>(x);
  const I to = as<Element<I>>(y);
  const I size = from & kMagnitude;
  const I goal = to & kMagnitude;
  const I start = select(size == 0, to ^ goal, from);  // a zero takes the goal's sign
  const I ahead = to ^ start ^ size;  // the goal's magnitude, or negative if it lies across zero
  const I moved = start + select(ahead < size, I(-1), I(0)) - select(ahead > size, I(-1), I(0));
  const I nan = static_cast<Element<I>>(Format<F>::kNanBits);
  return from_bits<F>(select((size > kInfinity) | (goal > kInfinity), nan, moved));
}

}  // namespace lastbit::math
