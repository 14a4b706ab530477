// Smooth functions as four polynomials a binade, and as a series in 1/x beyond them. Both give a
// Pair that is good to about 0.15 ULP for a function that varies like 1/x or less. Its low word is
// NOT normalised. tools/fit/quarters.py writes the tables.
//
// A table of eight binades has 32 rows, which AVX-512 reads by permutes.
#pragma once

#include "lastbit/math/basics.h"
#include "lastbit/math/pair.h"
#include "lastbit/math/polynomial.h"

namespace lastbit::math {

// The piece that holds x + kShift, at x + x_lo. Outside the table the value is meaningless.
template <const auto& kPieces, int kShift = 0, class F>
LASTBIT_FN Pair<F> quarter_piece(F x, F x_lo = F(-0.0)) {
  constexpr int kDropped = Format<F>::kFraction - 2;
  constexpr auto kHalf = Element<Bits<F>>{1} << (kDropped - 1);
  const Bits<F> word = bits(kShift == 0 ? x : x + kShift);
  const auto row = lookup<kPieces>(word >> kDropped);
  const F centre = from_bits<F>((word & ~(2 * kHalf - 1)) | kHalf) - kShift;
  const F t = (x - centre) + x_lo;
  F slope;
  if constexpr (kSingle<F>) {
    slope = row_polynomial<2, 7>(row, t);
  } else {
    const F t2 = t * t;
    const auto [even, odd] = row_polynomials<4, 13>(row, t2);
    const F t4 = t2 * t2;
    const F higher = fma(row[14] * t2, t4 * t4, fma(odd, t, even));
    slope = fma(fma(higher, t, row[3]), t, row[2]);
  }
  return {row[0], fma(slope, t, row[1])};
}

// The series in 1/x, over a normalised divisor.
template <const auto& kFar, class F>
LASTBIT_FN Pair<F> far_series(F x, Pair<F> divisor) {
  const F u = 1 / min(x, 0x1p64F);  // spares x86 its slow underflows
  return Pair<F>{kAt<kFar, 0>, fma(u, polynomial<kFar, 2>(u), kAt<kFar, 1>)} / divisor;
}

}  // namespace lastbit::math
