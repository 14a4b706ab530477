// Which kernels an operation has, by its Rule.
#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

#include "backends/cpu/kernels/batches.h"
#include "backends/cpu/kernels/loops.h"
#include "backends/cpu/kernels/strips.h"
#include "backends/cpu/kernels/subnormals.h"
#include "lastbit/math/integer_power.h"

namespace lastbit::cpu::LASTBIT_TARGET {

template <class T, std::size_t>
using Repeated = T;

// A group at a time, since the number of turns depends on the values.
template <class T>
[[gnu::flatten]] void each_power(char* out, const Stream* in, i64 count) {
  Reader<T> x(in[0]);
  Reader<T> y(in[1]);
  for (i64 k = 0; k < count; k += kGroup)
    math::integer_powers<kGroup>(x.take(kGroup), y.take(kGroup), reinterpret_cast<T*>(out) + k);
}

// One small whole exponent for all elements needs no masks.
template <class Fn, class F, class T>
[[gnu::flatten]] void each_float_power(char* out, const Stream* in, i64 count) {
  const T y = *Reader<T>(in[1]).take(1);
  if (in[1].step != 0 || !any(math::is_small_exponent(lanes::Scalar<T>(y)))) {
    each_vector<Fn, F, T, T, 0, 1>(out, in, count);
    return;
  }
  const int n = static_cast<int>(y);
  Reader<T> bases(in[0]);
  auto* to = reinterpret_cast<T*>(out);
  for (T* const end = to + count; to < end; to += F::kLanes) {
    const F x = load_floats<F>(bases.take(F::kLanes));
    const F power = math::small_power(x, n < 0 ? -n : n, n < 0);
    const auto anywhere = [](F a, F b) { return Fn::apply(a, b); };
    store_floats(math::patch(math::is_extreme_power(x, power), power, anywhere, x, F(y)), to);
  }
}

template <class Fn, Rule kRule, int kCost, int kRegisters, class T, std::size_t... k>
constexpr Kernel kernel_of(std::index_sequence<k...> /*arguments*/) {
  constexpr bool kIsBool = std::is_same_v<T, bool>;
  constexpr bool kIsInteger = std::is_integral_v<T> && !kIsBool;
  constexpr bool kIsHalf = lanes::kIsHalf<T>;
  constexpr bool kIsFloat = lanes::kIsFloat<T>;
  constexpr int kArity = sizeof...(k);

  if constexpr (kRule == Rule::select) {
    using Word = lanes::UnsignedOf<T>;
    return each_selected<Fn, Word>;
  } else if constexpr (kRule == Rule::logic     ? kIsBool
                       : kRule == Rule::compare ? kIsInteger || kIsFloat
                                                : kRule == Rule::predicate && kIsFloat) {
    return each_value<Fn, bool, Repeated<T, k>...>;
  } else if constexpr (kIsInteger && kRule == Rule::power) {
    return each_power<T>;
  } else if constexpr (kIsFloat && kRule == Rule::power) {
    return each_float_power<Fn, Floats<T, kRegisters>, T>;
  } else if constexpr ((kIsInteger && takes_integers(kRule)) || (kIsHalf && Fn::kOnBits)) {
    return each_value<Fn, T, Repeated<T, k>...>;
  } else if constexpr (kIsFloat && Fn::kBatched) {
    return each_batch<Fn, T, k...>;
  } else if constexpr (kIsFloat && Fn::kStaged && Floats<float, 1>::kLanes > 1) {
    // AVX-512 has twice the registers, and always gains from working on two at once.
    return each_strip<Fn, Floats<T, std::max(kRegisters, Floats<float, 1>::kLanes / 8)>>;
  } else if constexpr (kRule != Rule::bitwise &&
                       (kIsFloat ? !gives_bool(kRule)
                                 : kIsHalf && has_half_form(kRule, kArity, kCost) &&
                                       !is_tabulated(kRule, kArity, kCost))) {
    return each_vector<Fn, Floats<Computed<T>, kRegisters>, T, T, k...>;
  } else {
    return nullptr;
  }
}

template <class Fn, Rule kRule, int kArity, int kCost, int kSingleRegisters, int kDoubleRegisters>
constexpr OpKernels kernels_of() {
  OpKernels kernels{};
  for (int dtype = 0; dtype < kDTypeCount; ++dtype) {
    kernels.by_dtype[dtype] = visit(static_cast<DType>(dtype), []<class T>(T) {
      // A cheap loop is unrolled to the whole group.
      constexpr int kOwn = sizeof(T) == 8 ? kDoubleRegisters : kSingleRegisters;
      constexpr Kernel kKernel = kernel_of<Fn, kRule, kCost, (kCost <= kCheap ? 4 : kOwn), T>(
          std::make_index_sequence<kArity>());
      if constexpr (lanes::kIsFloat<T> && Floats<float, 1>::kLanes > 1 &&
                    Fn::kAtSubnormals != AtSubnormals::other) {
        return Kernel{around_subnormals<kKernel, Fn::kAtSubnormals, Floats<T, kGroup>>};
      } else {
        return kKernel;
      }
    });
  }
  return kernels;
}

}  // namespace lastbit::cpu::LASTBIT_TARGET
