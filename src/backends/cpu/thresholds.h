// The sizes at which the CPU changes its way of working. None of them changes a bit, so tests lower
// them to reach every route with small arrays.
#pragma once

#include "lastbit/lanes/format.h"

namespace lastbit::cpu {

struct Thresholds {
  i64 most_buffer_bytes = 512 << 10;  // of one thread
  i64 block_bytes = 4096;             // per buffer of a map, so that a step's operands are in L1
  // From this size of an operand on, short blocks keep all the streams from memory in flight.
  i64 dram_bytes = 4 << 20;
  // Fewer bytes than this, over all operands, are likely in the cache, where prefetching only
  // costs.
  i64 prefetched_bytes = 12 << 20;
  // An output this large would leave the cache before it is read, so it is written past it.
  i64 streamed_bytes = 16 << 20;

  // With rows: what the steps take at once, and a block, per buffer.
  i64 line_bytes = 16384;
  i64 tile_bytes = 32768;
  i64 long_line = 128;  // elements, from which the steps run line by line

  i64 hoisted_bytes = 512 << 10;  // of work on broadcast operands, kept at once
  i64 longest_row_bytes = 1 << 20;
  i64 longest_row_across = 4096;

  double nanoseconds_per_thread = 6000;  // several times the cost of waking one
};

// Change them only while no call runs, and before the first of those that they are meant for.
inline Thresholds& thresholds() {
  static constinit Thresholds values;
  return values;
}

}  // namespace lastbit::cpu
