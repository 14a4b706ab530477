// Appends the nodes of an operation: the casts that promotion asks for, and the operation itself.
#pragma once

#include <initializer_list>
#include <span>
#include <vector>

#include "ir/program.h"
#include "ir/promotion.h"

namespace lastbit {

// The next dtype on the way from one to another, since 16-bit floats have few casts of their own.
constexpr DType cast_step(DType from, DType to) {
  return is_half(from) || (is_half(to) && size_of(from) <= 2) ? DType::float32 : to;
}

struct Builder {
  NodeId add(const Node& node) {
    nodes.push_back(node);
    return static_cast<NodeId>(nodes.size() - 1);
  }
  NodeId add(Kind kind, DType dtype, std::initializer_list<NodeId> arguments, Op op = {},
             u32 slot = 0);
  NodeId add_number(Encoded number);

  // One rounding at most. Rounding an operation on 16-bit values gives its 16-bit form.
  NodeId cast(NodeId from, DType dtype);
  // The value as an array of its dtype would hold it, and then cast.
  NodeId stored(const Value& value, DType dtype);

  // Numbers take the next slots, in the order of the arguments.
  Value apply(const Operation& row, const Signature& signature, std::span<const Value> arguments);

  std::vector<Node> nodes;
  std::vector<u64> numbers;
  // Equal literals share a node. A caller's numbers never do, or their values would shape the
  // Program.
  bool numbers_are_literals = false;

 private:
  NodeId argument(const Operation& row, const Signature& signature, const Value& value, int k);
  bool is_widened(NodeId id, DType half) const;
  bool is_uniform_draw(NodeId id, DType half) const;
  NodeId inside_unit_interval(NodeId x, DType half);
  bool narrow_in_one_step(Node& node, DType half) const;
  NodeId compare_signs(Op op, NodeId unsigned_result, std::span<const Value> arguments);

  std::vector<NodeId> literals_;
};

}  // namespace lastbit
