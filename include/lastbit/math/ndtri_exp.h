// The inverse of log_ndtr, as a function of w = -x. It has pieces from w = 2^-16 to 2^16.
#pragma once

#include "lastbit/math/log_core.h"
#include "lastbit/math/quarters.h"
#include "lastbit/math/tables/ndtri_exp.h"

namespace lastbit::math {

// Below the pieces, by symmetry: the other tail has -log(1 - e^-w) = w/2 - w^2/24 - log w.
template <class F>
LASTBIT_FN F ndtri_exp_upper(F w) {
  const Pair<F> log_w = log_pair_subnormal(w);
  const F rest = w * fnma(w, Element<F>(1.0 / 24), 0.5);
  const Pair<F> other = fast_two_sum(-log_w.hi, rest - log_w.lo);
  return -rounded(quarter_piece<kNdtriExpPieces<Element<F>>>(other.hi, other.lo));
}

// Above them, z^2 / 2 = w - c. With u = 1 / w, the asymptotic series of log_ndtr gives
// c = log(4 pi w) / 2 - u (c - 1) / 2 - u^2 (c^2 / 4 - c / 2 + 5 / 8), and two rounds solve that.
template <class F>
LASTBIT_FN F ndtri_exp_lower(F w) {
  const F u = 1 / min(w, 0x1p60F);
  const F head = fma(rounded(log_pair(w)), 0.5, kNdtriExpLog<Element<F>>);
  const auto round = [=](F c) {
    return fnma(u, fma(u, fma(c, fms(c, 0.25, 0.5), 0.625), fms(c, 0.5, 0.5)), head);
  };
  const Pair<F> square = fast_two_sum(w * 0.5, round(round(head)) * -0.5);  // z^2 / 4
  const F root = sqrt(square.hi);
  return -fma(root, 2, (fnma(root, root, square.hi) + square.lo) / root);
}

// The z with log_ndtr(z) = x. Errors are in ULP of max(|result|, 1).
// Worst error: float32 0.651 ULP at -0x1.c747fap-47 (swept);
// float64 0.608 ULP at -0x1.40d9dfc2f9bbcp+1 (sampled).
template <class F>
LASTBIT_FN F ndtri_exp(F x) {
  const auto ends = [](F w) {
    const F y = select(w < 1, ndtri_exp_upper(w), ndtri_exp_lower(w));
    const F edge = select(w == 0, infinity<F>(), select(w > 0, -w, not_a_number<F>()));
    return select((w > 0) & (w <= Format<F>::kMax), y, edge);
  };
  const F y = rounded(quarter_piece<kNdtriExpPieces<Element<F>>>(-x));
  return patch(outside_range(-x, F(0x1p-16F), F(0x1p16F)), y, ends, -x);
}

}  // namespace lastbit::math
