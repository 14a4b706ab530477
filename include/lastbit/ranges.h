// Finds the ranges of addresses that meet another, among thousands. It is no part of the interface.
#pragma once

#include <algorithm>
#include <bit>
#include <map>
#include <vector>

#include "lastbit/lanes/format.h"

namespace lastbit::detail {

// Each range is [first, last], and has a number. A few are simply listed. More are sorted within
// classes of about one length, so that a search looks only just before the wanted range.
class Ranges {
 public:
  void add(i64 first, i64 last, std::size_t number) {
    if (listed_.size() < kMostListed) return listed_.push_back({first, last, number});
    const auto length = static_cast<u64>(last - first);
    sorted_[static_cast<int>(std::bit_width(length))].emplace(first, Range{first, last, number});
  }

  // Whether test(number) holds for one that meets this range.
  template <class Test>
  bool any(i64 first, i64 last, const Test& test) const {
    const auto passes = [&](const Range& range) {
      return range.first <= last && first <= range.last && test(range.number);
    };
    if (std::ranges::any_of(listed_, passes)) return true;
    for (const auto& [bits, ranges] : sorted_) {
      auto next = bits < 62 ? ranges.lower_bound(first - (i64{1} << bits)) : ranges.begin();
      for (; next != ranges.end() && next->first <= last; ++next) {
        if (passes(next->second)) return true;
      }
    }
    return false;
  }

  void clear() {
    listed_.clear();
    sorted_.clear();
  }

 private:
  static constexpr std::size_t kMostListed = 32;

  struct Range {
    i64 first;
    i64 last;
    std::size_t number;
  };

  std::vector<Range> listed_;
  std::map<int, std::multimap<i64, Range>> sorted_;
};

}  // namespace lastbit::detail
