#include "aten.h"

#include <algorithm>
#include <array>
#include <string>

#include "lastbit/functions.h"
#include "lastbit/reductions.h"
#include "lastbit/shapes.h"

namespace lastbit::aten {
namespace {

using Kind = Argument::Kind;

struct Call {
  const Argument& operator[](std::size_t k) const {
    require(k < arguments.size());
    return arguments[k];
  }
  static void require(bool is_known) {
    if (!is_known) throw TypeError("lastbit has no steps for these arguments");
  }
  bool has(int k) const { return (*this)[k].kind != Kind::none; }

  // With no elements there is no arithmetic to do, but PyTorch has its own errors and warnings.
  Expr tensor(int k) const {
    require((*this)[k].is_tensor() && arguments[k].value.shape().product() != 0);
    return arguments[k].value;
  }
  // In the dtype that arithmetic is done in.
  Expr reals(int k) const {
    const Expr x = tensor(k);
    require(is_float(x.dtype));
    return is_half(x.dtype) ? astype(x, DType::float32) : x;
  }
  Expr gradient(int k, int like) const {
    require(tensor(k).dtype == tensor(like).dtype && tensor(k).shape() == tensor(like).shape());
    return reals(k);
  }
  Expr as_argument(int k, const Expr& y) const { return astype(y, arguments[k].dtype); }

  Arguments arguments;
  bool on_gpu = false;
};

// Pointwise operators.

std::optional<Single> choose_gelu(const Call& call) {
  Call::require(call[1].text == "none" || call[1].text == "tanh");
  return Single{call[1].text == "none" ? Op::gelu : Op::gelu_tanh};
}

std::optional<Single> choose_logit(const Call& call) {
  Call::require(!call.has(1));
  return Single{Op::logit};
}

std::optional<Single> choose_polygamma(const Call& call) {
  const i64 n = call[0].integer();
  Call::require(n >= 0);
  return n > 1 ? Single{Op::polygamma} : Single{n == 0 ? Op::digamma : Op::trigamma, 1};
}

// As in PyTorch, some exponents stand for other functions.
std::optional<Single> choose_power(const Call& call) {
  const double y = call[1].real();
  if (!is_float(call[0].dtype)) return Single{Op::pow};
  return Single{y == 2      ? Op::square
                : y == 0.5  ? Op::sqrt
                : y == -0.5 ? Op::rsqrt
                : y == -1   ? Op::reciprocal
                            : Op::pow};
}

bool is_plain_softplus(double beta, double threshold) { return beta == 1 && threshold == 20; }

std::optional<Single> choose_softplus(const Call& call) {
  if (is_plain_softplus(call[1].real(), call[2].real())) return Single{Op::softplus};
  return std::nullopt;
}

Expr scaled_softplus(const Expr& x, double beta, double threshold) {
  if (is_plain_softplus(beta, threshold)) return softplus(x);
  const Expr scaled = x * beta;
  return where(scaled > threshold, x, softplus(scaled) / beta);
}

Expr scaled_elu(const Expr& x, double alpha, double scale, double input_scale) {
  if (scale == 1 && input_scale == 1) return elu(x, alpha);
  return where(x > 0, x * scale, expm1(x * input_scale) * (alpha * scale));
}

// From the gradient in argument 0 and x in argument k, the gradient of x through f.
template <class F>
Results pulled_back(const Call& call, int k, const F& f) {
  const Term gradient = call.gradient(0, k);
  Recording& recording = *call[k].value.recording;
  const Expr x = recording.watch(call.reals(k));
  const Expr y = f(x);
  return {call.as_argument(k, recording.vjp({&y, 1}, {&gradient, 1}, {&x, 1})[0])};
}

Results gelu_backward(const Call& call) {
  const Op op = choose_gelu({call.arguments.subspan(1)}).value_or(Single{}).op;
  return pulled_back(call, 1, [&](const Expr& x) { return detail::record(op, x); });
}

Results softplus_backward(const Call& call) {
  return pulled_back(
      call, 1, [&](const Expr& x) { return scaled_softplus(x, call[2].real(), call[3].real()); });
}

// After the in-place form it has only the result, and the formula is plain arithmetic.
Results elu_backward(const Call& call) {
  Call::require(call[4].integer() == 0);
  return pulled_back(call, 5, [&](const Expr& x) {
    return scaled_elu(x, call[1].real(), call[2].real(), call[3].real());
  });
}

// Reductions and scans.

// No list, or an empty one, stands for all axes. A 0-d tensor has the axis 0, or -1.
ReduceOptions over(const Call& call, int axes, int keepdims) {
  ReduceOptions options;
  const Dims given = call[axes].kind == Kind::number ? Dims{call[axes].integer()}
                     : call.has(axes)                ? call[axes].integers
                                                     : Dims();
  if (call.tensor(0).shape().empty()) {
    Call::require(given.empty() || given == Dims{0} || given == Dims{-1});
  } else if (!given.empty()) {
    options.axes = given;
  }
  options.keepdims = keepdims > 0 && call[keepdims].integer() != 0;
  return options;
}

// The dtype is the last argument, and PyTorch rounds the terms to it.
Results total(const Call& call, std::string_view function, ReduceOptions options) {
  if (call.arguments.back().kind == Kind::dtype) options.dtype = call.arguments.back().dtype;
  const Expr x = call.tensor(0);
  Call::require(function != "mean" || is_float(options.dtype.value_or(x.dtype)));
  Call::require(options.dtype != DType::boolean);
  Call::require(function != "nansum" ||
                is_float(options.dtype.value_or(x.dtype)) == is_float(x.dtype));
  const DType dtype = options.dtype.value_or(x.dtype);
  const bool rounds = is_float(dtype) && dtype != x.dtype;
  return {detail::reduced(function, rounds ? astype(x, dtype) : x, options)};
}

Results log_sum_exp(const Call& call) {
  Call::require(!call[1].integers.empty());
  return {call.as_argument(0, logsumexp(call.reals(0), over(call, 1, 2)))};
}

Results spread(const Call& call, std::string_view function) {
  ReduceOptions options = over(call, 1, 3);
  options.correction = call.has(2) ? call[2].real() : 1;
  const Expr x = call.reals(0);
  const Expr result = detail::reduced(function, x, options);
  const i64 count = x.shape().product() / result.shape().product();
  Call::require(static_cast<double>(count) > options.correction);  // or PyTorch warns
  return {call.as_argument(0, result)};
}

Results vector_norm(const Call& call) {
  const double order = call[1].real();
  Call::require((order == 1 || order == 2) && !call.has(4));
  const Expr x = call.reals(0);
  const ReduceOptions options = over(call, 2, 3);
  return {call.as_argument(0, order == 1 ? sum(abs(x), options) : sqrt(sum(square(x), options)))};
}

Results normalised(const Call& call, std::string_view function) {
  const Expr y = detail::reduced(function, call.reals(0), over(call, 1, 0));
  const bool widens = call.arguments.size() > 2 && call[2].integer() != 0;
  Call::require(!widens || (call.on_gpu && call[0].dtype == DType::float16));
  return {widens ? y : call.as_argument(0, y)};
}

template <bool kIsLogarithm>
Results softmax_backward(const Call& call) {
  Call::require(call[3].dtype == call[1].dtype || call.on_gpu);
  const Expr g = call.gradient(0, 1);
  const Expr y = call.reals(1);
  ReduceOptions row = over(call, 2, 0);
  row.keepdims = true;
  return {
      astype(kIsLogarithm ? g - exp(y) * sum(g, row) : y * (g - sum(g * y, row)), call[3].dtype)};
}

// The norms, over the last axes of argument `input`. The next argument is their shape.
class Norm {
 public:
  Norm(const Call& call, int input) : x(call.reals(input)), call_(call), input_(input) {
    const Dims shape = x.shape();
    const Dims& own = call[input + 1].integers;
    const int first = shape.size() - own.size();
    Call::require(!own.empty() && first >= 0 &&
                  std::equal(own.begin(), own.end(), shape.begin() + first));
    for (int k = 0; k < shape.size(); ++k) (k < first ? leading_ : trailing_).push_back(k);
  }

  Expr row_mean(const Expr& y) const { return mean(y, {.axes = trailing_, .keepdims = true}); }
  Expr column_sum(const Expr& y) const { return leading_.empty() ? y : sum(y, {.axes = leading_}); }
  Expr inverse_rms(const Expr& y, double eps) const { return rsqrt(row_mean(square(y)) + eps); }
  Expr weighted(const Expr& y, int k) const { return call_.has(k) ? y * parameter(k) : y; }

  // On the CPU, PyTorch also takes float32 parameters beside a 16-bit input.
  Expr parameter(int k) const {
    const DType dtype = call_.tensor(k).dtype;
    Call::require(call_.tensor(k).shape() == call_[input_ + 1].integers &&
                  (dtype == call_[input_].dtype || (dtype == x.dtype && !call_.on_gpu)));
    return call_.reals(k);
  }
  // Of the weight in argument k and the bias after it.
  DType parameter_dtype(int k) const {
    Call::require(!call_.has(k) || !call_.has(k + 1) || call_[k].dtype == call_[k + 1].dtype);
    return call_[call_.has(k) ? k : call_.has(k + 1) ? k + 1 : input_].dtype;
  }

  Expr x;

 private:
  const Call& call_;
  int input_;
  Dims leading_, trailing_;
};

Results layer_norm(const Call& call) {
  const Norm norm(call, 0);
  const Expr centre = norm.row_mean(norm.x);
  const Expr centred = norm.x - centre;
  const Expr scale = norm.inverse_rms(centred, call[4].real());
  const Expr y = norm.weighted(centred * scale, 2);
  const DType own = norm.parameter_dtype(2);
  const DType kept = call.on_gpu ? norm.x.dtype : own;
  return {call.as_argument(0, call.has(3) ? y + norm.parameter(3) : y), astype(centre, kept),
          astype(scale, kept)};
}

// With u = (x - mean) · rstd and h = gradient · weight: rstd · (h - mean(h) - u · mean(h u)).
Results layer_norm_backward(const Call& call) {
  const Norm norm(call, 1);
  const Expr g = call.gradient(0, 1);
  const Expr scale = call.reals(4);
  const Expr u = (norm.x - call.reals(3)) * scale;
  const Expr h = norm.weighted(g, 5);
  const Expr mean_h = norm.row_mean(h);
  const Dims& wanted = call[7].integers;
  Call::require(wanted.size() == 3 && scale.shape() == mean_h.shape() &&
                call.tensor(3).shape() == mean_h.shape());
  Call::require((wanted[1] == 0 || call.has(5)) && (wanted[2] == 0 || call.has(6)));
  Results results(3);
  if (wanted[0] != 0)
    results[0] = call.as_argument(1, scale * (h - mean_h - u * norm.row_mean(h * u)));
  if (wanted[1] != 0) results[1] = astype(norm.column_sum(g * u), norm.parameter_dtype(5));
  if (wanted[2] != 0) results[2] = astype(norm.column_sum(g), norm.parameter_dtype(5));
  return results;
}

Results rms_norm(const Call& call) {
  const Norm norm(call, 0);
  Call::require(!call.has(2) || call[2].dtype == call[0].dtype);
  const double least = norm.x.dtype == DType::float64 ? 0x1p-52 : 0x1p-23;
  const Expr scale = norm.inverse_rms(norm.x, call.has(3) ? call[3].real() : least);
  return {call.as_argument(0, norm.weighted(norm.x * scale, 2))};
}

// The gradient of a lookup in a table, which adds the terms of each row in their order.
Results embedding_backward(const Call& call) {
  Expr g = call.reals(0);
  const Expr indices = call.tensor(1);
  const Dims shape = g.shape();
  Dims column = indices.shape();
  Call::require(shape.size() == column.size() + 1 &&
                std::equal(column.begin(), column.end(), shape.begin()) &&
                (indices.dtype == DType::int32 || indices.dtype == DType::int64) &&
                call[2].integer() > 0 && call[4].integer() == 0);
  const Dims whole = {call[2].integer(), shape[column.size()]};
  column.push_back(1);
  if (const i64 padding = call[3].integer(); padding >= 0)
    g = where(equal(reshape(indices, column), padding), 0, g);
  Recording& recording = *g.recording;
  const Expr table = recording.watch(recording.broadcast(recording.cast(1.0, g.dtype), whole));
  const Expr rows = recording.take(table, indices, 0, false);
  const Term gradient = g;
  return {call.as_argument(0, recording.vjp({&rows, 1}, {&gradient, 1}, {&table, 1})[0])};
}

}  // namespace

struct Formula::Row {
  std::string_view name;
  std::optional<Single> (*choose)(const Call& call);
  Results (*record)(const Call& call) = nullptr;  // unless `choose` finds one operation
};

namespace {

// clang-format off
constexpr std::array kRows = std::to_array<Formula::Row>({
    {"gelu", choose_gelu},
    {"logit", choose_logit},
    {"polygamma", choose_polygamma},
    {"scalar_power", choose_power},
    {"softplus", choose_softplus, [](const Call& c) -> Results { return {c.as_argument(0, scaled_softplus(c.reals(0), c[1].real(), c[2].real()))}; }},
    {"elu", [](const Call& c) { return c[2].real() == 1 && c[3].real() == 1 ? std::optional(Single{Op::elu}) : std::nullopt; },
            [](const Call& c) -> Results { return {c.as_argument(0, scaled_elu(c.reals(0), c[1].real(), c[2].real(), c[3].real()))}; }},
    {"gelu_backward", nullptr, gelu_backward},
    {"silu_backward", nullptr, [](const Call& c) { return pulled_back(c, 1, [](const Expr& x) { return silu(x); }); }},
    {"softplus_backward", nullptr, softplus_backward},
    {"elu_backward", nullptr, elu_backward},
    {"sum", nullptr, [](const Call& c) { return total(c, "sum", over(c, 1, 2)); }},
    {"nansum", nullptr, [](const Call& c) { return total(c, "nansum", over(c, 1, 2)); }},
    {"mean", nullptr, [](const Call& c) { return total(c, "mean", over(c, 1, 2)); }},
    {"prod", nullptr, [](const Call& c) { return total(c, "prod", c.arguments.size() > 2 ? over(c, 1, 2) : ReduceOptions()); }},
    {"cumsum", nullptr, [](const Call& c) { return total(c, "cumsum", over(c, 1, 0)); }},
    {"cumprod", nullptr, [](const Call& c) { return total(c, "cumprod", over(c, 1, 0)); }},
    {"logcumsumexp", nullptr, [](const Call& c) { return normalised(c, "logcumsumexp"); }},
    {"logsumexp", nullptr, log_sum_exp},
    {"var", nullptr, [](const Call& c) { return spread(c, "var"); }},
    {"std", nullptr, [](const Call& c) { return spread(c, "std"); }},
    {"vector_norm", nullptr, vector_norm},
    {"softmax", nullptr, [](const Call& c) { return normalised(c, "softmax"); }},
    {"log_softmax", nullptr, [](const Call& c) { return normalised(c, "log_softmax"); }},
    {"softmax_backward", nullptr, softmax_backward<false>},
    {"log_softmax_backward", nullptr, softmax_backward<true>},
    {"layer_norm", nullptr, layer_norm},
    {"layer_norm_backward", nullptr, layer_norm_backward},
    {"rms_norm", nullptr, rms_norm},
    {"embedding_backward", nullptr, embedding_backward},
});
// clang-format on

}  // namespace

Number Argument::number() const {
  if (kind != Kind::number || !operand.number) throw TypeError("an argument is no real number");
  return *operand.number;
}

double Argument::real() const {
  const Number x = number();
  if (x.dtype == DType::float64 || x.is_huge_integer()) return x.real;
  return x.dtype == DType::uint64 ? static_cast<double>(x.integer) : static_cast<double>(integer());
}

Formula::Formula(std::string_view name) {
  const auto* const row = std::ranges::find(kRows, name, &Row::name);
  const auto single = std::ranges::find(operations(), name, &Operation::name);
  if (row != kRows.end()) {
    row_ = row;
  } else if (single != operations().end()) {
    op_ = single->op;
  } else {
    throw ValueError("lastbit has no formula " + std::string(name));
  }
}

std::optional<Single> Formula::as_single(Arguments arguments) const {
  if (row_ == nullptr) return Single{op_};
  return row_->choose != nullptr ? row_->choose({arguments}) : std::nullopt;
}

Results Formula::record(Arguments arguments, bool on_gpu) const {
  const Call call{arguments, on_gpu};
  const std::optional<Single> single = as_single(arguments);
  if (!single) return row_->record(call);
  Recording* recording = nullptr;
  std::vector<Term> terms;
  for (int k = 0; k < operation(single->op).arity; ++k) {
    const Argument& x = call[single->first + k];
    terms.push_back(x.is_tensor() ? Term(x.value) : Term(x.number()));
    if (x.is_tensor()) recording = x.value.recording;
  }
  if (recording == nullptr) throw TypeError("an operator needs a tensor");
  return {recording->apply(single->op, terms)};
}

}  // namespace lastbit::aten
