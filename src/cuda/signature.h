// What choosing a kernel needs to know of a Program.
#pragma once

#include <vector>

#include "cuda/device/interface.h"
#include "program/program.h"

namespace lastbit::cuda {

// The cost from which arithmetic takes about as long as memory.
inline constexpr int kDearCost = 45;

struct Signature {
  struct Slot {
    Role role = Role::index;  // so a slot that no node reads is not loaded
    DType dtype = DType::uint64;
  };

  explicit Signature(const Program& program);

  // Which of `tables` a node reads, or their count if none.
  std::size_t table_of(const Node& node) const;

  // Whether it maps one 16-bit array to another, and so dearly that for `size` elements it is
  // quicker to compute all 65,536 results and look them up.
  bool repays_own_table(i64 size) const;

  std::vector<Slot> slots;
  std::vector<Node> tables;  // one node for each distinct table
  int input_count;
  int number_count;
  int cost;
};

}  // namespace lastbit::cuda
