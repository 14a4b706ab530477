// Dual numbers: a value with its derivative in one direction, so that an algorithm written once
// also gives its slopes. Dual<Dual<F>> has two directions, and their mixed second derivative.
#pragma once

#include "lastbit/math/batches.h"
#include "lastbit/math/polynomial.h"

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

// A member of type T that a struct needs only where R has slopes.
struct Nothing {};
template <bool kIsSloped, class T>
struct SlopedMember {
  using Type = T;
};
template <class T>
struct SlopedMember<false, T> {
  using Type = Nothing;
};
template <class R, class T = Primal<R>>
using IfSloped = typename SlopedMember<(kDualOrder<R> > 0), T>::Type;

// The value alone.
template <PlainNumber F>
LASTBIT_FN F primal(F x) {
  return x;
}
template <class S>
LASTBIT_FN Primal<S> primal(const Dual<S>& x) {
  return primal(x.value);
}

// A function of one variable with its first kOrder derivatives: both directions are that variable.
template <class F, int kOrder>
struct DualOfOrder {
  using Type = Dual<typename DualOfOrder<F, kOrder - 1>::Type>;
};
template <class F>
struct DualOfOrder<F, 0> {
  using Type = F;
};
template <class F, int kOrder>
using Sloped = typename DualOfOrder<F, kOrder>::Type;

template <class R>
LASTBIT_FN R sloped(Primal<R> value, Primal<R> first, Primal<R> second = 0) {
  if constexpr (PlainNumber<R>) {
    return value;
  } else {
    using S = decltype(R::value);
    return {sloped<S>(value, first), sloped<S>(first, second)};
  }
}

// Its derivative of order kOrder, or 0 if R has none.
template <int kOrder = 1, class R>
LASTBIT_FN Primal<R> slope_of(const R& x) {
  if constexpr (kOrder == 0) {
    return primal(x);
  } else if constexpr (PlainNumber<R>) {
    return 0;
  } else {
    return slope_of<kOrder - 1>(x.slope);
  }
}

// a b + c, in one rounding for each part.
template <class A, class B, class C>
LASTBIT_FN auto mul_add(const A& a, const B& b, const C& c) {
  if constexpr (PlainNumber<A> && PlainNumber<B> && PlainNumber<C>) {
    return fma(a, b, c);
  } else if constexpr (PlainNumber<A> && PlainNumber<B>) {
    return C(mul_add(a, b, c.value), c.slope);
  } else if constexpr (PlainNumber<A>) {
    return mul_add(b, a, c);
  } else if constexpr (PlainNumber<B> && PlainNumber<C>) {
    return A(mul_add(a.value, b, c), a.slope * b);
  } else if constexpr (PlainNumber<B>) {
    return A(mul_add(a.value, b, c.value), mul_add(a.slope, b, c.slope));
  } else if constexpr (kDualOrder<A> > 1) {
    return a * b + c;
  } else if constexpr (PlainNumber<C>) {
    return A(fma(a.value, b.value, c), fma(a.slope, b.value, a.value * b.slope));
  } else {
    return A(fma(a.value, b.value, c.value), fma(a.slope, b.value, fma(a.value, b.slope, c.slope)));
  }
}

// Products and quotients of the second order are calls: inlined, they take minutes to compile.
template <class S>
LASTBIT_FN Dual<S> operator*(const Dual<S>& left, const Dual<S>& right) {
  const auto product = [](const Dual<S>& a, const Dual<S>& b) {
    return Dual<S>(a.value * b.value, mul_add(a.value, b.slope, a.slope * b.value));
  };
  return out_of_line_if<!PlainNumber<S>>(product, left, right);
}

template <class S>
LASTBIT_FN Dual<S> operator/(const Dual<S>& left, const Dual<S>& right) {
  const auto quotient = [](const Dual<S>& a, const Dual<S>& b) {
    const S q = a.value / b.value;
    return Dual<S>(q, mul_add(-q, b.slope, a.slope) / b.value);
  };
  return out_of_line_if<!PlainNumber<S>>(quotient, left, right);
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

// A polynomial's value, its derivative, and half its second derivative.
template <class F>
struct TaylorTerms {
  F value;
  F first;
  F half_second;

  // Of c + x p(x).
  LASTBIT_FN TaylorTerms horner(F x, F c) const {
    return {fma(value, x, c), fma(first, x, value), fma(half_second, x, first)};
  }

  template <class R>
  LASTBIT_FN R at(const R& x) const {
    return composed(x, value, first, half_second + half_second);
  }
};

// Of the polynomial of the coefficients from kFirst to kLast.
template <const auto& kList, int kFirst = 0, int kLast = lanes::TypeOf<kList>::kSize - 1, class F>
LASTBIT_FN TaylorTerms<F> taylor_terms(F x) {
  constexpr double kLowest = kAt<kList, kFirst>;
  if constexpr (kFirst == kLast) {
    return {kLowest, 0, 0};
  } else {
    return taylor_terms<kList, kFirst + 1, kLast>(x).horner(x, kLowest);
  }
}

template <const auto& kList, class R>
LASTBIT_FN R polynomial_of(const R& x) {
  return taylor_terms<kList>(primal(x)).at(x);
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

// The number of this value whose logarithm has the slopes of `log`.
template <class R>
LASTBIT_FN R with_log_slopes(Primal<R> value, const R& log) {
  return composed(log, value, value, value);
}

// This value with the slopes of x.
template <class R>
LASTBIT_FN R with_value(Primal<R> value, const R& x) {
  if constexpr (PlainNumber<R>) {
    return value;
  } else {
    return {with_value(value, x.value), x.slope};
  }
}

template <class S>
LASTBIT_FN Dual<S> sqrt(const Dual<S>& x) {
  const S root = sqrt(x.value);
  return {root, x.slope / (root + root)};
}

}  // namespace lastbit::math
