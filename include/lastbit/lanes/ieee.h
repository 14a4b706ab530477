// Arithmetic on one value that no compiler may contract, approximate or leave undefined.
// nvcc contracts a * b + c by default, hence its explicitly rounded intrinsics.
#pragma once

#include "lastbit/lanes/format.h"

namespace lastbit::lanes {
inline namespace LASTBIT_TARGET {
namespace ieee {

template <class U, class T>
LASTBIT_FN U bit_cast(T value) {
  static_assert(sizeof(U) == sizeof(T));
#ifdef __CUDA_ARCH__
  U result;
  memcpy(&result, &value, sizeof result);
  return result;
#else
  return __builtin_bit_cast(U, value);
#endif
}

// Integers compute in an unsigned type no narrower than int, where overflow wraps.
template <class T>
using Wrapping = decltype(UnsignedOf<T>{} + 0U);

template <class T>
LASTBIT_FN T add(T a, T b) {
  return T(Wrapping<T>(a) + Wrapping<T>(b));
}
template <class T>
LASTBIT_FN T sub(T a, T b) {
  return T(Wrapping<T>(a) - Wrapping<T>(b));
}
template <class T>
LASTBIT_FN T mul(T a, T b) {
  return T(Wrapping<T>(a) * Wrapping<T>(b));
}
// Truncated. b is not 0, and the quotient fits. CPUs have no vector division of integers, but that
// of a float type with more digits is never rounded up to a whole number.
template <class T>
LASTBIT_FN T div(T a, T b) {
#ifndef __CUDA_ARCH__
  if constexpr (sizeof(T) <= 2) return T(int(float(a) / float(b)));
  if constexpr (sizeof(T) == 4) return T(double(a) / double(b));
#endif
  return T(a / b);
}
template <class T>
LASTBIT_FN T fma(T a, T b, T c) {
  return add(mul(a, b), c);
}
template <class T>
LASTBIT_FN T neg(T a) {
  return sub(T{0}, a);
}
template <class T>
LASTBIT_FN T abs(T a) {
  return a > 0 || kSame<T, UnsignedOf<T>> ? a : neg(a);
}
template <class T>
LASTBIT_FN T floor(T a) {
  return a;
}
template <class T>
LASTBIT_FN T trunc(T a) {
  return a;
}
template <class T>
LASTBIT_FN T round(T a) {
  return a;
}

// The 16-bit formats have the operations that touch the sign alone.
template <class T>
  requires kIsHalf<T>
LASTBIT_FN T neg(T a) {
  return T(u16(a) ^ Format<T>::kSignBit);
}
template <class T>
  requires kIsHalf<T>
LASTBIT_FN T abs(T a) {
  return T(u16(a) & (Format<T>::kSignBit - 1));
}
template <class T>
  requires kIsHalf<T>
LASTBIT_FN T copysign(T a, T b) {
  return T(u16(abs(a)) | (u16(b) & Format<T>::kSignBit));
}

LASTBIT_FN float neg(float a) { return -a; }
LASTBIT_FN double neg(double a) { return -a; }

#ifdef __CUDA_ARCH__
LASTBIT_FN float add(float a, float b) { return __fadd_rn(a, b); }
LASTBIT_FN float sub(float a, float b) { return __fsub_rn(a, b); }
LASTBIT_FN float mul(float a, float b) { return __fmul_rn(a, b); }
LASTBIT_FN float div(float a, float b) { return __fdiv_rn(a, b); }
LASTBIT_FN float fma(float a, float b, float c) { return __fmaf_rn(a, b, c); }
LASTBIT_FN float sqrt(float a) { return __fsqrt_rn(a); }
LASTBIT_FN float abs(float a) { return ::fabsf(a); }
LASTBIT_FN float copysign(float a, float b) { return ::copysignf(a, b); }
LASTBIT_FN float floor(float a) { return ::floorf(a); }
LASTBIT_FN float trunc(float a) { return ::truncf(a); }
LASTBIT_FN float round(float a) { return ::rintf(a); }

LASTBIT_FN double add(double a, double b) { return __dadd_rn(a, b); }
LASTBIT_FN double sub(double a, double b) { return __dsub_rn(a, b); }
LASTBIT_FN double mul(double a, double b) { return __dmul_rn(a, b); }
LASTBIT_FN double div(double a, double b) { return __ddiv_rn(a, b); }
LASTBIT_FN double fma(double a, double b, double c) { return __fma_rn(a, b, c); }
LASTBIT_FN double sqrt(double a) { return __dsqrt_rn(a); }
LASTBIT_FN double abs(double a) { return ::fabs(a); }
LASTBIT_FN double copysign(double a, double b) { return ::copysign(a, b); }
LASTBIT_FN double floor(double a) { return ::floor(a); }
LASTBIT_FN double trunc(double a) { return ::trunc(a); }
LASTBIT_FN double round(double a) { return ::rint(a); }
#else
// GCC would fold -fma(a, b, c) into one instruction, whose exact zero has the other sign.
template <class T>
LASTBIT_FN T sealed(T value) {
#if __has_builtin(__builtin_assoc_barrier) && !defined(__CUDACC__)
  return __builtin_assoc_barrier(value);
#else
  return value;
#endif
}

LASTBIT_FN float add(float a, float b) { return a + b; }
LASTBIT_FN float sub(float a, float b) { return a - b; }
LASTBIT_FN float mul(float a, float b) { return a * b; }
LASTBIT_FN float div(float a, float b) { return a / b; }
LASTBIT_FN float fma(float a, float b, float c) { return sealed(__builtin_fmaf(a, b, c)); }
LASTBIT_FN float sqrt(float a) { return __builtin_sqrtf(a); }
LASTBIT_FN float abs(float a) { return __builtin_fabsf(a); }
LASTBIT_FN float copysign(float a, float b) { return __builtin_copysignf(a, b); }
LASTBIT_FN float floor(float a) { return __builtin_floorf(a); }
LASTBIT_FN float trunc(float a) { return __builtin_truncf(a); }
LASTBIT_FN float round(float a) { return __builtin_rintf(a); }

LASTBIT_FN double add(double a, double b) { return a + b; }
LASTBIT_FN double sub(double a, double b) { return a - b; }
LASTBIT_FN double mul(double a, double b) { return a * b; }
LASTBIT_FN double div(double a, double b) { return a / b; }
LASTBIT_FN double fma(double a, double b, double c) { return sealed(__builtin_fma(a, b, c)); }
LASTBIT_FN double sqrt(double a) { return __builtin_sqrt(a); }
LASTBIT_FN double abs(double a) { return __builtin_fabs(a); }
LASTBIT_FN double copysign(double a, double b) { return __builtin_copysign(a, b); }
LASTBIT_FN double floor(double a) { return __builtin_floor(a); }
LASTBIT_FN double trunc(double a) { return __builtin_trunc(a); }
LASTBIT_FN double round(double a) { return __builtin_rint(a); }
#endif

}  // namespace ieee
}  // namespace LASTBIT_TARGET
}  // namespace lastbit::lanes
