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

// Dimension 0 is the innermost. There are at least two, padded with extent 1 and stride 0.
//
// Without a sum they follow the first output's order in memory, and its strides are positive.
// With one they form two groups, the kept and the summed, each of at least one dimension. The
// summed stay in row-major order, so counting through them gives a term's place in the tree.
class Plan {
 public:
  static constexpr u64 kNoSum = 0;

  struct Operand {
    char* data;  // for an index, its value
    int size;    // of an element, in bytes
  };

  // Each view broadcasts to `shape`, which has no zero extent. Bit k of `summed` is axis k of the
  // shape, and summed outputs have extent 1 there. Operands from `input_count` on are outputs.
  // `has_sum` may be set with no summed axis, for sums of one term.
  Plan(const Dims& shape, std::span<const View* const> views, int input_count, bool has_sum = false,
       u64 summed = kNoSum);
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

  // The summed dimensions are [sum_begin, sum_end): either the inner group or the outer one.
  bool has_sum() const { return sum_end_ > 0; }
  int sum_begin() const { return sum_begin_; }
  int sum_end() const { return sum_end_; }
  i64 terms() const;  // per sum

 private:
  void append_group(const Dims& shape, std::span<const View* const> views, const Dims& axes,
                    bool may_reverse);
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
  int sum_begin_ = 0;
  int sum_end_ = 0;
  bool transposed_ = false;
};

}  // namespace lastbit
