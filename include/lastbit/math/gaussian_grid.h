// Integrals of a Gaussian from a table. Its derivatives are Hermite polynomials times itself, so a
// row needs only a value and a slope, however long the series.
#pragma once

#include "lastbit/math/polynomial.h"
#include "lastbit/math/stages.h"
#include "lastbit/math/tables/gaussian_grid.h"

namespace lastbit::math {

// The sum of kSeries[n] g(n) for n >= 1 is first g(1) - second w g(0), for any g with
// g(n + 1) = u g(n) - n w g(n - 1).
template <class F>
struct HermiteSum {
  F first;
  F second;
};

// Clenshaw's rule from term kN down, given the two above it. `multiple` is (kN + 1) w, counted down
// because the adders are idle here.
template <const auto& kSeries, int kN, class F>
LASTBIT_FN HermiteSum<F> hermite_terms(F u, F w, F multiple, F next, F after) {
  if constexpr (kN == 0) {
    return {next, after};
  } else {
    const F older = fnma(multiple, after, kAt<kSeries, kN>);
    return hermite_terms<kSeries, kN - 1>(u, w, multiple - w, fma(u, next, older), next);
  }
}

template <const auto& kSeries, int kTop = lanes::TypeOf<kSeries>::kSize - 1, class F>
LASTBIT_FN HermiteSum<F> hermite_sum(F u, F w) {
  constexpr Element<F> kLast = kAt<kSeries, kTop>;
  const F second = fma(u, kLast, kAt<kSeries, kTop - 1>);
  const F third = fma(u, second, fnma(w, (kTop - 1) * kLast, kAt<kSeries, kTop - 2>));
  return hermite_terms<kSeries, kTop - 3>(u, w, w * (kTop - 2), third, second);
}

// The mean of e^((c^2 - t^2) / 2) over t from c to c + d, less 1, for u = c d and w = d^2: the sum
// of (-1)^n / (n + 1)! g(n) for n from 1 to kTop, where g(n) = d^n He(n, c).
template <int kTop, class F>
LASTBIT_FN F gaussian_mean_excess(F u, F w) {
  const auto [first, second] = hermite_sum<kGaussianSeries<Element<F>>, kTop>(u, w);
  return fms(u, first, w * second);
}

// That excess with the terms that the grids of ndtr and its logarithm need.
template <class F>
LASTBIT_FN F gaussian_step_excess(F c, F d) {
  constexpr int kTop = lanes::TypeOf<kGaussianSeries<Element<F>>>::kSize - 1;
  return gaussian_mean_excess<kTop>(c * d, d * d);
}

template <class Row, class F>
struct GridPoint {
  Row row;
  F centre;
};

// Of a grid that starts at `lowest`, with a `spacing` that is a power of two.
template <const auto& kGrid, class F>
LASTBIT_FN auto nearest_row(F x, Element<F> lowest, Element<F> spacing) {
  // Sums with this are multiples of the spacing, and their low bits count the rows.
  const Element<F> shift = Format<F>::kMinNormalBits * spacing - lowest;
  const F shifted = x + shift;
  const auto row = lookup<kGrid>(bits(shifted));
  return GridPoint<decltype(lookup<kGrid>(bits(shifted))), F>{row, shifted - shift};
}

// ndtr x = ndtr c + step ndtr' c, of which the second term is at most an eighth. This stage carries
// the row of the nearest c on an even grid, and the step. x is from kNdtrLowest to kNdtrHighest,
// and offset(c) gives x - c.
template <class F, class Offset>
LASTBIT_FN auto ndtr_step(F x, Offset offset) {
  using T = Element<F>;
  const auto [row, c] = nearest_row<kNdtrGrid<T>>(x, kNdtrLowest<T>, kNdtrSpacing<T>);
  const F d = offset(c);
  return carry(row, fma(d, gaussian_step_excess(c, d), d));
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
