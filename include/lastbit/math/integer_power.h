// pow of integers.
#pragma once

#include "lastbit/lanes/format.h"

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

}  // namespace lastbit::math
