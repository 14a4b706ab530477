// The body of a loop over vectors, as instructions that each give one value.
#pragma once

#include <array>
#include <vector>

#include "lastbit/lanes/format.h"

namespace lastbit::cpu::jit {

// A mask is a lane of all ones or all zeros. Operations mean what they do in lanes/scalar.h.
enum class Code : u8 {
  literal,  // `detail` is its bits, repeated to fill 64
  uniform,  // stream `detail`, which is the same in every element
  load,     // from stream `detail`; narrower elements are extended with zeros
  store,    // to stream `detail`; narrower elements are the lanes' low bytes
  load_float16,
  store_float16,
  widen_float16,
  narrow_float16,
  add,
  sub,
  mul,
  div,
  min,
  max,
  fma,
  sqrt,
  round,    // `detail` is a Rounding
  compare,  // `detail` is a Comparison
  select,
  bit_and,
  bit_or,
  bit_xor,
  add_words,  // this and the shifts are for 32-bit lanes only
  shift_left,
  shift_right,
};

// With x86's numbers.
enum class Rounding : u8 { nearest, down, up, to_zero };
enum class Comparison : u8 { equal, less, less_equal, unordered, not_equal };

struct Instruction {
  Code code;
  int arity = 0;
  std::array<int, 3> args = {};
  u64 detail = 0;
};

// It runs as a Kernel. Its streams are that Kernel's `in`, where the outputs after the first follow
// the inputs, and last `out`.
struct Loop {
  int add(const Instruction& instruction) {
    body.push_back(instruction);
    return static_cast<int>(body.size()) - 1;
  }

  int lane_bytes = 4;
  int input_count = 0;
  std::vector<int> element_bytes;  // by stream
  std::vector<Instruction> body;
};

}  // namespace lastbit::cpu::jit
