// The Bessel functions of real order at the edges of their domains. kSign is 1 for I and -1 for K.
// A derivative of order kOrder is taken `times` by v, and otherwise by x.
#pragma once

#include "lastbit/math/exp_scaled.h"

namespace lastbit::math {

// The `form` of a function. Stored programs hold these numbers.
inline constexpr float kBesselPlain = 0;
inline constexpr float kBesselScaled = 1;
inline constexpr float kBesselLog = 2;

// A derivative y of I, mended for tiny x at the orders 0 and 1. There the leading power of x drops
// out, and what is left underflows when it is multiplied by a power of x.
template <int kOrder, class F>
LASTBIT_FN F bessel_i_next_to_zero(F y, F v, F x, F form, F times) {
  const F c = select(form == kBesselScaled, F(1), F(0));
  const F over = select(v == 0, F(0), v / x);
  const F zeroth = kOrder == 1 ? over + fms(x, 0.5, c) : (c + 0.5) - select(v == 0, F(0), over / x);
  const F first = kOrder == 1 ? F(0.5) : fms(x, 0.375, c);
  const Mask<F> tiny = (times == 0) & (x < 0x1p-200);
  y = select(tiny & (v == 1) & (form != kBesselLog), first, y);
  return select(tiny & (abs(v) < 0x1p-100), zeroth, y);
}

// The limit at x = 0, from y at the least x. The function goes like x^(sign v), and each derivative
// by v adds a factor log x.
template <int kSign, int kOrder, class F>
LASTBIT_FN F bessel_at_zero(F y, F v, F form, F times) {
  const Mask<F> is_log = form == kBesselLog;
  const F by_x = kOrder - times;
  const F power = select(is_log, F(0), kSign * v) - by_x;
  const Mask<F> has_log = select(is_log, times, min(times, 1)) == 1;
  const F pole = select(y == 0, y, y * infinity<F>());
  if constexpr (kOrder == 0) {
    if (kSign < 0) return infinity<F>();
    const F plain = select(v < 0, pole, select(v == 0, F(1), F(0)));
    const F of_log = select(v == 0, F(0), -v * infinity<F>());
    return select(is_nan(y), y, select(is_log, of_log, plain));
  } else {
    const Mask<F> is_pole = (power < 0) | has_log | ((v == 0) & (F(kSign) < 0) & !is_log);
    return select(power > 0, copysign(F(0), y), select(is_pole, pole, y));
  }
}

// At infinite arguments: SciPy's values, which are few, and the limits of the logarithms.
template <int kSign, int kOrder, class F>
LASTBIT_FN F bessel_at_infinity(F v, F x, F form) {
  const Mask<F> by_order = (v > Format<F>::kMax) & (x <= Format<F>::kMax);
  const Mask<F> by_argument = (x > Format<F>::kMax) & (v <= Format<F>::kMax);
  const Mask<F> vanishes = kSign > 0 ? by_order : by_argument;
  F y = select(vanishes & (form == kBesselPlain), F(0), not_a_number<F>());
  if constexpr (kOrder == 0) {
    const F limit = select(vanishes, -infinity<F>(), infinity<F>());
    y = select((form == kBesselLog) & (by_order | by_argument), limit, y);
    if (kSign < 0) y = select(by_order & (x == 0), infinity<F>(), y);
  }
  return y;
}

// For any arguments, given the result y at the nearest finite v and |x| > 0, whose derivatives are
// by |v|. K is even in v. For whole v, so is I, and it has v's parity in x.
template <int kSign, int kOrder, class F>
LASTBIT_FN F bessel_with_edges(F y, F v, F x, F form, F times) {
  const F order = abs(v);
  const F size = abs(x);
  if (!any(sign_bit(v) | (x < 0x1p-200) | !(order + size < Format<F>::kMax))) return y;

  const Mask<F> whole = (order == floor(order)) & (times == 0);
  const F leading = kSign < 0 ? order : select(whole, order, v);
  y = select(x == 0, bessel_at_zero<kSign, kOrder>(y, leading, form, times), y);
  if constexpr (kSign > 0 && kOrder > 0)
    y = bessel_i_next_to_zero<kOrder>(y, leading, size, form, times);
  const Mask<F> finite = (order <= Format<F>::kMax) & (size <= Format<F>::kMax);
  y = select(finite, y, bessel_at_infinity<kSign, kOrder>(order, size, form));
  y = select((times == 1) & (v < 0), -y, y);
  if constexpr (kSign < 0) {
    return select(x < 0, not_a_number<F>(), y);
  } else {
    const Mask<F> outside =
        ((x < 0) & ((!whole) | (form == kBesselLog))) | ((v < -0x1p52) & (times > 0));
    const Mask<F> odd = is_odd(order) ^ (F(kOrder) == 1);
    return select(outside, not_a_number<F>(), select(odd & (x < 0), -y, y));
  }
}

}  // namespace lastbit::math
