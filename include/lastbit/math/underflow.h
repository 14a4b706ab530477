// Ways around subnormal intermediate values. Intel's cores take some 150 cycles over each
// multiplication or division that reads or gives one, even a term as harmless as x^2 in a series.
#pragma once

#include "lastbit/math/basics.h"

namespace lastbit::math {

// Beside 1 this counts for nothing, but its square is far from underflow.
template <class F>
inline constexpr Element<F> kNegligible = by_precision<F>(0x1p-50F, 0x1p-200);

// a b + kNegligible, at the cost of a b. For a product that goes into a sum with a number near 1.
template <class F>
LASTBIT_FN F floored_product(F a, F b) {
  return fma(a, b, kNegligible<F>);
}

// a b, but 0 where it is far under kNegligible. For a product that a tiny number then multiplies.
template <class F>
LASTBIT_FN F flushed_product(F a, F b) {
  return floored_product(a, b) - kNegligible<F>;
}

// Up to this |x|, a function that is x + O(x^2) rounds to x. Its fourth power is a normal number.
template <class F>
inline constexpr Element<F> kLinearLimit = by_precision<F>(0x1p-29F, 0x1p-100);

// fn(a) for such a function, and an a that is not negative.
template <class F, class Fn>
LASTBIT_FN F linear_near_zero(F a, Fn fn) {
  return select(a < kLinearLimit<F>, a, fn(max(F(kLinearLimit<F>), a)));
}

// a factor, for a finite a that is not negative and a power of two that makes it a normal number.
template <class F>
LASTBIT_FN F scale_up(F a, Element<F> factor) {
  const F least = Format<F>::kMinNormal * factor;
  return select(a < Format<F>::kMinNormal, from_bits<F>(bits(a) | bits(least)) - least,
                from_bits<F>(bits(a) + (bits(F(factor)) - Format<F>::kOneBits)));
}

// y factor, for a y that is not negative and a power of two under 1. Vectors round a subnormal
// product by adding the image of the least normal number.
template <class F>
LASTBIT_FN F scale_down(F y, Element<F> factor) {
  if constexpr (F::kLanes == 1) {
    return y * factor;
  } else {
    const F least = Format<F>::kMinNormal / factor;
    return select(y < infinity<F>(), from_bits<F>(bits(y + max(y, least)) - bits(least)), y);
  }
}

}  // namespace lastbit::math
