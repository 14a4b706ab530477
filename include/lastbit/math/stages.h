// A long function as a few short stages. On lanes they simply follow each other. A CPU kernel gives
// each a loop of its own over a strip of the array: a core overlaps many passes of a short loop,
// but waits out the latency of a long one.
//
//   template <class X> LASTBIT_FN X f(X argument) {
//     using F = Lanes<X>;
//     return in_stages(argument,
//                      [](F x) { ...; return carry(a, b); },
//                      [](F x, F a, F b) { ...; return carry(y); },
//                      [](F x, F y) { return patch(..., y, ..., x); });
//   }
//
// A carried value is lanes as wide as x's, or a row from `lookup`, and costs a store. The last two
// stages share a loop, and only read x anew, which frees its registers in between.
#pragma once

#include "lastbit/math/basics.h"

namespace lastbit::math {

// What stages work on: X itself, unless X is a kernel's strip.
template <class X>
using Lanes = typename X::template With<Element<X>>;

// The values for the next stage, as a function that passes them on.
template <class... V>
LASTBIT_FN auto carry(V... values) {
  return [=](auto next) { return next(values...); };
}

template <class F, class Carried, class Stage, class... Later>
LASTBIT_FN F resume_stages(F x, Carried carried, Stage stage, Later... later) {
  const auto result = carried([=](auto... values) { return stage(x, values...); });
  if constexpr (sizeof...(later) == 0) {
    return result;
  } else {
    return resume_stages(x, result, later...);
  }
}

template <class F, class... Stages>
LASTBIT_FN F in_stages(F x, Stages... stages) {
  return resume_stages(x, carry(), stages...);
}

// finish(x, piece(x, row)), with the row of kTable at index(x). Finding the row is a stage of its
// own, unless the lanes pick their rows from registers.
template <const auto& kTable, class X, class Index, class Piece, class Finish>
LASTBIT_FN X on_table_row(X argument, Index index, Piece piece, Finish finish) {
  using F = Lanes<X>;
  using Row = decltype(lookup<kTable>(Bits<F>()));
  if constexpr (requires { Row::kPermuted; }) {
    return in_stages(
        argument, [=](F x) { return carry(piece(x, lookup<kTable>(index(x)))); }, finish);
  } else {
    return in_stages(
        argument, [=](F x) { return carry(lookup<kTable>(index(x))); },
        [=](F x, auto row) { return carry(piece(x, row)); }, finish);
  }
}

}  // namespace lastbit::math
