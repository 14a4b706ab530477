// The associative operations that reductions and scans are made of.
//
// A row is combined in a tree that its length alone fixes: neighbours in pairs, (0, 1), (2, 3) and
// so on, with an odd last one passed through, and then the results likewise. Every aligned run of
// 2^k terms is a subtree, so a back end may cut the work at any power of two. Element i of a scan
// is that tree over the first i + 1 terms (Sklansky's scan).
//
// Combining with the identity changes no bit, so it can stand for terms past the end.
#pragma once

#include "lastbit/math/exact.h"

namespace lastbit::math::combine {

// The greatest value of T, or the least.
template <class T, bool kIsGreatest>
LASTBIT_FN T extreme() {
  using Word = lanes::UnsignedOf<T>;
  constexpr auto kTop = static_cast<Word>(Word{1} << (8 * sizeof(T) - 1));
  if constexpr (lanes::kIsFloat<T>) {
    return lanes::ieee::bit_cast<T>(
        Word(lanes::Format<T>::kInfinityBits | (kIsGreatest ? 0 : kTop)));
  } else {
    constexpr Word kLeast = T(-1) < T(0) ? kTop : 0;
    return static_cast<T>(kIsGreatest ? static_cast<Word>(~kLeast) : kLeast);
  }
}

template <class T>
LASTBIT_FN T quiet_nan() {
  return lanes::ieee::bit_cast<T>(lanes::UnsignedOf<T>(lanes::Format<T>::kNanBits));
}

// `kRounds`: the order of the terms matters.
// clang-format off
struct Add {
  static constexpr bool kRounds = true;
  template <class T> LASTBIT_FN static T identity() { return -T{0}; }
  template <class F> LASTBIT_FN static F apply(F x, F y) { return x + y; }
};
struct Mul {
  static constexpr bool kRounds = true;
  template <class T> LASTBIT_FN static T identity() { return T{1}; }
  template <class F> LASTBIT_FN static F apply(F x, F y) { return x * y; }
};
struct Minimum {
  static constexpr bool kRounds = false;
  template <class T> LASTBIT_FN static T identity() { return extreme<T, true>(); }
  template <class F> LASTBIT_FN static F apply(F x, F y) { return minimum(x, y); }
};
struct Maximum {
  static constexpr bool kRounds = false;
  template <class T> LASTBIT_FN static T identity() { return extreme<T, false>(); }
  template <class F> LASTBIT_FN static F apply(F x, F y) { return maximum(x, y); }
};
struct Fmin {
  static constexpr bool kRounds = false;
  template <class T> LASTBIT_FN static T identity() { return quiet_nan<T>(); }
  template <class F> LASTBIT_FN static F apply(F x, F y) { return fmin(x, y); }
};
struct Fmax {
  static constexpr bool kRounds = false;
  template <class T> LASTBIT_FN static T identity() { return quiet_nan<T>(); }
  template <class F> LASTBIT_FN static F apply(F x, F y) { return fmax(x, y); }
};
// clang-format on

}  // namespace lastbit::math::combine
