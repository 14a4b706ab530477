// Loads and stores of the 16-bit formats as float32 vectors, with the results of half.h.
#pragma once

#include "lastbit/lanes/half.h"
#include "lastbit/lanes/vector.h"

#ifdef HWY_DISABLE_F16C
#error "only the hardware's float16 conversions are specified for infinities and NaN"
#endif

namespace lastbit::lanes {
inline namespace LASTBIT_TARGET {

template <class Half>
using HighwayHalf = std::conditional_t<kSame<Half, Float16>, hwy::float16_t, hwy::bfloat16_t>;

template <class F, class Half>
LASTBIT_FN F load_widened(const Half* from) {
  const typename F::D d;
  const hn::Rebind<HighwayHalf<Half>, typename F::D> narrow_d;
  const auto* halves = reinterpret_cast<const HighwayHalf<Half>*>(from);
  F x;
#pragma GCC unroll 8
  for (int k = 0; k < F::kRegisters; ++k) {
    x.r[k] = hn::PromoteTo(d, hn::LoadU(narrow_d, halves + k * kRegisterLanes<float>));
  }
  return x;
}

template <int kCount>
LASTBIT_FN void store_narrowed(Vector<float, kCount> x, Float16* to) {
  const hn::Rebind<hwy::float16_t, hn::ScalableTag<float>> d;
  auto* halves = reinterpret_cast<hwy::float16_t*>(to);
#pragma GCC unroll 8
  for (int k = 0; k < x.kRegisters; ++k) {
    hn::StoreU(hn::DemoteTo(d, x.r[k]), d, halves + k * kRegisterLanes<float>);
  }
}

template <int kCount>
LASTBIT_FN void store_narrowed(Vector<float, kCount> x, BFloat16* to) {
  const hn::ScalableTag<u16> d;
  const auto words = as<i32>(bfloat16_bits(x));
#pragma GCC unroll 8
  for (int k = 0; k < x.kRegisters; k += 2) {
    hn::StoreU(hn::OrderedDemote2To(d, words.r[k], words.r[k + 1]), d,
               reinterpret_cast<u16*>(to) + k * kRegisterLanes<float>);
  }
}

}  // namespace LASTBIT_TARGET
}  // namespace lastbit::lanes
