// Integrals of a Gaussian from a table. Its derivatives are Hermite polynomials times itself, so a
// row needs only a value and a slope, however long the series.
#pragma once

#include "lastbit/math/polynomial.h"
#include "lastbit/math/tables/gaussian_grid.h"
#include "lastbit/math/underflow.h"

namespace lastbit::math {

// Clenshaw's rule for the sum below, from term kN down; `next` and `after` are the two above it.
// `multiple` is (kN + 1) w, counted down because the adders are idle here.
template <int kN, class F>
LASTBIT_FN F hermite_sum(F u, F w, F multiple, F next, F after) {
  if constexpr (kN == 0) {
    return fms(u, next, w * after);
  } else {
    const F older = fnma(multiple, after, kAt<kGaussianSeries<Element<F>>, kN>);
    return hermite_sum<kN - 1>(u, w, multiple - w, fma(u, next, older), next);
  }
}

// The mean of e^((c^2 - t^2) / 2) over t from c to c + d, less 1. With u = c d and w = d^2, it is
// the sum of (-1)^n / (n + 1)! g(n) for n from 1 to kTop. Here g(n) = d^n He(n, c), and so
// g(n + 1) = u g(n) - n w g(n - 1).
template <class F>
LASTBIT_FN F gaussian_step_excess(F c, F d) {
  using T = Element<F>;
  constexpr int kTop = lanes::TypeOf<kGaussianSeries<T>>::kSize - 1;
  const F u = floored_product(c, d);
  const F w = floored_product(d, d);
  constexpr T kLast = kAt<kGaussianSeries<T>, kTop>;
  const F second = fma(u, kLast, kAt<kGaussianSeries<T>, kTop - 1>);
  const F third = fma(u, second, fnma(w, (kTop - 1) * kLast, kAt<kGaussianSeries<T>, kTop - 2>));
  return hermite_sum<kTop - 3>(u, w, w * (kTop - 2), third, second);
}

}  // namespace lastbit::math
