#include "backends/cpu/packing.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "ir/builder.h"
#include "ir/guards.h"
#include "ir/simplify.h"

namespace lastbit::cpu {
namespace {

// The guarded work must cost this much for each value packed or unpacked: twice what that takes,
// since about half of the work may remain.
constexpr int kCostPerMove = 9;

class Packer {
 public:
  explicit Packer(const Program& program) : program_(program), guards_(program) {
    choose_packings();
  }

  Program run() && {
    if (packings_.empty()) return program_;
    for (const NodeId id : guards_.order()) {
      Node node = program_.nodes[id];
      for (int k = 0; k < node.arity; ++k) node.args[k] = value(node.args[k], home(id));
      copies_[{id, home(id)}] = result_.add(node);
    }
    std::vector<NodeId> outputs = program_.outputs;
    for (NodeId& output : outputs) output = value(output, 0);
    Program packed{std::move(result_.nodes), std::move(outputs)};
    drop_dead_nodes(packed);
    return packed;
  }

 private:
  struct Packing {
    u32 slot = 0;
    std::optional<NodeId> mask;
  };

  void choose_packings() {
    std::map<Guard, int> profits;
    std::set<std::pair<NodeId, Guard>> moves;
    const auto use = [&](NodeId id, Guard guard) {
      id = past_wheres(id, guard);
      if (guards_.is_uniform(id) || guards_.of(id) == guard) return;
      moves.insert({{id, guard}, {id, guards_.of(id)}});
    };
    for (NodeId id = 0; id < program_.nodes.size(); ++id) {
      const Node& node = program_.nodes[id];
      if (guards_.spares_a_function(guards_.of(id))) profits[guards_.of(id)] += cost_of(node);
      if (node.is(Op::where) && past_wheres(id, guards_.of(id)) != id) continue;
      for (const NodeId argument : node.arguments()) use(argument, guards_.of(id));
    }
    for (const NodeId output : program_.outputs) use(output, 0);
    for (const auto& [id, guard] : moves) profits[guard] -= kCostPerMove;
    for (const auto& [guard, profit] : profits) {
      const auto slot = static_cast<u32>(packings_.size() + 1);
      if (profit > 0 && slot < kMostPackings) packings_[guard].slot = slot;
    }
  }

  // The guard whose elements a node is computed for.
  Guard home(NodeId id) const { return packings_.contains(guards_.of(id)) ? guards_.of(id) : 0; }

  // A `where` whose condition the guard settles is the branch that it takes.
  NodeId past_wheres(NodeId id, Guard guard) const {
    for (;;) {
      const Node& node = program_.nodes[id];
      if (!node.is(Op::where)) return id;
      const bool takes_first = guards_.implies(guard, {node.args[0], true});
      if (!takes_first && !guards_.implies(guard, {node.args[0], false})) return id;
      id = node.args[takes_first ? 1 : 2];
    }
  }

  // A node of the old Program, for the elements of a guard.
  NodeId value(NodeId id, Guard guard) {
    id = past_wheres(id, guard);
    if (guards_.is_uniform(id)) guard = 0;
    if (const auto found = copies_.find({id, guard}); found != copies_.end()) return found->second;
    const Guard moved_by = guard != 0 ? guard : home(id);
    const NodeId source = guard != 0 ? value(id, 0) : copies_.at({id, moved_by});
    return copies_[{id, guard}] =
               result_.add(guard != 0 ? Kind::pack : Kind::unpack, program_.nodes[id].dtype,
                           {mask(moved_by), source}, {}, packings_.at(moved_by).slot);
  }

  NodeId mask(Guard guard) {
    std::optional<NodeId>& all = packings_.at(guard).mask;
    if (all) return *all;
    for (const Guards::Condition condition : guards_.conditions(guard)) {
      NodeId holds = value(condition.mask, 0);
      if (!condition.value)
        holds = result_.add(Kind::apply, DType::boolean, {holds}, Op::logical_not);
      all = all ? result_.add(Kind::apply, DType::boolean, {*all, holds}, Op::logical_and) : holds;
    }
    return all.value_or(0);
  }

  const Program& program_;
  Guards guards_;
  std::map<Guard, Packing> packings_;
  std::map<std::pair<NodeId, Guard>, NodeId> copies_;
  Builder result_;
};

}  // namespace

Program with_packing(const Program& program) { return Packer(program).run(); }

std::vector<int> packings_of(const Program& program) {
  std::vector<int> packings;
  for (const Node& node : program.nodes) {
    int packing = node.kind == Kind::pack ? static_cast<int>(node.slot) : 0;
    for (const NodeId argument : node.arguments()) packing = std::max(packing, packings[argument]);
    packings.push_back(node.kind == Kind::unpack ? 0 : packing);
  }
  return packings;
}

}  // namespace lastbit::cpu
