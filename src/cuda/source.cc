#include "cuda/source.h"

#include <algorithm>
#include <array>
#include <set>
#include <sstream>
#include <utility>

#include "program/guards.h"

namespace lastbit::cuda {
namespace {

// Past this cost, a Program calls one copy of each function dearer than kCallCost: the time to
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
std::string_view name(Walk walk) { return pick(walk, "packs", "tiles", "inner_sum", "outer_sum"); }
std::string_view name(Role role) { return pick(role, "input", "index", "output", "sum"); }
std::string_view name(Access access) {
  return pick(access, "aligned", "shifted", "repeated", "strided", "transposed", "scattered",
              "misaligned");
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
  Writer(const Program& program, const Variant& variant)
      : program_(program), signature_(program), variant_(variant) {
    out_.imbue(std::locale::classic());
    out_ << std::boolalpha;
  }

  std::string write() && {
    write_includes();
    out_ << "\nnamespace lastbit::math {\nusing namespace cuda;\n\n";
    write_operands();
    write_body();
    write_entry();
    out_ << "\n}  // namespace lastbit::math\n";
    return std::move(out_).str();
  }

 private:
  void write_includes() {
    std::set<std::string_view> families;
    for (const Node& node : program_.nodes) {
      if (node.kind == Kind::apply && !is_tabulated(node))
        families.insert(operation(node.op).family);
    }
    const Walk walk = variant_.form.walk;
    const bool has_sum = walk == Walk::inner_sum || walk == Walk::outer_sum;
    out_ << "#include \"cuda/device/" << (has_sum ? "sum" : "elementwise") << ".h\"\n"
         << "#include \"cuda/device/exact.h\"\n";
    if (families.contains("random")) out_ << "#include \"cuda/device/draws.h\"\n";
    for (const auto family : families) out_ << "#include \"lastbit/math/" << family << ".h\"\n";
  }

  void write_operands() {
    std::vector<std::size_t> slots;
    for (const auto& [role, dtype] : signature_.slots) {
      const std::size_t slot = slots.emplace_back(slots.size());
      const auto [access, linear] = variant_.reaches[slot];
      out_ << "using X" << slot << " = Operand<" << slot << ", Role::" << name(role) << ", "
           << name(dtype) << ", Access::" << name(access) << (linear ? "" : ", false") << ">;\n";
    }
    const Form& form = variant_.form;
    const std::size_t numbers = signature_.number_count + signature_.tables.size();
    out_ << "\nstruct Kernel {\n  static constexpr Form kForm{.walk = Walk::" << name(form.walk)
         << ", .rank = " << +form.rank << ", .row_rank = " << +form.row_rank
         << ",\n      .width = " << +form.width << ", .depth = " << +form.depth
         << ", .peeled = " << form.peeled << ", .wide = " << form.wide
         << ", .shared_table = " << form.shared_table << ", .uploaded = " << form.uploaded << "};\n"
         << "  static constexpr int kFirstTable = " << signature_.number_count << ";\n"
         << "  using Arguments = cuda::Arguments<" << +form.rank << ", " << slots.size() << ", "
         << numbers + 1 << ">;\n"
         << "  using Operands = List<" << joined(slots, "X") << ">;\n"
         << "  using FirstOutput = X" << signature_.input_count << ";\n\n";
  }

  void write_body() {
    out_ << "  struct Shared {\n";
    for (std::size_t id = 0; id < program_.nodes.size(); ++id) {
      const Node& node = program_.nodes[id];
      if (node.kind != Kind::apply || !is_draw(operation(node.op))) continue;
      out_ << "    Draw<X" << program_.nodes[node.args[0]].slot << ", kForm.width> draw" << id
           << ";\n";
    }
    out_ << "  };\n\n  template <class E>\n  LASTBIT_FN static void body(E element, Shared& "
            "shared) {\n";
    const Guards guards(program_);
    for (const NodeId id : guards.order()) write_step(id, guards);
    int slot = signature_.input_count;
    for (const Output& output : program_.outputs) {
      const Node& node = program_.nodes[output.node];
      const bool narrows = is_narrowed_result(node);
      out_ << (narrows ? "    element.write_narrowed(X" : "    element.write(X") << slot++
           << "{}, v" << (narrows ? node.args[0] : output.node) << ");\n";
    }
    out_ << "  }\n";
    for (const std::string_view function : called_) {
      out_ << "\n  template <class... F>\n  __noinline__ static auto call_" << function
           << "(F... x) { return " << function << "(x...); }\n";
    }
    out_ << "};\n\n";
  }

  // Whether it rounds float32 arithmetic to 16 bits, so that the sign of a NaN is free.
  bool is_narrowed_result(const Node& node) const {
    if (node.kind != Kind::cast || !is_half(node.dtype)) return false;
    const Node& wide = program_.nodes[node.args[0]];
    constexpr std::array kBasic{Op::add, Op::sub, Op::mul, Op::div, Op::fma};
    return wide.kind == Kind::apply && wide.dtype == DType::float32 &&
           (operation(wide.op).cost > kCheap || std::ranges::count(kBasic, wide.op) != 0);
  }

  // A thread skips the dear steps that it would discard, and so their rare paths too.
  void write_step(NodeId id, const Guards& guards) {
    const Node& node = program_.nodes[id];
    const bool skips = guards.spares_a_function(guards.of(id)) && node.kind == Kind::apply &&
                       operation(node.op).cost > kCallCost;
    out_ << "    const auto v" << id << " = ";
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
      out_ << "element.read(X" << node.slot << "{})";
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
    } else if (signature_.cost > kInlineBudget && op.cost > kCallCost) {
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
    const std::string draw = "shared.draw" + std::to_string(&node - program_.nodes.data());
    out_ << function << "(" << draw << ".source(element, "
         << joined(node.arguments().subspan(1, 2), "v") << ")";
    for (const NodeId p : node.arguments().subspan(3)) {
      const bool is_constant =
          program_.nodes[p].kind == Kind::number && program_.nodes[p].dtype == DType::float64;
      out_ << ", " << (is_constant ? draw + ".constant(element, v" : "(v") << p << ")";
    }
    out_ << ")";
  }

  void write_entry() {
    const bool uploaded = variant_.form.uploaded;
    out_ << "extern \"C\" __global__ void __launch_bounds__("
         << (variant_.form.shared_table ? "kTableBlock" : "kBlock")
         << (variant_.form.crowd != 0 ? ", " + std::to_string(variant_.form.crowd) : "")
         << ")\nlastbit_kernel(const "
         << (uploaded ? "Kernel::Arguments* __restrict__" : "__grid_constant__ Kernel::Arguments")
         << " arguments) {\n  " << name(variant_.form.walk) << "<Kernel>(" << (uploaded ? "*" : "")
         << "arguments);\n}\n";
  }

  const Program& program_;
  Signature signature_;
  const Variant& variant_;
  std::set<std::string_view> called_;
  std::ostringstream out_;
};

}  // namespace

std::string kernel_source(const Program& program, const Variant& variant) {
  return Writer(program, variant).write();
}

}  // namespace lastbit::cuda
