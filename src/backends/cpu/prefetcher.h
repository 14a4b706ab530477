// Steps touch memory in bursts, so each fetches its share of the next block meanwhile.
#pragma once

#include <bit>
#include <span>

#include "backends/cpu/groups.h"

namespace lastbit::cpu {

class Prefetcher {
 public:
  struct Range {
    u64 first;
    i64 bytes;
  };

  Prefetcher() = default;
  // All the ranges, over that many calls of `fetch_share`.
  Prefetcher(std::span<const Range> ranges, i64 shares) : ranges_(ranges) {
    i64 bytes = 0;
    for (const Range& range : ranges) bytes += range.bytes;
    if (bytes != 0) share_ = pieces_of(bytes, kLine * shares);
  }

  void fetch_share() {
    for (i64 lines = share_; lines > 0; --lines, at_ += kLine) {
      if (at_ >= end_) {
        if (ranges_.empty()) return;
        at_ = ranges_.front().first;
        end_ = at_ + ranges_.front().bytes;
        ranges_ = ranges_.subspan(1);
      }
      __builtin_prefetch(std::bit_cast<const char*>(at_), 0, 2);
    }
  }

 private:
  std::span<const Range> ranges_;
  i64 share_ = 0;
  u64 at_ = 0;
  u64 end_ = 0;
};

}  // namespace lastbit::cpu
