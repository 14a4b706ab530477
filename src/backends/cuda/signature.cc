#include "backends/cuda/signature.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

namespace lastbit::cuda {

namespace {

std::vector<Signature::Life> lives_of(const Kernel& kernel) {
  std::map<std::pair<Place::Kind, u32>, Signature::Life> lives;
  int step = 0;
  const auto use = [&](Place place) {
    const Signature::Life life{place, size_of(kernel.dtype_of(place)), step, step};
    lives.emplace(std::pair(place.kind, place.index), life).first->second.last = step;
  };
  for (const Phase& phase : kernel.phases) {
    for (const Place place : phase.sources) {
      if (!phase.is_per_row && place.kind != Place::Kind::row) use(place);
    }
    ++step;
    for (const Sink& sink : phase.sinks) {
      if (sink.place.kind == Place::Kind::element) use(sink.place);
    }
  }
  const auto values = std::views::values(lives);
  return {values.begin(), values.end()};
}

}  // namespace

Signature::Signature(const Kernel& kernel)
    : input_count(kernel.input_count),
      number_count(kernel.number_count),
      cost(kernel.cost()),
      has_rows(kernel.has_rows),
      keeps_rows(kernel.phases.size() > 1 || kernel.phases[0].is_per_row),
      reductions(kernel.count(Sink::Action::reduce)),
      lives(lives_of(kernel)) {
  for (const Kernel::Operand& operand : kernel.operands) {
    const Role role = std::ssize(slots) < input_count
                          ? (operand.is_index ? Role::index : Role::input)
                          : (operand.is_per_row ? Role::total : Role::output);
    slots.push_back({role, operand.dtype});
  }
  for (const Phase& phase : kernel.phases) {
    for (const Node& node : phase.body.nodes) {
      if (is_tabulated(node) && table_of(node) == tables.size()) tables.push_back(node);
    }
    for (const Sink& sink : phase.sinks) {
      if (sink.place.kind == Place::Kind::operand) slots[sink.place.index].combiner = sink.combiner;
      if (sink.action == Sink::Action::scan)
        carry_words += size_of(kernel.dtype_of(sink.place)) / 4;
    }
  }
}

std::size_t Signature::table_of(const Node& node) const {
  const auto is_same = [&](const Node& other) {
    return other.op == node.op && other.dtype == node.dtype;
  };
  return std::ranges::find_if(tables, is_same) - tables.begin();
}

bool Signature::repays_own_table(i64 size) const {
  constexpr i64 kOwnTableWork = i64{1} << 29;  // instructions that outlast a second launch
  return !has_rows && slots.size() == 2 && slots[0].role == Role::input &&
         is_half(slots[0].dtype) && slots[1].role == Role::output && is_half(slots[1].dtype) &&
         cost >= kExpensive && size >= std::max(kOwnTableWork / cost, i64{8} * kTableSize);
}

}  // namespace lastbit::cuda
