#include "ir/promotion.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>

#include "lastbit/lanes/cast.h"
#include "refuse.h"

namespace lastbit {
namespace {

constexpr u64 kMaxDimension = 1 << 16;  // mvlgamma's time grows with it

// Bool, integer or float.
int kind_of(DType dtype) { return is_float(dtype) ? 2 : static_cast<int>(dtype != DType::boolean); }

bool is_negative(const Number& number) {
  return number.real < 0 || (number.dtype == DType::int64 && static_cast<i64>(number.integer) < 0);
}

int value_bits(DType integer) {
  return 8 * size_of(integer) - static_cast<int>(is_signed(integer));
}

// Of an integer dtype or bool. A float number must be whole.
bool holds(DType dtype, const Number& number) {
  if (number.is_huge_integer()) return false;
  const int bits = dtype == DType::boolean ? 1 : value_bits(dtype);
  if (is_float(number.dtype)) {
    const double end = std::ldexp(1, bits);
    return number.real < end && number.real >= (is_signed(dtype) ? -end : 0);
  }
  if (is_negative(number)) return is_signed(dtype) && ~number.integer >> bits == 0;
  return bits == 64 || number.integer >> bits == 0;
}

// Whether float64 would round an integer onto it. Such a number is whole, or infinite.
bool is_large_number(const Value& value) {
  return value.number != nullptr && std::abs(value.number->real) >= 0x1p53;
}

// Whether argument k is a bound that no value of the integer dtype passes.
bool is_idle_bound(const Number& number, const Operation& row, DType dtype, int k) {
  const bool is_clamp = row.op == Op::clamp || row.op == Op::clamp_min || row.op == Op::clamp_max;
  if (!is_clamp || k == 0 || kind_of(dtype) != 1 || holds(dtype, number)) return false;
  return is_negative(number) == (k == 1 && row.op != Op::clamp_max);
}

// Arrays decide. Weak arrays, and after them numbers, count only where their kind is higher.
DType common_dtype(std::span<const Value> values, const Promotion& rules) {
  std::array<std::optional<DType>, 3> tiers;
  for (const Value& value : values) {
    auto& tier = tiers[static_cast<int>(value.strength)];
    tier = tier && tier != value.dtype ? promote(*tier, value.dtype, rules) : value.dtype;
  }
  const auto& [number, weak, array] = tiers;
  std::optional<DType> common = array;
  if (weak && (!common || kind_of(*weak) > kind_of(*common))) common = weak;
  if (!number) return common.value_or(DType::boolean);
  int number_kind = 0;
  for (const Value& value : values) {
    if (value.strength == Strength::number)
      number_kind = std::max(number_kind, kind_of(value.dtype));
  }
  if (number_kind <= kind_of(common.value_or(DType::boolean)))
    return common.value_or(DType::boolean);
  return number_kind == 2 ? rules.default_float : rules.default_integer;
}

// Those that have a say in the dtype.
std::span<const Value> promoted_arguments(const Operation& row, std::span<const Value> arguments) {
  if (row.rule == Rule::select) return arguments.subspan(1);
  const bool is_first_alone = (row.rule == Rule::scale && !is_float(arguments[1].dtype)) ||
                              (row.rule == Rule::replace && arguments[0].number == nullptr);
  return is_first_alone ? arguments.first(1) : arguments;
}

void resolve_bitwise(const Operation& row, std::span<const Value> values, Promotion rules,
                     Signature& signature) {
  if (signature.strength == Strength::number) signature.common = common_dtype(values, rules);
  if (is_float(signature.common)) {
    refuse<TypeError>(row.name, "takes integers or bools, but its arguments promote to ",
                      name_of(signature.common));
  }
  const bool shifts = row.op == Op::bitwise_left_shift || row.op == Op::bitwise_right_shift;
  if (shifts && signature.common == DType::boolean) signature.common = rules.power_of_bools;
}

double greatest_value(DType dtype) {
  if (dtype == DType::float16) return 0x1.ffcp15;
  if (dtype == DType::bfloat16) return 0x1.fep127;
  return dtype == DType::float32 ? lanes::Format<float>::kMax : lanes::Format<double>::kMax;
}

void check_dimension(const Operation& row, const Value& p) {
  if (p.number == nullptr || kind_of(p.dtype) != 1) {
    refuse<TypeError>(row.name, row.arguments[1], " must be an integer number");
  }
  if (p.number->integer < 1 || p.number->integer > kMaxDimension) {
    refuse<ValueError>(row.name, row.arguments[1], " must be from 1 to ", kMaxDimension);
  }
}

// With no float array among them, values compare exactly, whatever the library's promotion.
void compare_exactly(const Value& a, const Value& b, Signature& signature) {
  const auto needs_float = [](const Value& x) { return is_float(x.dtype) && !is_large_number(x); };
  if (needs_float(a) || needs_float(b)) {
    signature.common = DType::float64;
  } else if (a.number != nullptr && b.number != nullptr) {
    signature.common = DType::float64;
    for (const DType dtype : {DType::uint64, DType::int64}) {
      if (holds(dtype, *a.number) && holds(dtype, *b.number)) signature.common = dtype;
    }
  } else if (a.number != nullptr || b.number != nullptr) {
    const auto& [array, number] = a.number != nullptr ? std::tie(b, a) : std::tie(a, b);
    signature.number_is_beyond = !holds(array.dtype, *number.number);
    signature.common = signature.number_is_beyond ? DType::float64 : array.dtype;
  } else {
    signature.common = promote(a.dtype, b.dtype, {});
    signature.mixes_signs = is_float(signature.common);
    if (signature.mixes_signs) signature.common = DType::uint64;
  }
}

// Integers past 53 bits round to odd, so that a second rounding to 16 bits is the correct one.
template <class T>
double to_double(T x) {
  const auto nearest = static_cast<double>(x);
  if constexpr (std::is_integral_v<T>) {
    constexpr T kLow = 0x7ff;
    if (std::abs(nearest) >= 0x1p53) return static_cast<double>((x | ((x & kLow) + kLow)) & ~kLow);
  }
  return nearest;
}

template <class To, class From>
u64 bits_as(From value) {
  const auto cast = [](auto x) {
    if constexpr (lanes::kIsHalf<To>) {
      return lanes::cast<To>(lanes::Scalar<double>(to_double(x))).v;
    } else {
      return lanes::cast<To>(lanes::Scalar<From>(x)).v;
    }
  };
  return std::bit_cast<lanes::UnsignedOf<To>>(cast(value));
}

}  // namespace

DType promote(DType a, DType b, Promotion rules) {
  if (a > b) std::swap(a, b);
  if (a == b || a == DType::boolean) return b;
  if (is_float(a)) return is_half(b) ? DType::float32 : b;
  if (is_float(b)) {
    if (!rules.integers_widen_floats || size_of(a) < size_of(b)) return b;
    return size_of(a) == 2 ? DType::float32 : DType::float64;
  }
  if (is_signed(a) == is_signed(b)) return b;
  if (size_of(a) > size_of(b)) return a;
  if (b == DType::uint64) return rules.default_float;
  return integer_dtype(std::min(2 * size_of(b), rules.caps_at_32_bits ? 4 : 8), true);
}

Signature resolve(const Operation& row, std::span<const Value> arguments, Promotion rules) {
  if (std::ssize(arguments) != row.arity)
    refuse<TypeError>(row.name, "takes ", row.arity, " arguments");
  if (is_draw(row)) refuse<TypeError>(row.name, "is only a step of the random functions");
  const Strength strength = std::ranges::max(arguments, {}, &Value::strength).strength;
  const auto values = promoted_arguments(row, arguments);
  const auto is_float_value = [](const Value& value) { return is_float(value.dtype); };
  const auto is_float_array = [](const Value& value) {
    return is_float(value.dtype) && value.strength != Strength::number;
  };
  if (strength == Strength::number) rules.default_float = DType::float64;
  Signature signature{strength == Strength::number ? DType::float64 : common_dtype(values, rules),
                      DType::boolean, strength};

  switch (row.rule) {
    case Rule::dimension:
      if (!row.internal) check_dimension(row, arguments[1]);
      break;
    case Rule::step:
      if (std::ranges::none_of(values, is_float_value)) {
        refuse<TypeError>(row.name, "x or y must be a float, not ", name_of(values[0].dtype),
                          " and ", name_of(values[1].dtype));
      }
      break;
    case Rule::arithmetic:
      if (signature.common == DType::boolean && (row.op == Op::sub || row.op == Op::neg)) {
        refuse<TypeError>(row.name, "x is bool; use logical_xor or logical_not");
      }
      if (signature.common == DType::boolean && row.op == Op::square)
        signature.common = rules.power_of_bools;
      break;
    case Rule::power:
      if (signature.common == DType::boolean) signature.common = rules.power_of_bools;
      if (!is_float(signature.common) && values[1].number != nullptr &&
          is_negative(*values[1].number)) {
        refuse_negative_power();
      }
      break;
    case Rule::division:
      if (signature.common == DType::boolean) signature.common = rules.power_of_bools;
      break;
    case Rule::bitwise:
      resolve_bitwise(row, values, rules, signature);
      break;
    case Rule::compare:
      if (std::ranges::none_of(values, is_float_array))
        compare_exactly(values[0], values[1], signature);
      break;
    case Rule::logic:
      signature.common = DType::boolean;
      break;
    default:
      break;
  }
  const bool needs_float = !takes_integers(row.rule) && row.rule != Rule::logic;
  if (needs_float && !is_float(signature.common)) {
    // JAX alone goes by the integer's width.
    const bool is_default =
        rules.integers_widen_floats || rules.scalars_are_weak || size_of(signature.common) == 8;
    signature.common = is_default ? rules.default_float : DType::float32;
  }
  if (!gives_bool(row.rule)) signature.result = signature.common;
  return signature;
}

Encoded encode(const Number& number, DType dtype, std::string_view function,
               std::string_view argument) {
  if (kind_of(dtype) == 1 && kind_of(number.dtype) == 1 && !holds(dtype, number)) {
    refuse<ValueError>(function, argument, " is a number that ", name_of(dtype), " cannot hold");
  }
  return {dtype, visit(dtype, [&]<class To>(To) {
            if (number.dtype == DType::float64 || number.is_huge_integer())
              return bits_as<To>(number.real);
            if (number.dtype == DType::uint64) return bits_as<To>(number.integer);
            return bits_as<To>(static_cast<i64>(number.integer));
          })};
}

Encoded encode(const Number& number, const Operation& row, const Signature& signature, int k) {
  DType dtype = rounds_arguments(row.rule) ? signature.common : widened(signature.common);
  if (row.rule == Rule::select && k == 0) dtype = DType::boolean;
  if (signature.number_is_beyond) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    return {dtype, std::bit_cast<u64>(is_negative(number) ? -kInfinity : kInfinity)};
  }
  if (row.rule == Rule::replace && k > 0 && std::abs(number.real) == lanes::Format<double>::kMax)
    return encode(std::copysign(greatest_value(dtype), number.real), dtype, row.name, {});
  if (is_idle_bound(number, row, dtype, k)) {
    const u64 most = ~u64{0} >> (64 - value_bits(dtype));
    const i64 least = is_signed(dtype) ? static_cast<i64>(~most) : 0;
    return encode(is_negative(number) ? Number(least) : Number(most), dtype, row.name, {});
  }
  return encode(number, dtype, row.name, row.arguments[k]);
}

void refuse_negative_power() {
  refuse<ValueError>("pow",
                     "integers to negative integer powers are not allowed; make x or y a float");
}

void check_store(std::string_view function, std::string_view argument, DType from, DType to) {
  if (kind_of(to) < kind_of(from)) {
    refuse<TypeError>(function, argument, " is ", name_of(to), ", which cannot take a ",
                      name_of(from), " result; use copy or astype to convert");
  }
}

}  // namespace lastbit
