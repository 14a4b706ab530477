// A Program as calls of kernels on a few block-sized buffers.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "backends/cpu/chains.h"
#include "backends/cpu/target.h"
#include "ir/program.h"

namespace lastbit::cpu {

// Values are numbered: the inputs by slot, then the numbers by slot, then tables and steps.
struct Schedule {
  static constexpr int kNone = -1;
  // What run_one_group keeps on the stack: buffers and numbers, and values.
  static constexpr int kMostGroups = 24;
  static constexpr int kMostGroupValues = 64;

  struct Step {
    Kernel kernel;
    int result;
    int size;  // of an element
    int buffer;
    int output = kNone;  // which output the result is
    int arity;
    std::array<int, kMaxArguments> arguments;
    Pack pack = nullptr;  // in place of the kernel
    int packing = 0;      // of the result; 0 if it has all the block's elements
  };
  struct Input {
    int size = 0;  // 0 if the Program does not read it
    bool is_index = false;
    bool only_for_draws = false;  // as their positions, which may be kCounting
    int last_step = kNone;
  };
  struct Table {
    int value;
    Stream stream;
  };
  // A step whose cost grows with one of the numbers.
  struct Loop {
    int number;
    int cost;
  };
  struct Result {
    int value;
    int step;
    int buffer;  // its own
    DType dtype;
  };

  explicit Schedule(const Program& given);

  // Instructions per element.
  double cost_with(std::span<const u64> numbers) const;

  const Target& target = active_target();
  std::vector<Step> steps;
  std::vector<Input> inputs;  // input k has buffer k
  std::vector<int> number_sizes;
  std::vector<Table> tables;
  std::vector<Loop> loops;
  std::vector<Result> outputs;
  int value_count = 0;
  int buffer_count = 0;
  int widest = 1;  // bytes per element of a buffer
  int cost = 0;
  bool is_plain_copy = false;
  bool is_one_step = false;  // which OneStep can run
  bool fits_one_group = false;

 private:
  void add_step(const Program& program, const Node& node, const Chain& chain,
                const std::vector<int>& values, int packing);
  void assign_buffers();
};

}  // namespace lastbit::cpu
