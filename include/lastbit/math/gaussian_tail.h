// The integral of a Gaussian's tail, on one path from its middle to where it underflows. Results
// are divided by kTailScale, so that no step meets a subnormal number.
//
// float32's range fits one grid. float64's would take thousands of rows, so there the tail is the
// exponential of -rate a^2 plus a polynomial, whose sixteen pieces AVX-512 reads with permutes.
#pragma once

#include "lastbit/math/polynomial.h"
#include "lastbit/math/stages.h"
#include "lastbit/math/tables/gaussian_tail.h"
#include "lastbit/math/underflow.h"

namespace lastbit::math {

template <class F>
inline constexpr Element<F> kTailScale = by_precision<F>(0x1p-64F, 0x1p-128);

// float32: ndtr z = ndtr c + step ndtr' c, of which the second term is at most a sixth. This stage
// carries the row of the nearest c, and the step. z = scale x is from kNdtrLowest to kNdtrHighest,
// and offset(c) gives d = z - c. The step is the integral of e^(-t (c + t / 2)) from 0 to d, and
// that is d times nearly a function of v = d (c + d / 3) alone.
template <class F, class Offset>
LASTBIT_FN auto ndtr_step(F x, float scale, Offset offset) {
  using T = Element<F>;
  constexpr T kSpacing = kNdtrSpacing<T>;
  // Sums with this are whole numbers, and their low bits count the rows.
  constexpr T kShift = Format<F>::kMinNormalBits - kNdtrLowest<T> / kSpacing;
  const F shifted = fma(x, scale / kSpacing, kShift);
  const F c = fms(shifted, kSpacing, kShift * kSpacing);
  const F d = offset(c);
  const F v = floored_product(d, fma(d, T{1} / 3, c));
  return carry(lookup<kNdtrGrid<T>>(bits(shifted)), fma(d, v * polynomial<kNdtrStep<T>>(v), d));
}

// For any x.
template <class F>
LASTBIT_FN auto ndtr_step(F x) {
  const F held = clamped(x, kNdtrLowest<Element<F>>, kNdtrHighest<Element<F>>);
  return ndtr_step(held, 1, [held](F c) { return held - c; });
}

// The next stage, which carries ndtr z / kTailScale as a sum of two terms.
struct NdtrTerms {
  template <class F, class Row>
  LASTBIT_FN auto operator()(F /*x*/, const Row& row, F step) const {
    return carry(row[0], fma(step, row[2], row[1]));
  }
};

// float64: finish(x, value, excess), where the tail beyond a = |x| is value (1 + excess)
// kTailScale, within 0.4 ULP, and |excess| < 0.04. kTail is {rate, the a where the tail has
// vanished, 1 / s}.
//
// The tail is e^(G(a) - rate a^2). G's singularities are about a + s away, so its pieces grow
// in proportion. With d = a - c and a whole number n,
//
//   G(c) + d G'(c) + d^2 Q(d) - rate a^2 = n log(2) / 16 + r.
//
// Each c lies where G(c) is short, which makes G(c) - n log(2) / 16 exact. An fma then takes the
// square from that, and leaves a small number.
template <const auto& kTail, const auto& kPieces, class X, class Finish>
LASTBIT_FN X on_gaussian_tail(X argument, Finish finish) {
  using F = Lanes<X>;
  using T = Element<F>;
  const auto place = [](F x) {
    const F a = clamped(abs(x), kNegligible<F>, kAt<kTail, 1>);
    const F reach = fma(a, kAt<kTail, 2>, 1);
    return carry(a, lookup<kPieces>(bits(reach * reach) >> 51));
  };
  const auto reduce = [](F /*x*/, F a, auto row) {
    constexpr T kShift = 0x1.8p52;
    const F rated = kAt<kTail, 0> == 1 ? a : a * kAt<kTail, 0>;
    const F d = a - row[0];
    const F d2 = d * d;
    const F level = row[1];
    const F slope = row[2];
    const F shifted = fma(fma(d, slope, fnma(rated, a, level)), kTailStepsPerUnit<T>, kShift);
    const F n = shifted - kShift;
    const F line = fma(d, slope, fnma(rated, a, fnma(n, kAt<kTailStep<T>, 0>, level)));
    const auto [even, odd] = row_polynomials<4, lanes::TypeOf<kPieces>::kColumns - 1>(row, d2);
    const F bend = fma(even, d, fma(odd, d2, row[3]));
    const F r = fma(d2, bend, fnma(n, kAt<kTailStep<T>, 1>, line));
    return carry(r, bits(shifted) << 48, lookup<kTailPowers<T>>(bits(shifted)));
  };
  const auto raise = [](F /*x*/, F r, Bits<F> exponent, auto power) {
    const F value = from_bits<F>(bits(power[0]) + exponent);
    return carry(value, fma(r, polynomial<kTailExp<T>, 1>(r), power[1]));
  };
  return in_stages(argument, place, reduce, raise, finish);
}

}  // namespace lastbit::math
