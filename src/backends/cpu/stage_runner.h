// One thread's buffers for one phase of a Kernel with rows, and the running of it on a block.
#pragma once

#include <memory_resource>
#include <span>

#include "backends/cpu/prefetcher.h"
#include "backends/cpu/row_schedule.h"
#include "backends/cpu/step_loop.h"

namespace lastbit::cpu {

// Uninitialised, and aligned to a cache line.
template <class T>
T* take(std::pmr::memory_resource& memory, i64 count) {
  return static_cast<T*>(memory.allocate(std::max<i64>(count, 1) * sizeof(T), kLine));
}

// Where a tile's operands and temporaries are.
struct TileMemory {
  char* row_value(u32 index) const { return rows + index * row_bytes; }

  char** corners = nullptr;  // by operand
  char* rows = nullptr;
  i64 row_bytes = 0;
  char** elements = nullptr;  // by temporary: a block, or one for each if it outlives its sweep
  i64 block_elements = 0;     // from one of those to the next
};

class StageRunner {
 public:
  StageRunner(const RowSchedule& schedule, const RowSchedule::Stage& stage, const Plan& plan,
              const Tiling& tiling, std::span<const u64> numbers,
              std::pmr::memory_resource& memory);

  // Computes the block of that number, and does its stores. A row's phase takes one term across.
  void run(const TileMemory& tile, const TileBlock& block, i64 number, Prefetcher& prefetcher);
  // The block's values for a result that is reduced or scanned.
  const Lines& terms(int result) const { return terms_[result]; }
  char* temporary(Place place, int size) const;

 private:
  // What a buffer holds of an operand, so that a broadcast one is gathered once.
  struct Loaded {
    char* from;
    i64 length;
    i64 lines;
  };
  // A result, from one line to the next.
  struct Cursor {
    char* data;
    i64 step;
  };

  TileOperand operand(Place place) const;
  Grid grid_of(Place place, int size) const;
  bool is_in_place(Place place, const Grid& grid, int size) const;
  char* gathered(int source, const Grid& grid, i64 lines);
  void bind_source(int source);
  void bind_result(int result);

  const RowSchedule& schedule_;
  const RowSchedule::Stage& stage_;
  const Plan& plan_;
  StepLoop loop_;
  i64 block_bytes_;
  char* source_buffers_;
  char* result_buffers_;
  Loaded* loaded_;
  i64* steps_ = nullptr;  // of the steps' inputs and outputs, from one line to the next
  Cursor* results_;
  Lines* terms_;
  bool* is_input_too_;  // by result

  const TileMemory* tile_ = nullptr;
  TileBlock block_{};
  i64 number_ = 0;
  bool by_lines_ = false;
};

}  // namespace lastbit::cpu
