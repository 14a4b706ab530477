// Whole quotients and their remainders, of floats and integers.
#pragma once

#include "lastbit/math/basics.h"

namespace lastbit::math {

// a mod b exactly, for a >= 0, b > 0 and a quotient under 2^kFraction. The rounded quotient is
// right or one too high, and either way its remainder is a float.
template <class F>
LASTBIT_FN F short_remainder(F a, F b, F quotient) {
  const F r = fnma(trunc(quotient), min(b, F(Format<F>::kMax)), a);
  return select(r < 0, r + b, r);
}

// The same for any quotient. Each turn divides by b 2^k, and takes off kStep bits or more.
template <class F>
LASTBIT_FN F long_remainder(F a, F b) {
  using Word = Format<F>;
  constexpr int kStep = Word::kFraction - 2;
  constexpr int kTurns = (2 * Word::kBias + Word::kFraction) / (kStep - 1) + 2;
  constexpr auto kExponent = Word::kOneBits - kStep * Word::kMinNormalBits;
  const F normal = select(b < Word::kMinNormal, b * 0x1p64F, b);
  const F digits = from_bits<F>((bits(normal) & (Word::kMinNormalBits - 1)) | kExponent);
  F r = select((a <= Word::kMax) & (b > 0), a, not_a_number<F>());
  for (int turn = 0; turn < kTurns && any(r >= b); ++turn) {
    const F divisor = max(b, digits * from_bits<F>(bits(r) & Word::kInfinityBits));
    r = short_remainder(r, divisor, r / divisor);
  }
  return r;
}

// x / y rounded towards 0. It is 0 where y is, and the least integer over -1 wraps.
template <class I>
LASTBIT_FN I integer_quotient(I x, I y) {
  if constexpr (lanes::kSame<I, Signed<I>>) {
    const Mask<I> traps = (y == 0) | (y == -1);
    return select(traps, x * y, x / select(traps, I(1), y));
  } else {
    return select(y == 0, I(0), x / max(y, I(1)));
  }
}

// Whether r is not 0 and has the other sign than y.
template <class F>
LASTBIT_FN Mask<F> opposes(F r, F y) {
  return (r != 0) & ((r < 0) ^ (y < 0));
}

// x - y trunc(x / y), with the sign of x.
template <class F>
LASTBIT_FN F fmod(F x, F y) {
  if constexpr (lanes::kIsFloat<Element<F>>) {
    constexpr Element<F> kShort = Format<F>::kMinNormalBits;
    const F a = abs(x);
    const F b = abs(y);
    const F quotient = a / b;
    const auto rare = [](F p, F q) { return long_remainder(p, q); };
    return copysign(patch(quotient >= kShort, short_remainder(a, b, quotient), rare, a, b), x);
  } else {
    return select(y == 0, F(0), x - integer_quotient(x, y) * y);
  }
}

// x - y floor(x / y), with the sign of y.
template <class F>
LASTBIT_FN F remainder(F x, F y) {
  const F r = fmod(x, y);
  const F moved = select(opposes(r, y), r + y, r);
  if constexpr (lanes::kIsFloat<Element<F>>) {
    return copysign(moved, y);
  } else {
    return moved;
  }
}

// The floor of the true quotient. As in Python, an infinite x over a nonzero y is NaN.
template <class F>
LASTBIT_FN F floor_divide(F x, F y) {
  if constexpr (lanes::kIsFloat<Element<F>>) {
    constexpr Element<F> kMax = Format<F>::kMax;
    const F q = floor(x / y);
    const F whole = select(opposes(fnma(q, clamped(y, -kMax, kMax), x), y), q - 1, q);
    return select((abs(x) > kMax) & (y != 0), not_a_number<F>(), whole);
  } else {
    const F q = integer_quotient(x, y);
    return select((y != 0) & opposes(x - q * y, y), q - 1, q);
  }
}

}  // namespace lastbit::math
