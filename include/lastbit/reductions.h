// Reductions and scans, of an array or of a stand-in in a fused function.
#pragma once

#include <concepts>
#include <string_view>

#include "lastbit/expr.h"
#include "lastbit/tensor.h"

namespace lastbit {

// The form that every binding uses: one of the functions below by its Python name, with the result
// from the library.
void reduce(std::string_view function, const View& x, const ReduceOptions& options,
            Library& library);

namespace detail {

Tensor reduced(std::string_view function, const View& x, const ReduceOptions& options);
inline Expr reduced(std::string_view function, const Expr& x, const ReduceOptions& options) {
  return x.recording->reduce(function, x, options);
}

}  // namespace detail

template <class T>
concept Reducible = IsExpr<T> || std::convertible_to<const T&, View>;

// clang-format off
template <Reducible X> auto sum(const X& x, const ReduceOptions& o = {}) { return detail::reduced("sum", x, o); }
template <Reducible X> auto prod(const X& x, const ReduceOptions& o = {}) { return detail::reduced("prod", x, o); }
template <Reducible X> auto mean(const X& x, const ReduceOptions& o = {}) { return detail::reduced("mean", x, o); }
template <Reducible X> auto max(const X& x, const ReduceOptions& o = {}) { return detail::reduced("max", x, o); }
template <Reducible X> auto min(const X& x, const ReduceOptions& o = {}) { return detail::reduced("min", x, o); }
template <Reducible X> auto any(const X& x, const ReduceOptions& o = {}) { return detail::reduced("any", x, o); }
template <Reducible X> auto all(const X& x, const ReduceOptions& o = {}) { return detail::reduced("all", x, o); }
template <Reducible X> auto count_nonzero(const X& x, const ReduceOptions& o = {}) { return detail::reduced("count_nonzero", x, o); }
template <Reducible X> auto logsumexp(const X& x, const ReduceOptions& o = {}) { return detail::reduced("logsumexp", x, o); }
template <Reducible X> auto var(const X& x, const ReduceOptions& o = {}) { return detail::reduced("var", x, o); }
template <Reducible X> auto stddev(const X& x, const ReduceOptions& o = {}) { return detail::reduced("std", x, o); }
template <Reducible X> auto nansum(const X& x, const ReduceOptions& o = {}) { return detail::reduced("nansum", x, o); }
template <Reducible X> auto nanmean(const X& x, const ReduceOptions& o = {}) { return detail::reduced("nanmean", x, o); }
template <Reducible X> auto nanmax(const X& x, const ReduceOptions& o = {}) { return detail::reduced("nanmax", x, o); }
template <Reducible X> auto nanmin(const X& x, const ReduceOptions& o = {}) { return detail::reduced("nanmin", x, o); }
template <Reducible X> auto argmax(const X& x, const ReduceOptions& o = {}) { return detail::reduced("argmax", x, o); }
template <Reducible X> auto argmin(const X& x, const ReduceOptions& o = {}) { return detail::reduced("argmin", x, o); }

template <Reducible X> auto softmax(const X& x, i64 axis = -1) { return detail::reduced("softmax", x, {.axes = Dims{axis}}); }
template <Reducible X> auto log_softmax(const X& x, i64 axis = -1) { return detail::reduced("log_softmax", x, {.axes = Dims{axis}}); }
template <Reducible X> auto cumsum(const X& x, i64 axis = -1) { return detail::reduced("cumsum", x, {.axes = Dims{axis}}); }
template <Reducible X> auto cumprod(const X& x, i64 axis = -1) { return detail::reduced("cumprod", x, {.axes = Dims{axis}}); }
template <Reducible X> auto logcumsumexp(const X& x, i64 axis = -1) { return detail::reduced("logcumsumexp", x, {.axes = Dims{axis}}); }
// clang-format on

}  // namespace lastbit
