#include "backends/cuda/launch.h"

#include <algorithm>
#include <array>
#include <bit>

namespace lastbit::cuda {
namespace {

using Array = Layout::Array;

constexpr int kResidentThreads = 1536;  // on a multiprocessor, at 40 registers each

i64 divide_up(i64 a, i64 b) { return (a + b - 1) / b; }
int bits_for(i64 count) { return static_cast<int>(std::bit_width(static_cast<u64>(count - 1))); }

// Granlund and Montgomery, "Division by invariant integers using multiplication", 1994.
Divisor divisor(i64 value, bool wide) {
  const u64 shift = bits_for(value);
  const u64 excess = (u64{1} << shift) - value;
  const u64 multiplier = wide ? (__uint128_t{excess} << 64) / value : (excess << 32) / value;
  return {static_cast<u64>(value), multiplier + 1, shift};
}

std::size_t argument_words(const Layout& layout, std::size_t numbers) {
  return (sizeof(Grid) + layout.rank() * sizeof(Divisor)) / sizeof(u64) +
         layout.arrays.size() * (2 + layout.rank()) + numbers + 1;
}

// The blocks of a walk in two dimensions.
struct Blocks {
  int lane_bits;
  i64 across;
  i64 down;
  int steps = 1;
};

Blocks lay_blocks(const Form& form, i64 packs, i64 rows, Machine machine) {
  const bool is_inner = form.walk == Walk::inner_reduce;
  const i64 across = is_inner ? divide_up(packs, form.depth) : packs;
  const i64 down = is_inner ? rows : divide_up(rows, form.depth);
  // A warp of tiles reads whole cache lines and writes halves, but ragged rows want whole ones.
  int bits = form.peeled ? 3 : 2;
  if (form.walk != Walk::tiles) bits = bits_for(is_inner ? kBlock : kWarp);
  bits = std::min(std::max(bits, bits_for(kBlock) - bits_for(down)), bits_for(across));
  Blocks blocks{bits, divide_up(across, i64{1} << bits), divide_up(down, kBlock >> bits)};
  // More steps leave fewer partial totals, or none. Enough blocks remain to fill the GPU.
  while (form.walk == Walk::outer_reduce && bits > 0 && blocks.steps < 1 << kCounterLevels &&
         blocks.down > 1 &&
         (blocks.across * blocks.down > i64{8} * machine.multiprocessors ||
          blocks.down * blocks.steps <= 4)) {
    blocks.steps *= 2;
    blocks.down = divide_up(blocks.down, 2);
  }
  return blocks;
}

// Whether every offset from an array's first element fits 32 bits, with room for ragged ends.
bool has_short_offsets(const Layout& layout) {
  constexpr u64 kLimit = (u64{1} << 31) - 1024;
  return std::ranges::all_of(layout.arrays, [&](const Array& array) {
    __uint128_t span = 0;
    for (int dim = 0; dim < layout.rank(); ++dim) {
      const auto stride = static_cast<u64>(array.strides[dim]);
      span += __uint128_t{std::min(stride, -stride)} * (layout.extents[dim] - 1);
    }
    return span < kLimit;
  });
}

}  // namespace

Launch::Launch(const Signature& signature, const Layout& layout, Machine machine)
    : specialisation(choose_specialisation(signature, layout, machine)) {
  Form& form = specialisation.form;
  const std::size_t numbers = signature.number_count + signature.tables.size();
  form.uploaded = argument_words(layout, numbers) > kParameterWords;

  const i64 columns = layout.count(0, form.row_rank);
  const i64 rows = layout.count(form.row_rank, form.rank);
  const i64 packs = divide_up(columns + (form.peeled ? form.row_alignment() - 1 : 0), form.width);
  i64 across = packs;
  i64 block_count = 0;
  if (form.walk == Walk::packs) {
    // While all threads run at once, the call takes as long as one of them.
    const bool is_small =
        form.rank == 1 && packs <= i64{kResidentThreads} * machine.multiprocessors;
    const int steps = is_small ? 1 : form.depth;
    block_count = divide_up(packs * rows, i64{kBlock} * steps);
    grid.steps = steps;
  } else if (form.walk == Walk::rows) {
    const i64 threads = divide_up(packs, form.depth);  // of a row
    const int bits = form.interleaved ? 0 : std::min(bits_for(threads), bits_for(kWarp));
    i64 teams = divide_up(threads, i64{1} << bits);
    i64 together = 1;  // teams whose scans exchange carries in shared memory
    if (form.warp_teams && teams > 1) {
      const i64 in_block = signature.reductions != 0 ? divide_up(teams, form.cluster)
                           : teams <= kMostTeams     ? teams
                                                     : kMostTeams / 2;
      teams = divide_up(teams, in_block * form.cluster) * in_block * form.cluster;
      block_threads = in_block * kWarp;
      if (form.cluster == 1) together = in_block;
    }
    across = form.interleaved ? rows : teams;
    block_count = divide_up(rows * teams << bits, block_threads);
    grid.lane_bits = bits;
    grid.steps = teams;
    if (teams > together) carry_words = signature.carry_words * rows * teams / together;
  } else {
    const Blocks laid = lay_blocks(form, packs, rows, machine);
    across = laid.across;
    block_count = laid.across * laid.down;
    grid.lane_bits = laid.lane_bits;
    grid.steps = laid.steps;
    if (layout.reduces()) chunks = form.walk == Walk::inner_reduce ? laid.across : laid.down;
  }
  // Threads past the ends of the array count on, by less than a block's worth of elements.
  constexpr i64 kShortCount = (i64{1} << 31) - (i64{1} << 20);
  form.wide = std::max({block_count * std::max<i64>(kBlock, block_threads) * form.depth, rows,
                        columns}) > kShortCount ||
              !has_short_offsets(layout);
  grid.threads = block_count * kBlock;
  grid.rows = rows;
  grid.columns = columns;
  grid.across = divisor(across, form.wide);
  if (form.shared_table) block_threads = kTableBlock;
  blocks = static_cast<u32>(
      std::min(block_count, form.shared_table ? i64{machine.multiprocessors} : kShortCount));
}

std::vector<u64> Launch::arguments(const Layout& layout, std::span<const u64> numbers,
                                   std::span<u16* const> tables, const char* carries) const {
  std::vector<u64> words;
  words.reserve(argument_words(layout, numbers.size() + tables.size()));
  const auto append = [&]<class T>(const T& value) {
    const auto parts = std::bit_cast<std::array<u64, sizeof value / 8>>(value);
    words.insert(words.end(), parts.begin(), parts.end());
  };
  append(grid);
  for (const i64 extent : layout.extents) append(divisor(extent, specialisation.form.wide));
  for (const Array& array : layout.arrays) {
    append(array.address());
    append(array.chunk_stride);
    for (const i64 stride : array.strides) append(stride);
  }
  words.insert(words.end(), numbers.begin(), numbers.end());
  for (const u16* table : tables) append(table);
  append(carries);
  return words;
}

}  // namespace lastbit::cuda
