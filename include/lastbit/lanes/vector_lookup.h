// `lookup` for vectors. Gathers are slow on every CPU we know, so there are two other ways.
#pragma once

#include <bit>

#include "lastbit/lanes/table.h"
#include "lastbit/lanes/vector.h"

namespace lastbit::lanes {
inline namespace LASTBIT_TARGET {

// A column fits a few registers, and each lane picks its value with a permute.
template <const auto& kTable, int kCount>
struct PermutedRow {
  using T = ElementOf<kTable>;
  using D = hn::ScalableTag<T>;
  using Index = Vector<UnsignedOf<T>, kCount>;
  static constexpr bool kPermuted = true;
  static constexpr int kRows = TypeOf<kTable>::kRows;
  static constexpr int kWidth = kRegisterLanes<T>;
  static constexpr int kHeight = std::max(kRows, kWidth);
  static constexpr Columns<TypeOf<kTable>, kHeight> kByColumn{kTable};
  // AVX-512's permutes ignore an index's high bits.
  static constexpr bool kWraps = HWY_MAX_BYTES == 64;

  // A row in memory, between two stages.
  using Element = UnsignedOf<T>;
  LASTBIT_FN void store(Element* to) const { index.store(to); }
  LASTBIT_FN static PermutedRow load(const Element* from) { return {Index::load(from)}; }

  LASTBIT_FN Vector<T, kCount> operator[](int column) const {
    const T* values = kByColumn.at + column * kHeight;
    return each<Vector<T, kCount>>([values](auto i) { return pick(values, i); }, index);
  }

  template <class I>
  LASTBIT_FN static hn::Vec<D> pick(const T* values, I i) {
    const D d;
    if constexpr (kRows == 4 && sizeof(T) == 4 && HWY_MAX_BYTES == 32) {
      // A shuffle within each half: AMD's AVX2 runs it four times as often as one across them.
      const hn::RebindToUnsigned<D> du;
      const auto lowest = hn::Dup128VecFromValues(du, 0, 0x04040404, 0x08080808, 0x0c0c0c0c);
      const auto first = hn::TableLookupBytes(hn::ShiftLeft<2>(i), lowest);  // in all four bytes
      const auto bytes = hn::Or(first, hn::Set(du, 0x03020100));
      return hn::BitCast(d,
                         hn::TableLookupBytes(hn::BitCast(du, hn::LoadDup128(d, values)), bytes));
    } else if constexpr (kRows <= kWidth) {
      return hn::TableLookupLanes(hn::Load(d, values), indices(i));
    } else {
      const hn::RebindToUnsigned<D> du;
      const auto low = indices(i);
      const auto of_two = [&](const T* first) {
        return hn::TwoTablesLookupLanes(d, hn::Load(d, first), hn::Load(d, first + kWidth), low);
      };
      if constexpr (kRows == 2 * kWidth) return of_two(values);
      const auto upper = hn::RebindMask(d, hn::TestBit(i, hn::Set(du, 2 * kWidth)));
      return hn::IfThenElse(upper, of_two(values + 2 * kWidth), of_two(values));
    }
  }

  template <class I>
  LASTBIT_FN static auto indices(I i) {
    if constexpr (kWraps) {
      return decltype(hn::IndicesFromVec(D(), i)){i.raw};
    } else {
      return hn::IndicesFromVec(D(), i);
    }
  }

  Index index;
};

// The lanes of a vector as scalars.
template <class Word, int kCount>
struct Extracted {
  // Moving 64 bits at a time out of the vector is the fastest way, also for 32-bit lanes.
  LASTBIT_FN Word operator[](int lane) const {
    constexpr int kPerPair = 8 / sizeof(Word);
    const hn::ScalableTag<u64> d;
    alignas(64) u64 pairs[kRegisterLanes<u64>];
    hn::Store(hn::BitCast(d, lanes.r[lane / kRegisterLanes<Word>]), d, pairs);
    return Word(pairs[lane % kRegisterLanes<Word> / kPerPair] >> lane % kPerPair * 32);
  }

  Vector<Word, kCount> lanes;
};

// Each lane loads 16 bytes of its row, and those are transposed. Reading a column loads its
// neighbours too; the compiler shares that work between them. `starts` counts in bytes.
template <const auto& kTable, int kCount,
          class Starts = Extracted<UnsignedOf<ElementOf<kTable>>, kCount>>
struct TransposedRow {
  using T = ElementOf<kTable>;
  using D = hn::ScalableTag<T>;
  static constexpr int kGroup = 16 / sizeof(T);

  // A row in memory, between two stages. From there its starts are plain loads.
  using Element = UnsignedOf<T>;
  LASTBIT_FN void store(Element* to) const { starts.lanes.store(to); }
  LASTBIT_FN static auto load(const Element* from) {
    return TransposedRow<kTable, kCount, const Element*>{from};
  }

  // A table is far under 2^32 bytes, so 32-bit multiplies serve.
  LASTBIT_FN static TransposedRow at(Vector<Element, kCount> index) {
    constexpr Element kPitch = sizeof(kTable.at[0]);
    if constexpr (std::has_single_bit(kPitch)) {
      return {{index << std::countr_zero(kPitch)}};
    } else if constexpr (sizeof(Element) == 8) {
      return {{mul_low_words(index, kPitch)}};
    } else {
      return {{index * kPitch}};
    }
  }

  LASTBIT_FN Vector<T, kCount> operator[](int column) const {
    Vector<T, kCount> values;
#pragma GCC unroll 8
    for (int k = 0; k < values.kRegisters; ++k) {
      values.r[k] = transposed(k * kRegisterLanes<T>, column);
    }
    return values;
  }

  // A block from the row of `lane`, and of every kGroup-th lane after it.
  template <class Part>
  LASTBIT_FN hn::Vec<Part> blocks(Part d, int lane, int first) const {
    if constexpr (hn::MaxLanes(d) == kGroup) {
      const char* group = reinterpret_cast<const char*>(kTable.at[0] + first) + starts[lane];
      return hn::Load(d, reinterpret_cast<const T*>(group));
    } else {
      const hn::Half<Part> half;
      return hn::Combine(d, blocks(half, lane + hn::MaxLanes(half), first),
                         blocks(half, lane, first));
    }
  }

  LASTBIT_FN hn::Vec<D> transposed(int lane, int column) const {
    const D d;
    const auto from = [&](int k) { return blocks(d, lane + k, column / kGroup * kGroup); };
    const auto zip = [](auto tag, bool upper, auto a, auto b) {
      return upper ? hn::InterleaveUpper(tag, a, b) : hn::InterleaveLower(tag, a, b);
    };
    if constexpr (kGroup == 2) {
      return zip(d, column % 2 != 0, from(0), from(1));
    } else {
      const hn::Repartition<double, D> pairs;
      const bool upper = column % 4 >= 2;
      return hn::BitCast(
          d, zip(pairs, column % 2 != 0, hn::BitCast(pairs, zip(d, upper, from(0), from(1))),
                 hn::BitCast(pairs, zip(d, upper, from(2), from(3)))));
    }
  }

  Starts starts;
};

template <const auto& kTable, class I, int kCount>
LASTBIT_FN auto lookup(Vector<I, kCount> index) {
  using T = ElementOf<kTable>;
  constexpr int kRows = TypeOf<kTable>::kRows;
  // Only AVX-512 permutes two registers at once.
  constexpr int kMostPermuted = kRegisterLanes<T> * (HWY_MAX_BYTES == 64 ? 4 : 1);
  const auto word = as<UnsignedOf<T>>(index);
  const auto wrapped = word & (kRows - 1);
  if constexpr (kRows <= kMostPermuted) {
    using Row = PermutedRow<kTable, kCount>;
    return Row{Row::kWraps ? word : wrapped};
  } else {
    return TransposedRow<kTable, kCount>::at(wrapped);
  }
}

}  // namespace LASTBIT_TARGET
}  // namespace lastbit::lanes
