#include "backends/cpu/schedule.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "backends/cpu/half_tables.h"
#include "backends/cpu/jit/assembler.h"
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

// For each result, a bit for each input that it comes from.
std::vector<u32> sources_of(const Program& program, const jit::Run& run) {
  std::unordered_map<NodeId, u32> bits;
  for (u32 k = 0; k < run.inputs.size(); ++k) bits[run.inputs[k]] = 1U << k;
  for (const NodeId id : run.nodes) {
    for (const NodeId argument : program.nodes[id].arguments()) bits[id] |= bits[argument];
  }
  std::vector<u32> sources;
  sources.reserve(run.results.size());
  for (const NodeId id : run.results) sources.push_back(bits[id]);
  return sources;
}

}  // namespace

Schedule::Schedule(const Program& given)
    : inputs(given.input_count()), number_sizes(given.number_count()), cost(given.cost()) {
  const Program program = with_packing(given);
  const std::vector<int> packings = packings_of(program);
  std::vector<int> values(program.nodes.size(), kNone);
  add_leaves(program, values);
  std::vector<Kernel> compiled;
  std::size_t next = 0;
  for (const jit::Run& run : find_runs(program, packings, compiled)) {
    const Node& first = program.nodes[run.nodes[0]];
    const bool is_loop = run.nodes.size() > 1;
    Step& step = steps.emplace_back();
    step.packing = packings[run.nodes[0]];
    for (const NodeId id : is_loop ? std::span(run.inputs) : first.arguments())
      step.arguments.push_back(values[id]);
    const std::vector<u32> sources = is_loop ? sources_of(program, run) : std::vector{~0U};
    for (const NodeId id : run.results) {
      step.results.push_back({.value = values[id] = value_count++,
                              .size = size_of(program.nodes[id].dtype),
                              .sources = sources[step.results.size()]});
    }
    if (is_loop) step.kernel = compiled[next++];
    if (!is_loop) add_step(program, first, step);
  }
  is_plain_copy = steps.empty() && program.outputs.size() == 1 &&
                  program.nodes[program.outputs[0]].kind == Kind::input && inputs.size() == 1;
  add_outputs(program, values);
  assign_buffers();
  assign_streams();
  const bool needs_no_block =
      std::ranges::none_of(steps, [](const Step& step) { return step.pack != nullptr; }) &&
      std::ranges::all_of(
          inputs, [](const Input& input) { return input.only_for_draws == input.is_index; });
  is_one_step = needs_no_block && steps.size() == 1 && steps[0].results.size() == outputs.size() &&
                inputs.size() + outputs.size() <= kMostStreams;
  fits_one_group = needs_no_block && std::max(value_count, stream_count) <= kMostGroupValues &&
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

std::vector<jit::Run> Schedule::find_runs(const Program& program, std::span<const int> packings,
                                          std::vector<Kernel>& compiled) {
  std::vector<jit::Run> runs = jit::find_runs(program, packings, target.jit_bytes != 0);
  std::vector<const jit::Loop*> bodies;
  for (const jit::Run& run : runs) {
    if (run.nodes.size() > 1) bodies.push_back(&run.loop);
  }
  if (bodies.empty()) return runs;
  jit::MachineCode code = jit::assemble(bodies, target.jit_bytes);
  if (code.kernels.empty()) return jit::find_runs(program, packings, false);
  compiled = std::move(code.kernels);
  machine_code_ = std::move(code.memory);
  return runs;
}

void Schedule::add_leaves(const Program& program, std::vector<int>& values) {
  const auto first_number = static_cast<int>(inputs.size());
  value_count = first_number + static_cast<int>(number_sizes.size());
  for (NodeId id = 0; id < program.nodes.size(); ++id) {
    const Node& node = program.nodes[id];
    const int size = size_of(node.dtype);
    const auto slot = static_cast<int>(node.slot);
    widest = std::max(widest, size);
    if (node.kind == Kind::number) {
      number_sizes[slot] = size;
      values[id] = first_number + slot;
    } else if (node.arity == 0) {
      inputs[slot] = {.size = size,
                      .is_index = node.kind == Kind::index,
                      .only_for_draws = node.kind == Kind::index && only_draws_read(program, id)};
      values[id] = slot;
    }
  }
}

// With the node's own kernel.
void Schedule::add_step(const Program& program, const Node& node, Step& step) {
  const auto from = static_cast<int>(program.nodes[node.arguments().back()].dtype);
  const int order = std::countr_zero<u32>(size_of(node.dtype));
  if (node.kind == Kind::pack) {
    step.pack = target.compress->pack[order];
  } else if (node.kind == Kind::unpack) {
    step.kernel = target.compress->unpack[order];
  } else if (node.kind == Kind::cast) {
    step.kernel = target.casts->from_to[from][static_cast<int>(node.dtype)];
  } else if (is_tabulated(node)) {
    step.kernel = target.moves->look_up;
    step.arguments.push_back(value_count);
    tables.push_back(
        {value_count++, {reinterpret_cast<char*>(const_cast<u16*>(half_table(node))), 0}});
  } else {
    step.kernel = target.ops[static_cast<int>(node.op)]->by_dtype[from];
  }
  if (node.kind == Kind::apply && operation(node.op).rule == Rule::dimension) {
    if (const Node& p = program.nodes[node.args[1]]; p.kind == Kind::number)
      loops.push_back({static_cast<int>(p.slot), cost_of(node)});
  }
}

// Each output is a result of its own, which a step can then write straight to the output's memory.
void Schedule::add_outputs(const Program& program, std::span<const int> values) {
  std::vector<std::pair<int, int>> makers(value_count, {kNone, 0});
  for (int k = 0; k < std::ssize(steps); ++k) {
    for (int j = 0; j < std::ssize(steps[k].results); ++j)
      makers[steps[k].results[j].value] = {k, j};
  }
  for (const NodeId output : program.outputs) {
    const DType dtype = program.nodes[output].dtype;
    auto [step, place] = makers[values[output]];
    if (step == kNone || steps[step].results[place].output != kNone) {
      const int size = size_of(dtype);
      step = static_cast<int>(steps.size());
      place = 0;
      steps.push_back({.kernel = target.moves->copy[std::countr_zero<u32>(size)],
                       .arguments = {values[output]},
                       .results = {{value_count++, size}}});
    }
    Computed& result = steps[step].results[place];
    result.output = static_cast<int>(outputs.size());
    outputs.push_back({result.value, step, kNone, dtype});
  }
}

void Schedule::assign_streams() {
  const auto input_count = static_cast<int>(inputs.size());
  std::vector<int> operands(value_count, kNone);
  std::iota(operands.begin(), operands.begin() + input_count, 0);
  for (int k = 0; k < std::ssize(outputs); ++k) operands[outputs[k].value] = input_count + k;
  const auto add = [&](int value) {
    if (operands[value] != kNone) operand_uses.push_back({stream_count, operands[value]});
    ++stream_count;
  };
  for (Step& step : steps) {
    step.first_stream = stream_count;
    add(step.results[0].value);
    std::ranges::for_each(step.arguments, add);
    std::ranges::for_each(std::span(step.results).subspan(1), add, &Computed::value);
  }
}

// A buffer is free again after the last step that reads it. That step cannot write to it, since
// an argument may be one group that stands for the whole block.
void Schedule::assign_buffers() {
  const auto step_count = static_cast<int>(steps.size());
  std::vector<int> last_step(value_count, kNone);
  for (int k = 0; k < step_count; ++k) {
    for (const int argument : steps[k].arguments) last_step[argument] = k;
  }
  for (std::size_t k = 0; k < inputs.size(); ++k) inputs[k].last_step = last_step[k];

  buffer_count = static_cast<int>(inputs.size());
  std::vector<int> held(value_count, kNone);
  std::vector<int> unused;
  for (int k = 0; k < step_count; ++k) {
    for (Computed& result : steps[k].results) {
      if (result.output != kNone) {
        result.buffer = outputs[result.output].buffer = buffer_count++;
        continue;
      }
      if (unused.empty()) unused.push_back(buffer_count++);
      result.buffer = held[result.value] = unused.back();
      unused.pop_back();
    }
    for (const int argument : steps[k].arguments) {
      int& buffer = held[argument];
      if (last_step[argument] == k && buffer != kNone)
        unused.push_back(std::exchange(buffer, kNone));
    }
  }
}

}  // namespace lastbit::cpu
