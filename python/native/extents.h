// Where an array lies in memory, to tell whether a write to one may show in another.
#pragma once

#include "arrays.h"
#include "lastbit/ranges.h"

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

// Over a list that only grows. It takes the new entries in when it is searched.
class ExtentIndex {
 public:
  // Whether test(k) holds for one of extent_of(0) to extent_of(count - 1) that meets `wanted`.
  template <class ExtentOf, class Test>
  bool any(const Extent& wanted, std::size_t count, const ExtentOf& extent_of, const Test& test) {
    if (!wanted.is_known() || count == 0) return false;
    for (; count_ < count; ++count_) {
      const Extent extent = extent_of(count_);
      if (extent.is_known()) ranges_.add(extent.first, extent.end - 1, count_);
    }
    return ranges_.any(wanted.first, wanted.end - 1, test);
  }
  template <class ExtentOf>
  bool any(const Extent& wanted, std::size_t count, const ExtentOf& extent_of) {
    return any(wanted, count, extent_of, [](std::size_t) { return true; });
  }

 private:
  detail::Ranges ranges_;
  std::size_t count_ = 0;
};

}  // namespace lastbit::python
