// One thread's buffers, and the three stages of a block: load, compute, store.
#pragma once

#include <span>

#include "backends/cpu/groups.h"
#include "backends/cpu/prefetcher.h"
#include "backends/cpu/step_loop.h"
#include "layout/plan.h"

namespace lastbit::cpu {

struct Job {
  // Whether the steps take all elements of each operand, where those lie. A block then costs so
  // little that it can be short.
  bool lies_ready() const;
  bool is_past_the_cache() const;
  // Short blocks then read memory evenly enough for the hardware's prefetchers. More expensive work
  // leaves time to prefetch in software, which does better.
  bool waits_for_memory() const;

  const Schedule& schedule;
  const Plan& plan;
  std::span<const u64> numbers;
  bool streams = false;  // whether outputs pass the cache by
};

// The most elements in a block, a power of two: about `wanted`, if the buffers then fit.
i64 block_capacity(const Schedule& schedule, i64 wanted);

// A rectangle in the Plan's dimensions 0 and 1.
struct Piece {
  i64 first;  // its corner, as a count in the Plan's order
  i64 columns;
  i64 rows;

  i64 size() const { return columns * rows; }
};

// The largest rectangle of at most `most` elements that continues the Plan's order from `first`.
Piece piece_at(const Plan& plan, i64 first, i64 most);

// At most one per thread at a time, since the buffers are the thread's own.
class Block {
 public:
  static constexpr i64 kDirectRow = 64;

  Block(const Job& job, i64 capacity);

  // Operands that lie dense over the piece are used in place, if its size is whole groups. So are
  // those that lie dense along rows of kDirectRow elements or more, if a row is whole groups.
  void run(const Piece& piece);
  // `times` pieces of whole groups, one after the other along a row.
  void run_along(const Piece& piece, i64 times);
  // `count` consecutive elements in the Plan's order, across rows and outer dimensions.
  void run_range(i64 first, i64 count);

 private:
  // What an input's buffer holds, so that a broadcast row is gathered once.
  struct Loaded {
    char* from;
    i64 columns;
    i64 rows;
  };

  Grid grid(int operand) const {
    return {at_[operand], job_.plan.stride(operand, 0), job_.plan.stride(operand, 1)};
  }
  char* buffer(int index) const { return loop_.buffer(index); }
  bool is_dense(int operand, const Piece& piece) const;
  bool is_gathered(int input) const {
    return job_.schedule.inputs[input].size != 0 && values_[input].data == buffer(input);
  }
  bool is_read_after(int output) const;
  void bind_input(int input, const Piece& piece, const Piece& unit);
  void bind_output(int output, const Piece& unit);
  void next_row();
  void scatter_buffered(const Piece& piece);
  i64 prefetch_distance(const Piece& piece) const;
  void gather(int input, const Piece& piece, i64 offset);
  void scatter(int output, const Piece& piece, i64 offset);
  void compute(i64 count, i64 prefetch_ahead);
  void choose_prefetched();

  const Job& job_;
  int input_count_;
  int output_count_;
  StepLoop loop_;
  Stream* values_;
  char** at_;            // each operand's address at the current corner
  char** destinations_;  // where each output's step writes
  i64* steps_;           // of each input and output, from one run of the steps to the next
  Loaded* loaded_;
  Prefetcher::Range* ranges_;
  int* fetched_;  // the operands to prefetch
  int fetched_count_ = 0;
  bool* is_direct_;  // whether each output's step writes to the output itself
};

}  // namespace lastbit::cpu
