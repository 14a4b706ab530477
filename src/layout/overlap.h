// Whether arrays share bytes, judged by addresses alone.
#pragma once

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

// Also true of some views whose strides merely interleave.
bool may_overlap_itself(const View& view);

// Whether each element of `a`, broadcast to the shape of `b`, lies exactly on that element of `b`.
bool same_elements(const View& a, const View& b);

}  // namespace lastbit
