// Constant data for the math, in the forms that the lanes can read.
#pragma once

#include "lastbit/lanes/format.h"

namespace lastbit::lanes {

// A list read at indices known when compiling, so that its values become immediates.
template <class T, int kCount>
struct Constants {
  using Element = T;
  static constexpr int kSize = kCount;
  T at[kCount];
};

// Rows that each lane picks for itself with `lookup<kTable>(index)`, the index modulo kRows.
// Rows are padded to 16 bytes, the unit in which vectors load and transpose them.
template <class T, int kRowCount, int kColumnCount>
struct alignas(64) Table {
  static_assert((kRowCount & (kRowCount - 1)) == 0, "the row count is a power of two");
  using Element = T;
  static constexpr int kRows = kRowCount;
  static constexpr int kColumns = kColumnCount;
  static constexpr int kPitch = (kColumns * sizeof(T) + 15) / 16 * 16 / sizeof(T);
  T at[kRows][kPitch];
};

template <class Data>
struct Plain {
  using Type = Data;
};
template <class Data>
struct Plain<const Data&> : Plain<Data> {};

// The type of a Constants or Table object, and of its values.
template <const auto& kData>
using TypeOf = typename Plain<decltype((kData))>::Type;
template <const auto& kData>
using ElementOf = typename TypeOf<kData>::Element;

// The same table stored by column: a column is then a few registers, or a warp's cache line.
// A column that is shorter than kHeight repeats.
template <class Rows, int kHeight = Rows::kRows>
struct alignas(128) Columns {
  LASTBIT_FN constexpr explicit Columns(const Rows& rows) {
    for (int row = 0; row < kHeight; ++row) {
      for (int k = 0; k < Rows::kColumns; ++k) {
        at[k * kHeight + row] = rows.at[row % Rows::kRows][k];
      }
    }
  }
  typename Rows::Element at[Rows::kColumns * kHeight]{};
};

}  // namespace lastbit::lanes
