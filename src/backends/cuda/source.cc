#include "backends/cuda/source.h"

#include <algorithm>
#include <array>
#include <set>
#include <sstream>
#include <utility>

#include "ir/guards.h"

namespace lastbit::cuda {
namespace {

// Past this cost, a Kernel calls one copy of each function costlier than kCallCost: the time to
// compile grows faster than the length of one function.
constexpr int kInlineBudget = 1500;
constexpr int kCallCost = 3;

template <class Enum, class... Names>
std::string_view pick(Enum value, Names... names) {
  return std::array{names...}.at(static_cast<std::size_t>(value));
}

std::string_view name(DType dtype) {
  return pick(dtype, "bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "Float16",
              "BFloat16", "float", "double");
}
std::string_view name(Walk walk) {
  return pick(walk, "packs", "tiles", "inner_reduce", "outer_reduce", "rows");
}
std::string_view name(Role role) { return pick(role, "input", "index", "output", "total"); }
std::string_view name(Access access) {
  return pick(access, "aligned", "shifted", "repeated", "strided", "transposed", "scattered",
              "misaligned");
}

std::string combiner(Op op) {
  std::string text(operation(op).name);
  text[0] = static_cast<char>(text[0] - 'a' + 'A');
  return "combine::" + text;
}

// "a0, a1, ...", with each of `items` between `before` and `after`.
template <class Items>
std::string joined(const Items& items, std::string_view before, std::string_view after = "") {
  std::string text;
  for (const auto item : items) {
    text.append(text.empty() ? "" : ", ").append(before).append(std::to_string(item)).append(after);
  }
  return text;
}

class Writer {
 public:
  Writer(const Kernel& kernel, const Specialisation& specialisation)
      : kernel_(kernel), signature_(kernel), specialisation_(specialisation) {
    out_.imbue(std::locale::classic());
    out_ << std::boolalpha;
  }

  std::string write() && {
    write_includes();
    out_ << "\nnamespace lastbit::math {\nusing namespace cuda;\n\n";
    write_operands();
    signature_.keeps_rows ? write_phases() : write_body();
    write_called();
    write_entry();
    out_ << "\n}  // namespace lastbit::math\n";
    return std::move(out_).str();
  }

 private:
  void write_includes() {
    std::set<std::string_view> families;
    for (const Phase& phase : kernel_.phases) {
      for (const Node& node : phase.body.nodes) {
        if (node.kind == Kind::apply && !is_tabulated(node))
          families.insert(operation(node.op).family);
      }
    }
    const char* const walks = signature_.keeps_rows ? "rows"
                              : kernel_.has_rows    ? "reduce"
                                                    : "elementwise";
    out_ << "#include \"backends/cuda/device/" << walks
         << ".h\"\n#include \"backends/cuda/device/exact.h\"\n";
    if (families.contains("random")) out_ << "#include \"backends/cuda/device/draws.h\"\n";
    for (const auto family : families) out_ << "#include \"lastbit/math/" << family << ".h\"\n";
  }

  void write_operands() {
    std::vector<std::size_t> slots;
    for (const auto& [role, dtype, op] : signature_.slots) {
      const std::size_t slot = slots.emplace_back(slots.size());
      const auto [access, linear, streamed] = specialisation_.patterns[slot];
      const bool is_reduced = role == Role::total && !signature_.keeps_rows;
      out_ << "using X" << slot << (is_reduced ? " = Reduced<" : " = ") << "Operand<" << slot
           << ", Role::" << name(role) << ", " << name(dtype) << ", Access::" << name(access)
           << (linear ? ">" : ", false>")
           << (is_reduced ? std::string(", ").append(combiner(op)).append(">") : "") << ";\n";
    }
    const Form& form = specialisation_.form;
    const std::size_t numbers = signature_.number_count + signature_.tables.size();
    out_ << "\nstruct Kernel {\n  static constexpr Form kForm{.walk = Walk::" << name(form.walk)
         << ", .rank = " << +form.rank << ", .row_rank = " << +form.row_rank
         << ",\n      .width = " << +form.width << ", .depth = " << +form.depth
         << ", .peeled = " << form.peeled << ", .wide = " << form.wide
         << ", .shared_table = " << form.shared_table << ", .uploaded = " << form.uploaded;
    if (signature_.keeps_rows)
      out_ << ",\n      .cluster = " << +form.cluster << ", .interleaved = " << form.interleaved
           << ", .warp_teams = " << form.warp_teams << ", .whole_packs = " << form.whole_packs;
    out_ << "};\n  static constexpr int kFirstTable = " << signature_.number_count << ";\n";
    if (signature_.carry_words != 0)
      out_ << "  static constexpr int kCarries = " << numbers << ";\n";
    out_ << "  using Arguments = cuda::Arguments<" << +form.rank << ", " << slots.size() << ", "
         << numbers + 1 << ">;\n"
         << "  using Operands = List<" << joined(slots, "X") << ">;\n"
         << "  using FirstOutput = X" << signature_.input_count << ";\n\n";
  }

  const std::vector<Node>& nodes() const { return phase_->body.nodes; }

  // A thread of the other walks has only as many elements as the cost allows.
  int unrolled_cost() const {
    const int elements = specialisation_.form.width * specialisation_.form.depth;
    return signature_.cost * (signature_.keeps_rows ? std::max(elements / 4, 1) : 1);
  }

  void write_shared(const Phase& phase, const std::string& suffix) {
    out_ << "  struct Shared" << suffix << " {\n";
    for (std::size_t id = 0; id < phase.body.nodes.size(); ++id) {
      const Node& node = phase.body.nodes[id];
      if (node.kind != Kind::apply || !is_draw(operation(node.op))) continue;
      out_ << "    Draw<X" << phase.sources[phase.body.nodes[node.args[0]].slot].index
           << ", kForm.width> draw" << id << ";\n";
    }
    out_ << "  };\n";
  }

  void write_body() {
    write_shared(kernel_.phases[0], "");
    out_ << "\n  template <class E>\n  LASTBIT_FN static void body(E element, Shared& shared) {\n";
    write_steps(kernel_.phases[0]);
    out_ << "  }\n";
  }

  void write_steps(const Phase& phase) {
    phase_ = &phase;
    const Guards guards(phase.body);
    for (const NodeId id : guards.order()) write_step(id, guards);
    for (std::size_t k = 0; k < phase.sinks.size(); ++k)
      write_sink(phase.sinks[k], phase.body.outputs[k]);
  }

  // Row values are r0, r1 and so on, element values e0, and the terms of reductions t0.
  void write_phases() {
    for (std::size_t k = 0; k < kernel_.phases.size(); ++k) {
      if (!kernel_.phases[k].is_per_row) write_shared(kernel_.phases[k], std::to_string(k));
    }
    out_ << "\n  template <class W>\n  LASTBIT_FN static void run(W& walk) {\n";
    for (int k = 0; const Kernel::Temporary& value : kernel_.row_values)
      out_ << "    lanes::Held<" << name(value.dtype) << ">::Lane r" << k++ << ";\n";
    for (int k = 0; const Kernel::Temporary& value : kernel_.element_values)
      out_ << "    typename W::template Elements<" << name(value.dtype) << "> e" << k++ << ";\n";
    indent_ = "      ";
    for (std::size_t k = 0; k < kernel_.phases.size(); ++k) {
      const Phase& phase = kernel_.phases[k];
      if (phase.is_per_row) {
        out_ << "    {\n      const auto element = walk.any_element();\n";
        write_steps(phase);
        out_ << "    }\n";
        continue;
      }
      write_element_phase(phase, k);
      const bool ends_sweep =
          k + 1 == kernel_.phases.size() || kernel_.phases[k + 1].sweep != phase.sweep;
      const auto later = std::span(kernel_.phases).subspan(k + 1);
      if (ends_sweep) write_totals(std::ranges::all_of(later, &Phase::is_per_row));
    }
    out_ << "  }\n";
  }

  void write_element_phase(const Phase& phase, std::size_t number) {
    std::vector<u32> inputs;
    std::vector<u32> streamed;
    std::vector<u32> outputs;
    for (const Place place : phase.sources) {
      if (place.kind != Place::Kind::operand) continue;
      if (specialisation_.patterns[place.index].streamed) {
        streamed.push_back(place.index);
      } else if (loaded_.insert(place.index).second) {
        inputs.push_back(place.index);
      }
    }
    for (const Sink& sink : phase.sinks) {
      if (sink.action == Sink::Action::store && sink.place.kind == Place::Kind::operand)
        outputs.push_back(sink.place.index);
      if (sink.action != Sink::Action::reduce) continue;
      out_ << "    typename W::template Terms<" << reductions_.size() << ", "
           << combiner(sink.combiner) << ", " << name(kernel_.dtype_of(sink.place)) << "> t"
           << reductions_.size() << ";\n";
      reductions_.push_back(&sink);
    }
    if (!inputs.empty()) out_ << "    walk.load_inputs(List<" << joined(inputs, "X") << ">{});\n";
    out_ << "    walk.template for_each_element<Shared" << number << ">(List<"
         << joined(outputs, "X") << ">{}, List<" << joined(streamed, "X")
         << ">{}, [&](auto element, auto& shared) {\n";
    write_steps(phase);
    out_ << "    });\n";
    for (const Sink& sink : phase.sinks) {
      if (sink.action != Sink::Action::scan) continue;
      out_ << "    walk.template scan<" << combiner(sink.combiner) << ", " << carry_words_ << ">(e"
           << sink.place.index << ");\n";
      carry_words_ += size_of(kernel_.dtype_of(sink.place)) / 4;
    }
  }

  void write_totals(bool is_last) {
    if (finished_ == reductions_.size()) return;
    for (std::size_t k = finished_; k < reductions_.size(); ++k)
      out_ << "    walk.post(t" << k << ");\n";
    out_ << "    walk.wait();\n";
    if (is_last) out_ << "    if (walk.chunk != 0) return;  // one team writes the row's results\n";
    for (; finished_ < reductions_.size(); ++finished_) {
      out_ << "    ";
      write_row_value(reductions_[finished_]->place,
                      "walk.total(t" + std::to_string(finished_) + ")");
    }
  }

  void write_row_value(Place place, const std::string& value) {
    if (place.kind == Place::Kind::row) {
      out_ << "r" << place.index << " = " << value << ";\n";
    } else {
      out_ << "walk.write_row(X" << place.index << "{}, " << value << ");\n";
    }
  }

  void write_read(Place place) {
    if (place.kind == Place::Kind::operand) {
      out_ << (phase_->is_per_row ? "walk.read_row(X" : "element.read(X") << place.index << "{})";
    } else {
      const bool is_row = place.kind == Place::Kind::row;
      out_ << (is_row ? "r" : "e") << place.index << (is_row ? "" : "[element]");
    }
  }

  void write_sink(const Sink& sink, NodeId id) {
    out_ << indent_;
    if (phase_->is_per_row) return write_row_value(sink.place, 'v' + std::to_string(id));
    if (const auto found = std::ranges::find(reductions_, &sink); found != reductions_.end()) {
      out_ << "t" << found - reductions_.begin() << ".add(element, v" << id << ");\n";
    } else if (sink.place.kind == Place::Kind::element) {
      out_ << "e" << sink.place.index << "[element] = v" << id << ";\n";
    } else {
      const bool narrows = is_narrowed_result(nodes()[id]);
      out_ << (narrows ? "element.write_narrowed(X" : "element.write(X") << sink.place.index
           << "{}, v" << (narrows ? nodes()[id].args[0] : id) << ");\n";
    }
  }

  void write_called() {
    for (const std::string_view function : called_) {
      out_ << "\n  template <class... F>\n  __noinline__ static auto call_" << function
           << "(F... x) { return " << function << "(x...); }\n";
    }
    out_ << "};\n\n";
  }

  // Whether it rounds float32 arithmetic to 16 bits, so that the sign of a NaN is free.
  bool is_narrowed_result(const Node& node) const {
    if (node.kind != Kind::cast || !is_half(node.dtype)) return false;
    const Node& wide = nodes()[node.args[0]];
    constexpr std::array kBasic{Op::add, Op::sub, Op::mul, Op::div, Op::fma};
    return wide.kind == Kind::apply && wide.dtype == DType::float32 &&
           (operation(wide.op).cost > kCheap || std::ranges::count(kBasic, wide.op) != 0);
  }

  // A thread skips the expensive steps that it would discard, and so their rare paths too.
  void write_step(NodeId id, const Guards& guards) {
    const Node& node = nodes()[id];
    const bool skips = guards.spares_a_function(guards.of(id)) && node.kind == Kind::apply &&
                       operation(node.op).cost > kCallCost;
    out_ << indent_ << "const auto v" << id << " = ";
    if (skips) {
      std::string_view before = "zero_unless(";
      for (const auto [mask, value] : guards.conditions(guards.of(id)))
        out_ << std::exchange(before, " & ") << (value ? "v" : "!v") << mask;
      out_ << ", [&] { return ";
    }
    write_value(node);
    out_ << (skips ? "; });\n" : ";\n");
  }

  void write_value(const Node& node) {
    if (node.kind == Kind::number) {
      out_ << "element.number(" << name(node.dtype) << "{}, " << node.slot << ")";
    } else if (node.kind == Kind::cast) {
      out_ << "lanes::cast<" << name(node.dtype) << ">(v" << node.args[0] << ")";
    } else if (node.kind != Kind::apply) {
      write_read(phase_->sources[node.slot]);
    } else if (is_tabulated(node)) {
      out_ << "element.look_up(" << signature_.number_count + signature_.table_of(node) << ", v"
           << node.args[0] << ")";
    } else {
      write_call(node);
    }
  }

  void write_call(const Node& node) {
    const Operation& op = operation(node.op);
    std::string function(op.name);
    if (op.op == Op::abs || op.op == Op::neg) {
      function = "bitwise_" + function;
    } else if (unrolled_cost() > kInlineBudget && op.cost > kCallCost) {
      called_.insert(op.name);
      function = "call_" + function;
    }
    if (is_draw(op)) {
      write_draw(function, node);
    } else if (is_half(node.dtype) && op.rule != Rule::step && op.rule != Rule::select) {
      out_ << "lanes::narrow<" << name(node.dtype) << ">(" << function << "("
           << joined(node.arguments(), "widen(v", ")") << "))";
    } else {
      out_ << function << "(" << joined(node.arguments(), "v") << ")";
    }
  }

  void write_draw(std::string_view function, const Node& node) {
    const std::string draw = "shared.draw" + std::to_string(&node - nodes().data());
    out_ << function << "(" << draw << ".source(element, "
         << joined(node.arguments().subspan(1, 2), "v") << ")";
    for (const NodeId p : node.arguments().subspan(3)) {
      const bool is_constant =
          nodes()[p].kind == Kind::number && nodes()[p].dtype == DType::float64;
      out_ << ", " << (is_constant ? draw + ".constant(element, v" : "(v") << p << ")";
    }
    out_ << ")";
  }

  void write_entry() {
    const bool uploaded = specialisation_.form.uploaded;
    out_ << "extern \"C\" __global__ void __launch_bounds__("
         << (specialisation_.form.shared_table ? "kTableBlock"
             : signature_.keeps_rows           ? "kMostTeams * kWarp"
                                               : "kBlock")
         << (specialisation_.form.occupancy != 0
                 ? ", " + std::to_string(specialisation_.form.occupancy)
                 : "")
         << (specialisation_.form.cluster > 1
                 ? ") __cluster_dims__(" + std::to_string(specialisation_.form.cluster) + ", 1, 1"
                 : "")
         << ")\nlastbit_kernel(const ";
    if (specialisation_.form.batch != 0) {
      out_ << "__grid_constant__ Batch<Kernel::Arguments, " << +specialisation_.form.batch
           << "> batch) {\n  const Kernel::Arguments& arguments = batch.each[blockIdx.y];\n"
           << "  if (u64{blockIdx.x} * kBlock < arguments.grid.threads) "
           << name(specialisation_.form.walk) << "<Kernel>(arguments);\n}\n";
      return;
    }
    out_ << (uploaded ? "Kernel::Arguments* __restrict__" : "__grid_constant__ Kernel::Arguments")
         << " arguments) {\n  " << name(specialisation_.form.walk) << "<Kernel>("
         << (uploaded ? "*" : "") << "arguments);\n}\n";
  }

  const Kernel& kernel_;
  const Phase* phase_ = nullptr;  // being written
  std::string_view indent_ = "    ";
  Signature signature_;
  const Specialisation& specialisation_;
  std::set<std::string_view> called_;
  std::set<u32> loaded_;  // operands
  std::vector<const Sink*> reductions_;
  std::size_t finished_ = 0;  // of those
  int carry_words_ = 0;
  std::ostringstream out_;
};

}  // namespace

std::string kernel_source(const Kernel& kernel, const Specialisation& specialisation) {
  return Writer(kernel, specialisation).write();
}

}  // namespace lastbit::cuda
