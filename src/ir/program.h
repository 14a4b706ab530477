// What to compute for each element, with every dtype and rounding spelled out. It knows nothing of
// shapes or memory.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lastbit/dtype.h"
#include "lastbit/operation.h"

namespace lastbit {

using NodeId = u32;

enum class Kind : u8 {
  // Leaves, which `slot` numbers.
  input,   // an element of the Plan's operand `slot`
  index,   // uint64: what would be the address of an element of the Plan's operand `slot`
  number,  // the low bytes of run-time number `slot`

  cast,   // lanes::cast, so 16-bit floats go only to float32, and come only from wider floats
  apply,  // `op`, on arguments of one dtype but for the condition of `where`

  // Steps on whole arrays, found in a Graph only: scheduling turns them into passes.
  load,      // the value that an input, or a view of one, has at this point
  identity,  // the same value, perhaps broadcast
  constant,  // the same value, with no gradient
  view,      // window `slot` of the argument
  embed,     // the second argument, or zeros, with the first in window `slot`, so far unwritten
  reshape,   // the same elements in row-major order; in the same shape, laid out in that order

  // Steps at the int64 positions in the second argument, along the IndexedAxis in `slot`. Each is a
  // Kernel of its own, on two inputs.
  gather,   // the elements of the first argument at those positions
  scatter,  // zeros, with the first argument added there, one position after the other

  // Steps along a row, with `op` as their combiner. A Kernel has its phases in their place.
  reduce,  // in a Graph, down to this node's shape
  scan,    // in a Graph, as the ScanAxis in `slot` says

  // On the CPU only. The first argument is a mask, and `slot` numbers the masks from 1.
  pack,    // the elements of a block where the mask holds; steps on them see only those
  unpack,  // packed elements back in their places, with zeros between them
};

// An `apply` with a 16-bit dtype is a table lookup if `is_tabulated`, works on the bits for
// nextafter and where, and otherwise widens, computes in float32 and rounds. The `slot` of a
// uniform draw is the dtype that it was drawn for.
struct Node {
  Kind kind = Kind::input;
  DType dtype = DType::float32;
  Op op{};
  u8 arity = 0;
  u32 slot = 0;
  std::array<NodeId, kMaxArguments> args{};

  std::span<const NodeId> arguments() const { return {args.data(), arity}; }
  bool is(Op wanted) const { return kind == Kind::apply && op == wanted; }
  // A number that is +0 at every call says so in place of a first argument.
  bool is_zero() const { return kind == Kind::number && args[0] != 0; }
  friend bool operator==(const Node&, const Node&) = default;
};
static_assert(std::has_unique_object_representations_v<Node>, "nodes are compared as bytes");

constexpr bool is_indexed(const Node& node) {
  return node.kind == Kind::gather || node.kind == Kind::scatter;
}

// The `slot` of a gather or a scatter. The last axis is 1 from the end, as shapes broadcast.
struct IndexedAxis {
  static IndexedAxis of(const Node& node) {
    return {static_cast<int>(node.slot / 2), node.slot % 2 == 1};
  }
  u32 slot() const { return 2 * from_end + (wraps ? 1 : 0); }

  int from_end;
  bool wraps;  // a negative position counts from the end, and is otherwise out of range
};

// Arguments come before the nodes that use them.
struct Program {
  std::vector<Node> nodes;
  std::vector<NodeId> outputs;

  int input_count() const;
  int number_count() const;
  // Roughly, float32 instructions per element.
  int cost() const;
  // Equal exactly for equal Programs.
  std::string serialise() const;
  // Throws std::logic_error unless it has only leaves, casts and operations, with fitting dtypes.
  void verify() const;
};

// Throws std::logic_error unless it is a leaf, a cast or an operation, with fitting dtypes.
void verify_elementwise(std::span<const Node> nodes, const Node& node);

// Its right-hand side, such as "add(v0, v1)".
std::string to_string(const Node& node);

bool is_tabulated(const Node& node);

// Fills the table of a node: it maps each 16-bit value through float64, rounding once.
Program table_program(const Node& node);

int cost_of(const Node& node);

}  // namespace lastbit
