// The element types of arrays.
#pragma once

#include <array>
#include <string_view>
#include <type_traits>

#include "lastbit/lanes/format.h"

namespace lastbit {

// clang-format off
enum class DType : u8 {
  boolean,
  int8, int16, int32, int64,
  uint8, uint16, uint32, uint64,
  float16, bfloat16, float32, float64,
};
// clang-format on
inline constexpr int kDTypeCount = 13;

constexpr std::string_view name_of(DType dtype) {
  constexpr std::array<std::string_view, kDTypeCount> kNames = {
      "bool",   "int8",   "int16",   "int32",    "int64",   "uint8",  "uint16",
      "uint32", "uint64", "float16", "bfloat16", "float32", "float64"};
  return kNames[static_cast<int>(dtype)];
}

// Inside the function, GCC would copy it to the stack at each call.
inline constexpr std::array<u8, kDTypeCount> kDTypeSizes = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};

constexpr int size_of(DType dtype) { return kDTypeSizes[static_cast<int>(dtype)]; }

constexpr bool is_float(DType dtype) { return dtype >= DType::float16; }
constexpr bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }
constexpr bool is_signed(DType dtype) { return dtype >= DType::int8 && dtype <= DType::int64; }
constexpr bool is_unsigned(DType dtype) { return dtype >= DType::uint8 && dtype <= DType::uint64; }

// The dtype that arithmetic on `dtype` is done in.
constexpr DType widened(DType dtype) { return is_half(dtype) ? DType::float32 : dtype; }

constexpr DType integer_dtype(int size, bool has_sign) {
  const int order = size == 8 ? 3 : size / 2;
  return static_cast<DType>(static_cast<int>(has_sign ? DType::int8 : DType::uint8) + order);
}

template <class T>
concept Storable = std::is_integral_v<T> || lanes::kIsFloat<T> || lanes::kIsHalf<T>;

template <Storable T>
constexpr DType dtype_of() {
  if (std::is_same_v<T, bool>) return DType::boolean;
  if (std::is_integral_v<T>) return integer_dtype(sizeof(T), std::is_signed_v<T>);
  if (sizeof(T) == 2) return std::is_same_v<T, Float16> ? DType::float16 : DType::bfloat16;
  return sizeof(T) == 4 ? DType::float32 : DType::float64;
}

// visitor(T{}) for the C++ type of `dtype`.
template <class Visitor>
constexpr decltype(auto) visit(DType dtype, Visitor&& visitor) {
  // clang-format off
  switch (dtype) {
    case DType::boolean: return visitor(bool{});
    case DType::int8: return visitor(i8{});
    case DType::int16: return visitor(i16{});
    case DType::int32: return visitor(i32{});
    case DType::int64: return visitor(i64{});
    case DType::uint8: return visitor(u8{});
    case DType::uint16: return visitor(u16{});
    case DType::uint32: return visitor(u32{});
    case DType::uint64: return visitor(u64{});
    case DType::float16: return visitor(Float16{});
    case DType::bfloat16: return visitor(BFloat16{});
    case DType::float32: return visitor(float{});
    default: return visitor(double{});
  }
  // clang-format on
}

}  // namespace lastbit
