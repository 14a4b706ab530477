// Transposes in registers, for vector targets.
#pragma once

#include "backends/cpu/kernels/lanes.h"
#include "backends/cpu/target.h"

namespace lastbit::cpu::LASTBIT_TARGET {

// A tile is kRows by kColumns, from a grid that is contiguous across rows to one that is along
// them. Each 16-byte block of the registers is a square that is transposed on its own.
template <class Word, int kBytes = 32>
struct Transposer {
  using D = lanes::hn::CappedTag<Word, kBytes / sizeof(Word)>;
  static constexpr int kRows = 16 / sizeof(Word);
  static constexpr int kColumns = lanes::hn::MaxLanes(D());

  template <class Part>
  LASTBIT_FN static auto load(Part d, const char* from, i64 along) {
    namespace hn = lanes::hn;
    if constexpr (hn::MaxLanes(d) == kRows) {
      return hn::BitCast(d,
                         hn::LoadU(hn::Repartition<u8, Part>(), reinterpret_cast<const u8*>(from)));
    } else {
      const hn::Half<Part> half;
      return hn::Combine(d, load(half, from + kRows * along, along), load(half, from, along));
    }
  }

  using Rows = lanes::hn::Vec<D>[kRows];

  LASTBIT_FN static void load_tile(Rows& rows, const char* from, i64 along) {
    namespace hn = lanes::hn;
    const D d;
#pragma GCC unroll 16
    for (int k = 0; k < kRows; ++k) rows[k] = load(d, from + k * along, along);
#pragma GCC unroll 4
    for (int round = 1; round < kRows; round *= 2) {
      hn::Vec<D> zipped[kRows];
#pragma GCC unroll 8
      for (int k = 0; k < kRows / 2; ++k) {
        zipped[2 * k] = hn::InterleaveLower(d, rows[k], rows[k + kRows / 2]);
        zipped[2 * k + 1] = hn::InterleaveUpper(d, rows[k], rows[k + kRows / 2]);
      }
#pragma GCC unroll 16
      for (int k = 0; k < kRows; ++k) rows[k] = zipped[k];
    }
  }

  LASTBIT_FN static void tile(char* to, i64 across, const char* from, i64 along) {
    namespace hn = lanes::hn;
    Rows rows;
    load_tile(rows, from, along);
    const hn::Repartition<u8, D> bytes;
#pragma GCC unroll 16
    for (int k = 0; k < kRows; ++k)
      hn::StoreU(hn::BitCast(bytes, rows[k]), bytes, reinterpret_cast<u8*>(to + k * across));
  }

  // Needs a whole tile. The last tile each way overlaps the one before it.
  static void grid(Grid to, Grid from, i64 columns, i64 rows) {
    constexpr i64 kSize = sizeof(Word);
    for (i64 c = 0; c < columns; c += kColumns) {
      const i64 column = c + kColumns <= columns ? c : columns - kColumns;
      for (i64 r = 0; r < rows; r += kRows) {
        const i64 row = r + kRows <= rows ? r : rows - kRows;
        tile(to.data + row * to.across + column * kSize, to.across,
             from.data + column * from.along + row * kSize, from.along);
      }
    }
  }
};

}  // namespace lastbit::cpu::LASTBIT_TARGET
