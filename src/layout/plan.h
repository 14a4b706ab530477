// How to walk memory: the operands' dimensions, broadcast, ordered and merged.
#pragma once

#include <array>
#include <cstddef>
#include <memory_resource>
#include <span>
#include <vector>

#include "lastbit/view.h"

namespace lastbit {

// In integers, since an index operand's "address" points at nothing and may wrap.
inline char* advanced(void* data, i64 bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<char*>(reinterpret_cast<u64>(data) + static_cast<u64>(bytes));
}

// Which axes make up a row, for a Kernel that reduces or scans.
struct RowAxes {
  u64 axes = 0;  // a bit for each
  bool is_reversed = false;
  bool has_any_order = false;  // no bit depends on the order of a row's terms
};

// Dimension 0 is the innermost. There are at least two, padded with extent 1 and stride 0.
//
// Without rows they follow the first output's order in memory, and its strides are positive. With
// rows they form two groups, each of at least one dimension: those along a row, and then the kept
// ones. Counting through the first group gives a term's place in its row.
class Plan {
 public:
  struct Operand {
    char* data;  // for an index, its value
    int size;    // of an element, in bytes
  };

  // Each view broadcasts to `shape`, which has no zero extent. Operands from `input_count` on are
  // outputs.
  Plan(const Dims& shape, std::span<const View* const> views, int input_count,
       const RowAxes& rows = {});
  // The same walk, but with dimension `dim` moved inwards to `place`.
  Plan(const Plan& other, int dim, int place);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  ~Plan() = default;

  int rank() const { return extents_.size(); }
  i64 extent(int dim) const { return extents_[dim]; }
  i64 size() const { return size_; }
  std::span<const Operand> operands() const { return operands_; }
  int input_count() const { return input_count_; }
  i64 stride(int operand, int dim) const { return strides_[dim * operands_.size() + operand]; }
  // Writes each operand's address at element `first` in the Plan's order.
  void seek(i64 first, char** addresses) const;

  // Whether an operand lies closer along dimension 1 than along 0, so that tiles pay.
  bool is_transposed(int operand) const;
  bool is_transposed() const { return transposed_; }

  // The dimensions along a row, or 0 if there are no rows.
  int row_rank() const { return row_rank_; }
  i64 terms() const;  // of a row
  // Whether the next row is closer in memory than the next term.
  bool rows_lie_across() const { return rows_lie_across_; }

 private:
  enum class Direction : u8 { forward, backward, of_first_output };

  void append_group(const Dims& shape, std::span<const View* const> views, const Dims& axes,
                    Direction direction);
  void append_unit();
  void bring_tile_dimension_second();
  void bring(int dim, int place);

  std::array<std::byte, 1024> inline_storage_;
  std::pmr::monotonic_buffer_resource storage_{inline_storage_.data(), inline_storage_.size()};
  std::pmr::vector<Operand> operands_{&storage_};
  std::pmr::vector<i64> strides_{&storage_};
  Dims extents_;
  i64 size_ = 1;
  int input_count_;
  int row_rank_ = 0;
  bool rows_lie_across_ = false;
  bool transposed_ = false;
};

}  // namespace lastbit
