// What the host and a kernel agree on.
//
// A kernel sees its dimensions as rows and columns, each a row-major count through a group of them.
// A thread works on `depth` packs, and a pack is `width` neighbouring elements of one row.
#pragma once

#include "lastbit/lanes/format.h"

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#undef __grid_constant__
#define __grid_constant__  // these GPUs refuse it, and it only spares a copy
#endif

namespace lastbit::cuda {

inline constexpr int kWarpBits = 5;
inline constexpr int kWarp = 1 << kWarpBits;
inline constexpr u32 kWholeWarp = 0xffffffff;
inline constexpr int kBlock = 256;
inline constexpr int kVectorBytes = 16;
inline constexpr int kTableBlock = 1024;  // threads that share one copy of a table
inline constexpr int kTableSize = 1 << 16;
inline constexpr int kTableBytes = 2 * kTableSize;
inline constexpr int kCounterLevels = 4;  // a thread of an outer reduction takes up to 2^4 steps

inline constexpr int kMostTeams = 16;  // warps of a block that holds part of a row
inline constexpr int kLargestCluster = 8;

enum class Walk : u8 {
  packs,         // neighbouring threads take neighbouring packs, row after row
  tiles,         // a thread's packs lie in neighbouring rows
  inner_reduce,  // each row is reduced
  outer_reduce,  // each column is reduced
  rows,          // each row is kept in registers, for several phases
};

// Everything about the walk that is compiled in.
struct Form {
  Walk walk = Walk::packs;
  u8 rank = 1;
  u8 row_rank = 1;  // the inner dimensions, which the columns count through
  u8 width = 1;
  u8 depth = 1;
  bool peeled = false;        // a row's packs start early, where the first output is aligned
  bool wide = false;          // 64-bit indices
  bool shared_table = false;  // the first table is copied to shared memory
  bool uploaded = false;      // the Arguments are too long for a parameter, and lie in memory
  u8 occupancy = 0;           // if set, registers are rationed so that this many blocks run at once
  u8 cluster = 1;             // blocks that hold a row together
  u8 batch = 0;  // if set, the parameter has so many Arguments, one for each row of blocks
  bool interleaved = false;  // neighbouring threads take neighbouring rows
  bool warp_teams = false;   // each team is a whole warp
  bool whole_packs = false;  // no pack runs past the end of a row

  // In elements. Tiles start on a sector of memory: two blocks would otherwise write it, far apart
  // in time, and the first would have to read it.
  constexpr int row_alignment() const { return walk == Walk::tiles ? 2 * width : width; }

  friend bool operator==(const Form&, const Form&) = default;
};

enum class Role : u8 { input, index, output, total };

// Where the elements of a pack lie.
enum class Access : u8 {
  aligned,     // in one aligned vector
  shifted,     // side by side, at any element's address
  repeated,    // at one address
  strided,     // evenly spaced
  transposed,  // evenly spaced, each in one aligned vector with those of the thread's other packs
  scattered,   // perhaps on both sides of the end of a dimension
  misaligned,  // anywhere, so they are moved byte by byte
};

// n / value = (n + the high half of n * multiplier) >> shift, for an index n with its top bit
// clear.
struct Divisor {
  u64 value;
  u64 multiplier;
  u64 shift;
};

struct Grid {
  u64 threads;  // a multiple of kBlock
  u64 rows;
  u64 columns;
  Divisor across;  // packs in a row, or for the other walks blocks in a row
  u64 lane_bits;   // a block is 2^lane_bits threads across
  u64 steps;  // a thread's packs, 1 or `depth`; in an outer reduction, its runs of `depth` rows;
  // where rows are kept, the teams of one
};

// Every member is 64-bit words, so that the host can write any size of it as a list of them.
template <int kRank, int kOperands, int kNumbers>
struct Arguments {
  struct Array {
    char* data;
    i64 chunk_stride;  // between the partial totals of neighbouring blocks
    i64 strides[kRank];
  };

  Grid grid;
  Divisor extents[kRank];
  Array arrays[kOperands];
  u64 numbers[kNumbers];  // the Program's, the addresses of its tables, and that of its carries
};

template <class Arguments, int kCount>
struct Batch {
  Arguments each[kCount];
};

// The most that every driver takes as a kernel's parameter.
inline constexpr int kParameterWords = 512;

// A piece of Arguments that are longer than that, on its way to memory.
struct Upload {
  static constexpr int kWords = kParameterWords - 1;

  u64* destination;
  u64 words[kWords];
};

}  // namespace lastbit::cuda
