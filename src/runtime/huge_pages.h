// Faulting in fresh memory by small pages takes four times as long as copying it.
#pragma once

#include <sys/mman.h>

#include "lastbit/dtype.h"

namespace lastbit {

inline constexpr u64 kHugePage = 2 << 20;
inline constexpr u64 kLeastHugeBytes = 2 * kHugePage;

inline void ask_for_huge_pages(void* data, u64 bytes) {
  if (bytes < kLeastHugeBytes) return;
  const u64 skipped = -reinterpret_cast<u64>(data) % kHugePage;
  madvise(static_cast<char*>(data) + skipped, (bytes - skipped) / kHugePage * kHugePage,
          MADV_HUGEPAGE);
}

}  // namespace lastbit
