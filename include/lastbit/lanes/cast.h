// Casts between the dtypes of arrays, one value at a time.
#pragma once

#include "lastbit/lanes/format.h"
#include "lastbit/lanes/half.h"
#include "lastbit/lanes/scalar.h"

namespace lastbit::lanes {
inline namespace LASTBIT_TARGET {

// How an element of an array is held in memory and in a lane. Any nonzero byte is true.
template <class T>
struct Held {
  using Stored = T;
  using Lane = Scalar<T>;
  LASTBIT_FN static Lane load(T stored) { return stored; }
};
template <>
struct Held<bool> {
  using Stored = u8;
  using Lane = Flag;
  LASTBIT_FN static Lane load(u8 stored) { return {stored != 0}; }
};

// An integer without its low kBits, and with the next bit set if any of them was.
template <int kBits, class I>
LASTBIT_FN I with_sticky_bit(I x) {
  constexpr auto kLow = static_cast<typename I::Element>((u64{1} << kBits) - 1);
  return (x | ((x & kLow) + kLow)) & ~kLow;
}

// A float32 that rounds to 16 bits as x would: where bits are dropped, at least 13 stay and the
// last is odd, so no tie is made. 13 bits are exact in float32 down to 2^-137, which rounds to 0.
template <class F>
LASTBIT_FN auto round_to_odd(F x) {
  using T = typename F::Element;
  if constexpr (kSame<T, float>) {
    return x;
  } else if constexpr (kSame<T, double>) {
    return convert<float>(as<double>(with_sticky_bit<40>(as<u64>(x))));
  } else {
    constexpr int kDigits = sizeof(T) == 8 ? 53 : 24;
    const F high = x >> kDigits;  // 0 or -1 if a float holds x
    const F held = select(high == high >> 1, x, with_sticky_bit<8 * sizeof(T) - kDigits>(x));
    if constexpr (sizeof(T) == 8) {
      return round_to_odd(convert<double>(held));
    } else {
      return convert<float>(held);
    }
  }
}

// Truncates and saturates; NaN becomes 0.
template <class I, class T>
LASTBIT_FN Scalar<I> saturate(Scalar<T> x) {
  constexpr bool kSigned = kSame<I, SignedOf<I>>;
  constexpr I kMost = static_cast<I>(static_cast<UnsignedOf<I>>(-1) >> (kSigned ? 1 : 0));
  constexpr T kPast = static_cast<T>((kMost >> 1) + 1) * 2;
  constexpr T kLeast = kSigned ? -kPast : T{0};
  const Scalar<T> inside = max(select(x < kPast, x, T{0}), kLeast);
  return select(x >= kPast, Scalar<I>(kMost), convert<I>(inside));
}

// 16-bit floats come from types of 32 or 64 bits, and go to float32.
template <class To, class From>
LASTBIT_FN auto cast(Scalar<From> x) {
  if constexpr (kIsHalf<From>) {
    return widen(x);
  } else if constexpr (kIsHalf<To>) {
    return narrow<To>(round_to_odd(x));
  } else if constexpr (kSame<To, bool>) {
    return x != From{0};
  } else if constexpr (kIsFloat<From> && !kIsFloat<To>) {
    return saturate<To>(x);
  } else {
    return convert<To>(x);
  }
}

template <class To>
LASTBIT_FN Scalar<To> cast(Flag x) {
  return x.v ? To{1} : To{0};
}

}  // namespace LASTBIT_TARGET
}  // namespace lastbit::lanes
