// The number types of the distribution functions. Each algorithm is written once, on a type W:
//
//   F               float64 lanes, with short series: about 2^-33, for float32 results
//   Wide<F>         pairs of float64, and full series: for float64 results
//   Wide<Dual<..>>  the same with first or second derivatives, which have no low word
//
// Steps that need no low word use Narrow<W>. As with Pairs, results are not renormalised.
#pragma once

#include "lastbit/math/dual.h"
#include "lastbit/math/pair.h"

namespace lastbit::math {

template <class R>
struct Wide {
  Wide() = default;
  LASTBIT_FN Wide(R high, Primal<R> low) : hi(high), lo(low) {}
  template <class C>
    requires(PlainNumber<C> || lanes::kSame<C, R>)
  LASTBIT_FN explicit Wide(C number) : hi(number), lo(0) {}

  R hi;
  Primal<R> lo;
};

template <class R>
struct NumberTraits<Wide<R>> : NumberTraits<R> {
  static constexpr bool kIsPlain = false;
};

template <class W>
inline constexpr bool kIsWide = !PlainNumber<W>;

// The type for results of X's precision.
template <class T, class F>
struct WorkingFor {
  using Type = Wide<F>;
};
template <class F>
struct WorkingFor<float, F> {
  using Type = F;
};
template <class X>
using WorkingType = typename WorkingFor<Element<X>, typename X::template With<double>>::Type;

// clang-format off
template <PlainNumber F> LASTBIT_FN F narrow(F a) { return a; }
template <PlainNumber F> LASTBIT_FN F leading(F a) { return a; }
template <PlainNumber F> LASTBIT_FN F renormalised(F a) { return a; }
template <PlainNumber F> LASTBIT_FN Pair<F> pair_of(F a) { return {a, 0}; }
template <class R> LASTBIT_FN R narrow(const Wide<R>& a) { return a.hi + a.lo; }
template <class R> LASTBIT_FN R leading(const Wide<R>& a) { return a.hi; }
template <class R> LASTBIT_FN Primal<R> primal(const Wide<R>& a) { return primal(a.hi); }
template <class R> LASTBIT_FN Pair<Primal<R>> pair_of(const Wide<R>& a) { return {primal(a.hi), a.lo}; }
// clang-format on

template <class W>
using Narrow = decltype(leading(W()));

template <class R>
LASTBIT_FN Wide<R> renormalised(const Wide<R>& a) {
  return {a.hi + a.lo, fast_two_sum(primal(a), a.lo).lo};
}

// hi + lo as a W.
template <class W, class R, class Low>
LASTBIT_FN W from_words(const R& hi, const Low& lo) {
  if constexpr (kIsWide<W>) {
    return {Narrow<W>(hi), lo};
  } else {
    return hi;
  }
}

// A Wide as a W, which may have no low word.
template <class W, class R>
LASTBIT_FN W from_wide(const Wide<R>& a) {
  if constexpr (kIsWide<W>) {
    return renormalised(a);
  } else {
    return narrow(a);
  }
}

// What mixes with a Wide<R>: an R, lanes or a literal.
template <class C, class R>
concept NarrowFor = PlainNumber<C> || lanes::kSame<C, R>;

template <class R, class C>
LASTBIT_FN Primal<R> primal_for(const C& c) {
  return primal(c);
}

template <class R, NarrowFor<R> C>
LASTBIT_FN Wide<R> operator+(const Wide<R>& a, const C& b) {
  return {a.hi + b, two_sum(primal(a), primal_for<R>(b)).lo + a.lo};
}

template <class R>
LASTBIT_FN Wide<R> operator+(const Wide<R>& a, const Wide<R>& b) {
  return {a.hi + b.hi, two_sum(primal(a), primal(b)).lo + (a.lo + b.lo)};
}

template <class R, NarrowFor<R> C>
LASTBIT_FN Wide<R> operator*(const Wide<R>& a, const C& b) {
  const Primal<R> factor = primal_for<R>(b);
  return {a.hi * b, fma(a.lo, factor, two_product(primal(a), factor).lo)};
}

template <class R>
LASTBIT_FN Wide<R> operator*(const Wide<R>& a, const Wide<R>& b) {
  return {a.hi * b.hi, (pair_of(a) * pair_of(b)).lo};
}

// b is nearly normalised, and 1 / b is finite.
template <class R>
LASTBIT_FN Wide<R> operator/(const Wide<R>& a, const Wide<R>& b) {
  const auto [hi, lo] = pair_of(a) / pair_of(b);
  if constexpr (PlainNumber<R>) {
    return {hi, lo};
  } else {
    const R quotient = a.hi / b.hi;
    return {quotient, lo + (hi - primal(quotient))};
  }
}

// clang-format off
template <class R> LASTBIT_FN Wide<R> operator-(const Wide<R>& a) { return {-a.hi, -a.lo}; }
template <class R, class B> LASTBIT_FN Wide<R> operator-(const Wide<R>& a, const B& b) { return a + -b; }
// clang-format on

template <class M, class R>
LASTBIT_FN Wide<R> select(M take, const Wide<R>& a, const Wide<R>& b) {
  return {select(take, a.hi, b.hi), select(take, a.lo, b.lo)};
}

// a + b, where a is 0, or its exponent is at least b's, or their sum is exact.
template <class W>
LASTBIT_FN W ordered_sum(const W& a, const W& b) {
  if constexpr (kIsWide<W>) {
    return {a.hi + b.hi, fast_two_sum(primal(a), primal(b)).lo + (a.lo + b.lo)};
  } else {
    return a + b;
  }
}

// a times a power of two.
template <class W, class F>
LASTBIT_FN W scaled(const W& a, F power) {
  return from_words<W>(leading(a) * power, pair_of(a).lo * power);
}

// a's value, with the slopes of another number.
template <class W, class V, class R>
LASTBIT_FN W with_slopes(const V& a, const R& slopes) {
  if constexpr (PlainNumber<R>) {
    return a;
  } else {
    return {with_value(primal(a), slopes), a.lo};
  }
}

// a without its slopes.
template <class W>
LASTBIT_FN auto without_slopes(const W& a) {
  if constexpr (kIsWide<W>) {
    return Wide<Primal<W>>(primal(a), a.lo);
  } else {
    return a;
  }
}

}  // namespace lastbit::math
