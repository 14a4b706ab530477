// The logarithms of the beta function and of the rising factorial. float32 computes in float64.
#pragma once

#include "lastbit/math/gamma.h"
#include "lastbit/math/log_beta_core.h"
#include "lastbit/math/sinc.h"

namespace lastbit::math {

// Larger arguments would overflow their sum.
inline constexpr double kLogBetaLargest = 0x1p1022;

// An overflow leaves NaN in the low word.
template <class W>
LASTBIT_FN Primal<W> rounded_or_overflowed(const W& y) {
  return select(abs(primal(y)) <= Format<Primal<W>>::kMax, narrow(y), primal(y));
}

// log(|sin(pi x)| / pi), with 1/2 in the place of a whole number.
template <class F>
LASTBIT_FN Wide<F> log_sine(const Wide<F>& x) {
  const Wide<F> whole = Wide<F>(x.hi - round(x.hi)) + (x.lo - round(x.lo));
  const Wide<F> r = renormalised(Wide<F>(whole.hi - round(whole.hi), whole.lo));
  const Wide<F> size = select(r.hi == 0, Wide<F>(0.5), scaled(r, copysign(1, r.hi)));
  const F z = narrow(size * size);
  return shared_log(size) - z * polynomial<kLogSinc<double>>(z);
}

// log |B(a, b)| for a <= 0 and a <= b, by reflecting each negative one of a, b and s = a + b.
template <class F>
LASTBIT_FN F log_beta_reflected(F a, F b) {
  using W = Wide<F>;
  const W s = W(a) + b;
  const Mask<F> both = b < 0;
  const Mask<F> is_sum_positive = s.hi > 0;
  const W first = renormalised(select(both | is_sum_positive, W(1) - a, -s + 1));
  const W second = renormalised(select(both, W(1) - b, select(is_sum_positive, s, W(b))));
  const W inner = log_beta_of_positive(first, second);
  const W reflected = -(inner + shared_log(renormalised(select(both, -s + 1, W(b)))));
  const W y = select(both | is_sum_positive, reflected, inner) - log_sine(W(a)) +
              select(is_sum_positive, W(0), log_sine(s)) - select(both, log_sine(W(b)), W(0));

  const Mask<F> pole = (floor(a) == a) | ((b <= 0) & (floor(b) == b));
  const Mask<F> zero = (s.hi <= 0) & (floor(s.hi) == s.hi) & (floor(s.lo) == s.lo);
  const Mask<F> cancel = pole & zero & (b > 0);  // as in SciPy, the two poles leave their ratio
  const F edge = select(pole | (b == infinity<F>()), infinity<F>(), -infinity<F>());
  return select(cancel | !(pole | zero | (b == infinity<F>())), narrow(y), edge);
}

// Both precisions share one copy.
struct ReflectedLogBeta {
  template <class F>
  LASTBIT_FN F operator()(F a, F b) const {
    return out_of_line([](F p, F q) { return log_beta_reflected(p, q); }, min(a, b), max(a, b));
  }
};

template <class W, class X>
LASTBIT_FN X betaln_in(const X& as, const X& bs) {
  using F = Lanes<X>;
  const auto positive = [](F a, F b) {
    // The sum of two tiny shapes is lifted to where it is normal: B goes as their inverse.
    const Mask<F> tiny = max(a, b) < 0x1p-900;
    const F lift = select(tiny, F(0x1p200), F(1));
    const W y =
        log_beta_of_positive(W(min(a, kLogBetaLargest) * lift), W(min(b, kLogBetaLargest) * lift)) +
        wide_log_two<W>() * select(tiny, F(200), F(0));
    const F limit = select(is_nan(a + b), a + b, -infinity<F>());
    return select((a < infinity<F>()) & (b < infinity<F>()),
                  select((a == 1) & (b == 1), F(0), narrow(y)),
                  select(a == b, not_a_number<F>(), limit));
  };
  X y = each_element(positive, as, bs);
  const auto negative = each_element(
      [](F a, F b) { return ((a <= 0) | (b <= 0)) & !(is_nan(a) | is_nan(b)); }, as, bs);
  update_where(negative, y, element_wise(ReflectedLogBeta()), as, bs);
  return y;
}

// log |gamma(a) gamma(b) / gamma(a + b)|.
// Worst error: float32 0.500 ULP at -0x1.bbe18ap-8, 0x1.ap+3 (sampled);
// float64 1.001 ULP at 0x1.91ee5142c79ep-4, -0x1.f742fe4b3c6fdp+4 (sampled).
template <class X>
LASTBIT_FN X betaln(const X& a, const X& b) {
  return converted<Element<X>>(
      betaln_in<WorkingType<X>>(converted<double>(a), converted<double>(b)));
}

// For finite x > 0 and x + n > 0. A negative n rises from x + n instead.
template <class W, class F>
LASTBIT_FN W log_poch_inside(const Narrow<W>& x, F n) {
  const W base = renormalised(W(x) + min(n, 0));
  return scaled(log_rising_factorial(base, Narrow<W>(min(abs(n), kLogBetaLargest))),
                copysign(1, n));
}

// `inside`, but NaN outside the domain, and what the arguments give at its edges.
template <class F>
LASTBIT_FN F with_log_poch_edges(F inside, F x, F n, F at_zero, F at_pole, F at_large_x,
                                 F at_large_n) {
  const F y = select(x == 0, at_zero,
                     select(x + n == 0, at_pole,
                            select(n == infinity<F>(), at_large_n,
                                   select(x == infinity<F>(), at_large_x, inside))));
  return select((x >= 0) & (x + n >= 0), select(n == 0, F(0), y), not_a_number<F>());
}

// A batch of lgamma, for 2^-200 <= x <= 2^50, in two short steps. The error is under 2^-55
// (|result| + 1), and in the short form, which takes one logarithm, under 2^-35 + 2^-51 |result|.
template <class W, class X>
LASTBIT_FN auto lgammas_for_difference(const X& xs) {
  using F = Lanes<X>;
  if constexpr (kIsWide<W>) {
    const auto finish = [](F x, const Pair<F>& log_x) {
      const auto [hi, lo] = as_pair(lgamma_terms(x, log_x));
      return W(hi, lo);
    };
    return each_element(finish, xs, each_element([](F x) { return log_pair(x); }, xs));
  } else {
    const auto argument = [](F x) {
      return select(is_large_shape(x), x, x * rootless_gamma_scale(x, x));
    };
    const auto finish = [](F x, F v) {
      const F log = rounded(log_pair(v));
      const F w = 1 / x;
      const F rest = fma(w, polynomial<kStirlingRestShort<double>>(w * w), kHalfLogTwoPi<double>);
      return select(is_large_shape(x), fma(x - 0.5, log, rest - x), -1 - log);
    };
    return each_element(finish, xs, each_element(argument, xs));
  }
}

// Within 0.04 + 0.45 / x.
template <class F>
LASTBIT_FN F rough_digamma(F x) {
  const F octaves = from_bits<F>((bits(x) >> 12) | bits(F(0x1p12))) - (0x1p12 + 1023);
  return fma(octaves, kExpLn2<double>, 0.03) - rough_quotient(0.62, x);
}

// lgamma(x + n) - lgamma(x): as that difference where it loses few digits.
// Worst error: float32 0.506 ULP at 0x1.3e6e3ap+23, 0x1.4c08fp+0 (sampled);
// float64 1.025 ULP at 0x1.05e5aff14de3p+2, 0x1.66c05eb129d68p-2 (sampled).
template <class X>
LASTBIT_FN X log_poch(const X& xs, const X& ns) {
  using W = WorkingType<X>;
  using F = Primal<W>;
  const auto value = [](F x, F n) {
    const F y = rounded_or_overflowed(log_poch_inside<W>(select(n < 0, x, min(x, 0x1p1023)), n)) +
                0;  // never -0
    const F large = infinity<F>();
    return with_log_poch_edges(y, x, n, -large, large, copysign(large, n), large);
  };
  const auto difference = [](F x, F n, const W& below, const W& above) {
    const auto [sum, rest] = two_sum(x, n);
    const F y = narrow(above - below + (kIsWide<W> ? rest * rough_digamma(sum) : F(-0.0)));
    const F size = abs(primal(above)) + abs(primal(below));
    const F lost = kIsWide<W> ? fma(size, 0x1p-4, 0x1p-3) : fma(size, 0x1p-24, 0x1p-7);
    const Mask<F> serves = (lost < max(abs(y), min(abs(n), 1))) & (min(x, sum) > 0x1p-200) &
                           (max(x, sum) < 0x1p50) & (abs(y) > 0x1p-20);
    return select(serves, y, not_a_number<F>());
  };
  const auto x = converted<double>(xs);
  const auto n = converted<double>(ns);
  const auto sums = each_element([](F a, F b) { return a + b; }, x, n);
  auto y =
      each_element(difference, x, n, lgammas_for_difference<W>(x), lgammas_for_difference<W>(sums));
  update_where(each_element([](F v) { return is_nan(v); }, y), y, element_wise(value), x, n);
  return converted<Element<X>>(y);
}

// digamma(x + n) - digamma(x), or with kOrder = 2 that of trigamma, for x > 0 and n >= 0.
template <int kOrder, class F>
LASTBIT_FN F polygamma_rise(const Wide<F>& x, F n) {
  const auto rise = [](const Wide<F>& base, F step) {
    using R = Sloped<F, kOrder>;
    // A tiny x is its own unit, or terms in 1 / x^2 would overflow before they cancel.
    const F scale = select(base.hi < 0x1p-200, normalising_power(max(base.hi, 0x1p-1000)), F(1));
    const Wide<R> variable(sloped<R>(min(base.hi, 0x1p1023), 1 / scale), base.lo);
    const R log = log_rising_factorial(variable, R(min(step, kLogBetaLargest))).hi;
    return slope_of<kOrder>(log) * scale * (kOrder == 2 ? scale : F(1));
  };
  return out_of_line(rise, x, n);
}

// sin(pi x) / pi.
template <class F>
LASTBIT_FN F sine_over_pi(const Wide<F>& x) {
  const F whole = round(x.hi);
  const Wide<F> rest = Wide<F>(x.hi - whole) + fnma(round(x.lo * 0.5), 2, x.lo);
  const F more = round(rest.hi);
  const F r = (rest.hi - more) + rest.lo;
  const auto sign = [](F k) { return select(floor(k * 0.5) == k * 0.5, F(1), F(-1)); };
  return r * outlined([](F v) { return sinc(v); }, r) * sign(whole) * sign(more);
}

// The same difference where x or s = x + n is negative. With S(x) = sin(pi x) / pi,
//
//   digamma(x) = digamma(1 - x) - cos(pi x) / S(x)     trigamma(x) = 1 / S(x)^2 - trigamma(1 - x)
//
// If both are negative, the differences of those sines are products with S(n).
template <int kOrder, class F>
LASTBIT_FN F polygamma_rise_reflected(F x, F n) {
  using W = Wide<F>;
  const W s = W(x) + n;
  const W low = select(n < 0, s, W(x));
  const W high = select(n < 0, W(x), s);
  const Mask<F> both = high.hi < 0;
  const W mirror = renormalised(-low + 1);
  const W other = renormalised(select(both, -high + 1, high));
  const F gap = select(both, abs(n), narrow(mirror - other));
  const F rise = polygamma_rise<kOrder>(select(gap < 0, mirror, other), abs(gap));
  const F over_low = 1 / sine_over_pi(low);
  const F over_high = 1 / sine_over_pi(high);
  const F over_both = select(floor(n) == n, F(0), over_low * over_high);  // also at two poles
  const F product = sine_over_pi(W(abs(n))) * over_both;
  F y;
  if constexpr (kOrder == 1) {
    constexpr double kPi = 3.141592653589793;
    y = select(both, product, sine_over_pi(low + 0.5) * kPi * over_low) - copysign(rise, gap);
  } else {
    const auto slope = [](F v) { return outlined([](F u) { return trigamma(u); }, v); };
    y = select(both, fnma(product, sine_over_pi(low + high) * over_both, rise),
               fnma(over_low, over_low, slope(other.hi) + slope(mirror.hi)));
  }
  return select(n == 0, F(0), y * copysign(1, n));
}

// The first or second derivative of log_poch by x, and so of betaln.
template <int kOrder, class X>
LASTBIT_FN X polygamma_difference(const X& xs, const X& ns) {
  using F = Lanes<X>;
  const auto inside = [](F x, F n) {
    const F large = infinity<F>();
    const F y =
        polygamma_rise<kOrder>(renormalised(Wide<F>(x) + min(n, 0)), abs(n)) * copysign(1, n);
    const F at_zero = kOrder == 1 ? large : -large;
    return with_log_poch_edges(y, x, n, at_zero, -at_zero, F(0),
                               kOrder == 1 ? large : not_a_number<F>());
  };
  X y = each_element(inside, xs, ns);
  update_where(each_element([](F x, F n) { return (x < 0) | (x + n < 0); }, xs, ns), y,
               element_wise([](F x, F n) { return polygamma_rise_reflected<kOrder>(x, n); }), xs,
               ns);
  return y;
}

// digamma(x + n) - digamma(x).
template <class X>
LASTBIT_FN X digamma_difference(const X& x, const X& n) {
  return converted<Element<X>>(polygamma_difference<1>(converted<double>(x), converted<double>(n)));
}

// trigamma(x + n) - trigamma(x).
template <class X>
LASTBIT_FN X trigamma_difference(const X& x, const X& n) {
  return converted<Element<X>>(polygamma_difference<2>(converted<double>(x), converted<double>(n)));
}

}  // namespace lastbit::math
