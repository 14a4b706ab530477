// Where an array lies in memory, to tell whether a write to one may show in another.
#pragma once

#include "arrays.h"

namespace lastbit::python {

// The addresses [first, end). It is empty if the array is, or if its library does not tell.
struct Extent {
  static Extent of(const View& view, i64 element_size);
  static Extent of(nb::handle array, const Adapter& adapter);

  bool is_known() const { return first < end; }
  bool meets(const Extent& other) const { return first < other.end && other.first < end; }
  bool contains(const Extent& other) const { return first <= other.first && other.end <= end; }

  i64 first = 0;
  i64 end = 0;
};

}  // namespace lastbit::python
