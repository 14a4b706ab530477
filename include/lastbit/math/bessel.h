// The modified Bessel functions of orders 0 and 1, and their derivatives.
//
// Over their exponential, all are smooth and fall like x^-(j + 1/2). Derivatives of the scaled
// functions have tables of their own, since differences such as i1e - i0e cancel at large x.
#pragma once

#include "lastbit/math/decaying.h"
#include "lastbit/math/log_core.h"
#include "lastbit/math/tables/bessel.h"

namespace lastbit::math {

// The series in 1/x, over sqrt(x).
template <const auto& kFar, class F>
LASTBIT_FN Pair<F> bessel_far(F x) {
  const F root = sqrt(x);
  return far_series<kFar>(x, Pair<F>{root, fnma(root, root, x) / (root + root)});
}

// The same over x^(kPower + 1/2), rounded.
template <const auto& kFar, int kPower, class F>
LASTBIT_FN F bessel_far_power(F x) {
  F y = rounded(bessel_far<kFar>(x));
  for (int k = 0; k < kPower; ++k) y = y / x;
  return y;
}

// The pieces of the first kind are indexed by |x| + 1, and end here.
inline constexpr float kBesselFar = 255;

// The pieces below 1 of a function that vanishes at 0 hold it over a. This undoes that.
template <class F>
LASTBIT_FN F bessel_times_small(Pair<F> y, F a) {
  const F weight = select(a + 1 < 2, a, F(1));
  return fma(y.hi, weight, y.lo * weight);
}

// A function of the first kind over e^a, for a >= 0. Its pieces hold it times (1 + a)^kPower, which
// is flatter.
template <const auto& kPieces, const auto& kFar, int kPower, bool kVanishes, class F>
LASTBIT_FN F bessel_i_scaled(F a) {
  const Pair<F> piece = normalised(quarter_piece<kPieces, 1>(a));
  F y = kVanishes ? bessel_times_small(piece, a) : piece.hi;
  if (kPower > 0) y = y / (kPower == 1 ? a + 1 : fma(a, a + 2, 1));
  const auto far = [](F b) {
    const F z = bessel_far_power<kFar, kPower>(min(b, Format<F>::kMax));
    return select(b > Format<F>::kMax, copysign(F(0), z), z);
  };
  return patch(a + 1 >= kBesselFar + 1, y, far, a);
}

// The same times e^a. Like SciPy's, it is NaN at infinity.
template <const auto& kPieces, const auto& kFar, bool kVanishes, class F>
LASTBIT_FN F bessel_i(F a) {
  const auto large = [](F b) {
    const Pair<F> piece = quarter_piece<kPieces, 1>(b);
    const Pair<F> far = bessel_far<kFar>(b);
    const Mask<F> beyond = b + 1 >= kBesselFar + 1;
    return exp_times(Pair<F>{b, 0},
                     Pair<F>{select(beyond, far.hi, piece.hi), select(beyond, far.lo, piece.lo)});
  };
  const auto [power, fraction] = exp_parts(a);
  const Pair<F> y = fraction * normalised(quarter_piece<kPieces, 1>(a));
  const F value = kVanishes ? bessel_times_small(y, a) : rounded(y);
  return patch(a + 1 >= by_precision<F>(kExpNormal<F>, kBesselFar + 1), value * power, large, a);
}

// Worst error: float32 0.678 ULP at 0x1.ff859p+1 (swept);
// float64 0.620 ULP at -0x1.17ec9d7e9cf45p+3 (sampled).
template <class F>
LASTBIT_FN F i0(F x) {
  return bessel_i<kI0ePieces<Element<F>>, kI0eFar<Element<F>>, false>(abs(x));
}

// Worst error: float32 0.751 ULP at 0x1.f12622p-2 (swept);
// float64 0.670 ULP at 0x1.f4ebcbcd2abecp-3 (sampled).
template <class F>
LASTBIT_FN F i1(F x) {
  return mul_sign(bessel_i<kI1ePieces<Element<F>>, kI1eFar<Element<F>>, true>(abs(x)), x);
}

template <class F>
LASTBIT_FN F i1_slope(F x) {
  return bessel_i<kI1SlopePieces<Element<F>>, kI1SlopeFar<Element<F>>, false>(abs(x));
}

template <class F>
LASTBIT_FN F i1_curvature(F x) {
  using T = Element<F>;
  return mul_sign(bessel_i<kI1CurvaturePieces<T>, kI1CurvatureFar<T>, true>(abs(x)), x);
}

// e^-|x| i0(x).
// Worst error: float32 0.716 ULP at 0x1.85f7cep+1 (swept);
// float64 0.666 ULP at -0x1.fa8caa3b8a47p-12 (sampled).
template <class F>
LASTBIT_FN F i0e(F x) {
  return bessel_i_scaled<kI0ePieces<Element<F>>, kI0eFar<Element<F>>, 0, false>(abs(x));
}

// At the corner at 0, the slope is 0.
template <class F>
LASTBIT_FN F i0e_slope(F x) {
  using T = Element<F>;
  const F y = bessel_i_scaled<kI0eSlopePieces<T>, kI0eSlopeFar<T>, 1, false>(abs(x));
  return select(x == 0, x, mul_sign(y, x));
}

template <class F>
LASTBIT_FN F i0e_curvature(F x) {
  using T = Element<F>;
  return bessel_i_scaled<kI0eCurvaturePieces<T>, kI0eCurvatureFar<T>, 2, false>(abs(x));
}

// e^-|x| i1(x).
// Worst error: float32 0.677 ULP at 0x1.fe1e2ep-13 (swept);
// float64 0.630 ULP at 0x1.ee87337880643p-7 (sampled).
template <class F>
LASTBIT_FN F i1e(F x) {
  using T = Element<F>;
  return mul_sign(bessel_i_scaled<kI1ePieces<T>, kI1eFar<T>, 0, true>(abs(x)), x);
}

template <class F>
LASTBIT_FN F i1e_slope(F x) {
  using T = Element<F>;
  return bessel_i_scaled<kI1eSlopePieces<T>, kI1eSlopeFar<T>, 1, false>(abs(x));
}

// At the jump at 0, the mean of the two sides.
template <class F>
LASTBIT_FN F i1e_curvature(F x) {
  using T = Element<F>;
  const F y = bessel_i_scaled<kI1eCurvaturePieces<T>, kI1eCurvatureFar<T>, 2, false>(abs(x));
  return select(x == 0, x, mul_sign(y, x));
}

template <class F>
struct K0Forms {
  using T = Element<F>;

  LASTBIT_FN static Pair<F> piece(F x) { return quarter_piece<kK0ePieces<T>>(x); }
  LASTBIT_FN static Pair<F> far(F x) { return bessel_far<kK0eFar<T>>(x); }

  // c - log x + z (Q(z) - P(z) log x), with z = x^2.
  LASTBIT_FN static Pair<F> near(F x) {
    const Pair<F> log_x = normalised(log_pair_subnormal(x));
    const F z = max(x, 0x1p-40F) * max(x, 0x1p-40F);
    const F rest = fnma(polynomial<kK0Log<T>>(z), log_x.hi, polynomial<kK0Rest<T>>(z));
    const Pair<F> head = fast_two_sum(-log_x.hi, F(kAt<kK0Constant<T>, 0>));
    return {head.hi, fma(z, rest, head.lo + (kAt<kK0Constant<T>, 1> - log_x.lo))};
  }
};

template <class F>
struct K1Forms {
  using T = Element<F>;

  LASTBIT_FN static Pair<F> piece(F x) { return quarter_piece<kK1ePieces<T>>(x); }
  LASTBIT_FN static Pair<F> far(F x) { return bessel_far<kK1eFar<T>>(x); }

  // (1 + z (Q(z) + P(z) log x)) / x, with z = x^2.
  LASTBIT_FN static Pair<F> near(F x) {
    const F held = max(x, 0x1p-40F);
    const F z = held * held;
    const F rest =
        fma(polynomial<kK1Log<T>>(z), rounded(log_pair(held)), polynomial<kK1Rest<T>>(z));
    const F inverse = 1 / x;
    const F residual = fnma(inverse, x, 1);
    return {inverse, inverse * fma(z, fma(rest, residual, rest), residual)};
  }
};

// Worst error: float32 0.652 ULP at 0x1.02854p+4 (swept);
// float64 0.575 ULP at 0x1.010bd889ad9f9p+0 (sampled).
template <class F>
LASTBIT_FN F k0(F x) {
  return decaying<K0Forms<F>>(x);
}

// Worst error: float32 0.773 ULP at 0x1.fd9f78p-3 (swept);
// float64 0.726 ULP at 0x1.fe802bf74f5d4p-3 (sampled).
template <class F>
LASTBIT_FN F k1(F x) {
  return decaying<K1Forms<F>>(x);
}

// e^x k0(x).
// Worst error: float32 0.592 ULP at 0x1.fdf65cp-3 (swept);
// float64 0.562 ULP at 0x1.ffffffffff697p-3 (sampled).
template <class F>
LASTBIT_FN F k0e(F x) {
  return undecayed<K0Forms<F>>(x);
}

// e^x k1(x).
// Worst error: float32 0.671 ULP at 0x1.fe6be2p-3 (swept);
// float64 0.623 ULP at 0x1.000000152e0edp+0 (sampled).
template <class F>
LASTBIT_FN F k1e(F x) {
  return undecayed<K1Forms<F>>(x);
}

// k0e - k1e.
template <class F>
LASTBIT_FN F k0e_slope(F x) {
  using T = Element<F>;
  return with_decaying_ends(
      rounded(quarter_piece<kK0eSlopePieces<T>>(x)), x,
      [](F a) { return undecayed_near<K0Forms<F>>(a) - undecayed_near<K1Forms<F>>(a); },
      [](F a) { return bessel_far_power<kK0eSlopeFar<T>, 1>(a); }, -infinity<F>());
}

// 2 k0e + (1/x - 2) k1e.
template <class F>
LASTBIT_FN F k0e_curvature(F x) {
  using T = Element<F>;
  const auto near = [](F a) {
    return fma(1 / a - 2, undecayed_near<K1Forms<F>>(a), 2 * undecayed_near<K0Forms<F>>(a));
  };
  return with_decaying_ends(
      rounded(quarter_piece<kK0eCurvaturePieces<T>>(x)), x, near,
      [](F a) { return bessel_far_power<kK0eCurvatureFar<T>, 2>(a); }, infinity<F>());
}

}  // namespace lastbit::math
