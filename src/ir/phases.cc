// Cuts a Program at its reductions and scans, into the phases of a Kernel.
#include <algorithm>
#include <compare>
#include <map>
#include <optional>

#include "ir/kernel.h"

namespace lastbit {
namespace {

constexpr int kMostCost = 1 << 20;

// When a value can first be computed. In a sweep the rows' phase has step 0, the elements' first
// has step 1, and each scan adds one.
struct Time {
  int sweep = 0;
  int step = 0;
  friend auto operator<=>(const Time&, const Time&) = default;
};

class Phasing {
 public:
  Phasing(const Program& program, int kept_cost, Kernel& kernel)
      : program_(program), kept_cost_(kept_cost), kernel_(kernel) {
    facts_.reserve(program.nodes.size());
    for (const Node& node : program.nodes) study(node);
    want_combined();
    want_outputs();
    for (const auto& [time, wanted] : wanted_) add_phase(time, wanted);
  }

 private:
  struct Facts {
    Time time;
    int cost = 0;  // of its steps on elements, back to the last values in memory
    int uses = 0;
    bool is_uniform = false;  // made of numbers alone, so each phase has its own copy
    std::optional<Place> place = {};
    // The first phase that has computed it, and its node there.
    int phase = -1;
    NodeId copy = 0;
  };
  // A node that a phase must compute, and what for. With no sink, it is for later phases.
  struct Wanted {
    NodeId node;
    std::optional<Sink> sink;
  };

  static Time over_elements(Time time) { return {time.sweep, std::max(time.step, 1)}; }
  static bool combines(const Node& node) {
    return node.kind == Kind::reduce || node.kind == Kind::scan;
  }

  void study(const Node& node) {
    Facts own{.time = {}, .cost = cost_of(node), .is_uniform = true};
    bool varies = false;
    for (const NodeId argument : node.arguments()) {
      Facts& given = facts_[argument];
      ++given.uses;
      own.time = std::max(own.time, given.time);
      own.is_uniform = own.is_uniform && given.is_uniform;
      varies = varies || given.time.step > 0;
      if (given.time.step > 0) own.cost = std::min(own.cost + given.cost, kMostCost);
    }
    if (varies) own.time = over_elements(own.time);
    if (node.kind == Kind::input || node.kind == Kind::index) {
      own.time.step = kernel_.operands[node.slot].is_per_row ? 0 : 1;
      own.place = {Place::Kind::operand, node.slot};
    }
    if (node.kind == Kind::reduce) own.time = {own.time.sweep + 1, 0};
    if (node.kind == Kind::scan) own.time.step = over_elements(own.time).step + 1;
    if (own.place || combines(node)) std::tie(own.cost, own.is_uniform) = std::pair(0, false);
    facts_.push_back(own);
  }

  Place add_temporary(NodeId id) {
    const bool is_per_row = facts_[id].time.step == 0;
    auto& all = is_per_row ? kernel_.row_values : kernel_.element_values;
    all.push_back({program_.nodes[id].dtype});
    return {is_per_row ? Place::Kind::row : Place::Kind::element, static_cast<u32>(all.size() - 1)};
  }
  Place output(std::size_t k) const {
    return {Place::Kind::operand, static_cast<u32>(kernel_.input_count + k)};
  }

  // A reduction that is only an output goes straight there.
  void want_combined() {
    const std::vector<NodeId>& outputs = program_.outputs;
    for (const NodeId id : outputs) ++facts_[id].uses;
    for (NodeId id = 0; id < facts_.size(); ++id) {
      const Node& node = program_.nodes[id];
      Facts& own = facts_[id];
      if (own.uses == 0) continue;
      if (!combines(node)) {
        if (own.time.step == 0 && !own.is_uniform && !own.place)
          wanted_[own.time].push_back({id, {}});
        continue;
      }
      const std::size_t k = std::ranges::find(outputs, id) - outputs.begin();
      const bool is_direct = node.kind == Kind::reduce && own.uses == 1 && k < outputs.size() &&
                             kernel_.operands[output(k).index].is_per_row;
      own.place = is_direct ? output(k) : add_temporary(id);
      const auto action = node.kind == Kind::reduce ? Sink::Action::reduce : Sink::Action::scan;
      wanted_[over_elements(facts_[node.args[0]].time)].push_back(
          {node.args[0], Sink{action, *own.place, node.op}});
    }
  }

  void want_outputs() {
    Time last{0, 1};
    for (const auto& [time, wanted] : wanted_) last = time.step > 0 ? time : last;
    const auto is_per_row = [&](std::size_t k) {
      return kernel_.operands[output(k).index].is_per_row;
    };
    for (std::size_t k = 0; k < program_.outputs.size(); ++k) {
      if (!is_per_row(k)) last = std::max(last, over_elements(facts_[program_.outputs[k]].time));
    }
    for (std::size_t k = 0; k < program_.outputs.size(); ++k) {
      const Facts& own = facts_[program_.outputs[k]];
      if (own.place && own.place->kind == Place::Kind::operand &&
          own.place->index == output(k).index)
        continue;
      wanted_[is_per_row(k) ? own.time : last].push_back(
          {program_.outputs[k], Sink{Sink::Action::store, output(k)}});
    }
  }

  // Has the phase that first computed a node store it, if that is better than computing it again.
  void keep_if_it_pays(NodeId id, Time now) {
    Facts& own = facts_[id];
    if (own.place || own.is_uniform || own.phase < 0) return;
    Phase& earlier = kernel_.phases[own.phase];
    if (!earlier.is_per_row && earlier.sweep != now.sweep && own.cost < kept_cost_) return;
    own.place = add_temporary(id);
    earlier.body.outputs.push_back(own.copy);
    earlier.sinks.push_back({Sink::Action::store, *own.place});
  }

  void add_phase(Time time, const std::vector<Wanted>& wanted) {
    std::vector<bool> is_needed(facts_.size());
    for (const Wanted& each : wanted) is_needed[each.node] = true;
    for (auto id = static_cast<NodeId>(facts_.size()); id-- > 0;) {
      if (!is_needed[id]) continue;
      keep_if_it_pays(id, time);
      if (facts_[id].place) continue;
      for (const NodeId argument : program_.nodes[id].arguments()) is_needed[argument] = true;
    }

    Phase phase{
        .body = {}, .sources = {}, .sinks = {}, .is_per_row = time.step == 0, .sweep = time.sweep};
    std::vector<NodeId> copies(facts_.size());
    for (NodeId id = 0; id < facts_.size(); ++id) {
      if (!is_needed[id]) continue;
      Facts& own = facts_[id];
      Node node = program_.nodes[id];
      copies[id] = static_cast<NodeId>(phase.body.nodes.size());
      if (own.place) {
        node = {.kind = node.kind == Kind::index ? Kind::index : Kind::input,
                .dtype = node.dtype,
                .slot = static_cast<u32>(phase.sources.size())};
        phase.sources.push_back(*own.place);
        note_read(own, time);
      } else if (own.phase < 0) {
        std::tie(own.phase, own.copy) = std::pair(std::ssize(kernel_.phases), copies[id]);
      }
      for (int k = 0; k < node.arity; ++k) node.args[k] = copies[node.args[k]];
      phase.body.nodes.push_back(node);
    }
    for (const Wanted& each : wanted) {
      if (!each.sink) continue;
      phase.body.outputs.push_back(copies[each.node]);
      phase.sinks.push_back(*each.sink);
    }
    kernel_.phases.push_back(std::move(phase));
  }

  void note_read(const Facts& own, Time now) {
    if (!own.place || own.place->kind != Place::Kind::element) return;
    const int written = own.phase < 0 ? own.time.sweep : kernel_.phases[own.phase].sweep;
    kernel_.element_values[own.place->index].outlives_sweep |= written != now.sweep;
  }

  const Program& program_;
  int kept_cost_;
  Kernel& kernel_;
  std::vector<Facts> facts_;
  std::map<Time, std::vector<Wanted>> wanted_;
};

}  // namespace

Kernel::Kernel(const Program& program, const std::vector<bool>& is_per_row, int kept_cost)
    : has_rows(true) {
  add_inputs(program);
  for (const NodeId output : program.outputs)
    operands.push_back({program.nodes[output].dtype, false});
  for (std::size_t k = 0; k < operands.size(); ++k) operands[k].is_per_row = is_per_row.at(k);
  const Phasing phasing(program, kept_cost, *this);
}

}  // namespace lastbit
