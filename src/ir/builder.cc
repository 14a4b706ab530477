#include "ir/builder.h"

#include <algorithm>
#include <array>
#include <bit>

namespace lastbit {
namespace {

Op on_bools(Op bitwise) {
  if (bitwise == Op::bitwise_and) return Op::logical_and;
  if (bitwise == Op::bitwise_or) return Op::logical_or;
  return bitwise == Op::bitwise_xor ? Op::logical_xor : Op::logical_not;
}

}  // namespace

NodeId Builder::add(Kind kind, DType dtype, std::initializer_list<NodeId> arguments, Op op,
                    u32 slot) {
  Node node{kind, dtype, op, static_cast<u8>(arguments.size()), slot};
  std::ranges::copy(arguments, node.args.begin());
  return add(node);
}

NodeId Builder::add_number(Encoded number) {
  if (numbers_are_literals) {
    for (const NodeId id : literals_) {
      if (numbers[nodes[id].slot] == number.bits && nodes[id].dtype == number.dtype) return id;
    }
    literals_.push_back(static_cast<NodeId>(nodes.size()));
  }
  numbers.push_back(number.bits);
  return add({.kind = Kind::number,
              .dtype = number.dtype,
              .slot = static_cast<u32>(numbers.size() - 1),
              .args = {numbers_are_literals && number.bits == 0 ? 1U : 0U}});
}

bool Builder::is_widened(NodeId id, DType half) const {
  return nodes[id].kind == Kind::cast && nodes[nodes[id].args[0]].dtype == half;
}

// Turns a float32 operation whose arguments were all widened from `half` into its 16-bit form.
bool Builder::narrow_in_one_step(Node& node, DType half) const {
  if (node.kind != Kind::apply || node.dtype != DType::float32) return false;
  const Operation& row = operation(node.op);
  if (!has_half_form(row.rule, row.arity, row.cost) || row.rule == Rule::step) return false;
  for (int k = row.rule == Rule::select ? 1 : 0; k < node.arity; ++k) {
    if (!is_widened(node.args[k], half)) return false;
    node.args[k] = nodes[node.args[k]].args[0];
  }
  node.dtype = half;
  return true;
}

bool Builder::is_uniform_draw(NodeId id, DType half) const {
  const Node& node = nodes[id];
  constexpr std::array kKeepValues = {Kind::identity, Kind::constant, Kind::view, Kind::reshape,
                                      Kind::gather};
  if (std::ranges::count(kKeepValues, node.kind) != 0) return is_uniform_draw(node.args[0], half);
  return node.kind == Kind::apply && node.op == Op::uniform32 &&
         node.slot == static_cast<u32>(half);
}

// So that a 16-bit uniform draw rounds to neither 0 nor 1.
NodeId Builder::inside_unit_interval(NodeId x, DType half) {
  const auto bounded = [&](Op op, NodeId value, float bound) {
    const NodeId number = add_number({DType::float32, std::bit_cast<u32>(bound)});
    return add(Kind::apply, DType::float32, {value, number}, op);
  };
  if (half == DType::bfloat16) return bounded(Op::fmin, x, 1 - 0x1p-8F);
  return bounded(Op::fmax, bounded(Op::fmin, x, 1 - 0x1p-11F), 0x1p-24F);
}

NodeId Builder::cast(NodeId from, DType dtype) {
  const DType source = nodes[from].dtype;
  if (source == dtype) return from;
  if (const DType step = cast_step(source, dtype); step != dtype)
    return cast(cast(from, step), dtype);
  if (is_half(dtype)) {
    if (is_widened(from, dtype)) return nodes[from].args[0];
    if (is_uniform_draw(from, dtype)) from = inside_unit_interval(from, dtype);
    if (Node node = nodes[from]; narrow_in_one_step(node, dtype)) return add(node);
  }
  return add(Kind::cast, dtype, {from});
}

NodeId Builder::stored(const Value& value, DType dtype) {
  return cast(cast(value.node, value.dtype), dtype);
}

NodeId Builder::argument(const Operation& row, const Signature& signature, const Value& value,
                         int k) {
  const bool is_condition = row.rule == Rule::select && k == 0;
  if (value.number != nullptr) return add_number(encode(*value.number, row, signature, k));
  if (is_condition) return stored(value, DType::boolean);
  if (row.rule == Rule::step || row.rule == Rule::replace || gives_bool(row.rule))
    return stored(value, signature.common);
  if (row.rule == Rule::scale && k == 1) return value.node;  // 16 bits would not hold it
  // An unrounded 16-bit value stays so: rounding commutes with taking a minimum.
  const bool rounds =
      !is_float(value.dtype) || (row.rule == Rule::order && value.strength != Strength::array &&
                                 value.dtype != signature.common);
  return rounds ? cast(value.node, signature.common) : value.node;
}

// A negative value is under every uint64, whatever its bits compare as.
NodeId Builder::compare_signs(Op op, NodeId unsigned_result, std::span<const Value> arguments) {
  const bool first = is_signed(arguments[0].dtype);
  const NodeId sign = cast(arguments[first ? 0 : 1].node, DType::float32);
  const NodeId negative = add(Kind::apply, DType::boolean, {sign}, Op::signbit);
  const bool asks_less = op == Op::less || op == Op::less_equal;
  if (op == Op::not_equal || (op != Op::equal && asks_less == first)) {
    return add(Kind::apply, DType::boolean, {negative, unsigned_result}, Op::logical_or);
  }
  const NodeId other = add(Kind::apply, DType::boolean, {negative}, Op::logical_not);
  return add(Kind::apply, DType::boolean, {other, unsigned_result}, Op::logical_and);
}

Value Builder::apply(const Operation& row, const Signature& signature,
                     std::span<const Value> arguments) {
  if (row.rule == Rule::bitwise && signature.common == DType::boolean)
    return apply(operation(on_bools(row.op)), signature, arguments);
  DType computed = row.rule == Rule::step ? signature.common : widened(signature.common);
  if (computed == DType::boolean && row.rule != Rule::logic) computed = DType::uint8;

  Node node{Kind::apply, gives_bool(row.rule) ? DType::boolean : computed, row.op,
            static_cast<u8>(row.arity)};
  for (int k = 0; k < row.arity; ++k) {
    const NodeId given = argument(row, signature, arguments[k], k);
    node.args[k] = row.rule == Rule::select && k == 0 ? given : cast(given, computed);
  }
  NodeId result = add(node);
  if (signature.result == DType::boolean) result = cast(result, DType::boolean);
  if (signature.mixes_signs) result = compare_signs(row.op, result, arguments);
  return {signature.result, signature.strength, result};
}

}  // namespace lastbit
