// A kernel's grid and arguments for a Layout. Needs no GPU.
#pragma once

#include <span>
#include <vector>

#include "backends/cuda/specialisation.h"

namespace lastbit::cuda {

struct Launch {
  Launch(const Signature& signature, const Layout& layout, Machine machine);

  // The words of the kernel's Arguments.
  std::vector<u64> arguments(const Layout& layout, std::span<const u64> numbers,
                             std::span<u16* const> tables, const char* carries) const;

  int shared_bytes() const { return specialisation.form.shared_table ? kTableBytes : 0; }

  Specialisation specialisation;
  Grid grid{};
  u32 blocks = 0;
  u32 block_threads = kBlock;
  i64 chunks = 1;       // the partial results that each reduction is left in
  i64 carry_words = 0;  // of zeroed memory, for its scans
};

}  // namespace lastbit::cuda
