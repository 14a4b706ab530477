// From a thread's number to rows and columns, and from those to addresses.
//
// K is the generated description of a kernel: its kForm, Arguments, Operands, FirstOutput, Shared
// and body.
#pragma once

#include "backends/cuda/device/interface.h"
#include "lastbit/lanes/cast.h"

namespace lastbit::cuda {

// `kIsLinear`: one stride leads through the whole row, whatever its dimensions.
template <int kIndex, Role kItsRole, class T, Access kItsAccess, bool kIsLinear = true>
struct Operand {
  using Type = T;
  using Stored = typename lanes::Held<T>::Stored;
  using Word = lanes::UnsignedOf<T>;
  static constexpr int kSlot = kIndex;
  static constexpr Role kRole = kItsRole;
  static constexpr Access kAccess = kItsAccess;
  static constexpr bool kLinear = kIsLinear;
  static constexpr int kSize = kRole == Role::index ? 1 : sizeof(T);
};

template <class... X>
struct List {
  // A Slot<X> for each operand.
  template <template <class> class Slot>
  struct Slots : Slot<X>... {};

  // Whether an input with elements of fewer bytes is shifted.
  template <int kBytes>
  static constexpr bool kShiftsUnder =
      ((X::kRole == Role::input && X::kAccess == Access::shifted && X::kSize < kBytes) || ...);

  // visit(X{}) for each operand of that role.
  template <Role kRole, class Visit>
  LASTBIT_FN static void each(Visit visit) {
    (visit_if<X::kRole == kRole, X>(visit), ...);
  }

  template <bool kWanted, class Y, class Visit>
  LASTBIT_FN static void visit_if(Visit& visit) {
    if constexpr (kWanted) visit(Y{});
  }
};

LASTBIT_FN u32 quotient(u32 n, const Divisor& by) {
  return (n + __umulhi(n, u32(by.multiplier))) >> u32(by.shift);
}

LASTBIT_FN u64 quotient(u64 n, const Divisor& by) {
  return (n + __umul64hi(n, by.multiplier)) >> u32(by.shift);
}

template <class K>
struct Space {
  static constexpr int kRank = K::kForm.rank;
  static constexpr int kRowRank = K::kForm.row_rank;
  static constexpr int kWidth = K::kForm.width;
  static constexpr int kRowAlignment = K::kForm.row_alignment();
  static constexpr bool kPeeled = K::kForm.peeled;
  static constexpr bool kWholePacks = K::kForm.whole_packs;
  // Indices wrap, so that a column may be negative and a stride too.
  using Index = typename lanes::WordsOfSize<K::kForm.wide ? 8 : 4>::Unsigned;
  using Offset = lanes::SignedOf<Index>;

  // Of a pack, some or all of which may lie outside the array.
  struct Place {
    LASTBIT_FN bool has(int k) const {
      return (kWholePacks ? 0 : k) < left && (!kPeeled || Offset(column) >= -k);
    }
    LASTBIT_FN bool is_empty() const { return left <= 0; }
    LASTBIT_FN bool is_whole(int margin = 0) const {
      if (kWholePacks && margin == 0) return !is_empty();
      return left >= kWidth + margin && ((!kPeeled && margin == 0) || Offset(column) >= margin);
    }

    Index row;
    Index column;
    Offset left;  // columns from this one on; none past the last row
  };

  // A thread among blocks that are laid out in two dimensions.
  struct Spot {
    Index block_across;
    Index block_down;
    Index across;
    Index down;
  };

  LASTBIT_FN Spot spot(Index thread) const {
    const u32 bits = arguments.grid.lane_bits;
    const u32 lane = thread % kBlock;
    const Index down = quotient(thread / kBlock, arguments.grid.across);
    const Index across = thread / kBlock - down * Index(arguments.grid.across.value);
    return {across, down, (across << bits) + (lane & ((1U << bits) - 1)),
            down * (kBlock >> bits) + (lane >> bits)};
  }

  LASTBIT_FN Place place(Index row, Index pack) const {
    Index column = pack * kWidth;
    if constexpr (kPeeled) {
      using X = typename K::FirstOutput;
      column -= reinterpret_cast<u64>(address<X>({row, 0, 0}, 0)) / X::kSize % kRowAlignment;
    }
    const bool inside = kRank == kRowRank || row < Index(arguments.grid.rows);
    return {row, column, inside ? Offset(Index(arguments.grid.columns) - column) : 0};
  }

  // Of element k of a pack.
  template <class X>
  LASTBIT_FN char* address(const Place& place, int k) const {
    constexpr bool kDense = X::kAccess == Access::aligned || X::kAccess == Access::shifted;
    constexpr bool kEven = X::kAccess != Access::scattered && X::kAccess != Access::misaligned;
    const auto& array = arguments.arrays[X::kSlot];
    const Index step = kDense ? X::kSize : X::kAccess == Access::repeated ? 0 : array.strides[0];
    const Index along = X::kLinear ? place.column * step
                                   : offset<0, kRowRank>(array, place.column + (kEven ? 0 : k));
    const Index first = offset<kRowRank, kRank>(array, place.row) + along;
    if constexpr (kDense) return array.data + Offset(first) + k * X::kSize;
    return array.data + Offset(first + (kEven || X::kLinear ? k * step : 0));
  }

  // Of the element that comes at `count` in the dimensions [kBegin, kEnd).
  template <int kBegin, int kEnd, class Array>
  LASTBIT_FN Index offset(const Array& array, Index count) const {
    if constexpr (kBegin == kEnd) {
      return 0;
    } else if constexpr (kBegin + 1 == kEnd) {
      return count * Index(array.strides[kBegin]);
    } else {
      const Divisor& extent = arguments.extents[kBegin];
      const Index outer = quotient(count, extent);
      return (count - outer * Index(extent.value)) * Index(array.strides[kBegin]) +
             offset<kBegin + 1, kEnd>(array, outer);
    }
  }

  const typename K::Arguments& arguments;
};

}  // namespace lastbit::cuda
