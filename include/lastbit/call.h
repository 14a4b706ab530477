// Single calls, in the form that every binding uses. A result that is not given as `out` is
// allocated by the library, in the dimension order of the arguments.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "lastbit/library.h"
#include "lastbit/number.h"
#include "lastbit/operation.h"
#include "lastbit/view.h"

namespace lastbit {

// An array or a number.
struct Operand {
  Operand() = default;
  // NOLINTBEGIN(google-explicit-constructor, bugprone-forwarding-reference-overload)
  template <std::convertible_to<View> Array>
  Operand(Array&& array) : view(std::forward<Array>(array)) {}
  template <class T>
    requires std::is_arithmetic_v<T> || std::is_same_v<T, Number>
  Operand(T value) : number(value) {}
  // NOLINTEND(google-explicit-constructor, bugprone-forwarding-reference-overload)

  View view;
  std::optional<Number> number;  // if set, the view is not read
  bool weak = false;             // an array that only raises the kind of others, as in JAX
};

// With numbers alone the result is a 0-d float64 or bool array on the CPU.
void call(Op op, std::span<const Operand> arguments, const View* out, Library& library);

// The same for one float or double, in a fraction of the time. The operation has one argument, and
// a result of the same dtype.
template <class T>
T call_on_scalar(Op op, T x);

// out = x, broadcast and cast. `function` is the name to use in errors: copy, fill_ or zero_.
void copy(std::string_view function, const Operand& x, const View& out, Library& library);

enum class Order : u8 { same, row_major };

// A new array with the values of x: astype, clone or contiguous.
void duplicate(std::string_view function, const View& x, DType dtype, Order order,
               Library& library);

}  // namespace lastbit
