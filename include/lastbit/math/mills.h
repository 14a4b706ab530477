// A Gaussian's tail is the Gaussian times a smooth ratio that falls like 1 / a (Mills). This file
// has both factors, with a few bits to spare. tools/fit/mills.py writes the lists kFit.
#pragma once

#include "lastbit/math/exp_core.h"
#include "lastbit/math/pair.h"
#include "lastbit/math/polynomial.h"
#include "lastbit/math/underflow.h"

namespace lastbit::math {

// (r + a (k + N(a) / M(a))) / (r + a (a + q)), for a from 0 to the fit's limit. N / M adds under
// 0.5%, so only the other terms need Pairs; lo is that share of hi. Exactly {1, 0} at 0.
template <const auto& kFit, class F>
LASTBIT_FN Pair<F> mills_near(F a) {
  const F k = kAt<kFit, 0>;
  const F q = kAt<kFit, 1>;
  const F r = kAt<kFit, 2>;
  const F rest = polynomial<kFit, 3, 2>(a) / polynomial<kFit, 4, 2>(a);
  // q and r have few bits, so these three are exact whichever term is the larger.
  const Pair<F> sum = fast_two_sum(q, a);
  const Pair<F> below = fast_two_fma(a, sum.hi, r);
  const Pair<F> above = fast_two_fma(a, k, r);
  const F inverse = 1 / below.hi;
  const F hi = above.hi * inverse;
  const F residual = fnma(hi, fma(a, sum.lo, below.lo), fnma(hi, below.hi, above.hi) + above.lo);
  return {hi, fma(a, rest, residual) * inverse};
}

// P(1 / a^2) / a, for a from the fit's start to infinity. lo is under 2% of hi.
template <const auto& kFit, class F>
LASTBIT_FN Pair<F> mills_far(F a) {
  const F inverse = 1 / a;
  const F hi = kAt<kFit, 0> * inverse;
  const F residual = fnma(hi, min(a, Format<F>::kMax), kAt<kFit, 0>);
  const F small = max(inverse, 0x1p-32F);  // spares x86 its slow underflows
  return {hi, (residual + polynomial<kFit, 1>(small * small)) * inverse};
}

// 2^k / kTailDrop is still a normal number where a tail has rounded to zero. A subnormal result is
// rounded twice, but the second step is at least twice as coarse as the first.
inline constexpr float kTailDrop = 0x1p-64F;

// e^(-rate a^2) / kTailDrop, for an a that is not negative and a rate that is a power of two.
template <class F>
LASTBIT_FN ExpParts<F> raised_gaussian(F a, Element<F> rate) {
  const F held = max(F(kLinearLimit<F>), a);
  const auto [power, fraction] = exp_parts(two_product(held * -rate, held));
  return {exp_raised(power, 1 / kTailDrop), fraction};
}

// e ratio, rounded.
template <class F>
LASTBIT_FN F tail_product(Pair<F> e, Pair<F> ratio) {
  return fma(e.hi, ratio.hi, fma(e.hi, ratio.lo, e.lo * rounded(ratio)));
}

}  // namespace lastbit::math
