// The regularised incomplete beta function, its inverses and derivatives, and Student's, Fisher's
// and the binomial distributions. float32 computes in float64.
#pragma once

#include "lastbit/math/beta_slopes.h"

namespace lastbit::math {

template <class X>
LASTBIT_FN auto beta_shapes_of(int family, const X& firsts, const X& seconds) {
  using F = Lanes<X>;
  return each_element([family](F a, F b) { return beta_shapes(F(family), a, b); }, firsts, seconds);
}

// finish(tails, edges), of a family's arguments.
template <class W, class X, class Finish>
LASTBIT_FN X with_beta_tails(int family, const X& firsts, const X& seconds, const X& xs,
                             Finish finish) {
  using F = Lanes<X>;
  const auto shapes = beta_shapes_of(family, firsts, seconds);
  const auto usable = usable_beta_shapes<F>(shapes, Format<F>::kMax);
  return finish(beta_tail<W>(usable, beta_points<W>(family, usable, xs), {}),
                beta_edges(family, shapes, xs));
}

template <TailForm kForm, class X>
LASTBIT_FN X beta_distribution(int family, const X& first, const X& second, const X& x) {
  const auto finish = [](const auto& tails, const auto& edges) {
    return tail_results<kForm>(tails, edges);
  };
  return converted<Element<X>>(with_beta_tails<WorkingType<X>>(
      family, converted<double>(first), converted<double>(second), converted<double>(x), finish));
}

// I(a, b, x), the integral of t^(a - 1) (1 - t)^(b - 1) / B(a, b) from 0 to x.
// Worst error: float32 0.501 ULP at 0x1.1c8a3cp+3, 0x1.6d95dp-3, 0x1.f5720ep-1 (sampled);
// float64 4.103 ULP at 0x1.cd8b3ad7fb54p+16, 0x1.7p+4, 0x1.ffe6a597edc8dp-1 (sampled).
template <class X>
LASTBIT_FN X betainc(const X& a, const X& b, const X& x) {
  return beta_distribution<TailForm::lower>(kPlainBeta, a, b, x);
}

// 1 - I(a, b, x).
// Worst error: float32 0.501 ULP at 0x1.4e77c6p-3, 0x1.f9eccep+0, 0x1.198338p-4 (sampled);
// float64 4.145 ULP at 0x1.1ced0f6c4c252p-1, 0x1.48p+4, 0x1.79cfe2e671a5bp-5 (sampled).
template <class X>
LASTBIT_FN X betaincc(const X& a, const X& b, const X& x) {
  return beta_distribution<TailForm::upper>(kPlainBeta, a, b, x);
}

// Worst error: float32 0.501 ULP at 0x1.b07cc6p+3, 0x1.8b5a04p-2, 0x1.dc104ap-1 (sampled);
// float64 4.525 ULP at 0x1.254b4c892221ap-1, 0x1.80157ccd1c7a2p+3, 0x1.396d4074f8e3fp-4 (sampled).
template <class X>
LASTBIT_FN X log_betainc(const X& a, const X& b, const X& x) {
  return beta_distribution<TailForm::log_lower>(kPlainBeta, a, b, x);
}

// Worst error: float32 0.501 ULP at 0x1.7fbe24p+4, 0x1.a36c5ap+0, 0x1.d9a06cp-1 (sampled);
// float64 3.729 ULP at 0x1.58p+4, 0x1.b119ea0df5b6p+48, 0x1.90ab563e77847p-45 (sampled).
template <class X>
LASTBIT_FN X log_betaincc(const X& a, const X& b, const X& x) {
  return beta_distribution<TailForm::log_upper>(kPlainBeta, a, b, x);
}

// Worst error: float32 0.501 ULP at 0x1.7510fep+3, 0x1.c09fap+5, 0x1.9f0b08p-1 (sampled);
// float64 3.655 ULP at 0x1.1abdbe978e7d1p+3, 0x1.b5b9fa73a86cap+4, 0x1.44c5475805c4ep-2 (sampled).
template <class X>
LASTBIT_FN X bdtr(const X& k, const X& n, const X& p) {
  return beta_distribution<TailForm::upper>(kBinomial, k, n, p);
}

// As in SciPy, a negative k is inside its domain.
// Worst error: float32 0.501 ULP at 0x1.34e5eap-3, 0x1.b0e328p+2, 0x1.23b6bep-41 (sampled);
// float64 3.664 ULP at 0x1.1p+4, 0x1.d2p+7, 0x1.30327560d330bp-4 (sampled).
template <class X>
LASTBIT_FN X bdtrc(const X& k, const X& n, const X& p) {
  using F = Lanes<X>;
  const auto below_zero = [](F count, F trials, F chance, F y) {
    return select((count < 0) & (trunc(trials) >= floor(count)) & (abs(trials) < infinity<F>()) &
                      (chance >= 0) & (chance <= 1),
                  F(1), y);
  };
  return each_element(below_zero, k, n, p, beta_distribution<TailForm::lower>(kBinomial, k, n, p));
}

// Worst error: float32 0.501 ULP at 0x1p+3, 0x1p+0, 0x1.737d48p-45 (sampled);
// float64 3.664 ULP at 0x1.aep+7, 0x1.2p+4, 0x1.30327560d330bp-4 (sampled).
template <class X>
LASTBIT_FN X nbdtr(const X& k, const X& n, const X& p) {
  return beta_distribution<TailForm::lower>(kNegativeBinomial, k, n, p);
}

// Worst error: float32 0.501 ULP at 0x1p+0, 0x1.2p+3, 0x1.fffffcp-1 (sampled);
// float64 3.475 ULP at 0x1.78p+5, 0x1.9p+4, 0x1.62a8e3b8a6697p-2 (sampled).
template <class X>
LASTBIT_FN X nbdtrc(const X& k, const X& n, const X& p) {
  return beta_distribution<TailForm::upper>(kNegativeBinomial, k, n, p);
}

// Worst error: float32 0.501 ULP at 0x1.4be8a4p+39, 0x1.1e14cep+1, 0x1.b08744p-1 (sampled);
// float64 3.848 ULP at 0x1.2p+5, 0x1.040348463115cp+0, 0x1.2d3d174e6673fp-1 (sampled).
template <class X>
LASTBIT_FN X fdtr(const X& dfn, const X& dfd, const X& x) {
  return beta_distribution<TailForm::lower>(kFisher, dfn, dfd, x);
}

// Worst error: float32 0.501 ULP at 0x1.354ec4p-1, 0x1.b4e98ap+10, 0x1.78c8eap+1 (sampled);
// float64 6.348 ULP at 0x1.192c22be8f328p+0, 0x1.9c3a9438429ap+6, 0x1.be6e22e807e9ap+0 (sampled).
template <class X>
LASTBIT_FN X fdtrc(const X& dfn, const X& dfd, const X& x) {
  return beta_distribution<TailForm::upper>(kFisher, dfn, dfd, x);
}

// Half the upper tail of F = t^2 with 1 and df degrees of freedom, or 1 less that.
// Worst error: float32 0.501 ULP at 0x1.1a6a32p-3, 0x1.e8d042p-2 (sampled);
// float64 6.844 ULP at 0x1.c92f26f951203p+4, -0x1.603b7cc56caf8p+0 (sampled).
template <class X>
LASTBIT_FN X stdtr(const X& df, const X& t) {
  using F = Primal<WorkingType<X>>;
  const auto degrees = converted<double>(df);
  const auto ts = converted<double>(t);
  const auto finish = [&](const auto& tails, const auto& edges) {
    return each_element([](F both, F x) { return select(x < 0, both * 0.5, fnma(both, 0.5, 1)); },
                        tail_probabilities(tails, edges, true), ts);
  };
  return converted<Element<X>>(
      with_beta_tails<WorkingType<X>>(kStudent, ones_like(degrees), degrees, ts, finish));
}

// finish(shapes, p, u), where u is the logit of the quantile for the shapes held to
// kBetaShapeSettles. The lower tail is p, or with `upper` 1 - p.
template <class X, class Finish>
LASTBIT_FN X with_beta_logits(int family, bool upper, bool single, const X& firsts,
                              const X& seconds, const X& ps, Finish finish) {
  using F = Lanes<X>;
  const auto shapes = beta_shapes_of(family, firsts, seconds);
  const auto logits = beta_logits<F>(usable_beta_shapes<F>(shapes, kBetaShapeSettles),
                                     quantile_targets(ps, upper, single), single);
  return each_element(finish, shapes, ps, logits);
}

template <class X>
LASTBIT_FN X beta_quantile_in_double(bool upper, bool single, const X& a, const X& b, const X& ps) {
  using F = Lanes<X>;
  const auto finish = [side = upper ? 1.0 : 0.0, single](const BetaShapes<F>& shapes, F p,
                                                         Wide<F> u) {
    const Mask<F> unsettled = max(shapes.a, shapes.b) > kBetaShapeSettles;
    if (any(unsettled)) {  // the odds are in proportion to a / b there
      const auto log_excess = [](F v) {
        return wide_log(Wide<F>(max(v * (1 / kBetaShapeSettles), 1)));
      };
      u = select(unsettled, renormalised(u + log_excess(shapes.a) - log_excess(shapes.b)), u);
    }
    const Mask<F> is_inverse = u.hi > 0;
    const Wide<F> falling = select(is_inverse, -u, u);
    F x;
    if (single) {
      const F odds = times_exp(F(1), falling.hi);
      x = select(is_inverse, F(1), odds) / (odds + 1);
    } else {
      const Wide<F> larger = Wide<F>(1) / renormalised(lifted_exp(falling).fraction + 1);
      x = select(is_inverse, narrow(larger), times_exp(larger, falling));
    }
    const Mask<F> finite = is_positive_finite(shapes.a) & is_positive_finite(shapes.b);
    return select((shapes.a > 0) & (shapes.b > 0), with_quantile_ends(x, finite, p, side, F(1)),
                  not_a_number<F>());
  };
  return with_beta_logits(kPlainBeta, upper, single, a, b, ps, finish);
}

// The x with I(a, b, x) = p.
// Worst error: float32 0.500 ULP at 0x1.08p+4, 0x1.80103ap+3, 0x1.a8365cp-1 (sampled);
// float64 1.098 ULP at 0x1.f3574a00b9e9fp+3, 0x1.3e9852a57d401p+4, 0x1.ca0142f0a8052p-2 (sampled).
template <class X>
LASTBIT_FN X betaincinv(const X& a, const X& b, const X& p) {
  return converted<Element<X>>(beta_quantile_in_double(false, kSingle<X>, converted<double>(a),
                                                       converted<double>(b), converted<double>(p)));
}

// The x with 1 - I(a, b, x) = p.
// Worst error: float32 0.502 ULP at 0x1.71588cp-7, 0x1.5aa112p+0, 0x1.ed1bf8p-2 (sampled);
// float64 3.050 ULP at 0x1.0c9c68b238506p-1, 0x1.b55cd5170a16bp+2, 0x1.98ec845d9a82dp-3 (sampled).
template <class X>
LASTBIT_FN X betainccinv(const X& a, const X& b, const X& p) {
  return converted<Element<X>>(beta_quantile_in_double(true, kSingle<X>, converted<double>(a),
                                                       converted<double>(b), converted<double>(p)));
}

template <class X>
LASTBIT_FN X fisher_quantile_in_double(bool single, const X& dfn, const X& dfd, const X& ps) {
  using F = Lanes<X>;
  const auto finish = [single](const BetaShapes<F>& shapes, F p, const Wide<F>& u) {
    const F x = variance_ratio(shapes, u, 1, single);
    const Mask<F> finite = shapes.a + shapes.b < infinity<F>();
    return select(finite, with_quantile_ends(x, finite, p, 0, infinity<F>()), not_a_number<F>());
  };
  return with_beta_logits(kFisher, false, single, dfn, dfd, ps, finish);
}

// The x with fdtr(dfn, dfd, x) = p.
// Worst error: float32 0.501 ULP at 0x1.af6cd2p+0, 0x1.c616p+0, 0x1.021deap-1 (sampled);
// float64 2.651 ULP at 0x1.cp+4, 0x1.55555554ddc4dp+0, 0x1.f3924b2f48854p-3 (sampled).
template <class X>
LASTBIT_FN X fdtri(const X& dfn, const X& dfd, const X& p) {
  return converted<Element<X>>(fisher_quantile_in_double(
      kSingle<X>, converted<double>(dfn), converted<double>(dfd), converted<double>(p)));
}

template <class X>
LASTBIT_FN X student_quantile_in_double(bool single, const X& df, const X& ps) {
  using F = Lanes<X>;
  const auto finish = [single](const BetaShapes<F>& shapes, F both, const Wide<F>& u) {
    const F t = variance_ratio(shapes, u, 0.5, single);
    return select(shapes.a > 0, with_quantile_ends(t, shapes.a > 0, both, 1, infinity<F>()),
                  shapes.a);
  };
  const X both_tails = each_element([](F p) { return min(p, 1 - p) * 2; }, ps);
  return each_element(
      [](F size, F p) { return copysign(size, p - 0.5); },
      with_beta_logits(kStudent, true, single, ones_like(df), df, both_tails, finish), ps);
}

// The t with stdtr(df, t) = p.
// Worst error: float32 0.501 ULP at 0x1.a406fap-2, 0x1.a6540ep-3 (sampled);
// float64 2.203 ULP at 0x1.ce86ff0112dd5p+3, 0x1.73c92417cf848p-4 (sampled).
template <class X>
LASTBIT_FN X stdtrit(const X& df, const X& p) {
  return converted<Element<X>>(
      student_quantile_in_double(kSingle<X>, converted<double>(df), converted<double>(p)));
}

template <class X>
LASTBIT_FN X beta_tail_slope(const X& a, const X& b, const X& x, const X& code) {
  return coded_slopes<1, BetaSlopes>(kNoDirection, code, a, b, x);
}

template <class X>
LASTBIT_FN X beta_tail_slope_by_a(const X& a, const X& b, const X& x, const X& code) {
  return coded_slopes<2, BetaSlopes>(0, code, a, b, x);
}

template <class X>
LASTBIT_FN X beta_tail_slope_by_b(const X& a, const X& b, const X& x, const X& code) {
  return coded_slopes<2, BetaSlopes>(1, code, a, b, x);
}

template <class X>
LASTBIT_FN X beta_tail_slope_by_x(const X& a, const X& b, const X& x, const X& code) {
  return coded_slopes<2, BetaSlopes>(kByVariable, code, a, b, x);
}

template <class X>
LASTBIT_FN X beta_quantile_slope(const X& a, const X& b, const X& p, const X& code) {
  return coded_slopes<1, BetaQuantileSlopes>(kNoDirection, code, a, b, p);
}

template <class X>
LASTBIT_FN X beta_quantile_slope_by_a(const X& a, const X& b, const X& p, const X& code) {
  return coded_slopes<2, BetaQuantileSlopes>(0, code, a, b, p);
}

template <class X>
LASTBIT_FN X beta_quantile_slope_by_b(const X& a, const X& b, const X& p, const X& code) {
  return coded_slopes<2, BetaQuantileSlopes>(1, code, a, b, p);
}

template <class X>
LASTBIT_FN X beta_quantile_slope_by_p(const X& a, const X& b, const X& p, const X& code) {
  return coded_slopes<2, BetaQuantileSlopes>(kByVariable, code, a, b, p);
}

}  // namespace lastbit::math
