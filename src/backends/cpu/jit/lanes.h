// Lanes that compute nothing, but add instructions to a Loop. So a loop's operations come from the
// same text in lastbit/math as every other kernel's.
#pragma once

#include <bit>

#include "backends/cpu/jit/loop.h"

namespace lastbit::cpu::jit {

// The one that this thread is building. A number that becomes a lane has no other way to find it.
inline Loop*& current_loop() {
  thread_local Loop* loop = nullptr;
  return loop;
}

struct Value {
  int id;
};

template <class... Values>
Value emit(Code code, u64 detail, Values... args) {
  return {current_loop()->add({code, sizeof...(args), {args.id...}, detail})};
}

struct Mask : Value {
  friend Mask operator&(Mask a, Mask b) { return {emit(Code::bit_and, 0, a, b)}; }
  friend Mask operator|(Mask a, Mask b) { return {emit(Code::bit_or, 0, a, b)}; }
  friend Mask operator^(Mask a, Mask b) { return {emit(Code::bit_xor, 0, a, b)}; }
  friend Mask operator!(Mask a) { return a ^ Mask{emit(Code::literal, ~u64{0})}; }
};

template <class T>
struct Lanes : Value {
  using Element = T;
  using Mask = jit::Mask;
  template <class U>
  using With = Lanes<U>;

  // NOLINTBEGIN(google-explicit-constructor): numbers mix with lanes, as in a formula.
  Lanes(Value value) : Value(value) {}
  Lanes(T number)
      : Value(emit(Code::literal, std::bit_cast<Word>(number) * (sizeof(T) == 4 ? kTwice : 1))) {}
  // NOLINTEND(google-explicit-constructor)

  friend Lanes operator+(Lanes a, Lanes b) {
    return emit(lanes::kIsFloat<T> ? Code::add : Code::add_words, 0, a, b);
  }
  friend Lanes operator-(Lanes a, Lanes b) { return on_floats(Code::sub, 0, a, b); }
  friend Lanes operator*(Lanes a, Lanes b) { return on_floats(Code::mul, 0, a, b); }
  friend Lanes operator/(Lanes a, Lanes b) { return on_floats(Code::div, 0, a, b); }
  friend Lanes operator-(Lanes a) { return on_floats(Code::bit_xor, 0, a, Lanes(-T{0})); }
  friend Lanes fma(Lanes a, Lanes b, Lanes c) { return on_floats(Code::fma, 0, a, b, c); }
  friend Lanes sqrt(Lanes a) { return on_floats(Code::sqrt, 0, a); }
  friend Lanes min(Lanes a, Lanes b) { return on_floats(Code::min, 0, a, b); }
  friend Lanes max(Lanes a, Lanes b) { return on_floats(Code::max, 0, a, b); }
  friend Lanes abs(Lanes a) { return a & Value{Lanes<Word>(lanes::Format<T>::kSignBit - 1).id}; }
  friend Lanes copysign(Lanes a, Lanes b) { return abs(a) | (b & -T{0}); }
  friend Lanes floor(Lanes a) { return rounded(a, Rounding::down); }
  friend Lanes ceil(Lanes a) { return rounded(a, Rounding::up); }
  friend Lanes trunc(Lanes a) { return rounded(a, Rounding::to_zero); }
  friend Lanes round(Lanes a) { return rounded(a, Rounding::nearest); }
  friend Lanes select(Mask take, Lanes a, Lanes b) { return emit(Code::select, 0, take, a, b); }

  friend Mask operator==(Lanes a, Lanes b) { return compared(a, b, Comparison::equal); }
  friend Mask operator!=(Lanes a, Lanes b) { return compared(a, b, Comparison::not_equal); }
  friend Mask operator<(Lanes a, Lanes b) { return compared(a, b, Comparison::less); }
  friend Mask operator<=(Lanes a, Lanes b) { return compared(a, b, Comparison::less_equal); }
  friend Mask operator>(Lanes a, Lanes b) { return b < a; }
  friend Mask operator>=(Lanes a, Lanes b) { return b <= a; }
  friend Mask is_nan(Lanes a) { return compared(a, a, Comparison::unordered); }
  friend Mask sign_bit(Lanes a) { return copysign(T{1}, a) < 0; }

  friend Lanes operator&(Lanes a, Lanes b) { return emit(Code::bit_and, 0, a, b); }
  friend Lanes operator|(Lanes a, Lanes b) { return emit(Code::bit_or, 0, a, b); }
  friend Lanes operator^(Lanes a, Lanes b) { return emit(Code::bit_xor, 0, a, b); }
  friend Lanes operator<<(Lanes a, int n) { return emit(Code::shift_left, n, a); }
  friend Lanes operator>>(Lanes a, int n) { return emit(Code::shift_right, n, a); }

 private:
  using Word = lanes::UnsignedOf<T>;
  static constexpr u64 kTwice = 0x100000001;

  template <class... Values>
  static Value on_floats(Code code, u64 detail, Values... args) {
    static_assert(lanes::kIsFloat<T>);
    return emit(code, detail, args...);
  }
  static Lanes rounded(Lanes a, Rounding how) { return on_floats(Code::round, u64{u8(how)}, a); }
  static Mask compared(Lanes a, Lanes b, Comparison how) {
    return {on_floats(Code::compare, u64{u8(how)}, a, b)};
  }
};

template <class U, class T>
Lanes<U> as(Lanes<T> a) {
  return Value{a.id};
}

}  // namespace lastbit::cpu::jit
