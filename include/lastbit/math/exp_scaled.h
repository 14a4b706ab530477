// For functions of the form factor e^exponent, such as n! / x^n, whose parts overflow long before
// the result does. They compute on float64 lanes, and T is the type that the result will have.
#pragma once

#include "lastbit/math/exp.h"
#include "lastbit/math/log_core.h"
#include "lastbit/math/power.h"

namespace lastbit::math {

// fn(args...) on float64 lanes, rounded to the arguments' type. It is a real call, so a function
// object with a name is compiled once for both precisions and all callers.
template <class Fn, class F, class... Rest>
LASTBIT_FN F as_doubles(Fn fn, F x, Rest... rest) {
  if constexpr (kSingle<F>) {
    return in_double(fn, x, rest...);
  } else {
    return outlined(fn, x, rest...);
  }
}

// The same for fn(T(), args...), which does less work where T is float.
template <class Fn, class F, class... Rest>
LASTBIT_FN F on_doubles(Fn /*fn*/, F x, Rest... rest) {
  return as_doubles([](auto... wide) { return Fn{}(Element<F>{}, wide...); }, x, rest...);
}

template <class F>
LASTBIT_FN Mask<F> is_odd(F whole) {
  return floor(whole * 0.5) != whole * 0.5;
}

// log(x 2^octaves) for finite x > 0, exact enough to be multiplied into an exponent for T.
template <class T, class F>
LASTBIT_FN Pair<F> exponent_log(F x, F octaves = F(0)) {
  constexpr bool kFull = lanes::kSame<T, double>;
  Octave<F> k = octave_of_subnormal(x, kFull ? kPowLow<double> : kLogSeriesLow<double>);
  k.steps = k.steps + octaves;
  if constexpr (kFull) {
    return pow_log(k, x);
  } else {
    return normalised(log_reduced<kLogSeries<double>>(k, k.reduce(x) - 1));
  }
}

// The same for a normalised Pair.
template <class T, class F>
LASTBIT_FN Pair<F> exponent_log(Pair<F> x, F octaves = F(0)) {
  const Pair<F> log_x = exponent_log<T>(x.hi, octaves);
  const Pair<F> sum = two_sum(log_x.hi, x.lo / x.hi);
  return {sum.hi, sum.lo + log_x.lo};
}

// factor e^exponent, for any exponent but NaN. An infinite factor counts as 2^1024. For float32,
// the factor is 0 or between 2^-800 and 2^800.
template <class T, class F>
LASTBIT_FN F exp_scaled(Pair<F> exponent, F factor) {
  const Mask<F> beyond = abs(exponent.hi) > 4096;
  const Pair<F> held = {exp_clamp(exponent.hi, 4096), select(beyond, F(0), exponent.lo)};
  if constexpr (lanes::kSame<T, float>) {
    return exp_normal(exp_clamp(rounded(held), kExpNormal<F>)) * factor;
  } else {
    F size = abs(factor);
    const Octave<F> k = octave_of_subnormal(size, 1);
    const Pair<F> sum = held + Pair<F>{kExpLn2<T>, kExpLn2Rest<T>} * k.steps;
    const F y = exp_times(two_sum(sum.hi, sum.lo), Pair<F>{k.reduce(size), 0});
    return select(abs(factor) > 0, copysign(y, factor), factor);
  }
}

}  // namespace lastbit::math
