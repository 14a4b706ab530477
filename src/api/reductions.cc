// The reductions and scans that users call, as formulas in those of a Graph.
#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "autodiff/along.h"
#include "ir/kernel.h"
#include "ir/promotion.h"
#include "lastbit/functions.h"
#include "layout/shape.h"
#include "refuse.h"
#include "runtime/float_mode.h"

namespace lastbit {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The rows of one call. Values here are never 16-bit: those are computed in float32.
class Rows {
 public:
  Rows(std::string_view function, Graph& graph, const Expr& x, const ReduceOptions& options)
      : correction(options.correction),
        function_(function),
        graph_(graph),
        rules_(graph.promotion),
        x_{x.dtype, x.strength, graph.read(x.node)},
        recording_(x.recording),
        shape_(graph.dims(x.node)),
        axes_(options.axes ? 0 : ~u64{0}),
        keepdims_(options.keepdims),
        wanted_(options.dtype) {
    for (const i64 axis : options.axes.value_or(Dims()))
      checked_axis(function, axis, shape_.size(), axes_);
    for (int k = 0; k < shape_.size(); ++k) count *= (axes_ >> k & 1) != 0 ? shape_[k] : 1;
  }

  // The terms, for a result in the dtype of a sum, in a float dtype, or in x's own.
  Expr addends() {
    const bool has_sign = !is_unsigned(x_.dtype) || rules_.sums_are_signed;
    const DType wide =
        integer_dtype(std::max(size_of(x_.dtype), size_of(rules_.default_integer)), has_sign);
    result = wanted_.value_or(is_float(x_.dtype) ? x_.dtype : wide);
    return is_float(result) ? as(x_.node, widened(result))
                            : as(graph_.stored(x_, result), DType::int64);
  }
  Expr reals() {
    result = wanted_.value_or(resolve(operation(Op::exp), {&x_, 1}, rules_).result);
    if (!is_float(result))
      refuse<TypeError>(function_, "dtype must be a float, not ", name_of(result));
    return as(x_.node, widened(result));
  }
  Expr ordered() {
    using enum DType;
    if (count == 0)
      refuse<ValueError>(function_, "x has shape ", to_string(shape_),
                         ", and so no value along those axes");
    result = x_.dtype;
    const DType dtype = is_combiner(Op::maximum, widened(result)) ? widened(result)
                        : result == boolean                       ? uint8
                        : result == uint32                        ? int64
                                                                  : int32;
    return as(graph_.stored(x_, result), dtype);
  }
  // 1 where x is not 0, for a result of that dtype.
  Expr truths(DType dtype) {
    result = dtype;
    constexpr i64 kExactCount = 1 << 24;  // in float32, which takes half the vectors of int64
    const DType counted = count <= kExactCount ? DType::float32 : DType::int64;
    return as(graph_.stored(x_, DType::boolean), dtype == DType::boolean ? DType::uint8 : counted);
  }
  DType index_dtype() const { return rules_.default_integer; }
  bool is_real() const { return is_float(x_.dtype); }

  // With the reduced axes kept, so that it broadcasts to the terms.
  Expr kept(Op combiner, const Expr& x) { return reduced(combiner, x, true); }
  // With the axes that the result has.
  Expr total(Op combiner, const Expr& x) { return reduced(combiner, x, keepdims_); }
  Expr as_total(const Expr& x) {
    if (keepdims_) return x;
    Window squeezed;
    squeezed.starts = Dims::filled(shape_.size(), 0);
    for (int k = 0; k < shape_.size(); ++k) {
      if ((axes_ >> k & 1) == 0) squeezed.add_axis(shape_[k], k, 1);
    }
    return expr(graph_.view(x.node, squeezed));
  }

  Along along() {
    if (std::popcount(axes_) != 1) refuse<ValueError>(function_, "this takes one axis");
    return {graph_, graph_.shapes.id_of(shape_), {shape_.size() - std::countr_zero(axes_), false}};
  }
  // Of each term in its row, in row-major order.
  Expr positions() {
    Dims shape = shape_;
    for (int k = 0; k < shape.size(); ++k) shape[k] = (axes_ >> k & 1) != 0 ? shape[k] : 1;
    const bool is_short = count <= std::numeric_limits<i32>::max();
    return as(recording_->index(shape, row_major_strides(shape, 1), 0).node,
              is_short ? DType::int32 : DType::int64);
  }
  Expr expr(NodeId node) const { return {recording_, node, graph_.nodes[node].dtype}; }

  i64 count = 1;  // of a row's terms
  double correction;
  DType result = DType::float32;

 private:
  Expr as(NodeId node, DType dtype) { return expr(graph_.convert(node, dtype)); }

  Expr reduced(Op combiner, const Expr& x, bool keepdims) {
    Dims shape;
    for (int k = 0; k < shape_.size(); ++k) {
      const bool is_reduced = (axes_ >> k & 1) != 0;
      if (!is_reduced || keepdims) shape.push_back(is_reduced ? 1 : shape_[k]);
    }
    const NodeId terms = graph_.broadcast(x.node, graph_.shapes.id_of(shape_));
    return expr(graph_.reduce(combiner, terms, axes_, shape, keepdims));
  }

  std::string_view function_;
  Graph& graph_;
  Promotion rules_;
  Value x_;
  Recording* recording_;
  Dims shape_;
  u64 axes_;
  bool keepdims_;
  std::optional<DType> wanted_;
};

Expr without_nans(const Expr& x) { return is_float(x.dtype) ? where(isnan(x), 0, x) : x; }

Expr nanmean(Rows& rows) {
  const Expr x = rows.reals();
  const Expr present = rows.total(Op::add, astype(!isnan(x), x.dtype));
  return rows.total(Op::add, without_nans(x)) / present;
}

// With d = x - c for any c, the sum of squares about the mean is Σd² - (Σd)² / n. Taking the
// rounded mean for c leaves only a small second term, which mends that rounding.
Expr variance(Rows& rows) {
  const Expr x = rows.reals();
  const auto n = static_cast<double>(rows.count);
  const Expr d = x - stop_gradient(rows.kept(Op::add, x) / n);
  const Expr drift = rows.total(Op::add, d);
  const Expr squares = rows.total(Op::add, d * d);
  const Expr corrected = squares - drift * (drift / n);
  return where(corrected < 0, 0, where(isinf(squares), squares, corrected)) /
         std::max(n - rows.correction, 0.0);
}

// Every shift gives the same function, so this one needs no derivative.
Expr shift_of(Rows& rows, const Expr& x) { return stop_gradient(rows.kept(Op::maximum, x)); }

Expr exp_of_shifted(const Expr& d) { return detail::record(Op::exp_nonpositive, d); }

// log Σ exp(d), where the greatest d is 0. The terms that are 1 are counted apart, or their sum
// with the small ones would round those away.
Expr log_of_total(Rows& rows, const Expr& d, Expr (Rows::*reduce)(Op, const Expr&)) {
  const Expr e = exp_of_shifted(d);
  const Expr whole = floor(e);
  const Expr ones = (rows.*reduce)(Op::add, whole);
  return log1p((rows.*reduce)(Op::add, e - whole) + (ones - 1));
}

Expr log_sum_exp(Rows& rows) {
  const Expr x = rows.reals();
  if (rows.count == 0) return rows.total(Op::add, x) - kInfinity;
  const Expr shift = shift_of(rows, x);
  const Expr rest = log_of_total(rows, x - shift, &Rows::total);
  const Expr largest = rows.as_total(shift);
  return where(isinf(largest), largest, largest + rest);
}

Expr softmax(Rows& rows) {
  const Expr x = rows.reals();
  const Expr e = exp_of_shifted(x - shift_of(rows, x));
  return e * reciprocal(rows.kept(Op::add, e));
}

Expr log_softmax(Rows& rows) {
  const Expr x = rows.reals();
  const Expr d = x - shift_of(rows, x);
  return d - log_of_total(rows, d, &Rows::kept);
}

template <Op kCombiner>
Expr position_of_extreme(Rows& rows) {
  const Expr x = rows.ordered();
  rows.result = rows.index_dtype();
  Expr is_it = x == rows.kept(kCombiner, x);
  if (rows.is_real()) is_it = is_it || isnan(x);
  return rows.total(Op::minimum, where(is_it, rows.positions(), rows.count));
}

template <Op kCombiner>
Expr scan(Rows& rows) {
  const Expr x = rows.addends();
  return rows.expr(rows.along().scan(kCombiner, x.node));
}

struct Reduction {
  std::string_view name;
  Expr (*formula)(Rows& rows);
  bool takes_dtype = true;
};

// clang-format off
constexpr std::array kReductions = std::to_array<Reduction>({
    {"sum", [](Rows& r) { return r.total(Op::add, r.addends()); }},
    {"prod", [](Rows& r) { return r.total(Op::mul, r.addends()); }},
    {"mean", [](Rows& r) { return r.total(Op::add, r.reals()) / static_cast<double>(r.count); }},
    {"max", [](Rows& r) { return r.total(Op::maximum, r.ordered()); }, false},
    {"min", [](Rows& r) { return r.total(Op::minimum, r.ordered()); }, false},
    {"any", [](Rows& r) { return r.total(Op::maximum, r.truths(DType::boolean)); }, false},
    {"all", [](Rows& r) { return r.total(Op::minimum, r.truths(DType::boolean)); }, false},
    {"count_nonzero", [](Rows& r) { return r.total(Op::add, r.truths(r.index_dtype())); }, false},
    {"logsumexp", log_sum_exp},
    {"var", variance},
    {"std", [](Rows& r) { return sqrt(variance(r)); }},
    {"nansum", [](Rows& r) { return r.total(Op::add, without_nans(r.addends())); }},
    {"nanmean", nanmean},
    {"nanmax", [](Rows& r) { return r.total(r.is_real() ? Op::fmax : Op::maximum, r.ordered()); }, false},
    {"nanmin", [](Rows& r) { return r.total(r.is_real() ? Op::fmin : Op::minimum, r.ordered()); }, false},
    {"argmax", position_of_extreme<Op::maximum>, false},
    {"argmin", position_of_extreme<Op::minimum>, false},
    {"softmax", softmax},
    {"log_softmax", log_softmax},
    {"cumsum", scan<Op::add>},
    {"cumprod", scan<Op::mul>},
    {"logcumsumexp", [](Rows& r) { return r.expr(r.along().accumulate(Op::logaddexp, r.reals().node)); }},
});
// clang-format on

// A formula counts as one operation, and promotes by no library's rules.
class InFormula {
 public:
  explicit InFormula(Graph& graph)
      : graph_(graph),
        rules_(std::exchange(graph.promotion, {})),
        operation_count_(std::exchange(graph.operation_count, 0)) {}
  InFormula(const InFormula&) = delete;
  InFormula& operator=(const InFormula&) = delete;
  ~InFormula() {
    std::tie(graph_.promotion, graph_.operation_count) = std::tie(rules_, operation_count_);
  }

 private:
  Graph& graph_;
  Promotion rules_;
  int operation_count_;
};

}  // namespace

Expr Recording::reduce(std::string_view function, Expr x, const ReduceOptions& options) {
  const DefaultFloatMode mode;
  Graph& graph = open(x);
  const auto* const found = std::ranges::find(kReductions, function, &Reduction::name);
  if (found == kReductions.end()) refuse<ValueError>(function, "there is no such reduction");
  if (options.dtype && !found->takes_dtype) refuse<TypeError>(function, "this takes no dtype");
  graph.count_operation();
  Rows rows(function, graph, x, options);
  NodeId node = 0;
  {
    const InFormula scope(graph);
    node = found->formula(rows).node;
  }
  if (!is_float(rows.result)) node = graph.convert(node, rows.result);
  // Like any new array, it takes in-place steps of its own.
  if (graph.details[node].is_shared)
    node = graph.infer_shapes(graph.add(Kind::identity, graph.nodes[node].dtype, {node}));
  return shaped(node, rows.result, Strength::array);
}

}  // namespace lastbit
