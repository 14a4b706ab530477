// Filling and counting the groups that kernels take.
#pragma once

#include <array>
#include <bit>
#include <cstring>

#include "backends/cpu/kernel.h"

namespace lastbit::cpu {

inline constexpr i64 kLine = 64;  // bytes in a cache line

constexpr i64 pieces_of(i64 total, i64 each) { return (total + each - 1) / each; }
constexpr i64 round_up(i64 count, i64 unit) { return pieces_of(count, unit) * unit; }

inline i64 elements_to_line(const char* data, int size) {
  return static_cast<i64>(-reinterpret_cast<u64>(data) % kLine >> std::countr_zero<u32>(size));
}

// Room for a group of the widest elements.
struct alignas(kLine) Group {
  char bytes[kGroup * 8];
};

// Writes a group of copies of one element.
inline void fill_group(char* to, const void* element, int size) {
  constexpr std::array<u64, 4> kRepeat = {0x0101010101010101, 0x0001000100010001,
                                          0x0000000100000001, 1};
  const auto fill = [&]<class Word>(Word word) {
    std::memcpy(&word, element, sizeof word);
    const u64 repeated = word * kRepeat[std::countr_zero(sizeof word)];
    for (std::size_t k = 0; k < kGroup * sizeof word; k += 8) std::memcpy(to + k, &repeated, 8);
  };
  switch (size) {
    case 1:
      return fill(u8{});
    case 2:
      return fill(u16{});
    case 4:
      return fill(u32{});
    default:
      return fill(u64{});
  }
}

// Lanes past the end repeat the last element: stale values could send a vector down a rare path.
inline void pad_group(char* data, i64 count, int size) {
  if (count % kGroup != 0) fill_group(data + count * size, data + (count - 1) * size, size);
}

}  // namespace lastbit::cpu
