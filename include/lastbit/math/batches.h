// Functions whose cost depends on the data, written as steps over a batch of elements. On a GPU
// and on the scalar target a batch is one element, and the steps are plain calls. A vector kernel
// passes a few hundred elements (cpu/kernels/batches.h), and then
//
//   - each step is a short loop of its own, compiled once however many functions share it;
//   - a step whose arguments are all scalars, or broadcast along the row, runs once a batch;
//   - a region's elements are packed together, so that no lane waits for another region.
//
//   template <class X> LASTBIT_FN X f(X a, X x) {          // `batched = true` in the list
//     using F = Lanes<X>;
//     const auto shape = each_element([](F a) { return Shape<F>{...}; }, a);
//     auto y = each_element([](Shape<F> s, F x) { ... }, shape, x);
//     const auto is_far = each_element([](F x) { return x > 20; }, x);
//     update_where(is_far, y, element_wise([](F a, F x) { ... }), a, x);
//     return y;
//   }
//
// A step returns lanes, a mask, or a struct of lanes. `update_where` moves float64 lanes only. A
// loop within a step must freeze each lane when that lane is done, and have a fixed limit.
#pragma once

#include "lastbit/lanes/scalar.h"
#include "lastbit/math/stages.h"

namespace lastbit::math {

// fn of each element.
template <class Fn, class... A>
LASTBIT_FN auto each_element(Fn fn, const A&... args) {
  return fn(args...);
}

// A function of lanes as a function of batches.
template <class Fn>
LASTBIT_FN auto element_wise(Fn fn) {
  return [fn](const auto&... args) { return each_element(fn, args...); };
}

// out = fn(args...) for the elements picked. fn takes and returns batches of those alone.
template <class Out, class Fn, class... A>
LASTBIT_FN void update_where(lanes::Flag picked, Out& out, Fn fn, const A&... args) {
  if (picked.v) out = fn(args...);
}

// fn(args...) as a real call, so that its callers share one copy.
template <class Fn, class... A>
#ifdef __CUDACC__
__host__ __device__ __noinline__ auto out_of_line(Fn fn, A... args) {
#else
[[gnu::noinline, gnu::flatten]] auto out_of_line(Fn fn, const A&... args) {
#endif
  return fn(args...);
}

template <bool kIsCall, class Fn, class... A>
LASTBIT_FN auto out_of_line_if(Fn fn, const A&... args) {
  if constexpr (kIsCall) {
    return out_of_line(fn, args...);
  } else {
    return fn(args...);
  }
}

template <class X>
LASTBIT_FN X ones_like(const X& batch) {
  return each_element([](Lanes<X> /*x*/) { return Lanes<X>(1); }, batch);
}

// The batch as another float type. In float32 a function may so compute in float64 throughout.
template <class T, class X>
LASTBIT_FN auto converted(const X& batch) {
  return each_element([](auto x) { return convert<T>(x); }, batch);
}

}  // namespace lastbit::math
