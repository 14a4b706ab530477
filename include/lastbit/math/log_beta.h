// The logarithms of the beta function and of the rising factorial. float32 computes in float64.
#pragma once

#include "lastbit/math/log_beta_core.h"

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

// lgamma(x + n) - lgamma(x).
// Worst error: float32 0.500 ULP at 0x1.fffffcp-127, 0x1p-149 (sampled);
// float64 0.504 ULP at 0x1.80f0ee905eefp-25, 0x1.672b5c593548dp+3 (sampled).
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
  return converted<Element<X>>(each_element(value, converted<double>(xs), converted<double>(ns)));
}

// The first or second derivative of log_poch by x.
template <int kOrder>
struct LogPochSlope {
  template <class F>
  LASTBIT_FN F operator()(F x, F n) const {
    const F large = infinity<F>();
    const F held = select(n < 0, x, min(x, 0x1p1023));
    if constexpr (kOrder == 1) {
      const F y = log_poch_inside<Wide<Dual<F>>>(Dual<F>(held, 1), n).hi.slope;
      return with_log_poch_edges(y, x, n, large, -large, F(0), large);
    } else {
      using R = Dual<Dual<F>>;
      const F y = log_poch_inside<Wide<R>>(R({held, 1}, {1, 0}), n).hi.slope.slope;
      return with_log_poch_edges(y, x, n, -large, large, F(0), not_a_number<F>());
    }
  }
};

// digamma(x + n) - digamma(x).
template <class X>
LASTBIT_FN X digamma_difference(const X& x, const X& n) {
  return converted<Element<X>>(
      each_element(LogPochSlope<1>(), converted<double>(x), converted<double>(n)));
}

// trigamma(x + n) - trigamma(x).
template <class X>
LASTBIT_FN X trigamma_difference(const X& x, const X& n) {
  return converted<Element<X>>(
      each_element(LogPochSlope<2>(), converted<double>(x), converted<double>(n)));
}

}  // namespace lastbit::math
