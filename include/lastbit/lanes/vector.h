// The lane vocabulary of scalar.h on Highway vectors. Compile once per instruction set, with
// -ffp-contract=off.
#pragma once

#include <hwy/highway.h>

#include <algorithm>
#include <utility>

#include "lastbit/lanes/format.h"

namespace lastbit::lanes {
inline namespace LASTBIT_TARGET {

namespace hn = hwy::HWY_NAMESPACE;
static_assert(HWY_NATIVE_FMA, "an unfused MulAdd would change the bits");
static_assert(HWY_HAVE_FLOAT64, "32-bit Arm's division and square root are approximate");
static_assert(!HWY_HAVE_SCALABLE, "registers are members of classes, and have a fixed size");
static_assert(HWY_IS_LITTLE_ENDIAN, "a lane's low half is read as the first of two narrow lanes");

template <class T>
inline constexpr int kRegisterLanes = hn::MaxLanes(hn::ScalableTag<T>());

// a < b ? a : b and a > b ? a : b, which Highway's Min and Max do not promise for NaN or zeros.
// clang-format off
template <class R> LASTBIT_FN R float_min(R a, R b) { return hn::IfThenElse(hn::Lt(a, b), a, b); }
template <class R> LASTBIT_FN R float_max(R a, R b) { return hn::IfThenElse(hn::Lt(b, a), a, b); }
#if HWY_ARCH_X86  // which has instructions of just that meaning
using Singles = hn::Vec<hn::ScalableTag<float>>;
using Doubles = hn::Vec<hn::ScalableTag<double>>;
#if HWY_TARGET <= HWY_AVX3
LASTBIT_FN Singles float_min(Singles a, Singles b) { return {_mm512_min_ps(a.raw, b.raw)}; }
LASTBIT_FN Doubles float_min(Doubles a, Doubles b) { return {_mm512_min_pd(a.raw, b.raw)}; }
LASTBIT_FN Singles float_max(Singles a, Singles b) { return {_mm512_max_ps(a.raw, b.raw)}; }
LASTBIT_FN Doubles float_max(Doubles a, Doubles b) { return {_mm512_max_pd(a.raw, b.raw)}; }
#else
LASTBIT_FN Singles float_min(Singles a, Singles b) { return {_mm256_min_ps(a.raw, b.raw)}; }
LASTBIT_FN Doubles float_min(Doubles a, Doubles b) { return {_mm256_min_pd(a.raw, b.raw)}; }
LASTBIT_FN Singles float_max(Singles a, Singles b) { return {_mm256_max_ps(a.raw, b.raw)}; }
LASTBIT_FN Doubles float_max(Doubles a, Doubles b) { return {_mm256_max_pd(a.raw, b.raw)}; }
#endif
#endif
// clang-format on

// Result{op(first register of each argument), op(second register of each), ...}.
template <class Result, class Op, class... Args>
LASTBIT_FN Result each(Op op, const Args&... args) {
  // GCC unrolls a loop only after inlining, and until then tracks the registers as memory, which
  // doubles its time on a long function.
  Result result;
  result.r[0] = op(args.r[0]...);
  if constexpr (Result::kRegisters > 1) result.r[1] = op(args.r[1]...);
  if constexpr (Result::kRegisters > 2) {
#pragma GCC unroll 8
    for (int k = 2; k < Result::kRegisters; ++k) result.r[k] = op(args.r[k]...);
  }
  return result;
}

// Keyed by width alone, so that a comparison of integers can select among floats.
template <class Word, int kCount>
struct VectorMask {
  static constexpr int kRegisters = kCount / kRegisterLanes<Word>;
  using D = hn::ScalableTag<Word>;
  using Register = hn::Mask<D>;
  using M = VectorMask;

  LASTBIT_FN friend M operator!(M a) {
    return each<M>([](Register p) { return hn::Not(p); }, a);
  }
  LASTBIT_FN friend M operator&(M a, M b) {
    return each<M>([](Register p, Register q) { return hn::And(p, q); }, a, b);
  }
  LASTBIT_FN friend M operator|(M a, M b) {
    return each<M>([](Register p, Register q) { return hn::Or(p, q); }, a, b);
  }
  LASTBIT_FN friend M operator^(M a, M b) {
    return each<M>([](Register p, Register q) { return hn::Xor(p, q); }, a, b);
  }
  LASTBIT_FN friend bool any(M a) {
    for (int k = 1; k < kRegisters; ++k) a.r[0] = hn::Or(a.r[0], a.r[k]);
    return !hn::AllFalse(D(), a.r[0]);
  }
  LASTBIT_FN friend bool all(M a) {
    for (int k = 1; k < kRegisters; ++k) a.r[0] = hn::And(a.r[0], a.r[k]);
    return hn::AllTrue(D(), a.r[0]);
  }

  mutable Register r[kRegisters];
};

// kCount lanes in one or more registers. Several interleave their dependency chains, which keeps
// the multipliers busy through a long polynomial.
template <class T, int kCount>
struct Vector {
  using Element = T;
  using Mask = VectorMask<UnsignedOf<T>, kCount>;
  template <class U>
  using With = Vector<U, kCount>;
  static constexpr int kLanes = kCount;
  static constexpr int kRegisters = kCount / kRegisterLanes<T>;
  static_assert(kRegisters > 0 && kCount % kRegisterLanes<T> == 0);

  using D = hn::ScalableTag<T>;
  using R = hn::Vec<D>;
  using V = Vector;

  Vector() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): numbers mix with lanes, as in a formula.
  LASTBIT_FN Vector(T value) : Vector(each<V>([value] { return hn::Set(D(), value); })) {}

  LASTBIT_FN static V load(const T* from) {
    V a;
#pragma GCC unroll 8
    for (int k = 0; k < kRegisters; ++k) a.r[k] = hn::LoadU(D(), from + k * kRegisterLanes<T>);
    return a;
  }
  LASTBIT_FN void store(T* to) const {
#pragma GCC unroll 8
    for (int k = 0; k < kRegisters; ++k) hn::StoreU(r[k], D(), to + k * kRegisterLanes<T>);
  }

  // clang-format off
  LASTBIT_FN friend V operator+(V a, V b) { return each<V>([](R p, R q) { return hn::Add(p, q); }, a, b); }
  LASTBIT_FN friend V operator-(V a, V b) { return each<V>([](R p, R q) { return hn::Sub(p, q); }, a, b); }
  LASTBIT_FN friend V operator*(V a, V b) { return each<V>([](R p, R q) { return hn::Mul(p, q); }, a, b); }
  LASTBIT_FN friend V operator/(V a, V b) { return each<V>([](R p, R q) { return hn::Div(p, q); }, a, b); }
  LASTBIT_FN friend V operator-(V a) { return each<V>([](R p) { return hn::Neg(p); }, a); }
  LASTBIT_FN friend V fma(V a, V b, V c) { return each<V>([](R p, R q, R s) { return hn::MulAdd(p, q, s); }, a, b, c); }
  LASTBIT_FN friend V fms(V a, V b, V c) { return each<V>([](R p, R q, R s) { return hn::MulSub(p, q, s); }, a, b, c); }
  LASTBIT_FN friend V fnma(V a, V b, V c) { return each<V>([](R p, R q, R s) { return hn::NegMulAdd(p, q, s); }, a, b, c); }
  LASTBIT_FN friend V sqrt(V a) { return each<V>([](R p) { return hn::Sqrt(p); }, a); }
  LASTBIT_FN friend V abs(V a) { return each<V>([](R p) { return hn::Abs(p); }, a); }
  LASTBIT_FN friend V copysign(V a, V b) { return each<V>([](R p, R q) { return hn::CopySign(p, q); }, a, b); }
  LASTBIT_FN friend V floor(V a) { return each<V>([](R p) { return hn::Floor(p); }, a); }
  LASTBIT_FN friend V ceil(V a) { return each<V>([](R p) { return hn::Ceil(p); }, a); }
  LASTBIT_FN friend V trunc(V a) { return each<V>([](R p) { return hn::Trunc(p); }, a); }
  LASTBIT_FN friend V round(V a) { return each<V>([](R p) { return hn::Round(p); }, a); }

  LASTBIT_FN friend Mask operator==(V a, V b) { return test([](R p, R q) { return hn::Eq(p, q); }, a, b); }
  LASTBIT_FN friend Mask operator<(V a, V b) { return test([](R p, R q) { return hn::Lt(p, q); }, a, b); }
  LASTBIT_FN friend Mask operator<=(V a, V b) { return test([](R p, R q) { return hn::Le(p, q); }, a, b); }
  LASTBIT_FN friend Mask operator!=(V a, V b) { return !(a == b); }  // Highway's Ne is false on NaN
  LASTBIT_FN friend Mask operator>(V a, V b) { return b < a; }
  LASTBIT_FN friend Mask operator>=(V a, V b) { return b <= a; }
  LASTBIT_FN friend Mask is_nan(V a) { return test([](R p) { return hn::IsNaN(p); }, a); }
  LASTBIT_FN friend Mask sign_bit(V a) { return test([](R p) { return hn::IsNegative(hn::BitCast(hn::RebindToSigned<D>(), p)); }, a); }

  LASTBIT_FN friend V operator&(V a, V b) { return each<V>([](R p, R q) { return hn::And(p, q); }, a, b); }
  LASTBIT_FN friend V operator|(V a, V b) { return each<V>([](R p, R q) { return hn::Or(p, q); }, a, b); }
  LASTBIT_FN friend V operator^(V a, V b) { return each<V>([](R p, R q) { return hn::Xor(p, q); }, a, b); }
  LASTBIT_FN friend V operator<<(V a, int n) { return each<V>([n](R p) { return hn::ShiftLeftSame(p, n); }, a); }
  LASTBIT_FN friend V operator>>(V a, int n) { return each<V>([n](R p) { return hn::ShiftRightSame(p, n); }, a); }
  LASTBIT_FN friend V operator<<(V a, V n) { return each<V>([](R p, R q) { return hn::Shl(p, q); }, a, n); }
  LASTBIT_FN friend V operator>>(V a, V n) { return each<V>([](R p, R q) { return hn::Shr(p, q); }, a, n); }
  // clang-format on

  LASTBIT_FN friend V mul_low_words(V a, V b) {
    const hn::Repartition<u32, D> words;
    return each<V>(
        [=](R p, R q) { return hn::MulEven(hn::BitCast(words, p), hn::BitCast(words, q)); }, a, b);
  }
  LASTBIT_FN friend V select(Mask take, V a, V b) {
    return each<V>([](auto m, R p, R q) { return hn::IfThenElse(hn::RebindMask(D(), m), p, q); },
                   take, a, b);
  }
  LASTBIT_FN friend V min(V a, V b) {
    return each<V>([](R p, R q) { return kIsFloat<T> ? float_min(p, q) : hn::Min(p, q); }, a, b);
  }
  LASTBIT_FN friend V max(V a, V b) {
    return each<V>([](R p, R q) { return kIsFloat<T> ? float_max(p, q) : hn::Max(p, q); }, a, b);
  }

  // Mutable, because GCC does not split a wholly const aggregate into registers.
  mutable R r[kRegisters];

 private:
  template <class Op, class... Args>
  LASTBIT_FN static Mask test(Op op, const Args&... args) {
    return each<Mask>([op](auto... p) { return hn::RebindMask(typename Mask::D(), op(p...)); },
                      args...);
  }
};

template <class U, class T, int kCount>
LASTBIT_FN Vector<U, kCount> as(Vector<T, kCount> a) {
  return each<Vector<U, kCount>>([](auto p) { return hn::BitCast(hn::ScalableTag<U>(), p); }, a);
}

// Between types of equal width, or of which one is twice as wide as the other.
template <class U, class T, int kCount>
LASTBIT_FN Vector<U, kCount> convert(Vector<T, kCount> a) {
  using Result = Vector<U, kCount>;
  const hn::ScalableTag<U> d;
  Result b;
  if constexpr (sizeof(U) == sizeof(T) && kIsFloat<U> == kIsFloat<T>) {
    b = as<U>(a);
  } else if constexpr (sizeof(U) == sizeof(T)) {
    b = each<Result>([d](auto p) { return hn::ConvertTo(d, p); }, a);
  } else if constexpr (sizeof(U) > sizeof(T)) {
#pragma GCC unroll 8
    for (int k = 0; k < Result::kRegisters; k += 2) {
      b.r[k] = hn::PromoteLowerTo(d, a.r[k / 2]);
      b.r[k + 1] = hn::PromoteUpperTo(d, a.r[k / 2]);
    }
  } else {
#pragma GCC unroll 8
    for (int k = 0; k < Result::kRegisters; ++k) {
      if constexpr (kIsFloat<T>) {
        const hn::Half<decltype(d)> half;
        b.r[k] = hn::Combine(d, hn::DemoteTo(half, a.r[2 * k + 1]), hn::DemoteTo(half, a.r[2 * k]));
      } else {
        b.r[k] = hn::ConcatEven(d, hn::BitCast(d, a.r[2 * k + 1]), hn::BitCast(d, a.r[2 * k]));
      }
    }
  }
  return b;
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
// The test of math/log_core.h in one instruction: every class but the positive normal numbers.
template <class T, int kCount>
LASTBIT_FN auto outside_positive_normal(Vector<T, kCount> x) {
  using Mask = typename Vector<T, kCount>::Mask;
  const auto classify = [](auto p) -> typename Mask::Register {
    if constexpr (sizeof(T) == 4) {
      return {_mm512_fpclass_ps_mask(p.raw, 0xff)};
    } else {
      return {_mm512_fpclass_pd_mask(p.raw, 0xff)};
    }
  };
  return each<Mask>(classify, x);
}
#endif

template <class Fn, class... V>
[[gnu::noinline, gnu::flatten]] auto call_apart(Fn fn, const V&... args) {
  return fn(args...);
}

// fn gets copies, made a register at a time. Given the vectors themselves, GCC would keep them in
// memory on the common path too.
template <class Fn, class... T, int kCount>
LASTBIT_FN auto outlined(Fn fn, Vector<T, kCount>... args) {
  return call_apart(fn, each<Vector<T, kCount>>([](auto p) { return p; }, args)...);
}

// One float register at a time, so that fn is compiled at one width only.
template <class Fn, class... T, int kCount>
LASTBIT_FN Vector<float, kCount> in_double(Fn fn, Vector<T, kCount>... args) {
  using One = Vector<float, kRegisterLanes<float>>;
  const auto widen = [](auto p) { return convert<double>(each<One>([p] { return p; })); };
  return each<Vector<float, kCount>>(
      [=](auto... p) { return convert<float>(outlined(fn, widen(p)...)).r[0]; }, args...);
}

}  // namespace LASTBIT_TARGET
}  // namespace lastbit::lanes
