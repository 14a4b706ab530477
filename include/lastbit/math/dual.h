// Dual numbers: a value with its derivative in one direction, so that an algorithm written once
// also gives its slopes. Dual<Dual<F>> has two directions, and their mixed second derivative.
#pragma once

#include "lastbit/math/batches.h"

namespace lastbit::math {

template <class S>
struct Dual;

// Of a number type: the lanes that it is made of, and how many directions it has.
template <class R>
struct NumberTraits {
  using Lanes = R;
  static constexpr int kOrder = 0;
  static constexpr bool kIsPlain = true;
};
template <class S>
struct NumberTraits<Dual<S>> {
  using Lanes = typename NumberTraits<S>::Lanes;
  static constexpr int kOrder = NumberTraits<S>::kOrder + 1;
  static constexpr bool kIsPlain = false;
};

template <class R>
using Primal = typename NumberTraits<R>::Lanes;
template <class R>
inline constexpr int kDualOrder = NumberTraits<R>::kOrder;

// Lanes or a literal.
template <class C>
concept PlainNumber = NumberTraits<C>::kIsPlain;

template <class S>
struct Dual {
  Dual() = default;
  LASTBIT_FN Dual(S number, S derivative) : value(number), slope(derivative) {}
  template <PlainNumber C>
  LASTBIT_FN explicit Dual(C constant) : value(constant), slope(0) {}

  S value;
  S slope;
};

// The value alone.
template <PlainNumber F>
LASTBIT_FN F primal(F x) {
  return x;
}
template <class S>
LASTBIT_FN Primal<S> primal(const Dual<S>& x) {
  return primal(x.value);
}

// a b + c, in one rounding where there are no slopes.
template <class A, class B, class C>
LASTBIT_FN auto mul_add(const A& a, const B& b, const C& c) {
  if constexpr (PlainNumber<A> && PlainNumber<B> && PlainNumber<C>) {
    return fma(a, b, c);
  } else {
    return a * b + c;
  }
}

// Products and quotients of the second order are calls: inlined, they take minutes to compile.
template <class S, class Fn>
LASTBIT_FN Dual<S> dual_operation(Fn fn, const Dual<S>& a, const Dual<S>& b) {
  if constexpr (PlainNumber<S>) {
    return fn(a, b);
  } else {
    return out_of_line(fn, a, b);
  }
}

template <class S>
LASTBIT_FN Dual<S> operator*(const Dual<S>& left, const Dual<S>& right) {
  const auto product = [](const Dual<S>& a, const Dual<S>& b) {
    return Dual<S>(a.value * b.value, mul_add(a.value, b.slope, a.slope * b.value));
  };
  return dual_operation(product, left, right);
}

template <class S>
LASTBIT_FN Dual<S> operator/(const Dual<S>& left, const Dual<S>& right) {
  const auto quotient = [](const Dual<S>& a, const Dual<S>& b) {
    const S q = a.value / b.value;
    return Dual<S>(q, mul_add(-q, b.slope, a.slope) / b.value);
  };
  return dual_operation(quotient, left, right);
}

// clang-format off
template <class S> LASTBIT_FN Dual<S> operator-(const Dual<S>& a) { return {-a.value, -a.slope}; }
template <class S> LASTBIT_FN Dual<S> operator+(const Dual<S>& a, const Dual<S>& b) { return {a.value + b.value, a.slope + b.slope}; }
template <class S> LASTBIT_FN Dual<S> operator-(const Dual<S>& a, const Dual<S>& b) { return {a.value - b.value, a.slope - b.slope}; }
template <class S, PlainNumber C> LASTBIT_FN Dual<S> operator+(const Dual<S>& a, C b) { return {a.value + b, a.slope}; }
template <class S, PlainNumber C> LASTBIT_FN Dual<S> operator-(const Dual<S>& a, C b) { return {a.value - b, a.slope}; }
template <class S, PlainNumber C> LASTBIT_FN Dual<S> operator*(const Dual<S>& a, C b) { return {a.value * b, a.slope * b}; }
template <class S, PlainNumber C> LASTBIT_FN Dual<S> operator+(C a, const Dual<S>& b) { return b + a; }
template <class S, PlainNumber C> LASTBIT_FN Dual<S> operator-(C a, const Dual<S>& b) { return -b + a; }
template <class S, PlainNumber C> LASTBIT_FN Dual<S> operator*(C a, const Dual<S>& b) { return b * a; }
template <class S, PlainNumber C> LASTBIT_FN Dual<S> operator/(C a, const Dual<S>& b) { return Dual<S>(a) / b; }
// clang-format on

template <class M, class S>
LASTBIT_FN Dual<S> select(M take, const Dual<S>& a, const Dual<S>& b) {
  return {select(take, a.value, b.value), select(take, a.slope, b.slope)};
}

// f(x), from f and its first two derivatives at x's value.
template <class R, class F>
LASTBIT_FN R composed(const R& x, F value, F first, F second) {
  if constexpr (PlainNumber<R>) {
    return value;
  } else {
    return {composed(x.value, value, first, second),
            composed(x.value, first, second, F(0)) * x.slope};
  }
}

// The number of value 0 whose differential is `rate` dx. Sums of these give a function the slopes
// of a formula, where those of its own arithmetic would cancel.
template <class R>
LASTBIT_FN R differential(const R& rate, const R& x) {
  if constexpr (PlainNumber<R>) {
    return 0;
  } else {
    return {differential(rate.value, x.value), rate.value * x.slope};
  }
}

// The number of value 0 with the slopes of log x.
template <class R>
LASTBIT_FN R log_slopes(const R& x) {
  if constexpr (PlainNumber<R>) {
    return 0;
  } else {
    return {log_slopes(x.value), x.slope / x.value};
  }
}

template <class S>
LASTBIT_FN Dual<S> sqrt(const Dual<S>& x) {
  const S root = sqrt(x.value);
  return {root, x.slope / (root + root)};
}

// The sum of the sizes of the value and all slopes.
template <class R>
LASTBIT_FN Primal<R> dual_norm(const R& x) {
  if constexpr (PlainNumber<R>) {
    return abs(x);
  } else {
    return dual_norm(x.value) + dual_norm(x.slope);
  }
}

}  // namespace lastbit::math
