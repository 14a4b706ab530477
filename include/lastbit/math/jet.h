// A value with its first kOrder derivatives by one variable, for kOrder up to 2. A formula that is
// written on Jets gives its derivatives too, and with kOrder = 0 costs no more than on lanes.
#pragma once

#include "lastbit/math/basics.h"
#include "lastbit/math/polynomial.h"

namespace lastbit::math {

template <class F, int kOrder>
struct Jet {
  LASTBIT_FN static Jet constant(F x) { return {x, 0, 0}; }
  LASTBIT_FN static Jet variable(F x) { return {x, 1, 0}; }

  LASTBIT_FN static Jet of(F value, F first, F second) {
    return {value, kOrder > 0 ? first : F(0), kOrder > 1 ? second : F(0)};
  }

  // f of this Jet, from f and its two derivatives at `value`.
  LASTBIT_FN Jet through(F f, F slope, F curvature) const {
    Jet y = constant(f);
    if constexpr (kOrder > 0) y.first = slope * first;
    if constexpr (kOrder > 1) y.second = fma(slope, second, curvature * first * first);
    return y;
  }

  LASTBIT_FN F highest() const { return kOrder == 0 ? value : kOrder == 1 ? first : second; }

  // A linear function of Jets is that function of each of their parts.
  template <class Fn, class... J>
  LASTBIT_FN static Jet linear(Fn fn, Jet y, const J&... more) {
    y.value = fn(y.value, more.value...);
    if constexpr (kOrder > 0) y.first = fn(y.first, more.first...);
    if constexpr (kOrder > 1) y.second = fn(y.second, more.second...);
    return y;
  }

  // clang-format off
  LASTBIT_FN friend Jet operator+(Jet a, F b) { return {a.value + b, a.first, a.second}; }
  LASTBIT_FN friend Jet operator-(Jet a) { return linear([](F p) { return -p; }, a); }
  LASTBIT_FN friend Jet operator+(Jet a, Jet b) { return linear([](F p, F q) { return p + q; }, a, b); }
  LASTBIT_FN friend Jet operator-(Jet a, Jet b) { return linear([](F p, F q) { return p - q; }, a, b); }
  LASTBIT_FN friend Jet operator*(Jet a, F b) { return linear([b](F p) { return p * b; }, a); }
  LASTBIT_FN friend Jet fma(Jet a, F b, Jet c) { return linear([b](F p, F q) { return fma(p, b, q); }, a, c); }
  LASTBIT_FN friend Jet select(Mask<F> take, Jet a, Jet b) { return linear([take](F p, F q) { return select(take, p, q); }, a, b); }
  // clang-format on

  // y, plus what the derivatives of a add to those of a b.
  LASTBIT_FN static Jet with_product_rule(Jet y, Jet a, Jet b) {
    if constexpr (kOrder > 0) y.first = fma(a.first, b.value, y.first);
    if constexpr (kOrder > 1) {
      y.second = fma(a.first + a.first, b.first, fma(a.second, b.value, y.second));
    }
    return y;
  }
  LASTBIT_FN friend Jet operator*(Jet a, Jet b) { return with_product_rule(b * a.value, a, b); }
  LASTBIT_FN friend Jet fma(Jet a, Jet b, Jet c) {
    return with_product_rule(fma(b, a.value, c), a, b);
  }
  LASTBIT_FN friend Jet fma(Jet a, Jet b, F c) { return fma(a, b, constant(c)); }

  LASTBIT_FN friend Jet inverse_of(Jet a) {
    Jet y = constant(1 / a.value);
    if constexpr (kOrder > 0) {
      const F rate = a.first * y.value;
      y.first = -rate * y.value;
      if constexpr (kOrder > 1) y.second = fms(rate + rate, rate, a.second * y.value) * y.value;
    }
    return y;
  }

  LASTBIT_FN friend Jet divided(F a, Jet b) {
    const Jet y = inverse_of(b) * a;
    return {a / b.value, y.first, y.second};
  }

  F value;
  F first;
  F second;
};

// Horner's rule from coefficient kLast down to kFirst, with half of the second derivative.
template <const auto& kList, int kFirst, int kLast, int kOrder, class F>
LASTBIT_FN void horner_steps(Jet<F, kOrder>& p, const F& x) {
  if constexpr (kFirst <= kLast) {
    constexpr Element<F> kCoefficient = kAt<kList, kLast>;
    if constexpr (kOrder > 1) p.second = fma(p.second, x, p.first);
    if constexpr (kOrder > 0) p.first = fma(p.first, x, p.value);
    p.value = fma(p.value, x, kCoefficient);
    horner_steps<kList, kFirst, kLast - 1>(p, x);
  }
}

// The polynomial of the coefficients from kFirst to kLast, with its derivatives by x.
template <const auto& kList, int kFirst, int kLast, int kOrder, class F>
LASTBIT_FN Jet<F, kOrder> polynomial_jet(F x) {
  constexpr Element<F> kHighest = kAt<kList, kLast>;
  auto p = Jet<F, kOrder>::constant(kHighest);
  horner_steps<kList, kFirst, kLast - 1>(p, x);
  return Jet<F, kOrder>::of(p.value, p.first, p.second + p.second);
}

// A whole list's polynomial of a Jet.
template <const auto& kList, int kOrder, class F>
LASTBIT_FN Jet<F, kOrder> polynomial(Jet<F, kOrder> x) {
  const auto p = polynomial_jet<kList, 0, lanes::TypeOf<kList>::kSize - 1, kOrder>(x.value);
  return x.through(p.value, p.first, p.second);
}

}  // namespace lastbit::math
