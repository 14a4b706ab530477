// A block's kernel calls with their arguments laid out, to be played again further along a row. A
// call then costs so little that blocks can be short, and short blocks read memory evenly enough
// for the hardware's prefetchers.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "backends/cpu/schedule.h"

namespace lastbit::cpu {

class Tape {
 public:
  // `values` are as a block of a Schedule with no packing left them. Its inputs and outputs lay in
  // the operands' own memory, or were constant.
  void record(const Schedule& schedule, std::span<const Stream> values);
  // The `count` elements that lie `distance` past that block's first, `each` at a time.
  void play(i64 distance, i64 count, i64 each);

 private:
  struct Call {
    Kernel kernel;
    Stream out;
    std::array<Stream, kMaxArguments> in;
  };

  std::vector<Call> calls_;
  std::vector<Stream*> moving_;  // those of the calls' streams that lie in the operands
};

}  // namespace lastbit::cpu
