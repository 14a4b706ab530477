// Where a Loop's values lie.
#pragma once

#include <vector>

#include "backends/cpu/jit/loop.h"

namespace lastbit::cpu::jit {

// A core holds too few unfinished operations to hide a long chain's latency, so the body runs on
// several vectors in turn: its ways. Values take registers in their order, and the stack when none
// is free. Those that the loop does not change take the registers that are left.
class Allocation {
 public:
  struct Place {
    enum class Kind : u8 { none, vector, stack, literal } kind = Kind::none;
    int index = 0;
  };

  Allocation(const Loop& loop, int registers, int most_ways);

  Place of(int value, int way) const { return places_[value * ways + way]; }

  int ways;
  int stack_slots = 0;

 private:
  std::vector<Place> places_;
};

inline bool is_invariant(const Instruction& instruction) {
  return instruction.code == Code::literal || instruction.code == Code::uniform;
}

}  // namespace lastbit::cpu::jit
