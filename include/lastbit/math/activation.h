// elu, and the tanh form of gelu.
#pragma once

#include "lastbit/math/exp.h"
#include "lastbit/math/logistic.h"
#include "lastbit/math/tables/activation.h"
#include "lastbit/math/unbounded.h"

namespace lastbit::math {

// x for x > 0, and alpha (e^x - 1) otherwise, with the difference as a Pair.
template <class F>
LASTBIT_FN F elu(F x, F alpha) {
  constexpr Element<F> kSaturated = by_precision<F>(-24, -44);
  const ExpReduced<F> reduced = exp_reduce(clamped(x, kSaturated, 0));
  const auto [hi, lo] = exp_minus(reduced, F(1));
  const Pair<F> e = fast_two_sum(hi, lo + ((reduced.power - (reduced.power - 1)) - 1));
  const F y = fma(alpha, e.hi, clamped(alpha, -Format<F>::kMax, Format<F>::kMax) * e.lo);
  return select(x > 0, x, copysign(y, mul_sign(alpha, x)));
}

template <class F>
LASTBIT_FN F elu_slope(F x, F alpha) {
  const auto rare = [](F a, F c) { return unbounded_exp(Pair<F>{a, 0}, unbounded(c)); };
  const F y = select(x > 0, F(1), alpha * exp_normal(clamped(x, -kExpNormal<F>, 0)));
  return patch(x < -kExpNormal<F>, y, rare, x, alpha);
}

// gelu_tanh x = x sigmoid v, with v = c1 x + c3 x^3. Past this |x|, e^-|v| counts for nothing.
template <class F>
inline constexpr Element<F> kGeluTanhLimit = by_precision<F>(12, 23);

// Up to this |x|, both words of e^-|v| are normal numbers.
template <class F>
inline constexpr Element<F> kGeluTanhNormal = by_precision<F>(8.5F, 19.75);

// v as a Pair, for a = |x|. A tiny a is raised, so that no power of it underflows.
template <class F>
LASTBIT_FN Pair<F> gelu_tanh_logit(F a, Element<F> limit) {
  using T = Element<F>;
  const F held = clamped(a, by_precision<F>(0x1p-28F, 0x1p-100), limit);
  const Pair<F> linear{kAt<kGeluTanhLinear<T>, 0>, kAt<kGeluTanhLinear<T>, 1>};
  const Pair<F> cubic{kAt<kGeluTanhCubic<T>, 0>, kAt<kGeluTanhCubic<T>, 1>};
  return normalised((two_product(held, held) * cubic + linear) * held);
}

// factor e^-|v|, for any x.
template <class F>
LASTBIT_FN F gelu_tanh_tail(F x, F factor) {
  const auto [power, fraction] = exp_parts(-gelu_tanh_logit(abs(x), kGeluTanhLimit<F>));
  return scale_once(fraction * factor, power);
}

// x e / (1 + e) for x < 0 and x / (1 + e) otherwise, with e = e^-|v| as a Pair.
template <class X>
LASTBIT_FN X gelu_tanh(X argument) {
  using F = Lanes<X>;
  const auto exponential = [](F x) {
    const auto [hi, lo] = scaled(exp_parts(-gelu_tanh_logit(abs(x), kGeluTanhNormal<F>)));
    return carry(hi, lo);
  };
  const auto divide = [](F x, F hi, F lo) {
    const Pair<F> d = fast_two_sum(F(1), hi);
    const Pair<F> n{select(x < 0, hi, F(1)), select(x < 0, lo, F(0))};
    const Pair<F> share = n / fast_two_sum(d.hi, d.lo + lo);
    return carry(copysign(fma(x, share.hi, min(F(kGeluTanhNormal<F>), x) * share.lo), x));
  };
  return in_stages(argument, exponential, divide, [](F x, F y) {
    const auto tail = [](F a) { return gelu_tanh_tail(a, max(F(-kGeluTanhLimit<F>), a)); };
    return patch(x < -kGeluTanhNormal<F>, y, tail, x);
  });
}

// v' = c1 + 3 c3 x^2.
template <class F>
LASTBIT_FN F gelu_tanh_rate(F x) {
  using T = Element<F>;
  return fma(floored_product(x, x), 3 * kAt<kGeluTanhCubic<T>, 0>, kAt<kGeluTanhLinear<T>, 0>);
}

// e (1 + e + x v') / (1 + e)^2 for x < 0, and 1 minus the slope at -x otherwise.
template <class F>
LASTBIT_FN F gelu_tanh_slope(F x) {
  const F a = min(F(kGeluTanhNormal<F>), abs(x));
  const F e = rounded(scaled(exp_parts(-gelu_tanh_logit(a, kGeluTanhNormal<F>))));
  const F left = e * (fnma(a, gelu_tanh_rate(a), 1) + e) / fma(e, e + 2, 1);
  const auto tail = [](F b) {
    const F held = max(F(-kGeluTanhLimit<F>), b);
    return gelu_tanh_tail(b, fma(held, gelu_tanh_rate(held), 1));
  };
  return patch(x < -kGeluTanhNormal<F>, select(x < 0, left, 1 - left), tail, x);
}

// e (2 v' + x v'' - |x| v'^2 (1 - e) / (1 + e)) / (1 + e)^2, where 2 v' + x v'' = 4 v' - 2 c1.
template <class F>
LASTBIT_FN F gelu_tanh_curvature(F x) {
  const F a = min(F(kGeluTanhLimit<F>), abs(x));
  const F e = gelu_tanh_tail(a, F(1));
  const F rate = gelu_tanh_rate(a);
  const F rising = fma(rate, 4, -2 * kAt<kGeluTanhLinear<Element<F>>, 0>);
  const F factor = fnma(a * rate * rate, (1 - e) / (1 + e), rising);
  return gelu_tanh_tail(a, factor / fma(e, e + 2, 1));
}

}  // namespace lastbit::math
