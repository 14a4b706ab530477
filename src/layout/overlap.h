// Whether arrays share bytes, judged by addresses alone.
#pragma once

#include "lastbit/ranges.h"
#include "lastbit/view.h"

namespace lastbit {

// The least and the greatest address of a view that is not empty.
struct AddressRange {
  i64 first;
  i64 last;

  bool meets(const AddressRange& other) const { return first <= other.last && other.first <= last; }
};
AddressRange range_of(const View& view);

// Exact, so interleaved arrays do not overlap; true too if a bounded search cannot tell.
bool may_overlap(const View& a, const View& b);

// Numbers, each for a view. `any` gives `test` those whose ranges meet that view's.
class ViewIndex {
 public:
  void add(const View& view, std::size_t number) {
    const AddressRange range = range_of(view);
    ranges_.add(range.first, std::max(range.first, range.last), number);
  }
  template <class Test>
  bool any(const View& view, const Test& test) const {
    const AddressRange range = range_of(view);
    return ranges_.any(range.first, std::max(range.first, range.last), test);
  }
  void clear() { ranges_.clear(); }

 private:
  detail::Ranges ranges_;
};

// Also true of some views whose strides merely interleave.
bool may_overlap_itself(const View& view);

// Whether each element of `a`, broadcast to the shape of `b`, lies exactly on that element of `b`.
bool same_elements(const View& a, const View& b);

}  // namespace lastbit
