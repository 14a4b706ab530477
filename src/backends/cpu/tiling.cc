#include "backends/cpu/tiling.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "backends/cpu/groups.h"
#include "backends/cpu/thresholds.h"

namespace lastbit::cpu {
namespace {

constexpr i64 kFewRows = 8;          // too few to fill vectors with
constexpr i64 kTransposedTerms = 9;  // the most in a row that is transposed
constexpr i64 kLeastDepth = 128;     // of a row that is cut: a scan's run of vectors
constexpr i64 kLeastLines = 8;       // of a block across: one run of the tree
constexpr i64 kLeastRowsAlong = 4;   // so that work on the rows' own values is shared

i64 power_of_two_floor(i64 count) {
  return static_cast<i64>(std::bit_floor<u64>(std::max<i64>(count, 1)));
}

bool has_transposed_terms(const Plan& plan) {
  for (int k = 0; k < plan.input_count() && plan.row_rank() > 1; ++k) {
    if (plan.is_transposed(k)) return true;
  }
  return false;
}

}  // namespace

Tiling::Tiling(const Plan& plan, const Needs& needs)
    : terms(plan.terms()), extent(plan.extent(plan.row_rank())) {
  const Thresholds& limits = thresholds();
  const i64 fit = limits.most_buffer_bytes / (i64{needs.widest} * std::max(needs.buffers, 1));
  const auto elements = [&](i64 bytes) {
    return std::max(kLeastDepth, power_of_two_floor(std::min(bytes / needs.widest, fit)));
  };
  // With no buffers the terms are read where they lie, and a block need not fit the cache.
  const i64 line = elements(limits.line_bytes * (needs.buffers == 0 ? 8 : 1));
  const i64 tile = std::max(line, elements(limits.tile_bytes));
  // Rows that would fill little of a vector are transposed, so that each has a lane.
  is_across = plan.rows_lie_across() ? extent >= kFewRows || extent > terms
                                     : terms <= kTransposedTerms && extent >= kGroup;

  if (is_across) {
    const i64 most = std::min(line, std::max(elements(limits.tile_bytes) / kLeastLines, kGroup));
    width = extent <= most ? extent : round_up(pieces_of(extent, pieces_of(extent, most)), kGroup);
    const i64 room = width >= limits.long_line ? tile : line;
    depth = std::min(terms, std::max(kLeastLines, power_of_two_floor(room / width)));
  } else if (plan.rows_lie_across() || plan.stride(0, 0) != plan.operands()[0].size) {
    // Each cache line is then gathered once.
    width = std::min(extent, std::max(kFewRows, line / terms));
    const i64 room = has_transposed_terms(plan) ? elements(8 * limits.tile_bytes) : tile;
    depth = std::min(terms, std::max(kLeastDepth, power_of_two_floor(room / width)));
  } else {
    depth = std::min(terms, line);
    const i64 rows =
        depth >= limits.long_line ? std::max(tile / depth, kLeastRowsAlong) : line / depth;
    // Whole groups, if they can be.
    const i64 unit = kGroup / std::gcd(depth, kGroup);
    width = std::min(extent, depth < terms ? 1 : rows >= unit ? rows / unit * unit : rows);
  }
  strips = pieces_of(extent, width);
  tiles = plan.size() / terms / extent * strips;
  blocks = pieces_of(terms, depth);
}

bool TileOperand::is_even(const TileBlock& block) const {
  if (plan_.row_rank() == 1) return true;
  if (block.first_term % plan_.extent(0) + block.terms <= plan_.extent(0)) return true;
  for (int dim = 1; dim < plan_.row_rank(); ++dim) {
    if (plan_.stride(operand_, dim) != plan_.stride(operand_, dim - 1) * plan_.extent(dim - 1))
      return false;
  }
  return true;
}

Grid TileOperand::grid(const TileBlock& block, i64 term) const {
  char* data = corner_;
  int dim = 0;
  for (; dim + 1 < plan_.row_rank(); term /= plan_.extent(dim++))
    data = advanced(data, term % plan_.extent(dim) * plan_.stride(operand_, dim));
  return block.grid(advanced(data, term * plan_.stride(operand_, dim)), plan_.stride(operand_, 0),
                    plan_.stride(operand_, plan_.row_rank()));
}

// A piece is whole runs along dimension 0, or part of one. It is moved by rectangles, as few as its
// runs or the tile's rows.
void TileOperand::transfer(const TileBlock& block, Move move, char* buffer, int size,
                           bool to_buffer) const {
  const auto rectangle = [&](const Grid& own, const Grid& dense, i64 length, i64 lines) {
    to_buffer ? move(dense, own, length, lines) : move(own, dense, length, lines);
  };
  const Grid dense{buffer, size, size * block.length()};
  if (is_even(block)) return rectangle(grid(block), dense, block.length(), block.lines());

  const i64 by_term = block.is_across ? dense.across : size;
  const i64 by_row = block.is_across ? size : dense.across;
  const i64 run = plan_.extent(0);
  for (i64 done = 0; done < block.terms;) {
    const i64 term = block.first_term + done;
    const i64 count = std::min(run - term % run, block.terms - done);
    const i64 runs = count < run ? 1
                                 : std::min((block.terms - done) / run,
                                            plan_.extent(1) - term / run % plan_.extent(1));
    const Grid own = grid(block, term);
    if (runs > block.rows) {
      for (i64 row = 0; row < block.rows; ++row) {
        rectangle({advanced(own.data, row * plan_.stride(operand_, plan_.row_rank())),
                   plan_.stride(operand_, 0), plan_.stride(operand_, 1)},
                  {buffer + done * by_term + row * by_row, by_term, run * by_term}, run, runs);
      }
    } else {
      for (i64 k = 0; k < runs; ++k) {
        rectangle({advanced(own.data, k * plan_.stride(operand_, 1)), own.along, own.across},
                  {buffer + (done + k * run) * by_term, dense.along, dense.across},
                  block.is_across ? block.rows : count, block.is_across ? count : block.rows);
      }
    }
    done += runs * count;
  }
}

}  // namespace lastbit::cpu
