// Everything that is compiled into a kernel besides the Program, and how that is chosen.
#pragma once

#include <vector>

#include "backends/cuda/layout.h"

namespace lastbit::cuda {

// Of one operand.
struct AccessPattern {
  Access access;
  bool linear;
  bool streamed;  // each phase reads it again, while other rows stay in registers

  friend bool operator==(AccessPattern, AccessPattern) = default;
};

struct Specialisation {
  friend bool operator==(const Specialisation&, const Specialisation&) = default;

  Form form;
  std::vector<AccessPattern> patterns;
};

struct Machine {
  int multiprocessors;
  int shared_bytes;
  int largest_cluster = 1;
};

inline constexpr int kMostHeld = 32;  // elements of a row, by one thread

// Leaves `wide` and `uploaded`, which follow from the grid and the arguments, to the Launch.
Specialisation choose_specialisation(const Signature& signature, const Layout& layout,
                                     Machine machine);

}  // namespace lastbit::cuda
