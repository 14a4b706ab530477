// The multivariate lgamma, log(pi) p (p - 1) / 4 + the sum of lgamma(x - j/2) over 0 <= j < p, and
// its derivatives by x. The duplication formula takes the terms two at a time:
//
//   lgamma(y) + lgamma(y + 1/2) = lgamma(2y) - (2y - 1) log 2 + log(pi) / 2
#pragma once

#include "lastbit/math/basics.h"
#include "lastbit/math/gamma.h"
#include "lastbit/math/gamma_core.h"
#include "lastbit/math/log_core.h"
#include "lastbit/math/tables/mvlgamma.h"

namespace lastbit::math {

// Adds to `total` a term(z, twin) for each two of the x - j/2: z is twice the lower one. For odd p
// x itself is left, and then z = x and twin = 0 rather than 1. `whole` is the function summed.
template <class F, class Term, class Whole>
LASTBIT_FN F sum_by_duplication(F x, F p, F total, Term term, Whole /*whole*/) {
  const F lowest = fnma(p - 1, 0.5, x);
  // Lanes outside the domain are rare too, so they take no steps, whatever their p.
  const Mask<F> rare = (lowest < Format<F>::kMinNormal) | (x >= kGammaWhole<F> / 2);
  total = select(lowest > 0, total, not_a_number<F>());
  F sum = total;
  F y = lowest;
  for (Mask<F> active = (y <= x) & !rare; any(active); active = active & (y <= x)) {
    const F twin = select(y < x, F(1), F(0));
    sum = select(active, sum + term(fma(y, twin, y), twin), sum);
    y = y + 1;
  }
  // Where x is huge or p is 1, the mean of the terms is the term at the mean.
  return patch(
      rare, sum,
      [](auto a, auto n, auto start) { return fma(n, Whole{}(fnma(n - 1, 0.25, a)), start); }, x, p,
      total);
}

// For a whole number p >= 1. Errors, in ULP of max(|result|, 1), come nearest their bound at p = 2.
// Worst error: float32 2.222 ULP at 0x1.9ac228p+1 (sampled);
// float64 2.29 ULP at 0x1.f6c98fd9d5598p+1 (sampled).
template <class F>
LASTBIT_FN F mvlgamma(F x, F p) {
  const auto term = [](F z, F twin) {
    // z is not rare to float64's lgamma, which can do without the test.
    const F whole = kSingle<F> ? lgamma(z) : rounded(lgamma_terms(z, log_pair(z)));
    return fnma(fms(z, twin, twin), kLogTwoHigh<Element<F>>, whole);
  };
  const F constant = floor(p * p * 0.25) * kMvlgammaLogPi<Element<F>>;
  return sum_by_duplication(x, p, constant, term, [](auto a) { return lgamma(a); });
}

// The sum of digamma(x - j/2).
template <class F>
LASTBIT_FN F mvdigamma(F x, F p) {
  const auto term = [](F z, F twin) {
    return fnma(twin, kLogTwoHigh<Element<F>>, rounded(digamma_terms(z))) * (twin + 1);
  };
  return sum_by_duplication(x, p, F(0), term, [](auto a) { return digamma(a); });
}

// The sum of trigamma(x - j/2).
template <class F>
LASTBIT_FN F mvtrigamma(F x, F p) {
  const auto term = [](F z, F twin) {
    return rounded(trigamma_terms(max(z, kTrigammaLeast<F>))) * fma(twin, 3, 1);
  };
  return sum_by_duplication(x, p, F(0), term, [](auto a) { return trigamma(a); });
}

}  // namespace lastbit::math
