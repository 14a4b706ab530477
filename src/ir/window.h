// A basic slice or a transposition, apart from any memory.
#pragma once

#include <span>

#include "lastbit/recording.h"
#include "lastbit/view.h"

namespace lastbit {

struct Window {
  static constexpr i64 kNewAxis = -1;

  // Both refuse what NumPy would.
  static Window of_slice(const Dims& whole, std::span<const Index> indices);
  static Window of_transpose(const Dims& whole, const Dims& axes);

  void add_axis(i64 extent, i64 source, i64 step);
  View of(const View& whole) const;
  friend bool operator==(const Window&, const Window&) = default;

  // For each of its own axes:
  Dims shape;
  Dims sources;  // the axis of the whole that it runs along
  Dims steps;
  // For each axis of the whole:
  Dims starts;
};

}  // namespace lastbit
