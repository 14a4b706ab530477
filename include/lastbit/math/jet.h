// A value with its first kOrder derivatives by one variable, for kOrder up to 2. A formula that is
// written on Jets gives its derivatives too, and with kOrder = 0 costs no more than on lanes.
#pragma once

#include "lastbit/math/basics.h"

namespace lastbit::math {

template <class F, int kOrder>
struct Jet {
  LASTBIT_FN static Jet constant(F x) { return {x, 0, 0}; }
  LASTBIT_FN static Jet variable(F x) { return {x, 1, 0}; }

  // f of this Jet, from f and its two derivatives at `value`.
  LASTBIT_FN Jet through(F f, F slope, F curvature) const {
    return of(f, slope * first, fma(slope, second, curvature * first * first));
  }

  LASTBIT_FN F highest() const { return kOrder == 0 ? value : kOrder == 1 ? first : second; }

  LASTBIT_FN friend Jet operator-(Jet a) { return of(-a.value, -a.first, -a.second); }
  LASTBIT_FN friend Jet operator+(Jet a, F b) { return of(a.value + b, a.first, a.second); }
  LASTBIT_FN friend Jet operator+(Jet a, Jet b) {
    return of(a.value + b.value, a.first + b.first, a.second + b.second);
  }
  LASTBIT_FN friend Jet operator-(Jet a, Jet b) {
    return of(a.value - b.value, a.first - b.first, a.second - b.second);
  }
  LASTBIT_FN friend Jet operator*(Jet a, F b) { return of(a.value * b, a.first * b, a.second * b); }
  LASTBIT_FN friend Jet operator*(Jet a, Jet b) {
    return of(a.value * b.value, fma(a.value, b.first, a.first * b.value),
              fma(a.value, b.second, fma(a.first + a.first, b.first, a.second * b.value)));
  }
  LASTBIT_FN friend Jet fma(Jet a, F b, Jet c) {
    return of(fma(a.value, b, c.value), fma(a.first, b, c.first), fma(a.second, b, c.second));
  }
  LASTBIT_FN friend Jet fma(Jet a, Jet b, F c) {
    const Jet product = a * b;
    return of(fma(a.value, b.value, c), product.first, product.second);
  }
  LASTBIT_FN friend Jet fma(Jet a, Jet b, Jet c) {
    return of(
        fma(a.value, b.value, c.value), fma(a.value, b.first, fma(a.first, b.value, c.first)),
        fma(a.value, b.second, fma(a.first + a.first, b.first, fma(a.second, b.value, c.second))));
  }
  LASTBIT_FN friend Jet inverse_of(Jet a) {
    const F y = 1 / a.value;
    const F rate = a.first * y;
    return of(y, -rate * y, fms(rate + rate, rate, a.second * y) * y);
  }
  LASTBIT_FN friend Jet select(Mask<F> take, Jet a, Jet b) {
    return of(select(take, a.value, b.value), select(take, a.first, b.first),
              select(take, a.second, b.second));
  }

  // Derivatives past kOrder are dropped here, and the compiler then drops the work on them.
  LASTBIT_FN static Jet of(F value, F first, F second) {
    return {value, kOrder > 0 ? first : F(0), kOrder > 1 ? second : F(0)};
  }

  F value;
  F first;
  F second;
};

}  // namespace lastbit::math
