// The list of operations, as data. Its source is src/ir/operations.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "lastbit/lanes/format.h"
#include "lastbit/op.h"
#include "lastbit/rule.h"

namespace lastbit {

struct Operation {
  Op op;
  std::string_view name;
  std::string_view family;  // the header in lastbit/math that defines it
  Rule rule;
  int arity;
  std::array<std::string_view, kMaxArguments> arguments;
  int cost;  // roughly, instructions per float32 element
  bool internal;
  bool has_whole_domain;  // only a NaN argument gives NaN
};

// A draw has no Rule: it takes an index, a seed and a sequence, all uint64, and then any p.
constexpr bool is_draw(const Operation& row) { return row.family == "random"; }

std::span<const Operation> operations();

inline const Operation& operation(Op op) { return operations()[static_cast<int>(op)]; }

}  // namespace lastbit
