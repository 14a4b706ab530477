// Small helpers on any lane type F. The lane operations themselves are found through their
// arguments, so the math includes neither scalar.h nor vector.h.
#pragma once

#include "lastbit/lanes/format.h"
#include "lastbit/lanes/table.h"

namespace lastbit::math {

using lanes::Constants;
using lanes::Table;

template <class F>
using Element = typename F::Element;
template <class F>
using Mask = typename F::Mask;
template <class F>
using Format = lanes::Format<Element<F>>;
template <class F>
using Bits = typename F::template With<lanes::UnsignedOf<Element<F>>>;
template <class F>
using Signed = typename F::template With<lanes::SignedOf<Element<F>>>;
template <class F>
inline constexpr bool kSingle = lanes::kSame<Element<F>, float>;

// The constant for F's precision.
template <class F>
LASTBIT_FN constexpr Element<F> by_precision(float single, double twice) {
  return kSingle<F> ? single : static_cast<Element<F>>(twice);
}

template <class F>
LASTBIT_FN Bits<F> bits(F x) {
  return as<Element<Bits<F>>>(x);
}

template <class F, class Integer>
LASTBIT_FN F from_bits(Integer word) {
  return as<Element<F>>(word);
}

template <class F>
LASTBIT_FN F infinity() {
  return from_bits<F>(Bits<F>(Format<F>::kInfinityBits));
}

template <class F>
LASTBIT_FN F not_a_number() {
  return from_bits<F>(Bits<F>(Format<F>::kNanBits));
}

// x with its sign flipped where `sign` is negative.
template <class F>
LASTBIT_FN F mul_sign(F x, F sign) {
  return from_bits<F>(bits(x) ^ (bits(sign) & Format<F>::kSignBit));
}

// x held to [low, high]; NaN stays.
template <class F>
LASTBIT_FN F clamped(F x, Element<F> low, Element<F> high) {
  return max(F(low), min(F(high), x));
}

// a / b, where b and the quotient are well inside the normal range and |a| is over 2^-100, or b is
// 2. Elsewhere the result depends on the device, and must not be used. Lanes may overload it.
template <class F>
LASTBIT_FN F moderate_quotient(F a, F b) {
  return a / b;
}

// About c / x, by subtracting bits, for positive x and a normal quotient. With c = 1 it is exact at
// powers of two and up to 12.5% high between them; c = 0.95 gives 1 / x within 5.1%.
template <class F>
LASTBIT_FN F rough_quotient(Element<F> c, F x) {
  return from_bits<F>((bits(F(c)) + Format<F>::kOneBits) - bits(x));
}

// Whether x is NaN or outside [low, high), for 0 <= low < high, by one integer comparison.
template <class F>
LASTBIT_FN Mask<F> outside_range(F x, F low, F high) {
  using Word = Element<Signed<F>>;
  const Bits<F> shift = Bits<F>(Format<F>::kSignBit) - bits(low);
  return as<Word>(bits(x) + shift) > as<Word>(bits(high) + shift - 1);
}

// y, but fn(args...) in the lanes of `rare`. fn runs out of line, only when some lane needs it,
// and then on all lanes, so it must be safe on any input.
template <class F, class Fn, class... Args>
LASTBIT_FN F patch(Mask<F> rare, F y, Fn fn, Args... args) {
  if (__builtin_expect(any(rare), 0)) y = select(rare, outlined(fn, args...), y);
  return y;
}

// common(x), or anywhere(x) out of line if some lane is `rare`. The two must give the same bits in
// the other lanes. Unlike `patch`, this keeps rare inputs out of the common path's arithmetic.
template <class F, class Common, class Anywhere>
LASTBIT_FN F unless_rare(Mask<F> rare, Common common, Anywhere anywhere, F x) {
  if (__builtin_expect(any(rare), 0)) return outlined(anywhere, x);
  return common(x);
}

}  // namespace lastbit::math
