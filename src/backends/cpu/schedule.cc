#include "backends/cpu/schedule.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "backends/cpu/half_tables.h"
#include "backends/cpu/packing.h"

namespace lastbit::cpu {
namespace {

bool only_draws_read(const Program& program, NodeId positions) {
  const auto reads_otherwise = [&](const Node& node) {
    const bool draws = node.kind == Kind::apply && is_draw(operation(node.op));
    return std::ranges::count(node.arguments().subspan(draws ? 1 : 0), positions) != 0;
  };
  return std::ranges::none_of(program.nodes, reads_otherwise) &&
         std::ranges::count(program.outputs, positions) == 0;
}

}  // namespace

Schedule::Schedule(const Program& given)
    : inputs(given.input_count()), number_sizes(given.number_count()), cost(given.cost()) {
  const Program program = with_packing(given);
  const std::vector<int> packings = packings_of(program);
  const auto first_number = static_cast<int>(inputs.size());
  value_count = first_number + static_cast<int>(number_sizes.size());
  std::vector<int> values;
  std::vector<int> step_of;
  const std::vector<Chain> chains = find_chains(program, *target.chains);
  for (const Node& node : program.nodes) {
    const Chain& chain = chains[values.size()];
    const int size = size_of(node.dtype);
    const auto slot = static_cast<int>(node.slot);
    widest = std::max(widest, size);
    step_of.push_back(node.arity == 0 ? kNone : static_cast<int>(steps.size()));
    if (node.kind == Kind::number) {
      number_sizes[slot] = size;
      values.push_back(first_number + slot);
    } else if (node.arity == 0) {
      const auto id = static_cast<NodeId>(values.size());
      inputs[slot] = {.size = size,
                      .is_index = node.kind == Kind::index,
                      .only_for_draws = node.kind == Kind::index && only_draws_read(program, id)};
      values.push_back(slot);
    } else if (chain.is_absorbed) {
      values.push_back(kNone);
    } else {
      add_step(program, node, chain, values, packings[values.size()]);
      values.push_back(steps.back().result);
      if (node.kind == Kind::apply && operation(node.op).rule == Rule::dimension) {
        if (const Node& p = program.nodes[node.args[1]]; p.kind == Kind::number)
          loops.push_back({static_cast<int>(p.slot), cost_of(node)});
      }
    }
  }
  is_plain_copy = steps.empty() && program.outputs.size() == 1 &&
                  program.nodes[program.outputs[0]].kind == Kind::input && inputs.size() == 1;

  // Each output has a step of its own, which can then write straight to the output's memory.
  for (const NodeId output : program.outputs) {
    const DType dtype = program.nodes[output].dtype;
    int step = step_of[output];
    if (step == kNone || steps[step].output != kNone) {
      const int size = size_of(dtype);
      step = static_cast<int>(steps.size());
      steps.push_back({target.movers->copy[std::countr_zero<u32>(size)],
                       value_count++,
                       size,
                       0,
                       kNone,
                       1,
                       {values[output]}});
    }
    steps[step].output = static_cast<int>(outputs.size());
    outputs.push_back({steps[step].result, step, kNone, dtype});
  }
  assign_buffers();
  const bool needs_no_block =
      std::ranges::none_of(steps, [](const Step& step) { return step.pack != nullptr; }) &&
      std::ranges::all_of(
          inputs, [](const Input& input) { return input.only_for_draws == input.is_index; });
  is_one_step =
      needs_no_block && steps.size() == 1 && outputs.size() == 1 && inputs.size() <= kMaxArguments;
  fits_one_group = needs_no_block && value_count <= kMostGroupValues &&
                   buffer_count + std::ssize(number_sizes) <= kMostGroups;
}

double Schedule::cost_with(std::span<const u64> numbers) const {
  constexpr double kListedDimension = 4;  // at which an operation has its listed cost
  double total = cost;
  for (const auto [number, each] : loops) {
    const u64 bits = numbers[number];
    const double p = number_sizes[number] == 8 ? std::bit_cast<double>(bits)
                                               : std::bit_cast<float>(static_cast<u32>(bits));
    total += each * std::max(0.0, p / kListedDimension - 1);
  }
  return total;
}

void Schedule::add_step(const Program& program, const Node& node, const Chain& chain,
                        const std::vector<int>& values, int packing) {
  Step step{nullptr, value_count++, size_of(node.dtype), 0, kNone, node.arity, {}};
  for (int k = 0; k < node.arity; ++k) step.arguments[k] = values[node.args[k]];
  const auto from = static_cast<int>(program.nodes[node.arguments().back()].dtype);
  step.packing = packing;
  if (node.kind == Kind::pack) {
    step.pack = target.packers->pack[std::countr_zero<u32>(step.size)];
  } else if (node.kind == Kind::unpack) {
    step.kernel = target.packers->unpack[std::countr_zero<u32>(step.size)];
  } else if (chain.kernel != nullptr) {
    step.kernel = chain.kernel;
    step.arity = chain.length + 1;
    for (int k = 0; k < step.arity; ++k) step.arguments[k] = values[chain.arguments[k]];
  } else if (node.kind == Kind::cast) {
    step.kernel = target.casts->from_to[from][static_cast<int>(node.dtype)];
  } else if (is_tabulated(node)) {
    step.kernel = target.movers->look_up;
    step.arguments[step.arity++] = value_count;
    tables.push_back(
        {value_count++, {reinterpret_cast<char*>(const_cast<u16*>(half_table(node))), 0}});
  } else {
    step.kernel = target.ops[static_cast<int>(node.op)]->by_dtype[from];
  }
  steps.push_back(step);
}

// A buffer is free again after the last step that reads it. That step cannot write to it, since
// an argument may be one group that stands for the whole block.
void Schedule::assign_buffers() {
  const auto step_count = static_cast<int>(steps.size());
  std::vector<int> last_step(value_count, kNone);
  for (int k = 0; k < step_count; ++k) {
    for (int a = 0; a < steps[k].arity; ++a) last_step[steps[k].arguments[a]] = k;
  }
  for (std::size_t k = 0; k < inputs.size(); ++k) inputs[k].last_step = last_step[k];

  buffer_count = static_cast<int>(inputs.size());
  std::vector<int> held(value_count, kNone);
  std::vector<int> unused;
  for (int k = 0; k < step_count; ++k) {
    Step& step = steps[k];
    if (step.output != kNone) {
      step.buffer = outputs[step.output].buffer = buffer_count++;
    } else {
      if (unused.empty()) unused.push_back(buffer_count++);
      step.buffer = held[step.result] = unused.back();
      unused.pop_back();
    }
    for (int a = 0; a < step.arity; ++a) {
      int& buffer = held[step.arguments[a]];
      if (last_step[step.arguments[a]] == k && buffer != kNone)
        unused.push_back(std::exchange(buffer, kNone));
    }
  }
}

}  // namespace lastbit::cpu
