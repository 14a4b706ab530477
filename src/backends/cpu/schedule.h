// A Program as calls of kernels on a few block-sized buffers.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/cpu/jit/runs.h"
#include "backends/cpu/target.h"
#include "ir/program.h"

namespace lastbit::cpu {

// Values are numbered: the inputs by slot, then the numbers by slot, then tables and steps.
struct Schedule {
  static constexpr int kNone = -1;
  // What run_one_group keeps on the stack: buffers and numbers, and values or streams.
  static constexpr int kMostGroups = 24;
  static constexpr int kMostGroupValues = 192;

  struct Computed {
    int value;
    int size;  // of an element
    int buffer = 0;
    int output = kNone;  // which output it is
    u32 sources = ~0U;   // a bit for each argument that it depends on
  };
  struct Step {
    Kernel kernel = nullptr;
    Pack pack = nullptr;  // in place of the kernel
    int packing = 0;      // of the results; 0 if they have all the block's elements
    int first_stream = 0;
    std::vector<int> arguments;
    std::vector<Computed> results;
  };
  struct Input {
    int size = 0;  // 0 if the Program does not read it
    bool is_index = false;
    bool only_for_draws = false;  // as their positions, which may be kCounting
    int last_step = kNone;
  };
  // A stream of a call that is an input, or counting on from those, an output.
  struct Use {
    int stream;
    int operand;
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
  std::vector<Use> operand_uses;
  int stream_count = 0;
  int value_count = 0;
  int buffer_count = 0;
  int widest = 1;  // bytes per element of a buffer
  int cost = 0;
  bool is_plain_copy = false;
  bool is_one_step = false;  // which OneStep can run
  bool fits_one_group = false;

 private:
  std::vector<jit::Run> find_runs(const Program& program, std::span<const int> packings,
                                  std::vector<Kernel>& compiled);
  void add_leaves(const Program& program, std::vector<int>& values);
  void add_step(const Program& program, const Node& node, Step& step);
  void add_outputs(const Program& program, std::span<const int> values);
  void assign_buffers();
  void assign_streams();

  std::shared_ptr<const void> machine_code_;
};

}  // namespace lastbit::cpu
