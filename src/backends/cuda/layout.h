// A Plan's dimensions in the two groups of device/interface.h, and the walk that suits them.
#pragma once

#include <bit>
#include <vector>

#include "backends/cuda/signature.h"
#include "layout/plan.h"

namespace lastbit::cuda {

struct Layout {
  struct Array : Signature::Slot {
    int size() const { return role == Role::index ? 1 : size_of(dtype); }
    u64 address() const { return std::bit_cast<u64>(data); }

    char* data = nullptr;
    i64 chunk_stride = 0;
    Dims strides;
  };

  Layout(const Signature& signature, const Plan& plan);

  int rank() const { return extents.size(); }
  // The elements in the dimensions from `begin` up to below `end`.
  i64 count(int begin, int end) const;
  bool has(Role role) const;
  bool reduces() const { return walk == Walk::inner_reduce || walk == Walk::outer_reduce; }

  Walk walk = Walk::packs;
  int row_rank = 1;
  bool rows_lie_across = false;
  Dims extents;
  std::vector<Array> arrays;
};

}  // namespace lastbit::cuda
