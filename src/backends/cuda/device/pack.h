// A few elements in registers, laid out as in memory, and the ways to move them.
#pragma once

#include "backends/cuda/device/interface.h"

namespace lastbit::cuda {

constexpr int clamped(int value, int low, int high) {
  return value < low ? low : value > high ? high : value;
}

// Small elements stay packed in 32-bit cells: unpacking would wait for the load, and take
// registers.
template <class Word, int kCount>
struct alignas(clamped(kCount * sizeof(Word), 1, kVectorBytes)) Pack {
  static constexpr int kPerCell = clamped(4 / sizeof(Word), 1, kCount);
  using Cell = typename lanes::WordsOfSize<kPerCell * sizeof(Word)>::Unsigned;

  LASTBIT_FN Word get(int k) const { return Word(cells[k / kPerCell] >> bit(k)); }

  // In order of k.
  LASTBIT_FN void set(int k, Word word) {
    Cell& cell = cells[k / kPerCell];
    cell = bit(k) == 0 ? Cell(word) : Cell(cell | Cell(word) << bit(k));
  }

  LASTBIT_FN static int bit(int k) { return k % kPerCell * 8 * int{sizeof(Word)}; }

  Cell cells[kCount / kPerCell];
};

template <class Half>
LASTBIT_FN u32 narrow_pair(float low, float high) {
  u32 cell;
  if constexpr (lanes::kSame<Half, BFloat16>) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(cell) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(cell) : "f"(high), "f"(low));
  }
  return cell;
}

template <class T>
LASTBIT_FN T load(const char* address) {
  return *reinterpret_cast<const T*>(address);
}

template <class T>
LASTBIT_FN void store(char* address, const T& value) {
  *reinterpret_cast<T*>(address) = value;
}

template <class Word>
LASTBIT_FN Word load_bytes(const char* address) {
  Word word;
  memcpy(&word, address, sizeof word);
  return word;
}

template <class Word>
LASTBIT_FN void store_bytes(char* address, Word word) {
  memcpy(address, &word, sizeof word);
}

// The 16 bytes from byte `shift` of two vectors on, which is the start of an element.
template <class Word>
LASTBIT_FN auto cut_out(const Pack<u32, 4> (&halves)[2], u32 shift) {
  u32 cells[8];
#pragma unroll
  for (int k = 0; k < 8; ++k) cells[k] = halves[k / 4].cells[k % 4];
#pragma unroll
  for (int k = 0; k < 6; ++k) cells[k] = shift & 8 ? cells[k + 2] : cells[k];
  if constexpr (sizeof(Word) < 8) {
#pragma unroll
    for (int k = 0; k < 5; ++k) cells[k] = shift & 4 ? cells[k + 1] : cells[k];
  }
  if constexpr (sizeof(Word) < 4) {
#pragma unroll
    for (int k = 0; k < 4; ++k) cells[k] = __funnelshift_r(cells[k], cells[k + 1], 8 * shift);
  }
  Pack<Word, kVectorBytes / sizeof(Word)> pack;
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    if constexpr (sizeof(Word) < 8) {
      pack.cells[k] = cells[k];
    } else if (k % 2 == 0) {
      pack.cells[k / 2] = u64{cells[k + 1]} << 32 | cells[k];
    }
  }
  return pack;
}

// The 16 bytes at any element's address, cut from the two aligned vectors around them.
template <class Word>
LASTBIT_FN auto load_from_vectors(const char* address, bool wanted) {
  using Vector = Pack<u32, 4>;
  const u32 shift = reinterpret_cast<u64>(address) % kVectorBytes;
  Vector halves[2]{};
  if (wanted) {
    halves[0] = load<Vector>(address - shift);
    halves[1] = load<Vector>(address - shift + kVectorBytes);
  }
  return cut_out<Word>(halves, shift);
}

// The same from aligned cells, in half the registers. Each load costs the cache a step for every
// line that the warp touches, so neighbouring threads must take neighbouring packs.
template <class Word>
LASTBIT_FN auto load_from_cells(const char* address, bool wanted) {
  using Vector = Pack<Word, kVectorBytes / sizeof(Word)>;
  using Cell = typename Vector::Cell;
  constexpr int kCells = kVectorBytes / sizeof(Cell);
  constexpr bool kIsSmall = sizeof(Word) < sizeof(Cell);
  const u32 shift = kIsSmall ? reinterpret_cast<u64>(address) % sizeof(Cell) : 0;
  Cell cells[kCells + 1] = {};
#pragma unroll
  for (int k = 0; k < kCells + (kIsSmall ? 1 : 0); ++k) {
    if (wanted) cells[k] = load<Cell>(address - shift + k * sizeof(Cell));
  }
  Vector pack;
#pragma unroll
  for (int k = 0; k < kCells; ++k)
    pack.cells[k] = kIsSmall ? __funnelshift_r(cells[k], cells[k + 1], 8 * shift) : cells[k];
  return pack;
}

// The threads of a warp store 16 bytes each, side by side. Each aligned vector is made of two
// neighbours' bytes, which leaves only the two ends to be stored by the element.
template <class Word, int kCount>
LASTBIT_FN void store_shifted(char* address, const Pack<Word, kCount>& pack) {
  using Vector = Pack<u32, 4>;
  const u32 head = kVectorBytes - reinterpret_cast<u64>(address) % kVectorBytes;
  if (head == kVectorBytes) return store(address, pack);
  Vector halves[2];
  memcpy(&halves[0], &pack, kVectorBytes);
#pragma unroll
  for (int k = 0; k < 4; ++k)
    halves[1].cells[k] = __shfl_down_sync(kWholeWarp, halves[0].cells[k], 1);
  const u32 lane = threadIdx.x % kWarp;
  if (lane != kWarp - 1) store(address + head, cut_out<Word>(halves, head));
#pragma unroll
  for (int k = 0; k < kCount; ++k) {
    if (lane == (k * sizeof(Word) < head ? 0 : kWarp - 1))
      store(address + k * sizeof(Word), pack.get(k));
  }
}

}  // namespace lastbit::cuda
