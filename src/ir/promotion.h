// Which dtype an operation computes in, and how numbers enter it.
#pragma once

#include <span>
#include <string_view>

#include "ir/program.h"
#include "lastbit/library.h"
#include "lastbit/number.h"
#include "lastbit/operation.h"
#include "lastbit/recording.h"

namespace lastbit {

// An argument, or a result. A 16-bit value may have a float32 node: it is then not rounded yet.
struct Value {
  DType dtype = DType::float32;
  Strength strength = Strength::array;
  NodeId node = 0;
  const Number* number = nullptr;  // set in place of the node

  static Value of(const Number& number) { return {number.dtype, Strength::number, 0, &number}; }
};

constexpr Strength strength_of(int rank, bool weak, Promotion rules) {
  return weak || (rank == 0 && rules.scalars_are_weak) ? Strength::weak : Strength::array;
}

struct Signature {
  DType common;  // of the arguments
  DType result;
  Strength strength;
  // Comparisons of integers that no integer dtype holds both of:
  bool number_is_beyond = false;  // the number stands in as an infinity, in float64
  bool mixes_signs = false;       // uint64 with a signed dtype
};

DType promote(DType a, DType b, Promotion rules);

// Throws where the contract refuses the arguments' dtypes, or the value of a number.
Signature resolve(const Operation& row, std::span<const Value> arguments, Promotion rules);

// Whether arguments are rounded to a 16-bit common dtype before use.
constexpr bool rounds_arguments(Rule rule) {
  return rule == Rule::order || rule == Rule::step || rule == Rule::replace || gives_bool(rule);
}

// A number as a run-time operand.
struct Encoded {
  DType dtype;
  u64 bits;
};

// As argument k of an operation.
Encoded encode(const Number& number, const Operation& row, const Signature& signature, int k);

// Cast to a dtype. An integer that it cannot hold is refused.
Encoded encode(const Number& number, DType dtype, std::string_view function,
               std::string_view argument);

[[noreturn]] void refuse_negative_power();

// Refuses to store a result in a dtype of a lower kind: bool, then integer, then float.
void check_store(std::string_view function, std::string_view argument, DType from, DType to);

}  // namespace lastbit
