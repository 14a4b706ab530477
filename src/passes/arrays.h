// The arrays that a Graph runs on.
#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"
#include "layout/overlap.h"

namespace lastbit {

struct Arrays {
  // Refuses arrays that do not fit the Graph, and outputs that cannot be written. `outs` is empty,
  // or has an entry per result: null where the library is to allocate it.
  Arrays(const Graph& graph, std::span<const View> given_inputs,
         std::span<const View* const> given_outs);

  // One input that has been checked, and no outs.
  explicit Arrays(const View& input) : inputs(&input, 1), device(input.device) {}

  // They are numbered: the inputs, then the outs.
  int count() const { return static_cast<int>(inputs.size() + outs.size()); }
  const View* operator[](int k) const {
    return k < std::ssize(inputs) ? &inputs[k] : outs[k - inputs.size()];
  }

  struct Extent {
    AddressRange range;
    int array;
  };
  // Of the arrays from number `first` on, by their least address.
  std::vector<Extent> by_address(int first = 0) const;

  std::span<const View> inputs;
  std::span<const View* const> outs;
  Device device;
};

}  // namespace lastbit
