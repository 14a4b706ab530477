// Quantiles, by iteration in the u of TailFactor. The densities of u are log-concave, and so are
// their tails. With L the logarithm of the tail, each step solves the model
//
//   L(u + d) = L + L' (e^(c d) - 1) / c,   c = L'' / L'
//
// which is exact far out in both tails, and a term in d^3 raises its order to four. L's derivatives
// follow from the density. Steps use the short form of the tail until they are small, then the full
// one.
#pragma once

#include "lastbit/math/tail.h"

namespace lastbit::math {

// No quantile that is a float has a larger |u|.
inline constexpr double kQuantileReach = 2400;

template <class F>
struct QuantileTarget {
  Wide<F> log_lower;
  Wide<F> log_upper;
};

// From a lower or an upper tail. 1/2 stands in for a p that is not inside (0, 1). So many of the
// logarithms have all the bits of a Wide, the smaller tail's first; the others have about 56.
template <class F>
LASTBIT_FN QuantileTarget<F> quantile_target(F given, Mask<F> upper, int wide_logs) {
  const F p = select((given > 0) & (given < 1), given, F(0.5));
  const F least = min(p, 1 - p);
  const auto wide = [](Pair<F> a) { return renormalised(Wide<F>(a.hi, a.lo)); };
  const Wide<F> smaller = wide_logs > 0 ? wide_log(Wide<F>(least)) : wide(log_pair(least));
  const Wide<F> larger = wide_logs > 1 ? log_ratio(Wide<F>(1) - least, Wide<F>(1), Wide<F>(-least))
                                       : wide(log1p_pair(-max(least, 0x1p-200)));
  const Wide<F> other = select(least < 0x1p-200, Wide<F>(-least), larger);
  const Mask<F> is_upper_smaller = upper ^ (p > 0.5);
  return {select(is_upper_smaller, other, smaller), select(is_upper_smaller, smaller, other)};
}

template <class X>
LASTBIT_FN auto quantile_targets(const X& ps, bool upper, bool single) {
  using F = Lanes<X>;
  const auto target = [side = upper ? 1.0 : 0.0, single](F p) {
    return quantile_target(p, F(side) != 0, single ? 0 : 1);
  };
  return each_element(target, ps);
}

// x where it is `solved` and p is inside (0, 1). The support is from 0, where p = side, to `end`.
template <class F>
LASTBIT_FN F with_quantile_ends(F x, Mask<F> solved, F p, double side, F end) {
  const F inner = select(solved & (p > 0) & (p < 1), x, not_a_number<F>());
  return select(p == side, F(0), select(p == 1 - side, end, inner));
}

// k log 2 + log(1 + f), for f from -1/4 to 1/2.
template <class F>
LASTBIT_FN F rough_log(const Octave<F>& k, F f) {
  return fma(k.steps, kExpLn2<double>, f * polynomial<kRoughLog<double>>(f, f * f));
}

template <class F>
LASTBIT_FN F rough_log(F given) {
  const F x = max(given, 0x1p-1022);
  const Octave<F> k = octave_of(x, 0.75);
  return rough_log(k, k.reduce(x) - 1);
}

template <class F>
LASTBIT_FN F rough_log1p(F x) {
  const Octave<F> k = octave_of(x + 1, 0.75);
  const F scale = k.reduce(1);
  return rough_log(k, fma(x, scale, scale - 1));
}

template <class F>
LASTBIT_FN F rough_exp(F x) {
  const auto [k, power, r] = exp_reduce(max(-400, min(x, 700)));
  return polynomial<kRoughExp<double>>(r, r * r) * power;
}

// factor e^u, as the last step of a quantile.
template <class F>
LASTBIT_FN F quantile_exp(F factor, const Wide<F>& u, bool single) {
  return single ? times_exp(factor, min(u.hi, 400)) : times_exp(Wide<F>(factor), u);
}

// The normal quantile of the target, within 0.003, from sqrt(-2 log p).
template <class F>
LASTBIT_FN F rough_normal_quantile(const QuantileTarget<F>& target) {
  const F t = sqrt(min(target.log_lower.hi, target.log_upper.hi) * -2);
  const F z = t * polynomial<kRoughNormal<double>>(1 / t);
  return select(target.log_lower.hi < target.log_upper.hi, -z, z);
}

template <class F>
struct GammaGuessShape {
  GammaGuessShape() = default;
  LASTBIT_FN explicit GammaGuessShape(F a) : log(renormalised(log_quotient(a, F(1)))) {
    const F inverse = 1 / a;
    const F log_scale = rough_log(rootless_gamma_scale(a, inverse));
    const F centred =
        select(is_large_shape(a), fma(fms(log.hi, 0.5, log_scale), inverse, log.hi - 1),
               (-1 - log_scale) * inverse);
    lgamma_over_a = select(a < 1, lgamma1p_over_a<F>(a), centred);
  }

  Wide<F> log;
  F lgamma_over_a;  // lgamma(1 + a) / a
};

// log(x / a) for a gamma quantile x: from the series' first two terms where x is small, from the
// continued fraction's first where it is large, and from Wilson and Hilferty's cube between them.
// z is the normal quantile.
template <class F>
LASTBIT_FN F gamma_quantile_guess(F a, const GammaGuessShape<F>& shape,
                                  const QuantileTarget<F>& target, F z) {
  const F log_a = shape.log.hi;
  const F least = target.log_lower.hi / a + shape.lgamma_over_a;
  const F share = rough_exp(least) / (a + 1);
  const F ninth = 1 / (a * 9);
  const F cube = max(fms(z, sqrt(ninth), ninth), -0.9);
  const F level = fnma(shape.lgamma_over_a, a, log_a - target.log_upper.hi);
  const F large = fma(a - 1, rough_log(max(level, 0) + 1 + a), level);
  const Mask<F> is_large = (a < 0.3) | (large > fma(a, 4, 4));
  const F log = rough_log1p(select(is_large, max(large, 0.3) - 1, cube));
  return select(share < 0.3, fma(share, share + 1, least) - log_a,
                select(is_large, log - log_a, log * 3));
}

template <class F>
struct QuantileGuess {
  Wide<F> u;
  F is_close;  // 1 if one step is likely to give all the digits of float64, and otherwise 0
};

// Up to this 1 / |L'|, the short form gives a float32 quantile.
inline constexpr double kShortFlatness = 0x1p7;

template <class F>
struct QuantileState {
  Wide<F> u;
  F low;  // the quantile is between these
  F high;
  F error;     // a high estimate of |L - target| at u, or 0 once no step can help
  F flatness;  // 1 / |L'|
};

// What a step takes from the tail at u.
template <class F>
struct QuantileMiss {
  F miss;   // L - target
  F reach;  // 1 / L'
  F bend;   // the first and minus the second derivative of the density's logarithm
  F stiffness;
};

template <class W, class F>
LASTBIT_FN QuantileMiss<F> quantile_miss(const QuantileTarget<F>& target, const Tail<W>& tail,
                                         F bend, F stiffness) {
  const W value = select(primal(tail.value) > 0, tail.value, W(0x1p-1074));
  const W wanted = from_wide<W>(select(tail.factor.upper != 0, target.log_upper, target.log_lower));
  W log;
  if constexpr (kIsWide<W>) {
    log = wide_log(value);
  } else {
    log = rounded(log_pair_subnormal(value));
  }
  return {narrow(tail.factor.exponent + log - wanted),
          narrow(value) / narrow(tail.factor.density) * fnma(tail.factor.upper, 2, 1), bend,
          stiffness};
}

// log(1 + g) / g.
template <class F>
LASTBIT_FN F log1p_over(F g) {
  const F inverse = 1 / (g + 2);
  const F s = max(abs(g), 0x1p-60) * inverse;
  const F near = fma(s * s, log_series<kLogWideSeries<double>>(s * s), 2) * inverse;
  const Mask<F> is_far = !(s < 0.2);
  return any(is_far) ? select(is_far, rounded(log1p_pair(min(g, 0x1p1000))) / g, near) : near;
}

template <class W, class F>
LASTBIT_FN QuantileState<F> quantile_step(const QuantileState<F>& state,
                                          const QuantileMiss<F>& at) {
  const auto [miss, reach, bend, stiffness] = at;
  const F newton = -miss * reach;
  const F growth = max(fma(bend, newton, miss), -0.999);
  const F damping = log1p_over(growth);
  const F d = newton * damping;
  const F stiff = stiffness * d * d;
  const F cubic = fnma(growth * miss, damping * damping, stiff) * fnma(growth, 1.0 / 6, 1.0 / 6);
  // A miss within the tail's own error says nothing, and where L is flat it would lead far away.
  const Mask<F> is_noise = abs(miss) < (kIsWide<W> ? 0x1p-52 : 0x1p-34);
  const Mask<F> is_flat = is_noise & !(abs(newton) < 0x1p-26);
  const F step = select(is_flat, F(0), select(abs(cubic) + abs(growth) < 0.5, fma(d, cubic, d), d));
  const F size = abs(miss);
  const F weight = kIsWide<W> ? F(1) : min(max(abs(reach), 1), kShortFlatness);
  const F error = size * weight * fma(min(stiff, 1), min(abs(d) + size, 1), size * size * size);

  const F u = state.u.hi;
  const Mask<F> is_below = (miss < 0) ^ sign_bit(reach);
  const Mask<F> is_sure = size > 0x1p-10;
  const F low = select(is_below & is_sure, u, state.low);
  const F high = select((!is_below) & is_sure, u, state.high);
  const F held = min(max(step, -kQuantileReach - u), kQuantileReach - u);
  const Mask<F> inside = (u + held >= low) & (u + held <= high);
  const F taken = select(inside, held, (low + high) * 0.5 - u);
  return {renormalised(state.u + taken), low, high,
          select(abs(taken) < 0x1p-52, F(0), select(inside, error, F(1))), abs(reach)};
}

// Steps each element until its error is within `tolerance`.
template <class W, class Family, class States, class Targets, class Shapes>
LASTBIT_FN void refine_quantiles(States& states, const Targets& targets, const Shapes& shapes,
                                 double tolerance, int most_steps) {
  using F = Primal<W>;
  using State = QuantileState<F>;
  const auto step = [](const auto& state, const auto& target, const auto& shape) {
    const auto points = each_element(
        [](const auto& s, const State& now) { return Family::template point<W>(s, now.u); }, shape,
        state);
    const auto miss = [](const auto& goal, const auto& s, const auto& point, const Tail<W>& tail) {
      return quantile_miss(goal, tail, Family::bend(s, point), Family::stiffness(s, point));
    };
    return each_element(
        [](const auto&... args) { return quantile_step<W>(args...); }, state,
        each_element(miss, target, shape, points, Family::template tail<W>(shape, points)));
  };
  for (int k = 0; k < most_steps; ++k) {
    const auto open = each_element([=](const State& now) { return now.error > tolerance; }, states);
    if (!any(open)) break;
    update_where(open, states, step, states, targets, shapes);
  }
}

// u for each target, from guesses. For a `single` result the short form is enough, where L is
// steep.
template <class Family, class F, class Guesses, class Targets, class Shapes>
LASTBIT_FN auto solve_quantiles(const Guesses& guesses, const Targets& targets,
                                const Shapes& shapes, bool single) {
  using State = QuantileState<F>;
  const auto start = [single](const QuantileGuess<F>& given) {
    const Wide<F>& guess = given.u;
    const Wide<F> end(copysign(kQuantileReach, guess.hi));
    const Wide<F> u = select(abs(guess.hi) < kQuantileReach, renormalised(guess), end);
    return State{u, -kQuantileReach, kQuantileReach, single ? F(1) : 1 - given.is_close, 0};
  };
  auto states = each_element(start, guesses);
  refine_quantiles<F, Family>(states, targets, shapes, single ? 0x1p-28 : 0x1p-14, 24);
  const auto reopen = [flat = single ? kShortFlatness : -1](State state) {
    state.error = one_if<F>(!(state.flatness <= flat));
    return state;
  };
  states = each_element(reopen, states);
  refine_quantiles<Wide<F>, Family>(states, targets, shapes, 0x1p-53, 8);
  return each_element([](const QuantileState<F>& state) { return state.u; }, states);
}

}  // namespace lastbit::math
