#include "ir/kernel.h"

#include <algorithm>
#include <array>
#include <sstream>
#include <utility>

#include "ir/require.h"

namespace lastbit {
namespace {

std::string name_of(const Kernel& kernel, Place place) {
  const bool is_output = std::cmp_greater_equal(place.index, kernel.input_count);
  if (place.kind != Place::Kind::operand)
    return (place.kind == Place::Kind::row ? "row " : "element ") + std::to_string(place.index);
  if (is_output) return "output " + std::to_string(place.index - kernel.input_count);
  return (kernel.operands[place.index].is_index ? "index " : "input ") +
         std::to_string(place.index);
}

class Verifier {
 public:
  explicit Verifier(const Kernel& kernel)
      : kernel_(kernel),
        writers_{std::vector<const Phase*>(kernel.operands.size()),
                 std::vector<const Phase*>(kernel.row_values.size()),
                 std::vector<const Phase*>(kernel.element_values.size())} {
    for (const Phase& phase : kernel.phases) last_ = phase.is_per_row ? last_ : &phase;
    for (const Phase& phase : kernel.phases) check(phase);
    require(std::ranges::count(writers_[0], nullptr) == kernel.input_count, "outputs are missing");
  }

 private:
  const Phase*& writer(Place place) {
    std::vector<const Phase*>& writers = writers_[static_cast<int>(place.kind)];
    require(place.index < writers.size(), "a place does not exist");
    return writers[place.index];
  }
  bool is_input(Place place) const {
    return place.kind == Place::Kind::operand && std::cmp_less(place.index, kernel_.input_count);
  }
  bool is_per_row(Place place) const {
    return place.kind == Place::Kind::operand ? kernel_.operands[place.index].is_per_row
                                              : place.kind == Place::Kind::row;
  }

  void check(const Phase& phase) {
    phase.body.verify();
    require(std::exchange(sweep_, phase.sweep) <= phase.sweep, "sweeps are out of order");
    require(std::ssize(phase.sources) >= phase.body.input_count() &&
                phase.sinks.size() == phase.body.outputs.size(),
            "a phase's places do not fit its body");
    for (const Node& node : phase.body.nodes) {
      if (node.kind == Kind::input) check_source(phase, phase.sources[node.slot], node.dtype);
    }
    for (std::size_t k = 0; k < phase.sinks.size(); ++k)
      check_sink(phase, phase.sinks[k], phase.body.nodes[phase.body.outputs[k]].dtype);
  }

  void check_source(const Phase& phase, Place place, DType dtype) {
    const Phase* const from = writer(place);
    require(kernel_.dtype_of(place) == dtype, "a source has another dtype");
    require(is_per_row(place) || !phase.is_per_row, "a row's phase reads elements");
    if (is_input(place)) return;
    require(from != nullptr && place.kind != Place::Kind::operand, "a source is not written yet");
    if (place.kind == Place::Kind::row) {
      require(from->is_per_row || from->sweep < phase.sweep, "a reduction is not complete yet");
    } else {
      require(from->sweep == phase.sweep || kernel_.element_values[place.index].outlives_sweep,
              "a temporary is gone");
    }
  }

  void check_sink(const Phase& phase, const Sink& sink, DType dtype) {
    const Place place = sink.place;
    require(std::exchange(writer(place), &phase) == nullptr && !is_input(place),
            "a place is written twice");
    require(kernel_.dtype_of(place) == dtype, "a sink has another dtype");
    require(is_per_row(place) == (phase.is_per_row || sink.action == Sink::Action::reduce),
            "rows and elements are mixed up");
    require(is_per_row(place) || place.kind != Place::Kind::operand || &phase == last_,
            "an output is stored early");
    if (sink.action == Sink::Action::store) return;
    require(!phase.is_per_row && is_combiner(sink.combiner, dtype), "there is no such combiner");
    require(sink.action == Sink::Action::reduce ||
                (rounds(sink.combiner) && place.kind == Place::Kind::element),
            "there is no such scan");
  }

  const Kernel& kernel_;
  std::array<std::vector<const Phase*>, 3> writers_;  // by the kind of place
  const Phase* last_ = nullptr;                       // of those over elements
  int sweep_ = 0;
};

}  // namespace

bool is_combiner(Op op, DType dtype) {
  using enum DType;
  const bool is_wide_float = dtype == float32 || dtype == float64;
  if (op == Op::fmin || op == Op::fmax) return is_wide_float;
  if (rounds(op)) return is_wide_float || dtype == int64;
  return (op == Op::minimum || op == Op::maximum) &&
         (is_wide_float || dtype == uint8 || dtype == int32 || dtype == int64 || dtype == uint64);
}

Kernel::Kernel(Program program) {
  add_inputs(program);
  Phase& phase = phases.emplace_back();
  for (u32 slot = 0; slot < operands.size(); ++slot)
    phase.sources.push_back({Place::Kind::operand, slot});
  for (const NodeId output : program.outputs) {
    const Place place{Place::Kind::operand, static_cast<u32>(operands.size())};
    phase.sinks.push_back({Sink::Action::store, place});
    operands.push_back({program.nodes[output].dtype, false});
  }
  phase.body = std::move(program);
}

void Kernel::add_inputs(const Program& program) {
  input_count = program.input_count();
  number_count = program.number_count();
  operands.reserve(input_count + program.outputs.size());
  operands.resize(input_count);
  for (const Node& node : program.nodes) {
    if (node.kind == Kind::input) operands[node.slot] = {node.dtype, false};
  }
}

DType Kernel::dtype_of(Place place) const {
  if (place.kind == Place::Kind::operand) return operands[place.index].dtype;
  return (place.kind == Place::Kind::row ? row_values : element_values)[place.index].dtype;
}

int Kernel::count(Sink::Action action) const {
  i64 total = 0;
  for (const Phase& phase : phases) total += std::ranges::count(phase.sinks, action, &Sink::action);
  return static_cast<int>(total);
}

int Kernel::cost() const {
  constexpr int kScanCost = 10;
  int total = count(Sink::Action::scan) * kScanCost;
  for (const Phase& phase : phases) total += phase.is_per_row ? 0 : phase.body.cost();
  return total;
}

std::string Kernel::serialise() const {
  std::string bytes;
  const auto put = [&](auto... fields) {
    const std::array words{static_cast<u32>(fields)...};
    bytes.append(reinterpret_cast<const char*>(words.data()), sizeof words);
  };
  put(has_rows, input_count, operands.size());
  for (const Operand& operand : operands) put(operand.is_per_row);
  for (const Phase& phase : phases) {
    put(phase.is_per_row, phase.sweep, phase.sources.size(), phase.sinks.size());
    for (const Place& source : phase.sources) put(source.kind, source.index);
    for (const Sink& sink : phase.sinks)
      put(sink.action, sink.place.kind, sink.place.index, sink.combiner);
    bytes += phase.body.serialise();
  }
  return bytes;
}

std::string Kernel::describe() const {
  std::ostringstream text;
  for (const Phase& phase : phases) {
    if (phases.size() > 1) text << "for each " << (phase.is_per_row ? "row" : "element") << ":\n";
    const std::string_view indent = phases.size() > 1 ? "  " : "";
    for (NodeId id = 0; id < phase.body.nodes.size(); ++id) {
      const Node& node = phase.body.nodes[id];
      const bool is_read = node.kind == Kind::input || node.kind == Kind::index;
      text << indent << 'v' << id << ": " << lastbit::name_of(node.dtype) << " = "
           << (is_read ? name_of(*this, phase.sources[node.slot]) : to_string(node)) << '\n';
    }
    for (std::size_t k = 0; k < phase.sinks.size(); ++k) {
      const Sink& sink = phase.sinks[k];
      text << indent << name_of(*this, sink.place) << " = ";
      if (sink.action != Sink::Action::store) {
        text << (sink.action == Sink::Action::reduce ? "reduce " : "scan ")
             << operation(sink.combiner).name << ' ';
      }
      text << 'v' << phase.body.outputs[k] << '\n';
    }
  }
  return text.str();
}

void Kernel::verify() const { const Verifier verifier(*this); }

}  // namespace lastbit
