// The lanes of the target being compiled.
#pragma once

#include "lastbit/lanes/cast.h"
#include "lastbit/lanes/scalar.h"

#ifdef LASTBIT_HIGHWAY
#include "lastbit/lanes/vector.h"
#include "lastbit/lanes/vector_half.h"
#include "lastbit/lanes/vector_lookup.h"
static_assert(HWY_TARGET == LASTBIT_HIGHWAY, "Highway fell back to another instruction set");
#endif

#include "backends/cpu/kernel.h"

namespace lastbit::cpu::LASTBIT_TARGET {

// load_floats and store_floats move elements of a float dtype as lanes of the type computed in.
template <class T>
using Computed = std::conditional_t<lanes::kIsHalf<T>, float, T>;

#ifdef LASTBIT_HIGHWAY

template <class T, int kRegisters>
using Floats = lanes::Vector<T, std::min<int>(kRegisters* lanes::kRegisterLanes<T>, kGroup)>;

template <class F, class T>
LASTBIT_FN F load_floats(const T* from) {
  if constexpr (lanes::kIsHalf<T>) {
    return lanes::load_widened<F>(from);
  } else {
    return F::load(from);
  }
}

template <class F, class T>
LASTBIT_FN void store_floats(F x, T* to) {
  if constexpr (lanes::kIsHalf<T>) {
    lanes::store_narrowed(x, to);
  } else {
    x.store(to);
  }
}

#else

template <class T, int kRegisters>
using Floats = lanes::Scalar<T>;

template <class F, class T>
LASTBIT_FN F load_floats(const T* from) {
  return lanes::cast<Computed<T> >(lanes::Scalar<T>(*from));
}

template <class F, class T>
LASTBIT_FN void store_floats(F x, T* to) {
  *to = lanes::cast<T>(x).v;
}

#endif

}  // namespace lastbit::cpu::LASTBIT_TARGET
