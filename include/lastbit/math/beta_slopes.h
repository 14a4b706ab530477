// What tail_slopes.h and quantile_slopes.h need of the beta families. u is logit x, or up to a
// constant log F or 2 log |t|. Student's tails are those of t^2, and its variable is t.
#pragma once

#include "lastbit/math/beta_quantile.h"
#include "lastbit/math/quantile_slopes.h"

namespace lastbit::math {

template <class Requests, class X>
LASTBIT_FN auto requested_beta_shapes(const Requests& requests, const X& firsts, const X& seconds) {
  using F = Lanes<X>;
  return each_element(
      [](const SlopeRequest<F>& r, F a, F b) { return beta_shapes(r.family, a, b); }, requests,
      firsts, seconds);
}

// F and t have terms in 1 / shape^2, which may overflow where their sum does not. So the slope that
// a tiny shape is given is 2^k, with this k.
template <class F>
LASTBIT_FN F seed_octaves(const SlopeRequest<F>& request, F shape) {
  const Mask<F> is_tiny = (request.family >= kFisher) & (shape < 0x1p-200);
  return select(is_tiny, floor(binary_exponent(shape) * 0.5), F(0));
}

template <class R, class Requests, class Shapes>
LASTBIT_FN auto seeded_beta_shapes(const Requests& requests, const Shapes& shapes, bool is_scaled) {
  using F = Primal<R>;
  const auto seed = [is_scaled](const SlopeRequest<F>& request, const BetaShapes<F>& given) {
    const auto [a, b] = usable_shapes(given);
    const F rate =
        select(request.family >= kFisher, F(0.5), select(a == given.a, F(1), a / given.a));
    const auto own = [&](F shape, int index) {
      const F unit = is_scaled ? exp_power(seed_octaves(request, shape) + kExpShift<F>) : F(1);
      return seeded<R>(shape, request, index, rate * unit);
    };
    return BetaShapes<R>{own(a, 0), own(b, 1)};
  };
  return each_element(seed, requests, shapes);
}

// v 2^octaves.
template <class F>
LASTBIT_FN Wide<F> lowered(const Wide<F>& v, F octaves) {
  return scaled(v, exp_power(max(octaves, -1000) + kExpShift<F>));
}

// The derivative by u of the logarithm of the variable's density.
template <class F>
LASTBIT_FN Wide<F> beta_variable_bend(F family, const BetaShapes<F>& shapes, const Wide<F>& x,
                                      const Wide<F>& y) {
  const F less = select(family == kStudent, F(0.5), F(1));
  return y * (Wide<F>(shapes.a) - less) -
         x * (Wide<F>(shapes.b) + select(family >= kFisher, less, F(-1)));
}

struct BetaSlopes {
  template <int kOrder, class Requests, class X>
  LASTBIT_FN static X slopes(const Requests& requests, bool single, const X& firsts,
                             const X& seconds, const X& xs) {
    const auto direct = [single](const Requests& request, const X& a, const X& b, const X& x) {
      const auto shapes = requested_beta_shapes(request, a, b);
      return requested_slopes<kOrder, BetaSlopes, Lanes<X>>(
          request, single, each_element(BetaSlopes(), request, shapes, x), shapes, x);
    };
    return across_tiny_shapes<kOrder>(direct, requests, firsts, seconds, xs);
  }

  template <class W, class Requests, class Shapes, class X>
  LASTBIT_FN static auto tail(const Requests& requests, bool single, const Shapes& given,
                              const X& xs) {
    using F = Primal<W>;
    using R = Narrow<W>;
    const auto shapes = seeded_beta_shapes<R>(requests, given, true);
    const auto point = [](const SlopeRequest<F>& request, const BetaShapes<R>& s, F x) {
      const Mask<F> is_ratio = request.family >= kFisher;
      const BetaPoint<W> plain = beta_point_of_fraction<W>(s, x);
      if (!any(is_ratio)) return plain;
      const BetaPoint<W> other = beta_point_of_ratio<W>(s, x, request.family == kStudent);
      const BetaPoint<W> either{select(is_ratio, other.x, plain.x),
                                select(is_ratio, other.y, plain.y),
                                select(is_ratio, other.excess, plain.excess),
                                select(is_ratio, other.x_octaves, plain.x_octaves),
                                select(is_ratio, other.y_octaves, plain.y_octaves)};
      return following(either, s, is_ratio);
    };
    return beta_tail<W>(shapes, each_element(point, requests, shapes, xs),
                        slope_options<W>(requests, single));
  }

  template <class F>
  LASTBIT_FN TailVariable<F> operator()(const SlopeRequest<F>& request, const BetaShapes<F>& shapes,
                                        F given) const {
    using W = Wide<F>;
    const auto [a, b] = usable_shapes(shapes);
    const Mask<F> is_ratio = request.family >= kFisher;
    const Mask<F> is_student = request.family == kStudent;
    const F size = select(abs(given) > 0, min(abs(given), Format<F>::kMax),
                          select(is_ratio, F(0x1p-1074), F(0x1p-1000)));
    const BetaPoint<W> ratio = beta_point_of_ratio<W>(BetaShapes<F>{a, b}, given, is_student);
    const W x = select(is_ratio, lowered(ratio.x, ratio.x_octaves), W(size));
    const W y = select(is_ratio, lowered(ratio.y, ratio.y_octaves),
                       select(size < 1, W(1) - size, W(0x1p-1000)));
    const W log_rate = select(is_student, wide_log_two<W>(), W(0)) - shared_log(W(size)) -
                       select(is_ratio, W(0), shared_log(y));
    const W bend = beta_variable_bend(request.family, BetaShapes<F>{a, b}, x, y);
    const Mask<F> at_one = (given == 1) & !is_ratio;
    const F power = select(
        (given == 0) & !is_student, a,
        select(at_one, b, select(abs(given) == infinity<F>(), abs(given), not_a_number<F>())));
    const F edge = beta_edge(request.family, shapes, given);
    const Mask<F> is_regular =
        is_positive_finite(shapes.a) & is_positive_finite(shapes.b) & !is_nan(edge);
    const auto octaves = [&, a = a, b = b](F direction) {
      return select(direction < kByVariable, seed_octaves(request, select(direction == 0, a, b)),
                    F(0));
    };
    return {log_rate,
            select(is_student, copysign(1, given), F(1)),
            bend,
            power,
            one_if<F>(given != 0),
            select(is_regular, F(kNoEdge), edge),
            octaves(request.first) + octaves(request.second)};
  }
};

struct BetaQuantileSlopes {
  // Student's first shape is fixed, and its place holds the quantile t.
  template <int kOrder, class Requests, class X>
  LASTBIT_FN static X slopes(const Requests& requests, bool single, const X& firsts,
                             const X& seconds, const X& ps) {
    using F = Lanes<X>;
    using Request = SlopeRequest<F>;
    const auto first = [](const Request& r, F a) { return select(r.family == kStudent, F(1), a); };
    const auto shapes =
        requested_beta_shapes(requests, each_element(first, requests, firsts), seconds);
    const auto targets = slope_targets(requests, ps);
    const auto usable = usable_beta_shapes<F>(shapes, kBetaShapeSettles);
    const auto known = [](const Request& r, const BetaShapes<F>& s, F t) {
      const Wide<F> unknown(not_a_number<F>());
      const Mask<F> serves = (r.family == kStudent) & is_usable_quantile<kOrder>(abs(t));
      if (!any(serves)) return unknown;
      const Wide<F> u = scaled(log_quotient(abs(t), F(1)), F(2)) + log_quotient(s.a, s.b);
      return select(serves, renormalised(u), unknown);
    };
    const auto logits = known_or_solved(
        each_element(known, requests, usable, firsts),
        [single](const auto&... args) { return beta_logits<F>(args..., single); }, usable, targets);
    return requested_slopes<kOrder, BetaQuantileSlopes, F>(
        requests, single, each_element(BetaQuantileSlopes(), requests, shapes, ps, targets, logits),
        shapes, logits);
  }

  // F and t are held fixed, so that their odds go as a / b. So is a beta quantile's F, if both
  // shapes are large.
  template <class W, class Requests, class Shapes, class Logits>
  LASTBIT_FN static auto tail(const Requests& requests, bool single, const Shapes& given,
                              const Logits& logits) {
    using F = Primal<W>;
    using R = Narrow<W>;
    const auto shapes = seeded_beta_shapes<R>(requests, given, false);
    const auto point = [](const SlopeRequest<F>& request, const BetaShapes<R>& s,
                          const Wide<F>& u) {
      const Mask<F> is_inverse = u.hi > 0;
      const auto [odds, octaves] = lifted_exp(select(is_inverse, -u, u));
      const Mask<F> follows =
          (request.family >= kFisher) | (min(primal(s.a), primal(s.b)) >= kFollowsFrom);
      const R log_odds = (log_slopes(s.a) - log_slopes(s.b)) * select(is_inverse, F(-1), F(1));
      const R moving = select(follows, with_log_slopes(odds.hi, log_odds), R(odds.hi));
      return following(beta_point_of_odds<W>(s, W(moving, odds.lo), octaves, is_inverse), s,
                       follows);
    };
    return beta_tail<W>(shapes, each_element(point, requests, shapes, logits),
                        quantile_slope_options(single));
  }

  template <class F>
  LASTBIT_FN QuantileVariable<F> operator()(const SlopeRequest<F>& request,
                                            const BetaShapes<F>& given, F p,
                                            const QuantileTarget<F>& target,
                                            const Wide<F>& u) const {
    using W = Wide<F>;
    const BetaShapes<F> shapes = usable_shapes(given);
    const Mask<F> is_ratio = request.family >= kFisher;
    const Mask<F> is_student = request.family == kStudent;
    const BetaPoint<W> point = BetaQuantiles::point<W>(shapes, u);
    const W x = lowered(point.x, point.x_octaves);
    const W y = lowered(point.y, point.y_octaves);
    const W log_f = log_variance_ratio(shapes, u);
    const W log_xy = scaled(shared_log(select(u.hi > 0, x, y)), F(2)) + select(u.hi > 0, -u, u);
    const Mask<F> valid = (given.a > 0) & (given.b > 0) &
                          (max(given.a, given.b) <= kBetaShapeSettles) & (p >= 0) & (p <= 1);
    const Mask<F> drifts = (!is_ratio) & (min(shapes.a, shapes.b) >= kFollowsFrom);
    const auto drift = [&](F direction) {
      return select(drifts, select(direction == 0, 1 / shapes.a, -1 / shapes.b), F(0));
    };
    const F spread = select(is_student, F(0.5), select(is_ratio, F(1), narrow(y - x)));
    const F weight = select(request.first == request.second,
                            select(request.first == 0, x.hi * -2, y.hi * 2), spread);
    return {target,
            select(is_student, scaled(log_f, F(0.5)) - wide_log_two<W>(),
                   select(is_ratio, log_f, log_xy)),
            narrow(point.excess),
            narrow(beta_variable_bend(request.family, shapes, x, y)),
            BetaQuantiles::stiffness(shapes, point),
            power_at_end(request, p, select(is_student, F(1), given.a),
                         select(is_ratio, infinity<F>(), given.b)),
            select(valid, F(0), not_a_number<F>()),
            {drift(request.first), drift(request.second), spread, weight}};
  }
};

}  // namespace lastbit::math
