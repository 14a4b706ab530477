// Keeps runs of subnormal inputs away from a kernel, as Intel's cores are up to 100 times slower on
// them. A test of every input would cost ordinary data a tenth of its time, so only the start of
// each stretch is tested. The results are the same whichever way a stretch goes.
#pragma once

#include <algorithm>

#include "backends/cpu/kernels/lanes.h"

namespace lastbit::cpu::LASTBIT_TARGET {

// What a function rounds to at a subnormal x.
enum class AtSubnormals : u8 { other, x, as_zero };

inline constexpr i64 kProbedStretch = 2048;  // elements

template <class F>
LASTBIT_FN typename F::Mask is_subnormal(F x) {
  return (abs(x) < lanes::Format<typename F::Element>::kMinNormal) & (x != 0);
}

// The kernel on a copy that has zeros for the subnormals.
template <AtSubnormals kRule, class F>
[[gnu::noinline]] void on_flushed(Kernel kernel, char* out, const Stream& in, i64 count) {
  using T = typename F::Element;
  constexpr i64 kBuffered = 256;
  alignas(64) T buffer[kBuffered];
  const Stream buffered{reinterpret_cast<char*>(buffer), sizeof(T)};
  for (i64 start = 0; start < count; start += kBuffered) {
    const i64 size = std::min(count - start, kBuffered);
    const auto input = [&](i64 k) {
      return F::load(reinterpret_cast<const T*>(in.data + (start + k) * in.step));
    };
    for (i64 k = 0; k < size; k += F::kLanes) {
      select(is_subnormal(input(k)), F(0), input(k)).store(buffer + k);
    }
    kernel(buffered.data, &buffered, size);
    for (i64 k = 0; k < size; k += F::kLanes) {
      F y = F::load(buffer + k);
      if constexpr (kRule == AtSubnormals::x) y = select(is_subnormal(input(k)), input(k), y);
      y.store(reinterpret_cast<T*>(out) + start + k);
    }
  }
}

// F holds one group, so that the kernel reads only what has been copied.
template <Kernel kKernel, AtSubnormals kRule, class F>
void around_subnormals(char* out, const Stream* in, i64 count) {
  using T = typename F::Element;
  static_assert(F::kLanes == kGroup);
  const auto from = [in](i64 start) { return Stream{in->data + start * in->step, in->step}; };
  const auto is_slow = [from](i64 start) {
    return any(is_subnormal(Floats<T, 2>::load(reinterpret_cast<const T*>(from(start).data))));
  };
  for (i64 start = 0, end = 0; start < count; start = end) {
    const bool slow = is_slow(start);
    do {
      end = std::min(end + kProbedStretch, count);
    } while (end < count && is_slow(end) == slow);
    const Stream part = from(start);
    if (slow) {
      on_flushed<kRule, F>(kKernel, out + start * sizeof(T), part, end - start);
    } else {
      kKernel(out + start * sizeof(T), &part, end - start);
    }
  }
}

}  // namespace lastbit::cpu::LASTBIT_TARGET
