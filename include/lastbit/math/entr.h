// A term of the entropy, and its slope.
#pragma once

#include "lastbit/math/log.h"
#include "lastbit/math/log_core.h"
#include "lastbit/math/tables/entr.h"

namespace lastbit::math {

// -x log x, with 0 at 0 and -inf below. A tiny x is scaled up, so that x times the logarithm's low
// word does not underflow.
// Worst error: float32 0.750 ULP at 0x1.1eb6p-133 (swept);
// float64 0.739 ULP at 0x0.002f8810dbb39p-1022 (sampled).
template <class F>
LASTBIT_FN F entr(F x) {
  constexpr Element<F> kTiny = by_precision<F>(0x1p-100F, 0x1p-900);
  const auto times = [](F a, Pair<F> log_a) { return -fma(a, log_a.hi, a * log_a.lo); };
  const auto rare = [times](F a) {
    const F tiny = times(a * 0x1p64F, log_pair_subnormal(a)) * 0x1p-64F;
    return select((a < 0) | (a > 1), -infinity<F>(), tiny);
  };
  const Mask<F> zero = x == 0;  // too common to go out of line
  const F y = select(zero, F(0), times(x, log_pair(x)));
  return patch(outside_range(x, F(kTiny), infinity<F>()) & !zero, y, rare, x);
}

// -1 - log x. Next to its zero, that is -log1p(e x - 1).
template <class F>
LASTBIT_FN F entr_slope(F x) {
  using T = Element<F>;
  const F f = fma(x, kAt<kEntrE<T>, 1>, fms(x, kAt<kEntrE<T>, 0>, 1));
  return select((x > 0.125) & (x < 1), -log1p(f), -1 - log(x));
}

}  // namespace lastbit::math
