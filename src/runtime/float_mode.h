// IEEE 754's default mode for a scope: nearest even, subnormals kept, no traps. The caller's mode
// and flags come back afterwards. <cfenv> would cost more than a whole small call.
#pragma once

#include "lastbit/lanes/format.h"

namespace lastbit {

class DefaultFloatMode {
 public:
  DefaultFloatMode() : saved_(read()) {
    if ((saved_ & ~kFlags) != kDefault) write(kDefault);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if (read() != saved_) write(saved_);
  }

 private:
#ifdef __x86_64__
  static constexpr u64 kDefault = 0x1f80;  // MXCSR
  static constexpr u64 kFlags = 0x3f;
  static u64 read() { return __builtin_ia32_stmxcsr(); }
  static void write(u64 mode) { __builtin_ia32_ldmxcsr(static_cast<u32>(mode)); }
#elif defined(__aarch64__)
  static constexpr u64 kDefault = 0;  // FPCR in the high half, FPSR in the low
  static constexpr u64 kFlags = 0xffffffff;
  static u64 read() {
    u64 control = 0;
    u64 status = 0;
    asm volatile("mrs %0, fpcr; mrs %1, fpsr" : "=r"(control), "=r"(status));
    return control << 32 | status;
  }
  static void write(u64 mode) {
    asm volatile("msr fpcr, %0; msr fpsr, %1" : : "r"(mode >> 32), "r"(mode & kFlags));
  }
#else
#error "lastbit runs on x86-64 and AArch64"
#endif

  u64 saved_;
};

}  // namespace lastbit
