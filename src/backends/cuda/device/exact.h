// Exact operations that a kernel spells otherwise than the math does.
#pragma once

#include "lastbit/lanes/scalar.h"

namespace lastbit::cuda {

// abs and neg as IEEE 754 has them, on the sign bit alone. The GPU's own leave a NaN's sign
// unspecified; the math keeps those, as they are free. The assembly stops the compiler from
// recognising the mask and using them after all.
template <class T>
LASTBIT_FN lanes::Scalar<lanes::UnsignedOf<T>> opaque_sign_bit() {
  u64 bit = lanes::Format<T>::kSignBit;
  asm("" : "+l"(bit));
  return lanes::UnsignedOf<T>(bit);
}

template <class T>
LASTBIT_FN lanes::Scalar<T> bitwise_neg(lanes::Scalar<T> x) {
  if constexpr (lanes::kIsFloat<T>) {
    return lanes::as<T>(lanes::as<lanes::UnsignedOf<T>>(x) ^ opaque_sign_bit<T>());
  } else {
    return -x;
  }
}

template <class T>
LASTBIT_FN lanes::Scalar<T> bitwise_abs(lanes::Scalar<T> x) {
  if constexpr (lanes::kIsFloat<T>) {
    return lanes::as<T>(lanes::as<lanes::UnsignedOf<T>>(x) & (opaque_sign_bit<T>() - 1));
  } else {
    return abs(x);
  }
}

}  // namespace lastbit::cuda

#if __CUDA_ARCH__ >= 800
// One instruction passes a NaN on and puts -0 below +0. The math finds these through their lanes.
namespace lastbit::lanes {

LASTBIT_FN Scalar<float> minimum(Scalar<float> x, Scalar<float> y) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x.v) : "f"(y.v));
  return x;
}

LASTBIT_FN Scalar<float> maximum(Scalar<float> x, Scalar<float> y) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x.v) : "f"(y.v));
  return x;
}

}  // namespace lastbit::lanes
#endif
