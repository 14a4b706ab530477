// Powers by square and multiply: of integers, and of floats to small whole exponents.
#pragma once

#include "lastbit/math/pair.h"

namespace lastbit::math {

// x^y of kCount pairs, wrapping, by square and multiply: a turn for each bit of the largest
// exponent. The inner loops have no branch, so that compilers vectorise them. A negative exponent
// gives the true power truncated towards 0, and 0 for a base of 0. `out` may be x or y.
template <int kCount, class T>
LASTBIT_FN void integer_powers(const T* x, const T* y, T* out) {
  using Word = lanes::UnsignedOf<T>;
  using Wide = decltype(Word{} + 0U);  // narrow words would multiply as int, and overflow
  Word product[kCount];
  Word square[kCount];
  Word exponent[kCount];
  Word pending = 0;
  for (int k = 0; k < kCount; ++k) {
    const bool is_negative = y[k] != 0 && !(y[k] > 0);
    square[k] = Word(x[k]);
    product[k] = !is_negative || square[k] == 1 || square[k] == Word(-1) ? 1 : 0;
    exponent[k] = is_negative ? Word(y[k] & 1) : Word(y[k]);
    pending |= exponent[k];
  }
  for (; pending != 0; pending >>= 1) {
    for (int k = 0; k < kCount; ++k) {
      const Word factor = (exponent[k] & 1) != 0 ? square[k] : Word{1};
      product[k] = Word(Wide{product[k]} * factor);
      square[k] = Word(Wide{square[k]} * square[k]);
      exponent[k] >>= 1;
    }
  }
  for (int k = 0; k < kCount; ++k) out[k] = T(product[k]);
}

// Whether y is a whole number from 1 to 8, or the negative of one.
template <class F>
LASTBIT_FN Mask<F> is_small_exponent(F y) {
  return clamped(round(abs(y)), 1, 8) == abs(y);
}

// fn(p) where the condition holds, which is a Mask, or a bool for all lanes.
template <class F, class Condition, class Fn>
LASTBIT_FN Pair<F> applied_if(Condition condition, Pair<F> p, Fn fn) {
  if constexpr (lanes::kSame<Condition, bool>) {
    return condition ? fn(p) : p;
  } else {
    if (!any(condition)) return p;
    const Pair<F> next = fn(p);
    return {select(condition, next.hi, p.hi), select(condition, next.lo, p.lo)};
  }
}

// x^count or its inverse in Pairs, for a count from 1 to 8, as lanes or as an int.
template <class F, class Count, class Condition>
LASTBIT_FN F small_power(F x, Count count, Condition is_inverse) {
  const auto step = [=](Pair<F> p, int bit) {
    return applied_if(count >= 2 * bit, p, [=](Pair<F> a) {
      const auto [hi, lo] = two_product(a.hi, a.hi);
      return applied_if((count & bit) != 0, Pair<F>{hi, fma(a.hi + a.hi, a.lo, lo)},
                        [x](Pair<F> b) { return b * x; });
    });
  };
  const Pair<F> p = applied_if(is_inverse, step(step(step({x, 0}, 4), 2), 1), [](Pair<F> a) {
    const F inverse = 1 / a.hi;
    return Pair<F>{inverse, fnma(inverse, a.lo, fnma(inverse, a.hi, 1)) * inverse};
  });
  return copysign(rounded(p), p.hi);
}

// Whether a word of `power` = small_power(x, ...) may have overflowed or underflowed.
template <class F>
LASTBIT_FN Mask<F> is_extreme_power(F x, F power) {
  constexpr Element<F> kMost = by_precision<F>(0x1p96F, 0x1p960);
  return outside_range(abs(power), F(1 / kMost), F(kMost)) & (power != x);
}

}  // namespace lastbit::math
