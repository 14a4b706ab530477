// Polynomials, logarithms and exponentials on the number types of wide.h.
#pragma once

#include "lastbit/math/exp_core.h"
#include "lastbit/math/log_core.h"
#include "lastbit/math/polynomial.h"
#include "lastbit/math/tables/tails.h"
#include "lastbit/math/wide.h"

namespace lastbit::math {

// The full or the short polynomial, by W's precision.
template <class W, const auto& kFull, const auto& kShort, class R>
LASTBIT_FN R wide_series(const R& x) {
  if constexpr (!kIsWide<W>) {
    return polynomial<kShort>(x);
  } else {
    return polynomial_of<kFull>(x);
  }
}

template <class W, const auto& kWords, int kFirst = 0>
LASTBIT_FN W wide_constant() {
  constexpr double kHigh = kAt<kWords, kFirst>;
  constexpr double kLow = kAt<kWords, kFirst + 1>;
  return from_words<W>(Primal<W>(kHigh), kLow);
}

template <class W>
LASTBIT_FN W wide_log_two() {
  constexpr double kHigh = kExpLn2<double>;
  constexpr double kLow = kExpLn2Rest<double>;
  return from_words<W>(Primal<W>(kHigh), kLow);
}

// The power of two that brings a positive, normal x into [2, 4).
template <class F>
LASTBIT_FN F normalising_power(F x) {
  constexpr auto kField = Format<F>::kInfinityBits;
  return from_bits<F>(Bits<F>(kField) - (bits(x) & kField));
}

// floor(log2 x), for a positive, normal x.
template <class F>
LASTBIT_FN F binary_exponent(F x) {
  return from_bits<F>((bits(x) >> 52) | bits(F(0x1p52))) - (0x1p52 + 1023);
}

// log = k log 2 + 2 s + rest.
template <class V>
struct LogRatio {
  V log;
  V s;
  V rest;
  Primal<V> k;
};

// Of top 2^octaves / bottom = 2^k (1 + s) / (1 - s), with a relative error of 2^-66 (short: 2^-43).
// top is positive, and bottom normal. Where k is 0 only their given difference counts, so a ratio
// next to 1 loses nothing.
template <class V, class F>
LASTBIT_FN LogRatio<V> log_ratio_parts(V top, const V& bottom, const V& difference, F octaves) {
  const Mask<F> is_low = primal(top) < 0x1p-500;  // both ends of the range move inwards
  top = scaled(top, select(is_low, F(0x1p200), F(0x1p-4)));
  octaves = octaves + select(is_low, F(-200), F(4));
  const F down = normalising_power(primal(bottom));
  const V b = scaled(bottom, down);
  // The bits of positive floats are in order, so this borrows where top's fraction is the less.
  const Octave<F> up(bits(primal(top)) - bits(primal(b) * 0.7071));
  const V t = scaled(top, up.reduce(1));
  const F k = Octave<F>(up.field + bits(down) - bits(F(1))).steps + octaves;

  const V s = select(k == 0, scaled(difference, down), ordered_sum(t, -b)) / (t + b);
  const V z = s * s;
  const F higher =
      narrow(z) * wide_series<V, kAtanhRest<double>, kAtanhRestShort<double>>(narrow(z));
  const V fifth = ordered_sum(wide_constant<V, kAtanhLeading<double>, 2>(), V(higher));
  const V rest = s * z * ordered_sum(wide_constant<V, kAtanhLeading<double>>(), z * fifth);
  return {ordered_sum(wide_log_two<V>() * k, ordered_sum(scaled(s, F(2)), rest)), s, rest, k};
}

// The same on any W. Only `log` has slopes.
template <class W>
struct SlopedLogRatio {
  W log;
  LogRatio<decltype(without_slopes(W()))> parts;
};

template <class W, class F>
LASTBIT_FN SlopedLogRatio<W> sloped_log_ratio(const W& top, const W& bottom, const W& difference,
                                              F octaves) {
  if constexpr (kDualOrder<W> == 0) {
    const LogRatio<W> parts = log_ratio_parts(top, bottom, difference, octaves);
    return {parts.log, parts};
  } else {
    const auto parts = out_of_line([](const auto&... args) { return log_ratio_parts(args...); },
                                   without_slopes(top), without_slopes(bottom),
                                   without_slopes(difference), octaves);
    const auto slopes = select(parts.k == 0, log_slopes(narrow(difference) / bottom.hi + 1),
                               log_slopes(top.hi) - log_slopes(bottom.hi));
    return {with_slopes<W>(parts.log, slopes), parts};
  }
}

template <class W>
LASTBIT_FN W log_ratio(const W& top, const W& bottom, const W& difference, Primal<W> octaves = 0) {
  return sloped_log_ratio(top, bottom, difference, octaves).log;
}

// For a positive x.
template <class W>
LASTBIT_FN W wide_log(const W& x) {
  return log_ratio(x, W(1), x - 1);
}

// The same as a call, for steps that are seldom hot.
template <class W>
LASTBIT_FN W shared_log(const W& x) {
  return out_of_line([](const W& v) { return wide_log(v); }, x);
}

// log(a / b) for positive a and b, within 2^-57. It costs half of `log_ratio`.
template <class F>
LASTBIT_FN Wide<F> log_quotient(F a, F b) {
  const Octave<F> above = octave_of_subnormal(a);
  const Octave<F> below = octave_of_subnormal(b);
  const Pair<F> log = log_pair(Pair<F>{above.reduce(a), 0} / Pair<F>{below.reduce(b), 0});
  return ordered_sum(wide_log_two<Wide<F>>() * (above.steps - below.steps),
                     Wide<F>(log.hi, log.lo));
}

// factor e^x, for values without slopes. The short form is for results that become float32.
template <class V>
LASTBIT_FN Primal<V> times_exp(const V& factor, const V& x) {
  using F = Primal<V>;
  if constexpr (kIsWide<V>) {
    constexpr double kLimit = 1400;
    const Mask<F> beyond = abs(x.hi) > kLimit;
    const auto [power, fraction] = exp_parts(
        Pair<F>{select(beyond, copysign(kLimit, x.hi), x.hi), select(beyond, F(0), x.lo)});
    const auto [first, second] = exp_halves(power);
    const F y = rounded(normalised(fraction) * pair_of(factor)) * first * second;
    return select(x.hi < -kLimit, copysign(0, factor.hi), y);
  } else {
    const auto [k, power, r] = exp_reduce(max(-400, x));
    return polynomial<kExpShort<double>>(r) * factor * power;
  }
}

template <class W>
LASTBIT_FN Narrow<W> narrow_exp(const W& x) {
  using V = decltype(without_slopes(x));
  const Primal<W> e = times_exp(V(1), without_slopes(x));
  return composed(leading(x), e, e, e);
}

// e^u = fraction 2^octaves, for u <= 710. octaves is 0 unless e^u is under 2^-780.
template <class F>
struct LiftedExp {
  Wide<F> fraction;
  F octaves;
};

template <class F>
LASTBIT_FN LiftedExp<F> lifted_exp(const Wide<F>& u) {
  const auto normal = [](Pair<F> a) { return renormalised(Wide<F>(a.hi, a.lo)); };
  if (all(abs(u.hi) < 540)) {
    const auto [power, fraction] = exp_parts(normalised(pair_of(u)));
    return {scaled(normal(fraction), power), 0};
  }
  const F octaves = min(floor(fma(u.hi, 1.4427, 790)), 0);
  const Wide<F> rest = renormalised(u - wide_log_two<Wide<F>>() * octaves);
  const auto [power, fraction] = exp_parts(pair_of(rest));
  const auto [first, second] = exp_halves(power);
  return {scaled(scaled(normal(fraction), first), second), octaves};
}

}  // namespace lastbit::math
