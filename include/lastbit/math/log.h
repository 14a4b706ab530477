// log, log2, log10 and log1p.
#pragma once

#include "lastbit/math/log_core.h"
#include "lastbit/math/stages.h"
#include "lastbit/math/tables/log.h"
#include "lastbit/math/underflow.h"

namespace lastbit::math {

// Any logarithm of x, given its value y where x is positive and finite.
template <class F>
LASTBIT_FN F log_limits(F x, F y) {
  const F outside = select(x == 0, -infinity<F>(), not_a_number<F>());
  return select(x > 0, select(x == infinity<F>(), x, y), outside);
}

// Base::of(k, m) is the logarithm of 2^k m, for m in [Base::kLow, 2 Base::kLow). This is y, but the
// logarithm of x where that is not a positive normal number.
template <class Base, class F>
LASTBIT_FN F with_log_edges(F x, F y) {
  const auto rare = [](F a) {
    F normal = a;
    const Octave<F> k = octave_of_subnormal(normal, Base::kLow);
    return log_limits(a, Base::of(k, k.reduce(normal)));
  };
  return patch(outside_positive_normal(x), y, rare, x);
}

template <class Base, class F>
LASTBIT_FN F logarithm(F x) {
  const Octave<F> k = octave_of(x, Base::kLow);
  return with_log_edges<Base>(x, Base::of(k, k.reduce(x)));
}

template <class F>
struct NaturalLog {
  static constexpr Element<F> kLow = by_precision<F>(2.0F / 3, kLogSeriesLow<double>);

  LASTBIT_FN static F of(const Octave<F>& k, F m) {
    const F f = m - 1;
    if constexpr (kSingle<F>) {
      constexpr float kLogTwo = kLogTwoHigh<float> * Octave<F>::kStep;
      const F f2 = f * f;
      return fma(k.steps, kLogTwo,
                 fma(f2, fma(polynomial<kLogTail<float>, 1>(f, f2), f, -0.5F), f));
    } else {
      return rounded(log_reduced<kLogSeries<double>>(k, f));
    }
  }
};

// A logarithm to another base, without a division. The top bits of m pick a short c near 1 / m, so
// r = c m - 1 is exact, and the result is (k log 2 - log c) + r P(r). In float32 the first term is
// 0, or the second lies a binade under the result; float64 has too few rows for that, and sums its
// leading terms exactly. kSeries has log 2 and P(0) in two words each, and then the rest of P.
template <class F, const auto& kRows, const auto& kSeries>
struct TabulatedLog {
  static constexpr Element<F> kLow = kLogRowsLow<Element<F>>;

  template <class X>
  LASTBIT_FN static X anywhere(X argument) {
    const auto piece = [](F x, auto row) {
      const Octave<F> k = octave_of(x, kLow);
      return of(k, k.reduce(x), row);
    };
    return on_table_row<kRows>(
        argument, [](F x) { return index(x); }, piece,
        [](F x, F y) { return with_log_edges<TabulatedLog>(x, y); });
  }

  LASTBIT_FN static Bits<F> index(F x) {
    return (bits(x) - bits(F(kLow))) >> (Format<F>::kFraction - (kSingle<F> ? 5 : 4));
  }

  LASTBIT_FN static F of(const Octave<F>& k, F m) { return of(k, m, lookup<kRows>(index(m))); }

  template <class Row>
  LASTBIT_FN static F of(const Octave<F>& k, F m, const Row& row) {
    const F r = fms(m, row[0], 1);
    const F whole = fma(k.steps, kAt<kSeries, 0> * Octave<F>::kStep, row[1]);
    F rest = row[2];
    if constexpr (kAt<kSeries, 1> != 0) {
      rest = fma(k.steps, kAt<kSeries, 1> * Octave<F>::kStep, rest);
    }
    if constexpr (kSingle<F>) {
      return whole + fma(r, kAt<kSeries, 2>, fma(r, polynomial<kSeries, 3>(r), rest));
    } else {
      const Pair<F> line = fast_two_fma(r, F(kAt<kSeries, 2>), whole);
      return line.hi + (fma(r, polynomial<kSeries, 3>(r, r * r), rest) + line.lo);
    }
  }
};

// k log 2 + log(1 + f). float32 needs no division: log(1 + f) = f + f^2 P(f), with |f| <= 1/3.
// Worst error: float32 0.936 ULP at 0x1.564eacp+1 (swept);
// float64 0.540 ULP at 0x1.69036a22be67dp+0 (sampled).
template <class F>
LASTBIT_FN F log(F x) {
  return logarithm<NaturalLog<F>>(x);
}

// log x / log 2.
// Worst error: float32 0.776 ULP at 0x1.05964p+0 (swept);
// float64 0.530 ULP at 0x1.0565f51f70367p+0 (sampled).
template <class X>
LASTBIT_FN X log2(X argument) {
  using T = Element<X>;
  return TabulatedLog<Lanes<X>, kLog2Rows<T>, kLog2Series<T>>::anywhere(argument);
}

// log x / log 10.
// Worst error: float32 0.771 ULP at 0x1.0d0fc4p+0 (swept);
// float64 0.530 ULP at 0x1.037d4534f6b33p+0 (sampled).
template <class X>
LASTBIT_FN X log10(X argument) {
  using T = Element<X>;
  return TabulatedLog<Lanes<X>, kLog10Rows<T>, kLog10Series<T>>::anywhere(argument);
}

// k log 2 + log(1 + f), with f = 2^-k x + (2^-k - 1).
// Worst error: float32 0.594 ULP at 0x1.d3ac88p-2 (swept);
// float64 0.72 ULP at 0x1.fffffffffffffp-2 (sampled).
template <class F>
LASTBIT_FN F log1p(F x) {
  // This changes only an x whose logarithm is not used, and keeps its square normal.
  const F nudged = x + by_precision<F>(0x1p-54F, 0x1p-155);
  const F y = select(abs(x) < kLinearLimit<F>, x, rounded(log1p_pair(nudged)));
  const auto rare = [](F a) { return log_limits(a + 1, rounded(log_pair(a))); };
  return patch(!((x > -1) & (x < kLogPairLimit<F>)), y, rare, x);
}

}  // namespace lastbit::math
