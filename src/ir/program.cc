#include "ir/program.h"

#include <algorithm>
#include <array>

#include "ir/require.h"

namespace lastbit {
namespace {

int slots_used(const std::vector<Node>& nodes, Kind kind) {
  u32 count = 0;
  for (const Node& node : nodes) {
    if (node.kind == kind) count = std::max(count, node.slot + 1);
  }
  return static_cast<int>(count);
}

}  // namespace

int Program::input_count() const {
  return std::max(slots_used(nodes, Kind::input), slots_used(nodes, Kind::index));
}

int Program::number_count() const { return slots_used(nodes, Kind::number); }

int Program::cost() const {
  int total = 0;
  for (const Node& node : nodes) total += cost_of(node);
  return total;
}

std::string Program::serialise() const {
  const auto count = static_cast<u32>(nodes.size());
  std::string bytes;
  bytes.reserve(sizeof count + nodes.size() * sizeof(Node) + outputs.size() * sizeof(NodeId));
  bytes.append(reinterpret_cast<const char*>(&count), sizeof count);
  bytes.append(reinterpret_cast<const char*>(nodes.data()), nodes.size() * sizeof(Node));
  bytes.append(reinterpret_cast<const char*>(outputs.data()), outputs.size() * sizeof(NodeId));
  return bytes;
}

void verify_elementwise(std::span<const Node> nodes, const Node& node) {
  if (node.kind != Kind::apply) {
    require(node.kind <= Kind::cast && node.arity == (node.kind == Kind::cast ? 1 : 0),
            "a step is not elementwise");
    return;
  }
  const Operation& row = operation(node.op);
  if (is_draw(row)) return;
  require(node.arity == row.arity, "an operation has the wrong number of arguments");
  const DType common = nodes[node.arguments().back()].dtype;
  for (int k = 0; k < node.arity; ++k) {
    const bool is_condition = row.rule == Rule::select && k == 0;
    require(nodes[node.args[k]].dtype == (is_condition ? DType::boolean : common),
            "arguments differ in dtype");
  }
  require(node.dtype == (gives_bool(row.rule) ? DType::boolean : common),
          "a result has the wrong dtype");
}

void Program::verify() const {
  for (NodeId id = 0; id < nodes.size(); ++id) {
    const Node& node = nodes[id];
    for (const NodeId argument : node.arguments()) require(argument < id, "a use comes too early");
    if (is_indexed(node)) {
      const auto is_input = [&](NodeId argument) { return nodes[argument].kind == Kind::input; };
      require(outputs == std::vector{id} && std::ranges::all_of(node.arguments(), is_input),
              "a gather or a scatter is not alone");
    } else {
      verify_elementwise(nodes, node);
    }
  }
  for (const NodeId output : outputs) require(output < nodes.size(), "an output does not exist");
}

std::string to_string(const Node& node) {
  constexpr std::array kKinds = {"input",   "index",     "number",        "cast",    "",
                                 "load",    "broadcast", "stop_gradient", "view",    "embed",
                                 "reshape", "gather",    "scatter",       "reduce ", "scan ",
                                 "pack",    "unpack"};
  std::string text = kKinds[static_cast<int>(node.kind)];
  if (node.kind == Kind::apply || node.kind == Kind::reduce || node.kind == Kind::scan)
    text += operation(node.op).name;
  if (node.arity == 0) return text + ' ' + std::to_string(node.slot);
  for (int k = 0; k < node.arity; ++k)
    (text += k == 0 ? "(v" : ", v") += std::to_string(node.args[k]);
  return text + ')';
}

bool is_tabulated(const Node& node) {
  if (node.kind != Kind::apply || !is_half(node.dtype)) return false;
  const Operation& row = operation(node.op);
  return is_tabulated(row.rule, row.arity, row.cost);
}

Program table_program(const Node& node) {
  return {
      .nodes =
          {{.kind = Kind::input, .dtype = node.dtype},
           {.kind = Kind::cast, .dtype = DType::float32, .arity = 1, .args = {0}},
           {.kind = Kind::cast, .dtype = DType::float64, .arity = 1, .args = {1}},
           {.kind = Kind::apply, .dtype = DType::float64, .op = node.op, .arity = 1, .args = {2}},
           {.kind = Kind::cast, .dtype = node.dtype, .arity = 1, .args = {3}}},
      .outputs = {4}};
}

int cost_of(const Node& node) {
  constexpr int kLookupCost = 16;
  if (node.kind != Kind::apply) return node.kind == Kind::cast ? 1 : 0;
  if (is_tabulated(node)) return kLookupCost;
  // float64 has half the lanes, and longer polynomials.
  const int cost = operation(node.op).cost;
  return node.dtype == DType::float64 ? cost * (cost > kCheap ? 3 : 2) : cost;
}

}  // namespace lastbit
