// The regularised incomplete gamma functions, their inverses and derivatives, and the chi-squared
// and Poisson distributions. float32 computes in float64.
#pragma once

#include "lastbit/math/gamma_tail.h"
#include "lastbit/math/quantile_slopes.h"

namespace lastbit::math {

// The families of a derivative's code.
inline constexpr int kPlainGamma = 0;
inline constexpr int kChiSquared = 1;  // of v / 2 and x / 2
inline constexpr int kPoisson = 2;     // of floor(k) + 1

// NaN outside the domain.
template <class F>
LASTBIT_FN F gamma_shape(F family, F given) {
  const F a = select((family == kChiSquared) & (given > 0x1p-1074), given * 0.5, given);
  return select(given >= 0, select(family == kPoisson, floor(given) + 1, a), not_a_number<F>());
}

// The ends of the support are moved just inside it.
template <class F>
LASTBIT_FN GammaPoint<F> gamma_point(F family, F given) {
  const F x = select(given > 0, min(given, Format<F>::kMax), F(0x1p-1000));
  const Mask<F> halved = family == kChiSquared;
  const Mask<F> tiny = x < 0x1p-800;
  return {select(halved & !tiny, x * 0.5, x), select(halved & tiny, F(-1), F(0))};
}

template <class F>
LASTBIT_FN F gamma_edge(F a, F x) {
  const Mask<F> none = (x == 0) | (a == infinity<F>());
  const Mask<F> all = (a == 0) | (x == infinity<F>());
  return select((a >= 0) & (x >= 0) & !(none & all),
                select(none, F(0), select(all, F(1), F(kNoEdge))), not_a_number<F>());
}

template <TailForm kForm, class W, class X>
LASTBIT_FN auto gamma_distribution_in(int family, const X& given, const X& xs) {
  using F = Lanes<X>;
  // Ordinary arguments need no selections.
  const auto is_inside = [](F v) { return !any(outside_range(v, F(0x1p-800), infinity<F>())); };
  const double unit = family == kChiSquared ? 0.5 : 1;
  const auto shape = [=](F a) {
    return family != kPoisson && is_inside(a) ? a * unit : gamma_shape(F(family), a);
  };
  const auto point = [=](F x) {
    return is_inside(x) ? GammaPoint<F>{x * unit, 0} : gamma_point(F(family), x);
  };
  const auto edge = [=](F a, F x) {
    return is_inside(a) && is_inside(x) ? F(kNoEdge) : gamma_edge(a, x);
  };
  const auto shapes = each_element(shape, given);
  const auto points = each_element(point, xs);
  const auto usable = each_element([](F a) { return usable_shape(a); }, shapes);
  const auto edges = each_element(edge, shapes, xs);
  return tail_results<kForm>(gamma_tail<W>(usable, points, {}), edges);
}

template <TailForm kForm, class X>
LASTBIT_FN X gamma_distribution(int family, const X& a, const X& x) {
  return converted<Element<X>>(gamma_distribution_in<kForm, WorkingType<X>>(
      family, converted<double>(a), converted<double>(x)));
}

// P(a, x), the integral of t^(a - 1) e^-t / gamma(a) from 0 to x.
// Worst error: float32 0.501 ULP at 0x1.1cc9a8p+4, 0x1.bbbd1ep+2 (sampled);
// float64 1.939 ULP at 0x1.5a6da8adc12bcp+3, 0x1.4cb91bcad0253p+3 (sampled).
template <class X>
LASTBIT_FN X gammainc(const X& a, const X& x) {
  return gamma_distribution<TailForm::lower>(kPlainGamma, a, x);
}

// Q(a, x) = 1 - P(a, x).
// Worst error: float32 0.507 ULP at 0x1.914436p-3, 0x1.f6337cp+0 (sampled);
// float64 2.767 ULP at 0x1.800000002b275p+3, 0x1.8f5d91ef254d9p+4 (sampled).
template <class X>
LASTBIT_FN X gammaincc(const X& a, const X& x) {
  return gamma_distribution<TailForm::upper>(kPlainGamma, a, x);
}

// Worst error: float32 0.519 ULP at 0x1.09699p-2, 0x1.13f436p+1 (sampled);
// float64 3.043 ULP at 0x1p+0, 0x1.e5fbe29c9ea42p-1 (sampled).
template <class X>
LASTBIT_FN X log_gammainc(const X& a, const X& x) {
  return gamma_distribution<TailForm::log_lower>(kPlainGamma, a, x);
}

// Worst error: float32 0.501 ULP at 0x1.fcd256p-3, 0x1.23546ap+1 (sampled);
// float64 3.000 ULP at 0x1p+0, 0x1.f78f832dcb9a4p-1 (sampled).
template <class X>
LASTBIT_FN X log_gammaincc(const X& a, const X& x) {
  return gamma_distribution<TailForm::log_upper>(kPlainGamma, a, x);
}

// Worst error: float32 0.500 ULP at 0x1p+1, 0x1p-149 (sampled);
// float64 1.939 ULP at 0x1.5a6da8adc12bcp+4, 0x1.4cb91bcad0253p+4 (sampled).
template <class X>
LASTBIT_FN X chdtr(const X& v, const X& x) {
  return gamma_distribution<TailForm::lower>(kChiSquared, v, x);
}

// Worst error: float32 0.507 ULP at 0x1.914436p-2, 0x1.f6337cp+1 (sampled);
// float64 2.489 ULP at 0x1.fp+4, 0x1.d85a4ffb1064dp+5 (sampled).
template <class X>
LASTBIT_FN X chdtrc(const X& v, const X& x) {
  return gamma_distribution<TailForm::upper>(kChiSquared, v, x);
}

// Worst error: float32 0.501 ULP at 0x1.9a84bcp-1, 0x1.bf1e2p+0 (sampled);
// float64 3.161 ULP at 0x1.95fc51e41d68p+3, 0x1.a0a78fdde87f4p+4 (sampled).
template <class X>
LASTBIT_FN X pdtr(const X& k, const X& m) {
  return gamma_distribution<TailForm::upper>(kPoisson, k, m);
}

// Worst error: float32 0.501 ULP at 0x1.8eafd6p+3, 0x1.bfdfd2p+2 (sampled);
// float64 1.758 ULP at 0x1.d77dcaf652724p+2, 0x1.e0873915ad8a5p+2 (sampled).
template <class X>
LASTBIT_FN X pdtrc(const X& k, const X& m) {
  return gamma_distribution<TailForm::lower>(kPoisson, k, m);
}

// For quantile.h.
struct GammaQuantiles {
  template <class W, class F>
  LASTBIT_FN static GammaPoint<F> point(F /*a*/, const Wide<F>& u) {
    const auto [fraction, octaves] = lifted_exp(select(u.hi < 709, u, Wide<F>(709)));
    return {fraction.hi, octaves};
  }

  template <class W, class Shapes, class Points>
  LASTBIT_FN static auto tail(const Shapes& shapes, const Points& points) {
    return gamma_tail<W>(shapes, points, {.with_density = true});
  }

  template <class F>
  LASTBIT_FN static F bend(F a, const GammaPoint<F>& point) {
    return a - point.x;
  }

  template <class F>
  LASTBIT_FN static F stiffness(F /*a*/, const GammaPoint<F>& point) {
    return point.x;
  }
};

// From here on, every quantile rounds to the shape.
inline constexpr double kGammaQuantileIsShape = 0x1p120;

template <class F>
LASTBIT_FN F gamma_quantile_shape(F family, F given) {
  return min(usable_shape(gamma_shape(family, given)), kGammaQuantileIsShape);
}

// A batch of u.
template <class X, class Targets>
LASTBIT_FN auto gamma_log_quantiles(const X& given, const Targets& goals, bool is_single) {
  using F = Lanes<X>;
  using Shape = GammaGuessShape<F>;
  const auto solve = [](const X& shapes, const Targets& targets, bool single) {
    const auto parts = each_element([](F a) { return Shape(a); }, shapes);
    const auto guess = [](F a, const Shape& shape, const QuantileTarget<F>& target) {
      return QuantileGuess<F>{
          shape.log +
              max(gamma_quantile_guess(a, shape, target, rough_normal_quantile(target)), -1e4),
          0};
    };
    return solve_quantiles<GammaQuantiles, F>(each_element(guess, shapes, parts, targets), targets,
                                              shapes, single);
  };
  return out_of_line(solve, given, goals, is_single);
}

template <class X>
LASTBIT_FN X gamma_quantile_in_double(int family, bool upper, bool single, const X& given,
                                      const X& ps) {
  using F = Lanes<X>;
  const X shapes =
      each_element([family](F a) { return gamma_quantile_shape(F(family), a); }, given);
  const auto finish = [family, side = upper ? 1.0 : 0.0, single](F v, F p, const Wide<F>& u) {
    const F a = gamma_shape(F(family), v);
    const F unit = family == kChiSquared ? 2 : 1;
    const F x = select(a < kGammaQuantileIsShape, quantile_exp(unit, u, single), a * unit);
    return select(a >= 0, with_quantile_ends(x, is_positive_finite(a), p, side, infinity<F>()), a);
  };
  return each_element(finish, given, ps,
                      gamma_log_quantiles(shapes, quantile_targets(ps, upper, single), single));
}

template <class X>
LASTBIT_FN X gamma_quantile(int family, bool upper, const X& a, const X& p) {
  const auto shared = [](const auto&... args) { return gamma_quantile_in_double(args...); };
  return converted<Element<X>>(
      out_of_line(shared, family, upper, kSingle<X>, converted<double>(a), converted<double>(p)));
}

// The x with P(a, x) = p.
// Worst error: float32 0.502 ULP at 0x1p+0, 0x1.9b324ep-1 (sampled);
// float64 0.993 ULP at 0x1.c6bf52634p+49, 0x1.15dda76729a2ap-2 (sampled).
template <class X>
LASTBIT_FN X gammaincinv(const X& a, const X& p) {
  return gamma_quantile(kPlainGamma, false, a, p);
}

// The x with Q(a, x) = p.
// Worst error: float32 0.503 ULP at 0x1.fefd9ep-8, 0x1.d1413ap-2 (sampled);
// float64 2.803 ULP at 0x1p+0, 0x1.798c036044eep-2 (sampled).
template <class X>
LASTBIT_FN X gammainccinv(const X& a, const X& p) {
  return gamma_quantile(kPlainGamma, true, a, p);
}

// The x with chdtrc(v, x) = p.
// Worst error: float32 0.504 ULP at 0x1.1826eep-6, 0x1.ea59c4p-2 (sampled);
// float64 1.056 ULP at 0x1.4ae6d5408a0d6p+0, 0x1.f840eb80abp-554 (sampled).
template <class X>
LASTBIT_FN X chdtri(const X& v, const X& p) {
  return gamma_quantile(kChiSquared, true, v, p);
}

template <class F>
LASTBIT_FN F gamma_shape_rate(F family) {
  return select(family == kChiSquared, F(0.5), F(1));
}

template <class R, class Requests, class X>
LASTBIT_FN auto seeded_gamma_shapes(const Requests& requests, const X& shapes) {
  using F = Lanes<X>;
  const auto seed = [](const SlopeRequest<F>& request, F a) {
    return seeded<R>(a, request, 0, gamma_shape_rate(request.family));
  };
  return each_element(seed, requests, shapes);
}

// For tail_slopes.h.
struct GammaSlopes {
  template <int kOrder, class Requests, class X>
  LASTBIT_FN static X slopes(const Requests& requests, bool single, const X& given, const X& xs) {
    const auto direct = [single](const Requests& request, const X& a, const X& /*b*/, const X& x) {
      return requested_slopes<kOrder, GammaSlopes, Lanes<X>>(
          request, single, each_element(GammaSlopes(), request, a, x), a, x);
    };
    return across_tiny_shapes<kOrder>(direct, requests, given, ones_like(given), xs);
  }

  template <class W, class Requests, class X>
  LASTBIT_FN static auto tail(const Requests& requests, bool single, const X& given, const X& xs) {
    using F = Primal<W>;
    using Request = SlopeRequest<F>;
    const auto shape = [](const Request& request, F a) {
      return usable_shape(gamma_shape(request.family, a));
    };
    const auto point = [](const Request& request, F given_x) {
      const GammaPoint<F> own = gamma_point(request.family, given_x);
      return GammaPoint<Narrow<W>>{own.x, own.octaves};
    };
    return gamma_tail<W>(
        seeded_gamma_shapes<Narrow<W>>(requests, each_element(shape, requests, given)),
        each_element(point, requests, xs), slope_options<W>(requests, single));
  }

  template <class F>
  LASTBIT_FN TailVariable<F> operator()(const SlopeRequest<F>& request, F given, F x) const {
    const F a = gamma_shape(request.family, given);
    const F half = gamma_point(request.family, x).x;
    return {-wide_log(Wide<F>(gamma_point(F(kPlainGamma), x).x)),
            1,
            Wide<F>(a) - 1 - half,
            select(x == 0, a, not_a_number<F>()),
            0,
            select(is_positive_finite(a) & (x >= 0), F(kNoEdge), gamma_edge(a, x)),
            0};
  }
};

template <class X>
LASTBIT_FN X gamma_tail_slope(const X& a, const X& x, const X& code) {
  return coded_slopes<1, GammaSlopes>(kNoDirection, code, a, x);
}

template <class X>
LASTBIT_FN X gamma_tail_slope_by_a(const X& a, const X& x, const X& code) {
  return coded_slopes<2, GammaSlopes>(0, code, a, x);
}

template <class X>
LASTBIT_FN X gamma_tail_slope_by_x(const X& a, const X& x, const X& code) {
  return coded_slopes<2, GammaSlopes>(kByVariable, code, a, x);
}

// For quantile_slopes.h.
struct GammaQuantileSlopes {
  template <int kOrder, class Requests, class X>
  LASTBIT_FN static X slopes(const Requests& requests, bool single, const X& given, const X& ps,
                             const X& xs) {
    using F = Lanes<X>;
    using Request = SlopeRequest<F>;
    const X shapes = each_element(
        [](const Request& r, F a) { return gamma_quantile_shape(r.family, a); }, requests, given);
    const auto targets = slope_targets(requests, ps);
    const auto known = [](const Request& r, F a, F x) {
      const Wide<F> u = log_quotient(x, select(r.family == kChiSquared, F(2), F(1)));
      return select(is_usable_quantile<kOrder>(x) & (a < 0x1p14), renormalised(u),
                    Wide<F>(not_a_number<F>()));
    };
    const auto logs = known_or_solved(
        each_element(known, requests, shapes, xs),
        [single](const auto&... args) { return gamma_log_quantiles(args..., single); }, shapes,
        targets);
    const auto points =
        each_element([](const Wide<F>& u) { return GammaQuantiles::point<F>(F(1), u); }, logs);
    const auto variable = [](const Request& request, F v, F p, const QuantileTarget<F>& target,
                             const Wide<F>& u, const GammaPoint<F>& point) {
      const F a = gamma_shape(request.family, v);
      const F x = select(point.octaves == 0, point.x, slope_times_exp(F(1), u));
      const F drift = select(a < kFollowsFrom, F(0), gamma_shape_rate(request.family) / a);
      const Mask<F> valid = (a > 0) & (a <= kGammaQuantileIsShape) & (p >= 0) & (p <= 1);
      return QuantileVariable<F>{
          target,
          u + wide_log_two<Wide<F>>() * one_if<F>(request.family == kChiSquared),
          a - x,
          a - 1 - x,
          x,
          power_at_end(request, p, a, infinity<F>()),
          select(valid, F(0), not_a_number<F>()),
          {drift, drift, 1, 0}};
    };
    return requested_slopes<kOrder, GammaQuantileSlopes, F>(
        requests, single, each_element(variable, requests, given, ps, targets, logs, points),
        shapes, points);
  }

  template <class W, class Requests, class X, class Points>
  LASTBIT_FN static auto tail(const Requests& requests, bool single, const X& shapes,
                              const Points& points) {
    using F = Primal<W>;
    const auto point = [](F a, const GammaPoint<F>& x) {
      GammaPoint<Narrow<W>> own{x.x, x.octaves};
      if constexpr (kDualOrder<W> > 0) own.follows = one_if<F>(a >= kFollowsFrom);
      return own;
    };
    return gamma_tail<W>(seeded_gamma_shapes<Narrow<W>>(requests, shapes),
                         each_element(point, shapes, points), quantile_slope_options(single));
  }
};

template <class X>
LASTBIT_FN X gamma_quantile_slope(const X& a, const X& p, const X& quantile, const X& code) {
  return coded_slopes<1, GammaQuantileSlopes>(kNoDirection, code, a, p, quantile);
}

// Second derivatives ignore the quantile, for which p stands in.
template <class X>
LASTBIT_FN X gamma_quantile_slope_by_a(const X& a, const X& p, const X& code) {
  return coded_slopes<2, GammaQuantileSlopes>(0, code, a, p, p);
}

template <class X>
LASTBIT_FN X gamma_quantile_slope_by_p(const X& a, const X& p, const X& code) {
  return coded_slopes<2, GammaQuantileSlopes>(kByVariable, code, a, p, p);
}

}  // namespace lastbit::math
