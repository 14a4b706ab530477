// First and second derivatives of a distribution's tails and of their logarithms. Those by a shape
// come from running the tail's own algorithm on dual numbers; those by the variable, from the
// density. One operation serves them all, and its last argument is the code
//
//   form + 4 direction + 16 family
//
// of a TailForm, a direction below, and which of the distributions that share the core is meant.
#pragma once

#include "lastbit/math/tail.h"

namespace lastbit::math {

// Directions 0 and 1 are the shapes.
inline constexpr int kByVariable = 2;
inline constexpr int kNoDirection = 4;

template <class F>
struct SlopeRequest {
  F family;
  F upper;
  F is_log;
  F first;  // first <= second, so shapes come first
  F second;
};

template <class F>
LASTBIT_FN SlopeRequest<F> slope_request(F code, F other) {
  const auto digit = [code](double unit, double base) {
    return fnma(floor(code * (1 / (unit * base))), base, floor(code * (1 / unit)));
  };
  const F direction = digit(4, 4);
  return {digit(16, 16), digit(1, 2), digit(2, 2), min(direction, other), max(direction, other)};
}

// Shape number `index` as an R, with a slope of `rate` in each direction that asks for it.
template <class R, class F>
LASTBIT_FN R seeded(F shape, const SlopeRequest<F>& request, int index, F rate) {
  const F first = select(request.first == index, rate, F(0));
  if constexpr (kDualOrder<R> == 0) {
    return shape;
  } else if constexpr (kDualOrder<R> == 1) {
    return {shape, first};
  } else {
    return {{shape, first}, {select(request.second == index, rate, F(0)), F(0)}};
  }
}

// What the requests need of a tail. Their code is the same for all elements.
template <class W, class Requests>
LASTBIT_FN TailOptions slope_options(const Requests& requests, bool single) {
  using Request = SlopeRequest<Primal<W>>;
  const auto asks = [&](auto test) { return any(each_element(test, requests)); };
  const bool is_log = asks([](const Request& r) { return r.is_log != 0; });
  if constexpr (kDualOrder<W> == 0) {
    const bool is_second = asks([](const Request& r) { return r.second == kByVariable; });
    return {.with_density = true,
            .with_hazard = is_log && is_second,
            .is_single = single && !is_second,
            .only_density = !is_log};
  } else {
    const bool upper = asks([](const Request& r) { return r.upper != 0; });
    return {.with_density = true,
            .keeps_lower = is_log && !upper,
            .keeps_upper = is_log && upper,
            .is_single = single};
  }
}

// How the variable x enters.
template <class F>
struct TailVariable {
  Wide<F> log_rate;  // log |du/dx|
  F sign;            // of du/dx
  Wide<F> bend;      // the derivative by u of the logarithm of the density of x
  F power;           // at an end of the support, the tail goes as this power; elsewhere NaN
  F end;             // 0 at the lower one, and 1 at the upper
  F edge;            // of the shapes alone, or NaN outside the domain
  F seed_octaves;    // log2 of the product of the slopes that the shapes were given
};

// A number's slopes in the first and second direction, and in both.
template <class F>
struct Slopes {
  F first;
  F second;
  F both;
};

template <class R, class F = Primal<R>>
LASTBIT_FN Slopes<F> slopes_of(const R& x) {
  if constexpr (kDualOrder<R> == 0) {
    return {0, 0, 0};
  } else if constexpr (kDualOrder<R> == 1) {
    return {x.slope, 0, 0};
  } else {
    return {x.value.slope, x.slope.value, x.slope.slope};
  }
}

// The mixed second derivative of e^E v, over e^E.
template <class F>
LASTBIT_FN F both_slopes(F value, const Slopes<F>& e, const Slopes<F>& v) {
  return fma(value, fma(e.first, e.second, e.both),
             fma(v.first, e.second, fma(v.second, e.first, v.both)));
}

// The infinity of a slope's sign. That of a NaN differs by device.
template <class F>
LASTBIT_FN F infinite_slope(F slope) {
  return select(is_nan(slope), slope, copysign(infinity<F>(), slope));
}

// slope e^shift, for a slope that may have overflowed where the exponential is 0.
template <class F>
LASTBIT_FN F slope_times_exp(F slope, const Wide<F>& shift) {
  const auto product = [](F factor, const Wide<F>& x) {
    const F y = select(abs(factor) == infinity<F>(), factor, times_exp(Wide<F>(factor), x));
    return select(x.hi < -1400, F(0), y);
  };
  return out_of_line(product, slope, shift);
}

// The derivative of order kOrder. The tail has a dual order for each direction that is a shape.
template <int kOrder, class R, class F>
LASTBIT_FN F requested_slope(const Tail<Wide<R>>& tail, const SlopeRequest<F>& request,
                             const TailVariable<F>& variable) {
  // The tail is e^E v. A step in u counts as one of v alone, by the density.
  const Wide<R> density = scaled(tail.factor.density, fnma(tail.factor.upper, 2, 1));
  const Wide<F> bend = variable.bend;
  const Slopes<F> e = slopes_of(tail.factor.exponent.hi);
  Slopes<F> v{};
  if constexpr (kDualOrder<R> == 0) {
    v = {narrow(density), narrow(density), narrow(density * bend)};
  } else if constexpr (kDualOrder<R> == 1) {
    v = {tail.value.hi.slope, primal(narrow(density)), density.hi.slope};
  } else {
    v = slopes_of(tail.value.hi);
  }
  const Wide<F> exponent = without_slopes(tail.factor.exponent);
  const F value = primal(narrow(tail.value));
  const Mask<F> same = tail.factor.upper == request.upper;
  const Mask<F> is_log = request.is_log != 0;
  const Mask<F> own_log = same & is_log;
  const F steps =
      one_if<F>(request.first == kByVariable) + one_if<F>(request.second == kByVariable);

  // The slope is e^shift times `slope`.
  const F p = slope_times_exp(value, exponent);
  const F weight = select(same, F(1), -1 / select(is_log, 1 - p, F(1)));
  const F by_first = fma(value, e.first, v.first) * weight;
  F slope = select(own_log, e.first + v.first / value, by_first);
  if constexpr (kOrder == 2) {
    const F by_second = fma(value, e.second, v.second) * weight;
    const F both = both_slopes(value, e, v) * weight;
    const F product = slope_times_exp(by_first, exponent) * by_second;
    F of_log = e.both + fnma(v.first / value, v.second, v.both) / value;
    F of_other_log = both - product;
    if constexpr (kDualOrder<R> == 0) {  // the two terms agree in many of their digits
      const Wide<F> power =
          lifted_exp(select(exponent.hi > -500, exponent, Wide<F>(-500))).fraction;
      const Wide<F> hazard =
          density / select(same, tail.value, renormalised(power * tail.value - 1));
      of_log = narrow(hazard) * narrow(bend - select(same, hazard, hazard * power));
      of_other_log = of_log;
    }
    slope = select(own_log, of_log, select(is_log, of_other_log, both));
  }
  const Wide<F> shift = select(own_log, Wide<F>(0), exponent) + variable.log_rate * steps -
                        wide_log_two<Wide<F>>() * variable.seed_octaves;
  slope = select(steps == 1, slope * variable.sign, slope);
  const F y = slope_times_exp(slope, shift);

  const Mask<F> is_log_of_zero = is_log & (request.upper == variable.end);
  const F at_end = select(is_log_of_zero | ((variable.power < steps) & (variable.power != 1)),
                          infinite_slope(slope), select(variable.power > steps, F(0), y));
  return select(variable.edge == kNoEdge, select(is_nan(variable.power), y, at_end),
                variable.edge * 0);
}

// Family::tail<W>(requests, single, args...) gives a batch of tails.
template <int kOrder, class Family, class F, class Requests, class Variables, class... A>
LASTBIT_FN auto requested_slopes(const Requests& requests, bool single, const Variables& variables,
                                 const A&... args) {
  using Request = SlopeRequest<F>;
  auto y = each_element([](const Request& r) { return r.first; }, requests);
  const auto by_shapes = [&]<class R>(R /*type*/) {
    const auto picked = each_element(
        [](const Request& r) {
          return one_if<F>(r.first < kByVariable) + one_if<F>(r.second < kByVariable) ==
                 kDualOrder<R>;
        },
        requests);
    const auto slopes = [single](const auto& request, const auto& variable, const auto&... given) {
      return each_element([](const auto&... each) { return requested_slope<kOrder>(each...); },
                          Family::template tail<Wide<R>>(request, single && kOrder == 1, given...),
                          request, variable);
    };
    update_where(picked, y, slopes, requests, variables, args...);
  };
  by_shapes(F(0));
  by_shapes(Dual<F>(0));
  if constexpr (kOrder == 2) by_shapes(Dual<Dual<F>>(0));
  return y;
}

// The upper tail is in proportion to a tiny a, and the lower one to a tiny b. With s that shape,
// these second derivatives have a limit at s = 0, but terms of size 1 / s:
//
//   of that tail's logarithm, by s and another argument;  of every other form, twice by s.
//
// They are smooth in s up to the other shape and to 1 / |log x|. So they are taken at h, 2 h and
// 3 h, for an h of 2^-13 of that distance, and extrapolated. This is h for a, -h for b, or 0.
template <class F>
LASTBIT_FN F tiny_shape_step(const SlopeRequest<F>& request, F a, F b, F x) {
  const F vanishing = select(request.is_log != 0, 1 - request.upper, F(kNoDirection + 1));
  const Mask<F> twice = request.first == request.second;
  const Mask<F> has_vanishing = (request.first == vanishing) | (request.second == vanishing);
  const F shape = select(twice, request.first, vanishing);
  const Mask<F> is_a = shape == 0;
  const F other = select(is_a, b, a);
  const F count = select(is_a, x, 1 - x) * max(other, 1);
  const F reach = 1 / fma(abs(binary_exponent(count)), 0.7, 2);
  const F step = select(request.second == kByVariable, reach, min(reach, other)) * 0x1p-13;
  const F own = select(is_a, a, b);
  const Mask<F> cancels = (twice ^ has_vanishing) & (shape < kByVariable) & (request.family == 0);
  return select(cancels & (own > 0) & (own < step) & (count > 0), select(is_a, step, -step), F(0));
}

// slopes(requests, a, b, x), or its extrapolation where that serves.
template <int kOrder, class Fn, class Requests, class X>
LASTBIT_FN X across_tiny_shapes(Fn direct, const Requests& all_requests, const X& all_as,
                                const X& all_bs, const X& all_xs) {
  using F = Lanes<X>;
  const auto slopes = [direct](const auto&... args) { return out_of_line(direct, args...); };
  const auto extrapolate = [slopes](const Requests& requests, const X& as, const X& bs, const X& xs,
                                    const X& steps) {
    const auto at = [&](double k) {
      return slopes(
          requests, each_element([k](F a, F h) { return select(h > 0, h * k, a); }, as, steps),
          each_element([k](F b, F h) { return select(h < 0, h * -k, b); }, bs, steps), xs);
    };
    const auto parabola = [](F a, F b, F h, F first, F second, F third) {
      const F t = select(h > 0, a, -b) / h - 1;
      const F rise = second - first;
      const F y = fma(fma((third - second) - rise, (t - 1) * 0.5, rise), t, first);
      return select(is_nan(y), first, y);
    };
    return each_element(parabola, as, bs, steps, at(1), at(2), at(3));
  };
  X y = slopes(all_requests, all_as, all_bs, all_xs);
  if constexpr (kOrder == 2) {
    const X all_steps = each_element([](const auto&... args) { return tiny_shape_step(args...); },
                                     all_requests, all_as, all_bs, all_xs);
    update_where(each_element([](F h) { return h != 0; }, all_steps), y, extrapolate, all_requests,
                 all_as, all_bs, all_xs, all_steps);
  }
  return y;
}

template <class X>
LASTBIT_FN auto slope_requests(int other, const X& codes) {
  using F = Lanes<X>;
  return each_element([other](F code) { return slope_request(code, F(other)); }, codes);
}

// Family::slopes<kOrder>(requests, single, args...) in float64. `other` is the second direction.
template <int kOrder, class Family, class X, class... A>
LASTBIT_FN X coded_slopes(int other, const X& codes, const A&... args) {
  const auto shared = [](const auto&... wide) { return Family::template slopes<kOrder>(wide...); };
  return converted<Element<X>>(out_of_line(shared, slope_requests(other, converted<double>(codes)),
                                           kSingle<X>, converted<double>(args)...));
}

}  // namespace lastbit::math
