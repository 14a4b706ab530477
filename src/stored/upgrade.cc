// Translates the binary form of lastbit 0.1.0, a copy of that version's structs, into version 1 of
// the text. Its tables are frozen, and it uses nothing of today's engine. The reader of the text
// checks the meaning.
#include <array>
#include <sstream>
#include <vector>

#include "refuse.h"
#include "stored/format.h"

namespace lastbit::stored {
namespace {

// clang-format off
// By their numbers then. `chain` had the meaning of the retired product_or_zero.
constexpr auto kOperations = std::to_array<std::string_view>({
    "cbrt", "erf", "erfc", "erfcx", "erfcx_slope", "erf_grad", "erfinv", "erfcinv", "ndtri",
    "erfinv_slope", "erfcinv_slope", "abs", "neg", "sign", "ceil", "floor", "round", "trunc",
    "frac", "reciprocal", "sqrt", "square", "relu", "add", "sub", "mul", "div", "fma", "minimum",
    "maximum", "fmin", "fmax", "copysign", "nextafter", "clamp", "clamp_min", "clamp_max",
    "product_or_zero", "exp", "exp2", "expm1", "lgamma", "digamma", "trigamma", "sinh", "cosh",
    "tanh", "asinh", "acosh", "atanh", "asin", "acos", "atan", "atan2", "atan2_slope", "log",
    "log2", "log10", "log1p", "equal", "not_equal", "less", "less_equal", "greater",
    "greater_equal", "isnan", "isinf", "isfinite", "signbit", "logical_and", "logical_or",
    "logical_xor", "logical_not", "where", "sigmoid", "sigmoid_slope", "logit", "log_sigmoid",
    "softplus", "log1mexp", "silu", "silu_slope", "logaddexp", "xlogy", "xlog1py", "mvlgamma",
    "mvdigamma", "mvtrigamma", "ndtr", "normal_density", "log_ndtr", "log_ndtr_slope", "gelu",
    "gelu_slope", "pow", "rsqrt", "hypot", "uniform32", "uniform64", "normal32", "normal64",
    "bernoulli_trial", "sin", "cos", "tan"});
constexpr auto kDTypes = std::to_array<std::string_view>({
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16",
    "bfloat16", "float32", "float64"});
constexpr auto kKinds = std::to_array<std::string_view>({
    "input", "index", "number", "cast", "apply", "load", "broadcast", "stop_gradient", "view",
    "embed", "sum"});
// clang-format on
constexpr auto kStrengths = std::to_array<std::string_view>({" scalar", " weak", ""});

using List = std::vector<i64>;

struct OldNode {
  u64 kind = 0;
  u64 dtype = 0;
  u64 op = 0;
  u64 arity = 0;
  u64 slot = 0;
  std::array<u64, 4> args = {};
};
struct OldStore {
  u64 place;
  u64 value;
  u64 position;  // of the first node after it
};
struct OldWindow {
  List shape;
  List axes;
  List steps;
  List starts;
};
struct OldResult {
  u64 node;
  u64 dtype;
  u64 strength;
};

void require(bool holds) {
  if (!holds) refuse<ValueError>(kSubject, "these bytes of lastbit 0.1.0 are damaged or cut short");
}

const auto& at(const auto& items, u64 k) {
  require(k < items.size());
  return items[k];
}

std::string bracketed(const List& values) {
  std::string text = "[";
  for (const i64 value : values) (text += text.size() > 1 ? "," : "") += std::to_string(value);
  return text + "]";
}

class Upgrade {
 public:
  // The fields follow each other in this order, little-endian and with no padding.
  explicit Upgrade(std::string_view bytes) : rest_(bytes), fresh_seed_(take(1) != 0) {
    nodes_ = each(8, [&] {
      return OldNode{take(1), take(1), take(1),
                     take(1), take(4), {take(4), take(4), take(4), take(4)}};
    });
    numbers_ = each(8, [&] { return take(8); });
    inputs_ = each(8, [&] { return take(4); });
    stores_ = each(8, [&] { return OldStore{take(4), take(4), take(4)}; });
    shapes_ = each(8, [&] { return list(); });
    shape_ids_ = each(8, [&] { return take(5) & 0xffffffff; });  // and a flag that follows from it
    windows_ = each(8, [&] { return OldWindow{list(), list(), list(), list()}; });
    results_ = each(8, [&] { return OldResult{take(4), take(1), take(1)}; });
    take(8);  // a std::hash, whose value depends on the C++ library that wrote it
    require(rest_.empty() && shape_ids_.size() == nodes_.size());
  }

  std::string text() && {
    out_.imbue(std::locale::classic());
    out_ << "lastbit program 1\n" << (fresh_seed_ ? "fresh_seed\n" : "");
    auto store = stores_.begin();
    for (u64 id = 0; id < nodes_.size(); ++id) {
      out_ << 'v' << id << ' ' << at(kDTypes, nodes_[id].dtype) << bracketed(shape_of(id)) << " = ";
      definition(nodes_[id], id);
      out_ << '\n';
      for (; store != stores_.end() && store->position == id + 1; ++store)
        out_ << "store v" << store->place << " v" << store->value << '\n';
    }
    require(store == stores_.end() && input_count_ == inputs_.size());
    for (const OldResult& result : results_) {
      require(at(nodes_, result.node).dtype == result.dtype);
      out_ << "result v" << result.node << at(kStrengths, result.strength) << '\n';
    }
    return std::move(out_).str();
  }

 private:
  u64 take(std::size_t size) {
    require(rest_.size() >= size);
    u64 value = 0;
    for (std::size_t k = size; k-- > 0;) value = value << 8 | static_cast<u8>(rest_[k]);
    rest_.remove_prefix(size);
    return value;
  }

  // A count of `size` bytes, and then that many items.
  template <class Read>
  auto each(std::size_t size, const Read& read) -> std::vector<decltype(read())> {
    std::vector<decltype(read())> items;
    for (const u64 count = take(size); items.size() < count;) items.push_back(read());
    return items;
  }
  List list() {
    return each(4, [&] { return static_cast<i64>(take(8)); });
  }

  const List& shape_of(u64 id) const { return at(shapes_, at(shape_ids_, id)); }

  void definition(const OldNode& node, u64 id) {
    const std::string_view kind = at(kKinds, node.kind);
    if (kind == "number" && node.args[0] != 0) {
      out_ << "zero";
    } else if (kind == "number") {
      out_ << "number 0x" << std::hex << at(numbers_, node.slot) << std::dec;
    } else if (kind == "input") {
      require(node.slot == input_count_++ && at(inputs_, node.slot) == id);
      out_ << kind;
    } else if (kind == "apply") {
      application(node);
    } else if (kind == "index") {
      const OldWindow& counter = at(windows_, node.slot);
      out_ << "index strides" << bracketed(counter.steps) << " offset "
           << static_cast<u64>(at(counter.starts, 0));
      if (node.arity == 1) out_ << " like v" << node.args[0];
    } else {
      out_ << kind << " v" << node.args[0];
      if (kind == "sum") summed_axes(node);
      if (kind == "view" || kind == "embed") window(node);
    }
  }

  void application(const OldNode& node) {
    const std::string_view name = at(kOperations, node.op);
    if (name.starts_with("uniform")) {
      out_ << "uniform " << at(kDTypes, node.slot);
    } else if (name == "normal32" || name == "normal64") {
      out_ << "normal";
    } else if (name == "bernoulli_trial") {
      out_ << "bernoulli";
    } else {
      out_ << "apply " << name;
    }
    for (u64 k = 0; k < node.arity; ++k) out_ << " v" << at(node.args, k);
  }

  // Its window had the terms' shape, with extent 1 along the summed axes.
  void summed_axes(const OldNode& node) {
    const List& terms = shape_of(node.args[0]);
    List axes;
    for (std::size_t k = 0; k < terms.size(); ++k) {
      if (at(at(windows_, node.slot).shape, k) != terms[k]) axes.push_back(static_cast<i64>(k));
    }
    out_ << " axes" << bracketed(axes);
  }

  void window(const OldNode& node) {
    const OldWindow& part = at(windows_, node.slot);
    out_ << " axes" << bracketed(part.axes) << " steps" << bracketed(part.steps) << " starts"
         << bracketed(part.starts);
    if (node.arity == 2) out_ << " into v" << node.args[1];
  }

  std::string_view rest_;
  bool fresh_seed_;
  std::vector<OldNode> nodes_;
  std::vector<u64> numbers_;
  std::vector<u64> inputs_;
  std::vector<OldStore> stores_;
  std::vector<List> shapes_;
  std::vector<u64> shape_ids_;
  std::vector<OldWindow> windows_;
  std::vector<OldResult> results_;
  u64 input_count_ = 0;
  std::ostringstream out_;
};

}  // namespace

std::string upgrade_binary(std::string_view bytes) { return Upgrade(bytes).text(); }

}  // namespace lastbit::stored
