#include "backends/cpu/jit/operations.h"

#include <algorithm>
#include <array>

#include "lastbit/lanes/half.h"
#include "lastbit/math/exact.h"
#include "lastbit/math/logic.h"

namespace lastbit::cpu::jit {
namespace {

using Arguments = std::span<const Value>;

struct Formula {
  Op op;
  Value (*emit)(Arguments args);
};

template <auto kFunction, class Result, class... Parameters>
Value call(std::type_identity<Result (*)(Parameters...)> /*type*/, Arguments args) {
  return [&]<std::size_t... k>(std::index_sequence<k...>) -> Value {
    return kFunction(Parameters{args[k]}...);
  }(std::index_sequence_for<Parameters...>());
}

template <auto kFunction>
constexpr Formula formula(Op op) {
  return {op, [](Arguments args) {
            return call<kFunction>(std::type_identity<decltype(kFunction)>(), args);
          }};
}

// clang-format off
template <class F>
constexpr std::array kFormulas = {
    formula<+[](F x) { return abs(x); }>(Op::abs),
    formula<+[](F x) { return ceil(x); }>(Op::ceil),
    formula<+[](F x) { return floor(x); }>(Op::floor),
    formula<+[](F x) { return round(x); }>(Op::round),
    formula<+[](F x) { return trunc(x); }>(Op::trunc),
    formula<+[](F x) { return sqrt(x); }>(Op::sqrt),
    formula<+[](F x, F y) { return copysign(x, y); }>(Op::copysign),
    formula<+[](F x, F y, F z) { return fma(x, y, z); }>(Op::fma),
    formula<math::neg<F>>(Op::neg),
    formula<math::sign<F>>(Op::sign),
    formula<math::frac<F>>(Op::frac),
    formula<math::reciprocal<F>>(Op::reciprocal),
    formula<math::square<F>>(Op::square),
    formula<math::relu<F>>(Op::relu),
    formula<math::positive<F>>(Op::positive),
    formula<math::leaky_relu<F>>(Op::leaky_relu),
    formula<math::nan_to_num<F>>(Op::nan_to_num),
    formula<math::isclose<F>>(Op::isclose),
    formula<math::isclose_or_nan<F>>(Op::isclose_or_nan),
    formula<math::add<F>>(Op::add),
    formula<math::sub<F>>(Op::sub),
    formula<math::mul<F>>(Op::mul),
    formula<math::div<F>>(Op::div),
    formula<math::minimum<F>>(Op::minimum),
    formula<math::maximum<F>>(Op::maximum),
    formula<math::fmin<F>>(Op::fmin),
    formula<math::fmax<F>>(Op::fmax),
    formula<math::clamp<F>>(Op::clamp),
    formula<math::clamp_min<F>>(Op::clamp_min),
    formula<math::clamp_max<F>>(Op::clamp_max),
    formula<math::equal<F>>(Op::equal),
    formula<math::not_equal<F>>(Op::not_equal),
    formula<math::less<F>>(Op::less),
    formula<math::less_equal<F>>(Op::less_equal),
    formula<math::greater<F>>(Op::greater),
    formula<math::greater_equal<F>>(Op::greater_equal),
    formula<math::isnan<F>>(Op::isnan),
    formula<math::isinf<F>>(Op::isinf),
    formula<math::isfinite<F>>(Op::isfinite),
    formula<math::signbit<F>>(Op::signbit),
    formula<math::is_discarded<F>>(Op::is_discarded),
    formula<math::logical_and<Mask>>(Op::logical_and),
    formula<math::logical_or<Mask>>(Op::logical_or),
    formula<math::logical_xor<Mask>>(Op::logical_xor),
    formula<math::logical_not<Mask>>(Op::logical_not),
    formula<math::where<F>>(Op::where),
    formula<math::blend<F>>(Op::blend),
};
// clang-format on

template <class T>
const Formula* find_formula(Op op) {
  const auto& all = kFormulas<Lanes<T>>;
  const auto* const found = std::ranges::find(all, op, &Formula::op);
  return found == all.end() ? nullptr : found;
}

DType operand_dtype(const Program& program, const Node& node) {
  return program.nodes[node.arguments().back()].dtype;
}

bool has_doubles() { return current_loop()->lane_bytes == 8; }

bool is_byte(DType dtype) { return dtype == DType::boolean || dtype == DType::uint8; }
bool is_wide_float(DType dtype) { return is_float(dtype) && !is_half(dtype); }

// A bool or a uint8, which as the bits of a float is subnormal unless it is 0.
Value is_nonzero_byte(Value x) {
  return has_doubles() ? Lanes<double>(x) != 0 : Lanes<float>(x) != 0;
}

Value zero_or_one(Value mask) {
  return has_doubles() ? Value(Lanes<u64>(mask) & 1) : Value(Lanes<u32>(mask) & 1);
}

// In a lane a bfloat16 is the low half, and float16 values lie packed in half a vector.
template <class T>
Value cast(Value x, DType from, DType to) {
  using F = Lanes<T>;
  using enum DType;
  if (to == uint8) return zero_or_one(x);
  if (from == uint8) return is_nonzero_byte(x);
  if (from == boolean) return select(Mask{x}, F(1), F(0));
  if (to == boolean) return F(x) != 0;
  if (from == bfloat16) return Lanes<u32>(x) << 16;
  if (to == bfloat16) return lanes::bfloat16_bits(Lanes<float>(x));
  return emit(from == float16 ? Code::widen_float16 : Code::narrow_float16, 0, x);
}

template <class T>
Value compute_as(const Program& program, const Node& node, Arguments args) {
  return node.kind == Kind::cast ? cast<T>(args[0], operand_dtype(program, node), node.dtype)
                                 : find_formula<T>(node.op)->emit(args);
}

}  // namespace

std::optional<int> lane_bytes_of(const Program& program, const Node& node) {
  if (node.kind != Kind::cast && node.kind != Kind::apply) return {};
  const DType from = operand_dtype(program, node);
  const int widest = std::max(size_of(from), size_of(node.dtype));
  if (node.kind == Kind::cast) {
    if (is_byte(from) && is_byte(node.dtype)) return 0;
    const auto joins = [](DType wide, DType other) {
      return is_wide_float(wide) &&
             (other == DType::boolean || (is_half(other) && wide == DType::float32));
    };
    return joins(from, node.dtype) || joins(node.dtype, from) ? std::optional(widest)
                                                              : std::nullopt;
  }
  if (find_formula<float>(node.op) == nullptr) return {};
  const Rule rule = operation(node.op).rule;
  if (rule == Rule::select ? is_byte(from) : from == DType::boolean && rule == Rule::logic)
    return 0;
  if (is_wide_float(from) || (rule == Rule::select && widest >= 4)) return widest;
  return {};
}

Value compute(const Program& program, const Node& node, Arguments args) {
  return has_doubles() ? compute_as<double>(program, node, args)
                       : compute_as<float>(program, node, args);
}

Value load(DType dtype, int stream, bool is_uniform) {
  const Code code = dtype == DType::float16             ? Code::load_float16
                    : is_uniform && size_of(dtype) >= 4 ? Code::uniform
                                                        : Code::load;
  const Value value = emit(code, stream);
  return dtype == DType::boolean ? is_nonzero_byte(value) : value;
}

void store(DType dtype, int stream, Value value) {
  if (dtype == DType::boolean) value = zero_or_one(value);
  emit(dtype == DType::float16 ? Code::store_float16 : Code::store, stream, value);
}

}  // namespace lastbit::cpu::jit
