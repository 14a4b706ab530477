// The exponential integral.
#pragma once

#include "lastbit/math/decaying.h"
#include "lastbit/math/log_core.h"
#include "lastbit/math/tables/exp1.h"

namespace lastbit::math {

template <class F>
struct Exp1Forms {
  using T = Element<F>;

  LASTBIT_FN static Pair<F> piece(F x) { return quarter_piece<kExp1Pieces<T>>(x); }
  LASTBIT_FN static Pair<F> far(F x) {
    return far_series<kExp1Far<T>>(x, Pair<F>{min(x, 1024), 0});
  }

  // -log x - gamma + x + x^2 P(x).
  LASTBIT_FN static Pair<F> near(F x) {
    const Pair<F> log_x = log_pair_subnormal(x);
    const Pair<F> head = fast_two_sum(-log_x.hi, F(-kAt<kExp1Euler<T>, 0>));
    const Pair<F> sum = fast_two_sum(head.hi, x);
    const F low = (sum.lo + head.lo - kAt<kExp1Euler<T>, 1>)-log_x.lo;
    return {sum.hi, fma(x * x, polynomial<kExp1Near<T>>(x), low)};
  }
};

// The integral of e^-t / t from x to infinity.
// Worst error: float32 0.698 ULP at 0x1.3e6edep+4 (swept);
// float64 0.631 ULP at 0x1.000000b213c19p+0 (sampled).
template <class F>
LASTBIT_FN F exp1(F x) {
  return decaying<Exp1Forms<F>>(x);
}

}  // namespace lastbit::math
