// What choosing a walk and its launch needs to know of a Kernel.
#pragma once

#include <vector>

#include "backends/cuda/device/interface.h"
#include "ir/kernel.h"

namespace lastbit::cuda {

// The cost from which arithmetic takes about as long as memory.
inline constexpr int kExpensive = 45;

struct Signature {
  struct Slot {
    Role role = Role::index;  // so a slot that no node reads is not loaded
    DType dtype = DType::uint64;
    Op combiner{};  // of a total, unless the kernel keeps its rows
  };

  // Of an input or a temporary that may vary along a row. A temporary takes the place of what it
  // is made from, so it counts from the next phase on.
  struct Life {
    Place place;
    int size;
    int first;  // phase
    int last;
  };

  explicit Signature(const Kernel& kernel);

  // Which of `tables` a node reads, or their count if none.
  std::size_t table_of(const Node& node) const;
  // Whether it maps one 16-bit array to another, and so expensively that for `size` elements it is
  // quicker to compute all 65,536 results and look them up.
  bool repays_own_table(i64 size) const;

  std::vector<Slot> slots;
  std::vector<Node> tables;  // one node for each distinct table
  int input_count;
  int number_count;
  int cost;
  bool has_rows;
  bool keeps_rows;  // it does more than reduce them straight to its outputs
  int reductions;
  int carry_words = 0;  // 32 bits of a scan's carry each
  std::vector<Life> lives;
};

}  // namespace lastbit::cuda
