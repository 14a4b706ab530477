// The bits of integers.
#pragma once

#include "lastbit/math/basics.h"

namespace lastbit::math {

template <class I>
LASTBIT_FN I bitwise_and(I x, I y) {
  return x & y;
}

template <class I>
LASTBIT_FN I bitwise_or(I x, I y) {
  return x | y;
}

template <class I>
LASTBIT_FN I bitwise_xor(I x, I y) {
  return x ^ y;
}

template <class I>
LASTBIT_FN I bitwise_invert(I x) {
  return x ^ static_cast<Element<I>>(-1);
}

template <class I>
inline constexpr Element<I> kTopBit = 8 * sizeof(Element<I>) - 1;

// A count that is negative, or the width or more, shifts every bit out.
template <class I>
LASTBIT_FN I bitwise_left_shift(I x, I y) {
  return select(bits(y) > kTopBit<I>, I(0), x << (y & kTopBit<I>));
}

template <class I>
LASTBIT_FN I bitwise_right_shift(I x, I y) {
  return select(bits(y) > kTopBit<I>, x >> kTopBit<I> >> 1, x >> (y & kTopBit<I>));
}

}  // namespace lastbit::math
