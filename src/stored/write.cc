// Writes a Recording in the stored format. JAX does so at every call, hence no streams.
#include <charconv>
#include <concepts>

#include "ir/graph.h"
#include "refuse.h"
#include "stored/format.h"

namespace lastbit {
namespace {

struct Hex {
  u64 bits;
};

class Writer {
 public:
  explicit Writer(const Graph& graph) : graph_(graph), text_(48 * graph.nodes.size() + 64, '\0') {}

  std::string write() && {
    put(stored::kHeader, stored::kVersion, "\n");
    if (graph_.holds_fresh_seed) put("fresh_seed\n");
    auto store = graph_.stores.begin();
    for (NodeId id = 0; id < graph_.nodes.size(); ++id) {
      put("v", id, " ", name_of(graph_.nodes[id].dtype), graph_.dims(id), " = ");
      definition(graph_.nodes[id]);
      put("\n");
      for (; store != graph_.stores.end() && store->position == id + 1; ++store)
        put("store v", store->place, " v", store->value, "\n");
    }
    for (const Expr& result : graph_.results) {
      put("result v", result.node);
      if (result.strength == Strength::weak) put(" weak");
      if (result.strength == Strength::number) put(" scalar");
      put("\n");
    }
    put("end ", Hex{stored::checksum({text_.data(), size_})}, "\n");
    text_.resize(size_);
    return std::move(text_);
  }

 private:
  void definition(const Node& node) {
    const NodeId x = node.args[0];
    switch (node.kind) {
      case Kind::input:
        return put("input");
      case Kind::load:
        return put("load v", x);
      case Kind::number:
        return node.is_zero() ? put("zero") : put("number ", Hex{graph_.numbers[node.slot]});
      case Kind::cast:
        return put("cast v", x);
      case Kind::identity:
        return put("broadcast v", x);
      case Kind::constant:
        return put("stop_gradient v", x);
      case Kind::apply:
        return application(node);
      case Kind::reduce:
        node.op == Op::add ? put("sum") : put("reduce ", operation(node.op).name);
        return put(" v", x, " axes", row_axes(node));
      case Kind::scan:
        put("scan ", operation(node.op).name, " v", x, " axes", row_axes(node));
        return put(std::string_view(ScanAxis::of(node).is_reversed ? " reversed" : ""));
      case Kind::index:
        return index(node, graph_.windows[node.slot]);
      case Kind::reshape:
        return put("reshape v", x);
      case Kind::gather:
      case Kind::scatter:
        return indexed(node);
      case Kind::view:
      case Kind::embed:
        return windowed(node, graph_.windows[node.slot]);
      default:
        refuse<TypeError>("serialise", "the stored format lacks a step of this recording");
    }
  }

  void application(const Node& node) {
    if (node.op == Op::uniform32 || node.op == Op::uniform64) {
      put("uniform ", name_of(static_cast<DType>(node.slot)));
    } else if (node.op == Op::normal32 || node.op == Op::normal64) {
      put("normal");
    } else if (node.op == Op::bernoulli_trial) {
      put("bernoulli");
    } else {
      put("apply ", operation(node.op).name);
    }
    for (const NodeId argument : node.arguments()) put(" v", argument);
  }

  void index(const Node& node, const Window& counter) {
    put("index strides", counter.steps, " offset ", static_cast<u64>(counter.starts[0]));
    if (node.arity == 1) put(" like v", node.args[0]);
  }

  void indexed(const Node& node) {
    const IndexedAxis axis = IndexedAxis::of(node);
    put(node.kind == Kind::gather ? std::string_view("gather v") : "scatter v", node.args[0], " v",
        node.args[1]);
    put(" axes", Dims{graph_.dims(node.args[0]).size() - axis.from_end},
        std::string_view(axis.wraps ? " wraps" : ""));
  }

  void windowed(const Node& node, const Window& window) {
    put(node.kind == Kind::view ? std::string_view("view v") : "embed v", node.args[0]);
    put(" axes", window.sources, " steps", window.steps, " starts", window.starts);
    if (node.arity == 2) put(" into v", node.args[1]);
  }

  Dims row_axes(const Node& node) const {
    const Dims& terms = graph_.dims(node.args[0]);
    const u64 bits = graph_.rows_of(node, terms).axes;
    Dims axes;
    for (int k = 0; k < terms.size(); ++k) {
      if ((bits >> k & 1) != 0) axes.push_back(k);
    }
    return axes;
  }

  template <class... Parts>
  void put(const Parts&... parts) {
    (append(parts), ...);
  }
  char* room_for(std::size_t count) {
    if (size_ + count > text_.size()) text_.resize(2 * (size_ + count));
    return text_.data() + size_;
  }
  [[gnu::always_inline]] void append(std::string_view word) {
    size_ += word.copy(room_for(word.size()), word.size());
  }
  void append(std::integral auto value, int base = 10) {
    constexpr int kMostDigits = 20;
    char* const first = room_for(kMostDigits);
    size_ += std::to_chars(first, first + kMostDigits, value, base).ptr - first;
  }
  void append(Hex value) {
    append("0x");
    append(value.bits, 16);
  }
  void append(const Dims& values) {
    append("[");
    for (int k = 0; k < values.size(); ++k) {
      if (k != 0) append(",");
      append(values[k]);
    }
    append("]");
  }

  const Graph& graph_;
  std::string text_;
  std::size_t size_ = 0;
};

}  // namespace

std::string Recording::serialise() const { return Writer(*graph_).write(); }

}  // namespace lastbit
