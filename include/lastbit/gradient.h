// Derivatives of fused functions, themselves fused functions. The template arguments say which
// arguments to differentiate by: the first if none, and several give a std::tuple.
#pragma once

#include <array>
#include <cstddef>
#include <tuple>
#include <utility>

#include "lastbit/fuse.h"

namespace lastbit {
namespace detail {

template <class... Args>
Recording& recording_of(const Args&... args) {
  Recording* recording = nullptr;
  for (const Term& term : {Term(args)...}) {
    if (const Expr* expr = std::get_if<Expr>(&term)) recording = expr->recording;
  }
  return *recording;
}

// f's output, and the values that stood in for arguments kBy.
template <std::size_t... kBy, class F, class... Args>
auto watched_call(const F& f, const Args&... args) {
  Recording& recording = recording_of(args...);
  const auto watch = [&]<std::size_t kIndex>(const auto& argument) {
    if constexpr (((kIndex == kBy) || ...)) {
      return recording.watch(argument);
    } else {
      return argument;
    }
  };
  auto values = [&]<std::size_t... k>(std::index_sequence<k...>) {
    return std::tuple{watch.template operator()<k>(args)...};
  }(std::index_sequence_for<Args...>());
  const std::array watched = {std::get<kBy>(values)...};
  return std::pair(std::apply(f, values), watched);
}

template <std::size_t kCount>
auto one_or_tuple(const std::vector<Expr>& values) {
  if constexpr (kCount == 1) {
    return values[0];
  } else {
    return as_tuple<kCount>(values);
  }
}

inline std::vector<Expr> gradients(const Expr& output, std::span<const Expr> watched) {
  return output.recording->vjp(std::array{output}, std::array{Term(1.0)}, watched);
}

// The values whose tangent is not the number 0, which stands for a missing one, and their tangents.
inline auto seeded(std::span<const Expr> values, std::span<const Term> seeds) {
  std::pair<std::vector<Expr>, std::vector<Term>> kept;
  for (std::size_t k = 0; k < values.size(); ++k) {
    const Number* const number = std::get_if<Number>(&seeds[k]);
    if (number != nullptr && number->integer == 0 && number->real == 0) continue;
    kept.first.push_back(values[k]);
    kept.second.push_back(seeds[k]);
  }
  return kept;
}

}  // namespace detail

// The derivative at each element, in the output's shape. f has no sum.
template <std::size_t kFirst = 0, std::size_t... kMore, class F>
auto derivative(F f) {
  return fuse([f](const auto&... args) {
    const auto [output, watched] = detail::watched_call<kFirst, kMore...>(f, args...);
    std::vector<Expr> slopes;
    for (const Expr& x : watched) slopes.push_back(x.recording->derivative(output, x));
    return detail::one_or_tuple<1 + sizeof...(kMore)>(slopes);
  });
}

// The gradient of the output's sum, in the argument's shape and dtype.
template <std::size_t kFirst = 0, std::size_t... kMore, class F>
auto grad(F f) {
  return fuse([f](const auto&... args) {
    const auto [output, watched] = detail::watched_call<kFirst, kMore...>(f, args...);
    return detail::one_or_tuple<1 + sizeof...(kMore)>(detail::gradients(output, watched));
  });
}

// A tuple of f's output and then each gradient.
template <std::size_t kFirst = 0, std::size_t... kMore, class F>
auto value_and_grad(F f) {
  return fuse([f](const auto&... args) {
    const auto [output, watched] = detail::watched_call<kFirst, kMore...>(f, args...);
    return std::tuple_cat(std::tuple(output), detail::as_tuple<1 + sizeof...(kMore)>(
                                                  detail::gradients(output, watched)));
  });
}

// A tuple with a gradient for each of `args`, given a tuple with a cotangent for each output.
template <class F, class... Args, class... Cotangents>
auto vjp(const F& f, const std::tuple<Args...>& args, const std::tuple<Cotangents...>& cotangents) {
  const auto backward = [&]<std::size_t... kArg, std::size_t... kOut>(
                            std::index_sequence<kArg...>, std::index_sequence<kOut...>) {
    return fuse([&](const auto&... given) {
      const auto all = std::tie(given...);
      const auto [outputs, watched] = detail::watched_call<kArg...>(f, std::get<kArg>(all)...);
      watched[0].recording->require_seeds("vjp", watched[0]);
      const std::array seeds = {Term(std::get<sizeof...(kArg) + kOut>(all))...};
      return detail::as_tuple<sizeof...(kArg)>(
          watched[0].recording->vjp(detail::as_array(outputs), seeds, watched));
    });
  }(std::index_sequence_for<Args...>(), std::index_sequence_for<Cotangents...>());
  return std::apply(backward, std::tuple_cat(args, cotangents));
}

// A tuple of f's outputs and then their tangents, given a tangent for each of `args`.
template <class F, class... Args, class... Tangents>
auto jvp(const F& f, const std::tuple<Args...>& args, const std::tuple<Tangents...>& tangents) {
  static_assert(sizeof...(Args) == sizeof...(Tangents), "each argument needs a tangent; 0 will do");
  const auto forward = [&]<std::size_t... k>(std::index_sequence<k...>) {
    return fuse([&](const auto&... given) {
      const auto all = std::tie(given...);
      const auto [results, watched] = detail::watched_call<k...>(f, std::get<k>(all)...);
      const auto outputs = detail::as_array(results);
      const std::array seeds = {Term(std::get<sizeof...(k) + k>(all))...};
      const auto [moved, steps] = detail::seeded(watched, seeds);
      std::vector<Expr> both = watched[0].recording->jvp(outputs, moved, steps);
      both.insert(both.begin(), outputs.begin(), outputs.end());
      return detail::as_tuple<2 * std::tuple_size_v<decltype(outputs)>>(both);
    });
  }(std::index_sequence_for<Args...>());
  return std::apply(forward, std::tuple_cat(args, tangents));
}

}  // namespace lastbit
