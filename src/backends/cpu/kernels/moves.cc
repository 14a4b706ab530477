// Moves between any strides and contiguous buffers. Addresses may be misaligned.
#include <array>
#include <cstring>

#include "backends/cpu/kernels/loops.h"
#include "backends/cpu/target.h"
#ifdef LASTBIT_HIGHWAY
#include "backends/cpu/kernels/transpose.h"
#endif

namespace lastbit::cpu::LASTBIT_TARGET {
namespace {

constexpr i64 kShortRow = 8;

template <class Word>
LASTBIT_FN Word read(const char* from) {
  Word word;
  std::memcpy(&word, from, sizeof word);
  return word;
}

template <class Word>
LASTBIT_FN void write(char* to, Word word) {
  std::memcpy(to, &word, sizeof word);
}

// A step known here lets the compiler vectorise: 0 fills, -1 reverses, 2 takes every other.
template <class Word, int kStep>
void gather_rows(Grid to, Grid from, i64 columns, i64 rows) {
  constexpr i64 kSize = sizeof(Word);
  for (i64 row = 0; row < rows; ++row) {
    char* __restrict out = to.data + row * to.across;
    const char* __restrict in = from.data + row * from.across;
    for (i64 k = 0; k < columns; ++k) write(out + k * kSize, read<Word>(in + k * kStep * kSize));
  }
}

// Rows of at least kChunk bytes, as chunks of which the last overlaps the one before it.
template <int kChunk>
void copy_rows_by(Grid to, Grid from, i64 bytes, i64 rows) {
  for (i64 row = 0; row < rows; ++row) {
    char* const out = to.data + row * to.across;
    const char* const in = from.data + row * from.across;
    std::memcpy(out, in, kChunk);
    if constexpr (kChunk == 32) {
      for (i64 k = kChunk; k < bytes - kChunk; k += kChunk) std::memcpy(out + k, in + k, kChunk);
    }
    std::memcpy(out + bytes - kChunk, in + bytes - kChunk, kChunk);
  }
}

void copy_rows(const Grid& to, const Grid& from, i64 bytes, i64 rows) {
  if (bytes > 512) {
    for (i64 row = 0; row < rows; ++row)
      std::memcpy(to.data + row * to.across, from.data + row * from.across, bytes);
    return;
  }
  if (bytes >= 32) return copy_rows_by<32>(to, from, bytes, rows);
  if (bytes >= 16) return copy_rows_by<16>(to, from, bytes, rows);
  if (bytes >= 8) return copy_rows_by<8>(to, from, bytes, rows);
  if (bytes >= 4) return copy_rows_by<4>(to, from, bytes, rows);
  if (bytes >= 2) return copy_rows_by<2>(to, from, bytes, rows);
  return copy_rows_by<1>(to, from, bytes, rows);
}

template <class Word>
void move_each(Grid to, Grid from, i64 columns, i64 rows) {
  for (i64 row = 0; row < rows; ++row) {
    char* out = to.data + row * to.across;
    const char* in = from.data + row * from.across;
#pragma GCC unroll 8
    for (i64 k = 0; k < columns; ++k) write(out + k * to.along, read<Word>(in + k * from.along));
  }
}

// Elements from anywhere, stored 16 bytes at a time.
template <class Word>
void gather_each(Grid to, Grid from, i64 columns, i64 rows) {
  constexpr i64 kCount = 16 / sizeof(Word);
  using Chunk [[gnu::vector_size(16)]] = Word;
  static_assert(sizeof(Chunk) == 16);
  for (i64 row = 0; row < rows; ++row) {
    char* out = to.data + row * to.across;
    const char* in = from.data + row * from.across;
    i64 left = columns;
#pragma GCC unroll 2
    for (; left >= kCount; left -= kCount, out += 16, in += kCount * from.along) {
      Chunk chunk{};
#pragma GCC unroll 16
      for (i64 k = 0; k < kCount; ++k) chunk[k] = read<Word>(in + k * from.along);
      write(out, chunk);
    }
    for (i64 k = 0; k < left; ++k) write(out + k * sizeof(Word), read<Word>(in + k * from.along));
  }
}

// From kCount rows to one, in which they take turns; or back.
template <class Word, int kCount, bool kIsBack>
void interleave(char* __restrict mixed, char* __restrict apart, i64 pitch, i64 columns) {
  constexpr i64 kSize = sizeof(Word);
#pragma GCC ivdep
  for (i64 k = 0; k < columns; ++k) {
#pragma GCC unroll 4
    for (i64 row = 0; row < kCount; ++row) {
      char* const one = mixed + (k * kCount + row) * kSize;
      char* const other = apart + row * pitch + k * kSize;
      kIsBack ? write(other, read<Word>(one)) : write(one, read<Word>(other));
    }
  }
}

template <class Word, bool kIsBack>
bool try_to_interleave(const Grid& mixed, const Grid& apart, i64 columns, i64 rows) {
  constexpr i64 kSize = sizeof(Word);
  if (rows < 2 || rows > 4 || apart.along != kSize || mixed.across != kSize ||
      mixed.along != rows * kSize) {
    return false;
  }
  constexpr std::array kLoops = {interleave<Word, 2, kIsBack>, interleave<Word, 3, kIsBack>,
                                 interleave<Word, 4, kIsBack>};
  kLoops[rows - 2](mixed.data, apart.data, apart.across, columns);
  return true;
}

LASTBIT_FN Grid turned(const Grid& grid) { return {grid.data, grid.across, grid.along}; }

template <class Word>
void move(const Grid& to, const Grid& from, i64 columns, i64 rows) {
  constexpr i64 kSize = sizeof(Word);
  if (to.along == kSize && from.along == kSize) return copy_rows(to, from, columns * kSize, rows);
  if (try_to_interleave<Word, false>(to, from, columns, rows) ||
      try_to_interleave<Word, true>(from, to, columns, rows)) {
    return;
  }
#ifdef LASTBIT_HIGHWAY
  using Squares = Transposer<Word, 16>;
  if (to.across == kSize && from.along == kSize && rows < kShortRow && rows >= Squares::kRows &&
      columns >= Squares::kRows) {
    return Squares::grid(turned(to), turned(from), rows, columns);
  }
  using Tiles = Transposer<Word>;
  if (to.along == kSize && from.across == kSize && from.along != 0 && columns >= Tiles::kColumns &&
      rows >= Tiles::kRows) {
    return Tiles::grid(to, from, columns, rows);
  }
#endif
  if (to.across == kSize && from.along == kSize && rows >= kShortRow && columns >= kShortRow)
    return move<Word>(turned(to), turned(from), rows, columns);
  if (columns < kShortRow && rows > columns)
    return move<Word>(turned(to), turned(from), rows, columns);
  if (to.along == kSize) {
    if (from.along == 0) return gather_rows<Word, 0>(to, from, columns, rows);
    if (from.along == -kSize) return gather_rows<Word, -1>(to, from, columns, rows);
    if (from.along == 2 * kSize) return gather_rows<Word, 2>(to, from, columns, rows);
    if (from.along == 3 * kSize) return gather_rows<Word, 3>(to, from, columns, rows);
    if (kSize >= 4) return gather_each<Word>(to, from, columns, rows);
  }
  move_each<Word>(to, from, columns, rows);
}

template <class Word>
void spread(const Grid& given_to, const Grid& given_from, i64 columns, i64 rows) {
  using Chunk [[gnu::vector_size(32)]] = Word;
  const Grid to = given_to;
  const Grid from = given_from;
  const i64 bytes = columns * i64{sizeof(Word)};
  for (i64 row = 0; row < rows; ++row) {
    const Chunk chunk = Chunk{} + read<Word>(from.data + row * from.across);
    for (i64 done = 0; done < bytes; done += sizeof chunk) {
      write(to.data + row * to.across + done, chunk);
      asm("");  // a short row is done before a vectorised loop would begin
    }
  }
}

void count(const Grid& to, const Grid& from, i64 columns, i64 rows) {
  const u64 along = from.along;
  for (i64 row = 0; row < rows; ++row) {
    auto* const out = reinterpret_cast<u64*>(to.data + row * to.across);
    u64 index = reinterpret_cast<u64>(from.data) + static_cast<u64>(row) * from.across;
    for (i64 k = 0; k < columns; ++k, index += along) out[k] = index;
  }
}

void stream(char* to, const char* from, i64 bytes) {
  i64 done = 0;
#ifdef LASTBIT_HIGHWAY
  const lanes::hn::ScalableTag<u8> d;
  if (reinterpret_cast<u64>(to) % 64 == 0) {
    for (; done + 64 <= bytes; done += 64) {
      for (i64 k = done; k < done + 64; k += lanes::kRegisterLanes<u8>) {
        lanes::hn::Stream(LoadU(d, reinterpret_cast<const u8*>(from + k)), d,
                          reinterpret_cast<u8*>(to + k));
      }
    }
  }
#endif
  if (done != bytes) std::memcpy(to + done, from + done, bytes - done);
}

struct Same {
  template <class Lane>
  LASTBIT_FN static Lane apply(Lane x) {
    return x;
  }
};

// Scalar loads beat a gather.
void look_up(char* out, const Stream* in, i64 count) {
  const auto* const table = reinterpret_cast<const u16*>(in[1].data);
  Reader<u16> reader(in[0]);
  for (const char* const end = out + 2 * count; out < end; out += 16) {
    const u16* const from = reader.take(8);
#pragma GCC unroll 8
    for (i64 k = 0; k < 8; ++k) {
      u16 entry = table[from[k]];  // NOLINT(misc-const-correctness)
      asm("" : "+r"(entry));       // keeps the compiler from assembling vectors
      write(out + 2 * k, entry);
    }
  }
}

}  // namespace

extern constexpr MoveKernels kMoveKernels = {
    {move<u8>, move<u16>, move<u32>, move<u64>},
    {spread<u8>, spread<u16>, spread<u32>, spread<u64>},
    {each_value<Same, u8, u8>, each_value<Same, u16, u16>, each_value<Same, u32, u32>,
     each_value<Same, u64, u64>},
    count,
    look_up,
    stream};

}  // namespace lastbit::cpu::LASTBIT_TARGET
