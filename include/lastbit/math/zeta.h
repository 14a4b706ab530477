// Hurwitz's zeta(s, q), the sum of (q + k)^-s over k >= 0, and
// polygamma(n, x) = (-1)^(n + 1) n! zeta(n + 1, x).
//
// N terms are summed, and the rest is Euler and Maclaurin's series at a = q + N:
//
//   a^(1 - s) (1 / (s - 1) + 1 / 2a + the sum of B_2j / (2j)! s (s + 1) ... (s + 2j - 2) / a^2j)
//
// Where that series is poor, s is large beside a, and the rest is then too small to count. So one N
// serves all arguments. Terms are taken relative to the first, as e^(-s log1p(k / q)): the error of
// an exponent y costs y e^-y of the sum, so only q^-s itself needs more than the working precision.
#pragma once

#include "lastbit/math/dual.h"
#include "lastbit/math/exp_scaled.h"
#include "lastbit/math/gamma.h"
#include "lastbit/math/tables/zeta.h"

namespace lastbit::math {

// N, for a result of type T.
template <class T>
inline constexpr int kZetaTerms = lanes::kSame<T, float> ? 3 : 7;

// B_2 / 2! + (t + h)(t + 2h) (B_4 / 4! + (t + 3h)(t + 4h) (...)), for t = s / a and h = 1 / a.
template <class T, int kTerm = 0, class S, class F>
LASTBIT_FN S zeta_bernoulli(S t, F h) {
  constexpr int kCount = lanes::kSame<T, float> ? 6 : 12;
  constexpr double kOwn = kAt<kZetaBernoulli<double>, kTerm>;
  const F own = kOwn;
  if constexpr (kTerm + 1 == kCount) {
    return S(own);
  } else {
    const S odd = sloped<S>(fma(h, 2 * kTerm + 1, primal(t)), slope_of(t));
    return mul_add(odd * (odd + h), zeta_bernoulli<T, kTerm + 1>(t, h), own);
  }
}

// The rest of the sum over a^(1 - s), for m = s - 1 and h = 1 / a.
template <class T, class S, class F>
LASTBIT_FN S zeta_rest(S m, F h) {
  const S t = sloped<S>(min(fma(primal(m), h, h), 32), h);
  return mul_add(mul_add(t, zeta_bernoulli<T>(t, h), F(0.5)), h, 1 / m);
}

// zeta(s, q) q^s / max(q, 1), which is moderate, with derivatives by s = m + 1. For finite q > 0.
template <class T, int kOrder, class F>
LASTBIT_FN Sloped<F, kOrder> zeta_sum(F m, F q) {
  using S = Sloped<F, kOrder>;
  const F step = 1 / max(q, 0x1p-200);
  const auto term = [step](F power, F k) {
    const F log_ratio = rounded(log1p_pair(k * step));
    const F exponent = max(-power * log_ratio, -200);
    F y = exp_normal(exponent);
    // In a derivative by both arguments, a huge s would magnify what the limit leaves.
    if constexpr (kOrder > 0) y = select(exponent == -200, F(0), y);
    return sloped<S>(y, -log_ratio * y, log_ratio * log_ratio * y);
  };
  S sum = S(0);
  for (int k = kZetaTerms<T> - 1; k > 0; --k) sum = sum + term(m + 1, k);
  const S rest = term(m, kZetaTerms<T>) * zeta_rest<T>(sloped<S>(m, 1), 1 / (q + kZetaTerms<T>));
  return mul_add(sum + F(1), 1 / max(q, 1), rest * min(q, 1));
}

// From here on, any power of a float other than 1 is 0 or infinite.
inline constexpr double kZetaHugeOrder = 0x1p70;

// Derivative j by q of zeta(s, q), and of that, derivative kOrder by s.
template <class T, int kOrder, class F>
struct ZetaDerivative {
  using S = Sloped<F, kOrder>;

  LASTBIT_FN ZetaDerivative(F s, F j) : m(two_sum(min(s, kZetaHugeOrder), j - 1)) {
    F k = 0;
    for (Mask<F> active = k < j; any(active); active = k < j) {
      rising = select(active, -(rising * sloped<S>(s + k, 1)), rising);
      k = k + 1;
    }
  }

  // From zeta_sum, or a combination of such sums.
  LASTBIT_FN F scaled(F q, S sum) const {
    const Pair<F> log_q = exponent_log<T>(q);
    const Pair<F> power = m + Pair<F>{select(q < 1, F(1), F(0)), 0};
    const S factor = sloped<S>(1, -log_q.hi, log_q.hi * log_q.hi) * (rising * sum);
    return exp_scaled<T>(-(log_q * power), slope_of<kOrder>(factor));
  }

  Pair<F> m;        // s + j - 1
  S rising = S(1);  // (-1)^j s (s + 1) ... (s + j - 1)
};

// n! zeta(n + 1, x), with n! / x^n as (n / e x)^n times a factor near sqrt(2 pi n).
template <class T, class F>
struct PolygammaSize {
  LASTBIT_FN explicit PolygammaSize(F n) : m{n, 0} {
    const F over_n = 1 / n;
    const auto row = lookup<kPolygammaFactors<double>>(bits(min(n, 15) + 0x1p52));
    factor = select(n < 16, row[0], sqrt(n) * polynomial<kPolygammaStirling<double>>(over_n));
  }

  LASTBIT_FN F scaled(F x, F sum) const {
    constexpr double kHigh = kAt<kPolygammaInverseE<double>, 0>;
    constexpr double kLow = kAt<kPolygammaInverseE<double>, 1>;
    // Outside these limits the result is 0 or infinite.
    const F held = min(max(x, m.hi * 0x1p-400), m.hi * 0x1p600);
    const Pair<F> ratio = normalised(normalised(Pair<F>{kHigh, kLow} * m.hi) / Pair<F>{held, 0});
    return exp_scaled<T>(exponent_log<T>(ratio) * m.hi, factor * sum / min(held, 1));
  }

  Pair<F> m;
  F factor;
};

// For whole s and q <= 0: the sum over all poles, less those right of 0. With r = q - round(q),
//
//   zeta(s, q) = sign(r)^s (zeta(s, |r|) + (-1)^s zeta(s, 1 - |r|)) - (-1)^s zeta(s, 1 - q).
//
// For odd s the bracket vanishes at |r| = 1/2. For s = 3, which is the slope of trigamma, a
// polynomial keeps its relative accuracy there. A pole gives +inf times the scale's sign.
template <class F, class Scale>
LASTBIT_FN F zeta_reflected(const Scale& scale, Mask<F> odd, F q) {
  const auto sum = [m = scale.m.hi](F at) {
    return outlined([](F p, F a) { return zeta_sum<double, 0>(p, a); }, m, at);
  };
  const F r = q - round(q);
  const F near = abs(r);
  const F t = 0.5 - near;
  const F log_ratio = rounded(log1p_pair(min((t + t) / near, 0x1p200)));
  const F far = exp_normal(max(-(scale.m.hi + 1) * log_ratio, -200)) * sum(1 - near);
  F poles = sum(near) + select(odd, -far, far);
  const F cubes = near * near * near * t * polynomial<kZetaCubes<double>>(t * t);
  poles = select((scale.m.hi == 2) & (t < 0.125), cubes, poles);
  const auto scaled = [&scale](F at, F total) {
    return outlined([&scale](F a, F b) { return scale.scaled(a, b); }, at, total);
  };
  const F all = scaled(near, select(odd, mul_sign(poles, r), poles));
  const F right = scaled(1 - q, sum(1 - q));
  const F y = select(abs(all) > Format<F>::kMax, all, all + select(odd, right, -right));
  return select(abs(r) > 0, y, copysign(infinity<F>(), right));
}

// Derivative j by q and kOrder by s, for s > 1 and q > 0.
template <class T, int kOrder, class F>
LASTBIT_FN F zeta_of_positive(F s, F q, F j) {
  // The first term is then constant, and would hide the others from the error's bound.
  if (kOrder > 0) q = select((q == 1) & (j == 0), F(2), q);
  const ZetaDerivative<T, kOrder, F> derivative(s, j);
  const F finite = min(q, Format<F>::kMax);
  const F y = derivative.scaled(finite, zeta_sum<T, kOrder>(derivative.m.hi, finite));
  return select((q > finite) & !is_nan(y), copysign(F(0), y), y);
}

// Derivative j by q, where s <= 1 or q <= 0.
struct ZetaElsewhere {
  template <class F>
  LASTBIT_FN F operator()(F s, F q, F j) const {
    const ZetaDerivative<double, 0, F> derivative(s, j);
    const F y = zeta_reflected(derivative, is_odd(s) ^ is_odd(j), min(q, 0));
    const Mask<F> defined = (s > 1) & (q <= 0) & ((s == floor(s)) | (q == floor(q)));
    return select((s == 1) & (j == 0), infinity<F>(), select(defined, y, not_a_number<F>()));
  }
};

template <class T, class F>
LASTBIT_FN F zeta_anywhere(F s, F q, F j) {
  return patch(!((s > 1) & (q > 0)), zeta_of_positive<T, 0>(s, q, j), ZetaElsewhere(), s, q, j);
}

// Derivative j of zeta by q: (-1)^j s (s + 1) ... (s + j - 1) zeta(s + j, q).
template <class F>
LASTBIT_FN F zeta_by_q(F s, F q, F j) {
  return on_doubles([](auto type, auto... a) { return zeta_anywhere<decltype(type)>(a...); }, s, q,
                    j);
}

// Worst error: float32 0.546 ULP at 0x1.f43faep+4, 0x1.b9a61ep+2 (sampled);
// float64 4.429 ULP at 0x1.cp+2, -0x1.61a41a37459ap+2 (sampled).
template <class F>
LASTBIT_FN F zeta(F s, F q) {
  return zeta_by_q(s, q, F(0));
}

template <int kOrder>
struct ZetaByOrder {
  template <class F>
  LASTBIT_FN F operator()(F s, F q, F j) const {
    return select((s > 1) & (q > 0), zeta_of_positive<double, kOrder>(s, q, j), not_a_number<F>());
  }
};

// The derivative of zeta_by_q by s.
template <class F>
LASTBIT_FN F zeta_by_s(F s, F q, F j) {
  return as_doubles(ZetaByOrder<1>(), s, q, j);
}

// The second derivative of zeta_by_q by s.
template <class F>
LASTBIT_FN F zeta_by_s_twice(F s, F q, F j) {
  return as_doubles(ZetaByOrder<2>(), s, q, j);
}

// For n of 2, 3 or 4, whose powers are a few products, and x between 2^-100 and 2^100.
template <class T, class F>
LASTBIT_FN F polygamma_by_products(F n, F x) {
  const auto power = [n](F a) { return select(n == 2, a, a * a) * select(n == 4, a * a, a); };
  const F a = x + kZetaTerms<T>;
  F sum = zeta_rest<T>(n, moderate_quotient(F(1), a)) / power(a);
  for (int k = kZetaTerms<T> - 1; k >= 0; --k) sum = sum + 1 / (power(x + k) * (x + k));
  return sum * select(n == 2, F(-2), select(n == 3, F(6), F(-24)));
}

struct PolygammaReflected {
  template <class F>
  LASTBIT_FN F operator()(F n, F x) const {
    return zeta_reflected(PolygammaSize<double, F>(n), !is_odd(n), min(x, 0));
  }
};

// For any n but 0 and 1.
template <class T, class F>
LASTBIT_FN F polygamma_anywhere(F n, F x) {
  // Past 2^400, whether the result is 0 or infinite depends on the ratio of n and x alone.
  const F shrink = select(n > 0x1p400, F(0x1p-300), F(1)) * select(n > 0x1p700, F(0x1p-330), F(1));
  const F order = min(n, Format<F>::kMax) * shrink;
  const F finite = min(x, Format<F>::kMax) * shrink;
  const F size = PolygammaSize<T, F>(order).scaled(finite, zeta_sum<T, 0>(order, finite));
  const F y =
      patch(x <= 0, select(x > Format<F>::kMax, F(0), size), PolygammaReflected(), order, x);
  const Mask<F> defined = (n > 0) & (n <= Format<F>::kMax) & (n == floor(n)) & !is_nan(x);
  return select(defined, select(is_odd(n), y, -y), not_a_number<F>());
}

// Derivative n of digamma.
// Worst error: float32 0.724 ULP at 0x1p+0, 0x1.083a6ap-3 (sampled);
// float64 4.608 ULP at 0x1.8p+1, -0x1.ee080e77caec9p+2 (sampled).
template <class F>
LASTBIT_FN F polygamma(F n, F x) {
  const auto higher = [](auto result, auto m, auto a) {
    using T = decltype(result);
    using D = decltype(a);
    const Mask<D> usual = ((m == 2) | (m == 3) | (m == 4)) & (a > 0x1p-100) & (a < 0x1p100);
    return patch(
        !(usual | (m == 0) | (m == 1)), any(usual) ? polygamma_by_products<T>(m, a) : a,
        [](D b, D c) { return polygamma_anywhere<T>(b, c); }, m, a);
  };
  const auto first = [](F a) { return select(a == -infinity<F>(), -a, trigamma(a)); };
  const F y = all((n == 0) | (n == 1)) ? x : on_doubles(higher, n, x);
  return patch(n == 1, patch(n == 0, y, [](F a) { return digamma(a); }, x), first, x);
}

}  // namespace lastbit::math
