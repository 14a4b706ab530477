// Operators and array steps on stand-ins, for the bodies of fused functions.
#pragma once

#include <array>
#include <concepts>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <type_traits>

#include "lastbit/recording.h"

namespace lastbit {

template <class T>
concept IsExpr = std::same_as<std::remove_cvref_t<T>, Expr>;

// Stand-ins and numbers, of which at least one is a stand-in.
template <class... T>
concept Traced = (IsExpr<T> || ...) && (std::convertible_to<T, Term> && ...);

namespace detail {

template <class... T>
Expr record(Op op, const T&... arguments) {
  Recording* recording = nullptr;
  const std::array<Term, sizeof...(T)> terms = {Term(arguments)...};
  for (const Term& term : terms) {
    if (const Expr* expr = std::get_if<Expr>(&term)) recording = expr->recording;
  }
  return recording->apply(op, terms);
}

inline Expr& update(std::string_view function, Expr& target, const Expr& value) {
  return target = target.recording->assign(function, target, value, false);
}

}  // namespace detail

// clang-format off
template <class X, class Y> requires Traced<X, Y> Expr operator+(X&& x, Y&& y) { return detail::record(Op::add, x, y); }
template <class X, class Y> requires Traced<X, Y> Expr operator-(X&& x, Y&& y) { return detail::record(Op::sub, x, y); }
template <class X, class Y> requires Traced<X, Y> Expr operator*(X&& x, Y&& y) { return detail::record(Op::mul, x, y); }
template <class X, class Y> requires Traced<X, Y> Expr operator/(X&& x, Y&& y) { return detail::record(Op::div, x, y); }
template <class X, class Y> requires Traced<X, Y> Expr operator==(X&& x, Y&& y) { return detail::record(Op::equal, x, y); }
template <class X, class Y> requires Traced<X, Y> Expr operator!=(X&& x, Y&& y) { return detail::record(Op::not_equal, x, y); }
template <class X, class Y> requires Traced<X, Y> Expr operator<(X&& x, Y&& y) { return detail::record(Op::less, x, y); }
template <class X, class Y> requires Traced<X, Y> Expr operator<=(X&& x, Y&& y) { return detail::record(Op::less_equal, x, y); }
template <class X, class Y> requires Traced<X, Y> Expr operator>(X&& x, Y&& y) { return detail::record(Op::greater, x, y); }
template <class X, class Y> requires Traced<X, Y> Expr operator>=(X&& x, Y&& y) { return detail::record(Op::greater_equal, x, y); }
template <class X, class Y> requires Traced<X, Y> Expr operator&&(X&& x, Y&& y) { return detail::record(Op::logical_and, x, y); }
template <class X, class Y> requires Traced<X, Y> Expr operator||(X&& x, Y&& y) { return detail::record(Op::logical_or, x, y); }
template <class X, class Y> requires Traced<X, Y> Expr operator&(X&& x, Y&& y) { return detail::record(Op::bitwise_and, x, y); }
template <class X, class Y> requires Traced<X, Y> Expr operator|(X&& x, Y&& y) { return detail::record(Op::bitwise_or, x, y); }
template <class X, class Y> requires Traced<X, Y> Expr operator^(X&& x, Y&& y) { return detail::record(Op::bitwise_xor, x, y); }
template <class X, class Y> requires Traced<X, Y> Expr operator<<(X&& x, Y&& y) { return detail::record(Op::bitwise_left_shift, x, y); }
template <class X, class Y> requires Traced<X, Y> Expr operator>>(X&& x, Y&& y) { return detail::record(Op::bitwise_right_shift, x, y); }
// clang-format on

inline Expr operator-(const Expr& x) { return detail::record(Op::neg, x); }
inline Expr operator~(const Expr& x) { return detail::record(Op::bitwise_invert, x); }
inline Expr operator!(const Expr& x) { return detail::record(Op::logical_not, x); }

// On an argument, or a slice of one, these write through to the array.
inline Expr& operator+=(Expr& x, const auto& y) { return detail::update("+=", x, x + y); }
inline Expr& operator-=(Expr& x, const auto& y) { return detail::update("-=", x, x - y); }
inline Expr& operator*=(Expr& x, const auto& y) { return detail::update("*=", x, x * y); }
inline Expr& operator/=(Expr& x, const auto& y) { return detail::update("/=", x, x / y); }
inline void copy(const Term& x, Expr& out) { out = out.recording->assign("copy", out, x, true); }

inline Expr astype(const Expr& x, DType dtype) { return x.recording->cast(x, dtype); }
inline Expr stop_gradient(const Expr& x) { return x.recording->stop_gradient(x); }
inline Expr transpose(const Expr& x, const Dims& axes) { return x.recording->transpose(x, axes); }
inline Expr slice(const Expr& x, std::initializer_list<Index> indices) {
  return x.recording->slice(x, indices);
}

}  // namespace lastbit
