// Everything that is compiled into a kernel besides the Program, and how that is chosen.
#pragma once

#include <vector>

#include "backends/cuda/layout.h"

namespace lastbit::cuda {

struct Variant {
  struct Reach {
    Access access;
    bool linear;

    friend bool operator==(Reach, Reach) = default;
  };

  friend bool operator==(const Variant&, const Variant&) = default;

  Form form;
  std::vector<Reach> reaches;
};

struct Machine {
  int multiprocessors;
  int shared_bytes;
  int largest_cluster = 1;
};

inline constexpr int kMostHeld = 32;  // elements of a row, by one thread

// Leaves `wide` and `uploaded`, which follow from the grid and the arguments, to the Launch.
Variant choose_variant(const Signature& signature, const Layout& layout, Machine machine);

}  // namespace lastbit::cuda
