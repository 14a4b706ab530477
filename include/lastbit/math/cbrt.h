// The cube root.
#pragma once

#include "lastbit/math/pair.h"
#include "lastbit/math/polynomial.h"
#include "lastbit/math/tables/cbrt.h"
#include "lastbit/math/underflow.h"

namespace lastbit::math {

// a^(-1/3) within 4.1% for a positive normal a, by dividing its bits by three.
template <class F>
LASTBIT_FN F cbrt_seed(F a) {
  const Bits<F> seed = bits(F(kCbrtSeed<Element<F>>));
  if constexpr (kSingle<F>) {
    return from_bits<F>(seed - as<u32>(convert<i32>(convert<float>(as<i32>(a)) * (1.0F / 3))));
  } else {
    return from_bits<F>(seed - mul_low_words(bits(a) >> 32, Bits<F>(0xffffffff / 3)));
  }
}

// Below this, y^3 - x comes near the subnormals.
template <class F>
inline constexpr Element<F> kCbrtTiny = by_precision<F>(0x1p-64F, 0x1p-900);

// For finite |x| >= kCbrtTiny, and for zeros: the last step adds -0 to them, which keeps the sign.
template <class F>
LASTBIT_FN F cbrt_normal(F x) {
  const F a = abs(x);
  const F r = cbrt_seed(a);
  const F r2 = r * r;
  const F w = r2 * polynomial<kCbrtSeries<Element<F>>>(fms(a * r, r2, 1));
  const F y = x * w;
  const Pair<F> square = two_product(y, y);
  const F excess = fma(y, square.lo, fms(y, square.hi, x));
  return fma(excess, w * (Element<F>{-1} / 3), y);
}

template <class F>
LASTBIT_FN F cbrt_anywhere(F x) {
  constexpr Element<F> kScale = by_precision<F>(0x1p32F, 0x1p64);
  const F a = abs(x);
  const Mask<F> tiny = a < kCbrtTiny<F>;
  const F y = cbrt_normal(select(tiny, scale_up(a, kScale * kScale * kScale), a));
  return select(a < infinity<F>(), copysign(select(tiny, y * (1 / kScale), y), x), x + x);
}

// cbrt x = y - (y^3 - x) w / 3: one Newton step from y = x w, where w is |x|^(-2/3) to over half
// the precision. The step is within 0.01 ULP before it rounds, so perfect cubes are exact.
// Worst error: float32 0.505 ULP at 0x1.ce37ecp-127 (swept);
// float64 0.501 ULP at 0x1.8e55272ac4644p-631 (sampled).
template <class F>
LASTBIT_FN F cbrt(F x) {
  const Mask<F> rare = outside_range(abs(x), F(kCbrtTiny<F>), infinity<F>()) & (x != 0);
  return unless_rare(
      rare, [](F a) { return cbrt_normal(a); }, [](F a) { return cbrt_anywhere(a); }, x);
}

}  // namespace lastbit::math
