// What each instruction set provides. Plain data, so that no code of a target runs until it is
// chosen.
#pragma once

#include "backends/cpu/kernel.h"
#include "lastbit/op.h"

namespace lastbit::cpu {

// Elements at data + column * along + row * across.
struct Grid {
  char* data;
  i64 along;
  i64 across;
};

using Move = void (*)(const Grid& to, const Grid& from, i64 columns, i64 rows);

// By the logarithm of the element size.
struct MoveKernels {
  Move move[4];
  Move spread[4];  // from a step of 0 along, and perhaps on for a group past each row
  Kernel copy[4];
  Move count;      // writes each element's address in `from` as a uint64
  Kernel look_up;  // 16-bit values in[0] in the table in[1]
  // A copy whose stores pass the cache by, and so read nothing first. They need a fence afterwards.
  void (*stream)(char* to, const char* from, i64 bytes);
};

struct Casts {
  Kernel from_to[kDTypeCount][kDTypeCount];
};

// `count` runs of `length` aligned elements, `pitch` bytes apart.
struct Lines {
  const char* data;
  i64 length;
  i64 count;
  i64 pitch;
};

using Reduce = void (*)(char* out, const Lines& in);
// `out` is dense, and has room for a group more. `first` is the place in its row of the first term.
// `carries` passes from one block of the rows to the next, and has a line for each bit of a place.
using Scan = void (*)(char* out, const Lines& in, i64 first, char* carries);

// The place of the first NaN, or else of the first term that equals the combination of all.
using Find = i64 (*)(const char* terms, i64 count);

// Each pair is along the lines, and then across them.
struct Reducer {
  Op combiner;
  DType dtype;
  Reduce reduce[2];
  Scan scan[2];
  Find find;
};

struct Reducers {
  const Reducer* first;
  std::size_t count;
};

// in[0] is a mask. Returns how many elements of in[1] it kept, rounded up to whole groups.
using Pack = i64 (*)(char* out, const Stream* in, i64 count);

// By the logarithm of the element size.
struct CompressKernels {
  Pack pack[4];
  Kernel unpack[4];  // the next element of in[1] where the mask in[0] holds, and 0 elsewhere
};

struct Target {
  const OpKernels* const* ops;
  const Casts* casts;
  const MoveKernels* moves;
  const Reducers* reducers;
  const CompressKernels* compress;
  int jit_bytes;  // of a vector in the loops of jit/, or 0 if the target has none
};

const Target& active_target();

// Of the active target; null if it has none.
const Reducer* find_reducer(Op combiner, DType dtype);

}  // namespace lastbit::cpu
