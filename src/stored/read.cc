// Reads the stored format. Later stages trust a Graph, so all that they assume is checked here.
#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "api/draws.h"
#include "ir/graph.h"
#include "ir/kernel.h"
#include "layout/overlap.h"
#include "layout/plan.h"
#include "runtime/float_mode.h"
#include "stored/format.h"
#include "stored/scanner.h"

namespace lastbit {
namespace stored {
namespace {

constexpr double kMostDimensions = 1 << 16;

const Operation* find_operation(std::string_view name) {
  static const auto* const by_name = [] {
    auto* rows = new std::unordered_map<std::string_view, const Operation*>;
    for (const Operation& row : operations()) {
      if (!is_draw(row)) rows->emplace(row.name, &row);
    }
    return rows;
  }();
  const auto found = by_name->find(name);
  return found == by_name->end() ? nullptr : found->second;
}

bool computes_in(Rule rule, DType dtype) {
  if (rule == Rule::logic || dtype == DType::boolean)
    return rule == Rule::logic && dtype == DType::boolean;
  return is_float(dtype) ? rule != Rule::bitwise : takes_integers(rule);
}

// The positions along one axis of the whole that a window covers, as the addresses of bytes.
View positions(const Window& window, int axis) {
  View line(reinterpret_cast<u8*>(advanced(nullptr, window.starts[axis])), {1});
  for (int k = 0; k < window.shape.size(); ++k) {
    if (window.sources[k] != axis) continue;
    line.shape[0] = window.shape[k];
    line.strides[0] = window.steps[k];
  }
  return line;
}

bool are_disjoint(const Window& a, const Window& b) {
  for (int axis = 0; axis < a.starts.size(); ++axis) {
    if (!may_overlap(positions(a, axis), positions(b, axis))) return true;
  }
  return false;
}

class Reader : Scanner {
 public:
  Reader(std::string_view text, Recording& recording, Graph& graph)
      : Scanner(text), recording_(recording), graph_(graph) {}

  void read() {
    expect(kHeader);
    integer<u64>();
    std::vector<Expr> results;
    for (end_line(); !at_end(); end_line()) {
      if (accept("v")) {
        define();
      } else if (accept("store")) {
        store();
      } else if (accept("result")) {
        results.push_back(result());
      } else {
        require(accept("fresh_seed"), "unknown statement");
        graph_.holds_fresh_seed = true;
      }
    }
    recording_.finish(results);
  }

 private:
  DType dtype_of(NodeId id) const { return graph_.nodes[id].dtype; }

  DType dtype() {
    const std::string_view word = name();
    int k = kDTypeCount - 1;
    while (k >= 0 && name_of(static_cast<DType>(k)) != word) --k;
    require(k >= 0, "unknown dtype ", word);
    return static_cast<DType>(k);
  }

  // After its "v".
  NodeId defined() {
    const auto number = integer<u64>();
    require(number < ids_.size(), 'v', number, " is not defined yet");
    return ids_[number];
  }
  NodeId not_a_place(NodeId id) const {
    require(!graph_.details[id].is_place, "an input is used without a load");
    return id;
  }
  NodeId any() {
    expect(" v");
    return defined();
  }
  NodeId value() { return not_a_place(any()); }
  NodeId place() {
    const NodeId id = any();
    require(graph_.details[id].is_place, "expected an input, or a view of one");
    return id;
  }
  NodeId fitting(NodeId id) const {
    require(graph_.shape_of(id) == shape_ || broadcasts_to(graph_.dims(id), graph_.shapes[shape_]),
            "an argument does not broadcast to the result");
    return id;
  }
  NodeId typed(NodeId id, DType wanted) const {
    require(dtype_of(id) == wanted, "expected ", name_of(wanted), ", not ", name_of(dtype_of(id)));
    return id;
  }

  NodeId add(Kind kind, DType dtype, NodeId x) {
    return graph_.add_shaped({.kind = kind, .dtype = dtype, .arity = 1, .args = {x}}, shape_);
  }

  void define() {
    require(integer<u64>() == ids_.size(), "expected v", ids_.size());
    expect(" ");
    dtype_ = dtype();
    const Dims shape = list();
    checked_size(kSubject, "a value", shape);
    shape_ = graph_.shapes.id_of(shape);
    expect(" = ");
    const NodeId id = typed(definition(name()), dtype_);
    require(graph_.shape_of(id) == shape_, "the shape differs from the argument's");
    ids_.push_back(id);
  }

  NodeId definition(std::string_view kind) {
    if (kind == "apply") return application();
    if (kind == "input") return recording_.input(dtype_, Dims(graph_.shapes[shape_])).node;
    if (kind == "load") return load();
    if (kind == "number" || kind == "zero") return number(kind == "zero");
    if (kind == "cast") return cast(fitting(value()), dtype_);
    if (kind == "broadcast") return add(Kind::identity, dtype_, typed(fitting(value()), dtype_));
    if (kind == "stop_gradient")
      return add(Kind::constant, dtype_, typed(fitting(value()), dtype_));
    if (kind == "view") return view();
    if (kind == "reshape") return reshape();
    if (kind == "embed") return embed();
    if (kind == "gather" || kind == "scatter") return indexed(kind == "gather");
    if (kind == "sum") return reduction(Op::add);
    if (kind == "reduce") return reduction(combiner());
    if (kind == "scan") return scan(combiner());
    if (kind == "index") return index();
    require(kind == "uniform" || kind == "normal" || kind == "bernoulli", "unknown step ", kind);
    return draw(kind);
  }

  NodeId load() {
    const NodeId from = place();
    return graph_.infer_shapes(graph_.add(Kind::load, dtype_of(from), {from}));
  }

  NodeId number(bool is_zero) {
    u64 bits = 0;
    if (!is_zero) {
      expect(" 0x");
      bits = integer<u64>(16);
      const int width = dtype_ == DType::boolean ? 1 : 8 * size_of(dtype_);
      require(std::cmp_less_equal(std::bit_width(bits), width), "the number has too many bits");
    }
    const auto slot = static_cast<u32>(graph_.numbers.size());
    graph_.numbers.push_back(bits);
    return graph_.add_shaped(
        {.kind = Kind::number, .dtype = dtype_, .slot = slot, .args = {is_zero ? 1U : 0U}}, shape_);
  }

  // Not Builder::cast, which may merge it with the step before, and so round differently.
  NodeId cast(NodeId x, DType to) {
    const DType from = dtype_of(x);
    if (from == to) return graph_.broadcast(x, shape_);
    const DType step = cast_step(from, to);
    return cast(add(Kind::cast, step, x), to);
  }

  NodeId application() {
    expect(" ");
    const std::string_view operation_name = name();
    Node node{.kind = Kind::apply};
    for (; node.arity < kMaxArguments && accept(" v"); ++node.arity)
      node.args[node.arity] = fitting(not_a_place(defined()));
    const Operation* const row = find_operation(operation_name);
    if (row == nullptr) return retired(operation_name, node.arguments());

    require(node.arity == row->arity, row->name, " takes ", row->arity, " arguments");
    const DType common = dtype_of(node.arguments().back());
    require(computes_in(row->rule, common), row->name, " does not take ", name_of(common));
    const bool widens = is_half(common) && !has_half_form(row->rule, row->arity, row->cost);
    for (int k = 0; k < node.arity; ++k) {
      const bool is_condition = row->rule == Rule::select && k == 0;
      typed(node.args[k], is_condition ? DType::boolean : common);
      if (widens && !is_condition) node.args[k] = cast(node.args[k], DType::float32);
    }
    if (row->rule == Rule::dimension) check_dimension(graph_.nodes[node.args[1]]);
    node.op = row->op;
    node.dtype = gives_bool(row->rule) ? DType::boolean : dtype_of(node.arguments().back());
    const NodeId id = graph_.add_shaped(node, shape_);
    return widens && !gives_bool(row->rule) ? cast(id, common) : id;
  }

  // It counts the turns of a loop.
  void check_dimension(const Node& p) const {
    require(p.kind == Kind::number, "the dimension must be a number");
    const u64 bits = graph_.numbers[p.slot];
    const double count = p.dtype == DType::float64 ? std::bit_cast<double>(bits)
                                                   : std::bit_cast<float>(static_cast<u32>(bits));
    require(count >= 1 && count <= kMostDimensions && count == std::trunc(count),
            "the dimension is out of range");
  }

  NodeId retired(std::string_view operation_name, std::span<const NodeId> arguments) {
    std::vector<Expr> values;
    for (const NodeId id : arguments) {
      const DType wide = widened(dtype_of(id));
      values.push_back({&recording_, cast(id, wide), wide});
    }
    graph_.numbers_are_literals = true;
    const std::optional<Expr> found = record_retired(operation_name, values);
    graph_.numbers_are_literals = false;
    if (found) return cast(found->node, dtype_);
    require(false, "lastbit " LASTBIT_VERSION " has no operation ", operation_name, " of ",
            arguments.size(), " arguments; a newer version may have written it");
    return 0;
  }

  // Of a part with that shape, every element of which must lie in the whole.
  Window window(const Dims& part, const Dims& whole) {
    Window window{part, list(" axes"), list(" steps"), list(" starts")};
    require(window.sources.size() == part.size() && window.steps.size() == part.size() &&
                window.starts.size() == whole.size(),
            "the window has the wrong number of axes");
    Dims extents = Dims::filled(whole.size(), 1);
    u64 seen = 0;
    for (int k = 0; k < part.size(); ++k) {
      if (window.sources[k] == Window::kNewAxis) {
        require(part[k] == 1, "a new axis must have extent 1");
        continue;
      }
      require(window.sources[k] >= 0, "an axis is negative");
      const int axis = checked_axis(kSubject, window.sources[k], whole.size(), seen);
      const i64 step = window.steps[k];
      require(step != 0 && step >= -whole[axis] - 1 && step <= whole[axis] + 1, "bad step");
      const i64 start = std::clamp<i64>(window.starts[axis], 0, whole[axis]);
      const i64 room = step > 0 ? whole[axis] - 1 - start : start;
      require(part[k] <= 1 || part[k] - 1 <= room / std::abs(step), "the window leaves the array");
      extents[axis] = part[k];
    }
    for (int axis = 0; axis < whole.size(); ++axis) {
      const i64 start = window.starts[axis];
      require(start >= 0 && (start < whole[axis] || (start == 0 && extents[axis] == 0)),
              "the window starts outside the array");
    }
    return window;
  }

  NodeId view() {
    const NodeId x = any();
    return graph_.view(nestable(x), window(graph_.shapes[shape_], graph_.dims(x)));
  }

  NodeId reshape() {
    const NodeId x = any();
    require(graph_.dims(x).product() == graph_.shapes[shape_].product(), "the sizes differ");
    return graph_.reshape(nestable(x), shape_);
  }

  NodeId nestable(NodeId x) const {
    require(graph_.details[x].depth < Graph::kMostNestedViews, "views nest too deep");
    return x;
  }

  NodeId indexed(bool gathers) {
    const NodeId x = value();
    const NodeId positions = typed(value(), DType::int64);
    const Dims axes = list(" axes");
    Dims taken = graph_.dims(gathers ? positions : x);
    Dims whole = gathers ? graph_.dims(x) : graph_.shapes[shape_];
    const int rank = whole.size();
    require(axes.size() == 1 && taken.size() == rank && graph_.dims(positions).size() == rank,
            "it takes one axis, and arrays of one rank");
    u64 seen = 0;
    const int along = checked_axis(kSubject, axes[0], rank, seen);
    const IndexedAxis axis{rank - along, accept(" wraps")};
    const i64 extent = std::exchange(whole[along], 1);
    require(extent != 0 || taken[along] == 0, "the axis is empty");
    require(broadcast_into(whole, graph_.dims(positions)), "the positions do not broadcast");
    if (gathers) return graph_.gather(x, positions, axis);
    require(is_float(dtype_) && !is_half(dtype_), "a scatter adds float32 or float64");
    require(broadcasts_to(graph_.dims(positions), taken), "the positions do not broadcast");
    return graph_.scatter(x, positions, axis, extent);
  }

  // A chain of them fills one array, so each may be continued once, and windows must not meet.
  NodeId embed() {
    Node node{.kind = Kind::embed, .dtype = dtype_, .arity = 1, .args = {typed(value(), dtype_)}};
    const Window own = window(graph_.dims(node.args[0]), graph_.shapes[shape_]);
    std::vector<u32> filled;
    if (accept(" into")) {
      const NodeId base = node.args[node.arity++] = typed(value(), dtype_);
      auto chain = unfinished_.extract(base);
      require(!chain.empty() && graph_.shape_of(base) == shape_,
              "into needs an embed of this shape, which no other has continued");
      filled = std::move(chain.mapped());
      for (const u32 slot : filled)
        require(are_disjoint(own, graph_.windows[slot]), "the windows overlap");
    }
    const NodeId id = graph_.add_windowed(node, own, shape_);
    filled.push_back(graph_.nodes[id].slot);
    unfinished_[id] = std::move(filled);
    return id;
  }

  Op combiner() {
    expect(" ");
    const std::string_view wanted = name();
    const auto found = std::ranges::find(operations(), wanted, &Operation::name);
    require(found != operations().end(), "there is no combiner ", wanted,
            "; a newer version may have written it");
    return found->op;
  }

  NodeId terms_for(Op combiner) {
    require(is_combiner(combiner, dtype_), operation(combiner).name, " does not combine ",
            name_of(dtype_));
    return typed(value(), dtype_);
  }

  NodeId scan(Op combiner) {
    const NodeId x = terms_for(combiner);
    const Dims axes = list(" axes");
    require(rounds(combiner) && axes.size() == 1, "a scan is a sum or a product along one axis");
    u64 seen = 0;
    const int rank = graph_.dims(x).size();
    return graph_.scan(combiner, x,
                       {rank - checked_axis(kSubject, axes[0], rank, seen), accept(" reversed")});
  }

  NodeId reduction(Op combiner) {
    const NodeId x = terms_for(combiner);
    const Dims& terms = graph_.dims(x);
    const Dims& shape = graph_.shapes[shape_];
    u64 summed = 0;
    for (const i64 axis : list(" axes")) checked_axis(kSubject, axis, terms.size(), summed);
    require(combiner != Op::mul || std::popcount(summed) <= 1, "a product is over one axis");

    Window restored;
    restored.starts = Dims::filled(shape.size(), 0);
    int source = 0;
    const auto skip_ones = [&] {
      while (source < shape.size() && shape[source] == 1) ++source;
    };
    for (int k = 0; k < terms.size(); ++k) {
      if ((summed >> k & 1) != 0 || terms[k] == 1) {
        require(terms[k] != 0, "a summed axis is empty");
        restored.add_axis(1, Window::kNewAxis, 1);
        continue;
      }
      skip_ones();
      require(source < shape.size() && shape[source] == terms[k], "the sum has the wrong shape");
      restored.add_axis(terms[k], source++, 1);
    }
    skip_ones();
    require(source == shape.size(), "the sum has the wrong shape");
    return graph_.add_windowed(
        {.kind = Kind::reduce, .dtype = dtype_, .op = combiner, .arity = 1, .args = {x}}, restored,
        shape_);
  }

  NodeId index() {
    const Dims strides = list(" strides");
    expect(" offset ");
    const NodeId id = recording_.index(Dims(graph_.shapes[shape_]), strides, integer<u64>()).node;
    if (accept(" like")) {
      const NodeId like = fitting(value());
      graph_.nodes[id].arity = 1;
      graph_.nodes[id].args = {like};
    }
    return id;
  }

  NodeId draw(std::string_view kind) {
    const bool is_double = dtype_ == DType::float64;
    Node node{.kind = Kind::apply, .dtype = is_double ? dtype_ : DType::float32};
    DType drawn_for = node.dtype;
    node.op = is_double ? Op::normal64 : Op::normal32;
    if (kind == "uniform") {
      expect(" ");
      drawn_for = dtype();
      require(widened(drawn_for) == node.dtype, "the draw has the wrong dtype");
      node.op = is_double ? Op::uniform64 : Op::uniform32;
    }
    node.slot = static_cast<u32>(drawn_for);
    while (node.arity < 3) node.args[node.arity++] = typed(fitting(value()), DType::uint64);
    require(graph_.nodes[node.args[0]].kind == Kind::index, "a draw's position must be an index");
    if (kind == "bernoulli") {
      const NodeId p = fitting(value());
      typed(p, probability_dtype(dtype_of(p)));
      node.args[node.arity++] = p;
      std::tie(node.op, node.dtype, node.slot) = std::tuple(Op::bernoulli_trial, DType::float32, 0);
    }
    return graph_.add_shaped(node, shape_);
  }

  void store() {
    const NodeId target = place();
    shape_ = graph_.shape_of(target);
    const NodeId stored_value = typed(fitting(value()), dtype_of(target));
    graph_.store(target, stored_value);
  }

  Expr result() {
    const NodeId id = value();
    Expr returned{&recording_, id, dtype_of(id)};
    if (accept(" weak")) {
      returned.strength = Strength::weak;
    } else if (accept(" scalar")) {
      returned.strength = Strength::number;
    }
    return returned;
  }

  Recording& recording_;
  Graph& graph_;
  std::vector<NodeId> ids_;  // of v0, v1, and so on
  // Of the value being defined:
  DType dtype_ = DType::float32;
  ShapeId shape_ = 0;
  std::map<NodeId, std::vector<u32>> unfinished_;  // the windows so far, by the last embed
};

// The text before its last line, once the version and the checksum are found right.
std::string_view checked_body(std::string_view text) {
  Scanner first(text);
  first.require(first.accept(kHeader), "this is no lastbit program");
  if (const auto version = first.integer<u64>(); version != kVersion) {
    refuse<ValueError>(kSubject, "it has format version ", version,
                       ", and lastbit " LASTBIT_VERSION " reads up to version ", kVersion,
                       version > kVersion ? "; upgrade lastbit" : "");
  }
  const std::string_view body = text.substr(0, text.rfind("\nend 0x") + 1);
  std::array<char, 8> digits{};
  const char* const end = std::to_chars(digits.begin(), digits.end(), checksum(body), 16).ptr;
  Scanner last(text.substr(body.size()));
  if (!last.accept("end 0x") || !last.accept({digits.data(), end}) || !last.accept("\n") ||
      !last.at_end()) {
    refuse<ValueError>(kSubject, "it is damaged or cut short: the checksum is wrong");
  }
  return body;
}

}  // namespace
}  // namespace stored

std::unique_ptr<Recording> Recording::deserialise(std::string_view bytes) {
  const DefaultFloatMode mode;
  const bool is_binary = !bytes.empty() && static_cast<u8>(bytes[0]) <= 1;  // it began with a bool
  const std::string upgraded = is_binary ? stored::upgrade_binary(bytes) : std::string();
  auto recording = std::make_unique<Recording>(Promotion{});
  stored::Reader(is_binary ? upgraded : stored::checked_body(bytes), *recording, *recording->graph_)
      .read();
  return recording;
}

}  // namespace lastbit
