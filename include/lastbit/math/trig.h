// sin, cos and tan of any angle in radians.
#pragma once

#include "lastbit/math/stages.h"
#include "lastbit/math/tables/trig.h"
#include "lastbit/math/trig_core.h"
#include "lastbit/math/underflow.h"

namespace lastbit::math {

// By quadrant, sin r, cos r, -sin r or -cos r. Evaluating both polynomials is cheaper than
// selecting their coefficients.
struct SineOfReduced {
  template <class F>
  LASTBIT_FN F operator()(ReducedAngle<F> angle) const {
    constexpr int kTop = 8 * sizeof(Element<F>) - 1;
    const auto [hi, lo] = angle.r;
    // r^2, but 0 where r is tiny.
    const F z = fma(hi, hi, floored_product(hi + hi, lo)) - kNegligible<F>;
    const F cube = fma(hi, z, 0);  // never -0, so that sin(-0) is -0
    const F sine = hi - fms(cube, polynomial<kSinTail<Element<F>>>(z), lo);
    const F cosine = fma(z, polynomial<kCosTail<Element<F>>>(z), 1);
    const F y = select(sign_bit(angle.quadrant << kTop), cosine, sine);
    return mul_sign(y, from_bits<F>(angle.quadrant << (kTop - 1)));
  }
};

// With c = r cot r, whose series converges much faster than tan's: r / c in even quadrants and
// -c / r in odd ones, as a quotient of Pairs.
struct TangentOfReduced {
  template <class F>
  LASTBIT_FN F operator()(ReducedAngle<F> angle) const {
    const Pair<F> r = normalised(angle.r);
    // Both words of z = r^2 are 0 where r is tiny.
    const F floored = floored_product(r.hi, r.hi);
    const F z = floored - kNegligible<F>;
    const F z_lo = fma(r.hi + r.hi, r.lo, fms(r.hi, r.hi, floored)) + kNegligible<F>;
    const F p = polynomial<kCotTail<Element<F>>>(floored);
    Pair<F> c = fast_two_fma(z, p, F(1));
    c.lo = fma(z_lo, p, c.lo);

    const F parity = from_bits<F>(angle.quadrant << (8 * sizeof(Element<F>) - 1));
    const auto pick = [odd = sign_bit(parity)](Pair<F> a, Pair<F> b) {
      return Pair<F>{select(odd, a.hi, b.hi), select(odd, a.lo, b.lo)};
    };
    const Pair<F> above = pick(c, r);
    const Pair<F> below = pick(r, c);
    const F inverse = 1 / below.hi;
    const F guess = above.hi * inverse;
    const F residual = fnma(guess, below.lo, fnma(guess, below.hi, above.hi) + above.lo);
    const F quotient = fma(residual, inverse, guess);
    // Normalising loses the sign of a zero, so the sign comes from the angle as it was.
    return copysign(quotient, from_bits<F>(bits(angle.r.hi) ^ bits(parity)));
  }
};

// sin x, from x = quadrant pi/2 + r.
// Worst error: float32 0.884 ULP at 0x1.2a781ep+33 (swept);
// float64 0.857 ULP at 0x1.b01eeda0471fcp+17 (sampled).
template <class X>
LASTBIT_FN X sin(X argument) {
  return on_reduced_angle<0>(SineOfReduced{}, argument);
}

// cos x = sin(x + pi/2).
// Worst error: float32 0.883 ULP at 0x1.9f2a9ep+34 (swept);
// float64 0.862 ULP at 0x1.767e789c561f9p-1 (sampled).
template <class X>
LASTBIT_FN X cos(X argument) {
  return on_reduced_angle<1>(SineOfReduced{}, argument);
}

// tan x, from x = quadrant pi/2 + r.
// Worst error: float32 0.787 ULP at 0x1.fa185p+86 (swept);
// float64 0.744 ULP at 0x1.2e16de4a0634ep+1 (sampled).
template <class X>
LASTBIT_FN X tan(X argument) {
  return on_reduced_angle<0>(TangentOfReduced{}, argument);
}

}  // namespace lastbit::math
