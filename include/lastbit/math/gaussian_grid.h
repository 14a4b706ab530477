// Integrals of a Gaussian from a table. Its derivatives are Hermite polynomials times itself, so a
// row needs only a value and a slope, however long the series.
#pragma once

#include "lastbit/math/polynomial.h"
#include "lastbit/math/stages.h"
#include "lastbit/math/tables/gaussian_grid.h"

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

// The mean of e^((c^2 - t^2) / 2) over t from c to c + d, less 1, for u = c d and w = d^2: the sum
// of (-1)^n / (n + 1)! g(n) for n from 1 to kTop. Here g(n) = d^n He(n, c), and so
// g(n + 1) = u g(n) - n w g(n - 1).
template <int kTop, class F>
LASTBIT_FN F gaussian_mean_excess(F u, F w) {
  using T = Element<F>;
  constexpr T kLast = kAt<kGaussianSeries<T>, kTop>;
  const F second = fma(u, kLast, kAt<kGaussianSeries<T>, kTop - 1>);
  const F third = fma(u, second, fnma(w, (kTop - 1) * kLast, kAt<kGaussianSeries<T>, kTop - 2>));
  return hermite_sum<kTop - 3>(u, w, w * (kTop - 2), third, second);
}

// That excess with the terms that the grids of ndtr and its logarithm need.
template <class F>
LASTBIT_FN F gaussian_step_excess(F c, F d) {
  constexpr int kTop = lanes::TypeOf<kGaussianSeries<Element<F>>>::kSize - 1;
  return gaussian_mean_excess<kTop>(c * d, d * d);
}

// ndtr x = ndtr c + step ndtr' c, of which the second term is at most an eighth. This stage carries
// the row of the nearest c on an even grid, and the step. x is from kNdtrLowest to kNdtrHighest,
// and offset(c) gives x - c.
template <class F, class Offset>
LASTBIT_FN auto ndtr_step(F x, Offset offset) {
  using T = Element<F>;
  // Sums with this are multiples of the grid's spacing, and their low bits count the rows.
  constexpr T kShift = Format<F>::kMinNormalBits * kNdtrSpacing<T> - kNdtrLowest<T>;
  const F shifted = x + kShift;
  const F c = shifted - kShift;
  const F d = offset(c);
  return carry(lookup<kNdtrGrid<T>>(bits(shifted)), fma(d, gaussian_step_excess(c, d), d));
}

// For any x from kNdtrLowest up.
template <class F>
LASTBIT_FN auto ndtr_step(F x) {
  const F held = min(kNdtrHighest<Element<F>>, x);
  return ndtr_step(held, [held](F c) { return held - c; });
}

// The next stage, which carries ndtr x as a sum of two terms.
struct NdtrTerms {
  template <class F, class Row>
  LASTBIT_FN auto operator()(F /*x*/, const Row& row, F step) const {
    return carry(row[0], fma(step, row[2], row[1]));
  }
};

}  // namespace lastbit::math
