// Fused functions and gradients. f takes a stand-in for each array, and numbers as they are. It
// returns an Expr, a std::tuple of them, or nothing.
#pragma once

#include <array>
#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "lastbit/reductions.h"

namespace lastbit {
namespace detail {

inline std::array<Expr, 1> as_array(const Expr& x) { return {x}; }
template <class... T>
std::array<Expr, sizeof...(T)> as_array(const std::tuple<T...>& results) {
  return std::apply([](const auto&... x) { return std::array<Expr, sizeof...(T)>{x...}; }, results);
}

template <std::size_t kCount, class T>
auto as_tuple(const std::vector<T>& values) {
  return [&]<std::size_t... k>(std::index_sequence<k...>) {
    return std::tuple(values[k]...);
  }(std::make_index_sequence<kCount>());
}

// One call of a fused function: records it on construction.
template <class F, class... Args>
class Invocation {
  template <class T>
  using StandIn = std::conditional_t<std::is_arithmetic_v<std::remove_cvref_t<T>>,
                                     std::remove_cvref_t<T>, Expr>;

 public:
  using Result = std::remove_cvref_t<std::invoke_result_t<const F&, StandIn<Args>&...>>;

  explicit Invocation(const F& f, Args&... args) {
    std::tuple<StandIn<Args>...> stand_ins{stand_in(args)...};
    if constexpr (std::is_void_v<Result>) {
      std::apply(f, stand_ins);
      recording_.finish({});
    } else {
      recording_.finish(as_array(std::apply(f, stand_ins)));
    }
  }

  auto run(std::span<const View* const> outs) const {
    Tensors library;
    recording_.run(inputs_, outs, library);
    return std::move(library.results);
  }
  std::string describe() const { return recording_.describe(inputs_); }
  std::string cuda_source() const { return recording_.cuda_source(inputs_); }

 private:
  template <class T>
  StandIn<T> stand_in(T& argument) {
    if constexpr (std::is_arithmetic_v<T>) {
      return argument;
    } else {
      const View& view = inputs_.emplace_back(argument);
      return recording_.input(view.dtype, view.shape);
    }
  }

  Recording recording_{{}};
  std::vector<View> inputs_;
};

}  // namespace detail

template <class F>
class Fused {
 public:
  explicit Fused(F f) : f_(std::move(f)) {}

  // Returns Tensors in place of f's Exprs. On stand-ins, it joins the function being recorded.
  template <class... Args>
  auto operator()(Args&&... args) const {
    if constexpr ((IsExpr<Args> || ...)) {
      return f_(args...);
    } else {
      const detail::Invocation<F, Args...> invocation(f_, args...);
      using Result = typename decltype(invocation)::Result;
      [[maybe_unused]] const std::vector<Tensor> results = invocation.run({});
      if constexpr (IsExpr<Result>) {
        return results[0];
      } else if constexpr (!std::is_void_v<Result>) {
        return detail::as_tuple<std::tuple_size_v<Result>>(results);
      }
    }
  }

  // Writes the results to `outs`, which may be among the arguments.
  template <class... Args>
  void into(std::initializer_list<View> outs, Args&&... args) const {
    std::vector<const View*> pointers;
    for (const View& out : outs) pointers.push_back(&out);
    detail::Invocation<F, Args...>(f_, args...).run(pointers);
  }

  // The Programs that a call would run, and their CUDA source.
  template <class... Args>
  std::string describe(Args&&... args) const {
    return detail::Invocation<F, Args...>(f_, args...).describe();
  }
  template <class... Args>
  std::string cuda_source(Args&&... args) const {
    return detail::Invocation<F, Args...>(f_, args...).cuda_source();
  }

 private:
  F f_;
};

template <class F>
Fused<F> fuse(F f) {
  return Fused<F>(std::move(f));
}

}  // namespace lastbit
