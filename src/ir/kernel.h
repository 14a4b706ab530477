// What one walk over memory computes: Programs in phases over each row, where a later phase may
// read what an earlier one has reduced, scanned or kept. It knows nothing of shapes or addresses.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "ir/program.h"

namespace lastbit {

// Whether math/combiners.h has the operation, and the back ends have it in that dtype.
bool is_combiner(Op op, DType dtype);
// Whether the order of its terms can change a bit. Only these are scanned.
constexpr bool rounds(Op combiner) { return combiner == Op::add || combiner == Op::mul; }

// Where a phase reads or writes.
struct Place {
  enum class Kind : u8 {
    operand,  // of the Plan
    row,      // a temporary with a value for each row
    element,  // a temporary with a value for each element
  };
  Kind kind;
  u32 index;
};

// What becomes of an output of a phase's Program.
struct Sink {
  enum class Action : u8 { store, reduce, scan };
  Action action;
  Place place;
  Op combiner{};
};

struct Phase {
  Program body;                // its numbers are the Kernel's
  std::vector<Place> sources;  // by the body's slots
  std::vector<Sink> sinks;     // by the body's outputs
  // It runs once for each row, and otherwise for each element.
  bool is_per_row = false;
  // How many reductions, one after the other, it waits for. The phases of one sweep can share a
  // loop along the row.
  int sweep = 0;
};

struct Kernel {
  struct Operand {
    DType dtype = DType::uint64;
    bool is_index = true;  // so one that no node reads is never loaded
    bool is_per_row = false;
  };
  struct Temporary {
    DType dtype;
    bool outlives_sweep = false;
  };

  // A map: one phase, on the operands themselves.
  explicit Kernel(Program program);
  // From a Program that may have reduce and scan nodes. `is_per_row` has a flag for each input and
  // then each output. A later sweep computes a value again if that costs less than `kept_cost`.
  Kernel(const Program& program, const std::vector<bool>& is_per_row, int kept_cost);

  int output_count() const { return static_cast<int>(operands.size()) - input_count; }
  bool is_indexed() const { return lastbit::is_indexed(phases[0].body.nodes.back()); }
  DType dtype_of(Place place) const;
  int count(Sink::Action action) const;
  // Roughly, float32 instructions per element.
  int cost() const;
  // Equal exactly for equal Kernels.
  std::string serialise() const;
  std::string describe() const;
  // Throws std::logic_error unless the back ends may rely on everything above. Outputs with a value
  // for each element are stored by the last such phase, so they may be inputs too.
  void verify() const;

  std::vector<Operand> operands;  // the inputs and then the outputs
  std::vector<Temporary> row_values;
  std::vector<Temporary> element_values;
  std::vector<Phase> phases;
  int input_count = 0;
  int number_count = 0;
  bool has_rows = false;

 private:
  void add_inputs(const Program& program);
};

inline Kernel copying_kernel(DType dtype) {
  return Kernel(Program{{{.kind = Kind::input, .dtype = dtype}}, {0}});
}

}  // namespace lastbit
