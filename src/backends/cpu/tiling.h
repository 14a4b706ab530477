// How a Plan with rows is cut up. A tile is some neighbouring rows, and a block is a run of their
// terms. In a buffer a block is `lines` runs of `length` elements, which follow the operands'
// order in memory: a line is part of one row, or one term of each row if those lie across.
#pragma once

#include "backends/cpu/target.h"
#include "layout/plan.h"

namespace lastbit::cpu {

struct Tiling {
  // What the Kernel asks of it.
  struct Needs {
    int widest;   // bytes of an element
    int buffers;  // that a block passes through
    int reductions;
    bool has_scans;
  };

  Tiling(const Plan& plan, const Needs& needs);

  bool is_across = false;
  i64 terms;       // of a row
  i64 extent;      // the rows along the first kept dimension, which a tile stays in
  i64 width = 1;   // rows of a tile
  i64 depth = 1;   // terms of a block: all, or a power of two
  i64 strips = 1;  // tiles along that dimension
  i64 tiles = 1;
  i64 blocks = 1;  // of a tile
};

// One block of one tile.
struct TileBlock {
  i64 lines() const { return is_across ? terms : rows; }
  i64 length() const { return is_across ? rows : terms; }
  // Of something with these strides.
  Grid grid(char* data, i64 by_term, i64 by_row) const {
    return is_across ? Grid{data, by_row, by_term} : Grid{data, by_term, by_row};
  }

  bool is_across;
  i64 first_term;
  i64 terms;
  i64 rows;
  // Whether the same thread goes on to a group of elements, or more, that follow the block's in a
  // dense operand. Kernels may then run past its end.
  bool is_followed;
};

// An operand's elements in a tile.
class TileOperand {
 public:
  TileOperand(const Plan& plan, int operand, char* corner)
      : plan_(plan), operand_(operand), corner_(corner) {}

  // Whether two strides lead to all its elements in the block.
  bool is_even(const TileBlock& block) const;
  Grid grid(const TileBlock& block) const { return grid(block, block.first_term); }
  // To or from a buffer of elements of that size, whether it is even or not.
  void transfer(const TileBlock& block, Move move, char* buffer, int size, bool to_buffer) const;

 private:
  Grid grid(const TileBlock& block, i64 term) const;

  const Plan& plan_;
  int operand_;
  char* corner_;
};

}  // namespace lastbit::cpu
