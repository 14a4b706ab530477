// The loops of a function written with `in_stages` (math/stages.h).
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

#include "backends/cpu/kernels/lanes.h"

namespace lastbit::cpu::LASTBIT_TARGET {

// Passes of a stage's loop in one strip. What they carry stays in the first-level cache.
inline constexpr i64 kStripPasses = 16;

// What a stage carries, for each pass.
template <class F, class... V>
struct Carried {
  LASTBIT_FN void put(i64 pass, V... values) {
    int k = 0;
    (values.store(reinterpret_cast<typename V::Element*>(words[pass][k++])), ...);
  }

  template <class Stage>
  LASTBIT_FN auto run(Stage stage, F x, i64 pass) const {
    return [&]<std::size_t... k>(std::index_sequence<k...>) {
      return stage(x, V::load(reinterpret_cast<const typename V::Element*>(words[pass][k]))...);
    }(std::index_sequence_for<V...>());
  }

  using Word = lanes::UnsignedOf<typename F::Element>;
  alignas(64) Word words[kStripPasses][std::max<int>(sizeof...(V), 1)][F::kLanes];
};

// A kernel's whole argument, which such a function takes in the place of lanes F.
template <class F>
struct Strips {
  using Element = typename F::Element;
  template <class U>
  using With = typename F::template With<U>;

  template <class... Stages>
  LASTBIT_FN friend Strips in_stages(Strips rest, Stages... stages) {
    while (rest.passes > 0) {
      // Two stages are one loop, which carries nothing.
      const i64 passes = sizeof...(stages) == 2 ? rest.passes : std::min(rest.passes, kStripPasses);
      Carried<F> nothing;  // NOLINT(misc-const-correctness): a const one would be filled
      Strips{rest.from, rest.step, rest.to, passes}.run(nothing, stages...);
      rest = {rest.from + passes * rest.step, rest.step, rest.to + passes * F::kLanes,
              rest.passes - passes};
    }
    return rest;
  }

  // Names the type that holds what a stage carries.
  struct Layout {
    template <class... V>
    Carried<F, V...> operator()(V...) const;
  };

  // The stages from `stage` on, over one strip.
  template <class Before, class Stage, class... Later>
  LASTBIT_FN void run(const Before& before, Stage stage, Later... later) const {
    decltype(before.run(stage, F(), 0)(Layout())) carried;  // NOLINT(misc-const-correctness)
    const Element* x = from;
#pragma GCC unroll 1
    for (i64 k = 0; k < passes; ++k, x += step) {
      const auto result = before.run(stage, F::load(x), k);
      if constexpr (sizeof...(later) == 1) {
        asm("" : "+r"(x));  // or the compiler would keep the first load, and spill it
        result(
            [&](auto... values) { (later(F::load(x), values...).store(to + k * F::kLanes), ...); });
      } else {
        result([&](auto... values) { carried.put(k, values...); });
      }
    }
    if constexpr (sizeof...(later) > 1) run(carried, later...);
  }

  const Element* from;
  i64 step;  // elements per pass
  Element* to;
  i64 passes;
};

template <class Fn, class F>  // NOLINTNEXTLINE(readability-non-const-parameter)
[[gnu::flatten]] void each_strip(char* out, const Stream* in, i64 count) {
  using T = typename F::Element;
  Fn::apply(Strips<F>{reinterpret_cast<const T*>(in->data), in->step == 0 ? 0 : F::kLanes,
                      reinterpret_cast<T*>(out), (count + F::kLanes - 1) / F::kLanes});
}

}  // namespace lastbit::cpu::LASTBIT_TARGET
