// The modified Bessel functions of real order: plain, scaled by e^-x or e^x, and as logarithms.
// bessel_debye.h, bessel_recurrence.h and bessel_cross.h have the methods. All compute in float64.
#pragma once

#include "lastbit/math/batches.h"
#include "lastbit/math/bessel_cross.h"
#include "lastbit/math/bessel_debye.h"
#include "lastbit/math/bessel_edges.h"
#include "lastbit/math/bessel_recurrence.h"

namespace lastbit::math {

// The derivative of order Task::kOrder, taken `times` by v and otherwise by x.
template <class Task, class F>
LASTBIT_FN F bessel_result(const BesselParts<F>& y, F x, F form, F times) {
  using T = typename Task::T;
  const Mask<F> is_log = form == kBesselLog;
  if constexpr (Task::kOrder == 0) {
    const F plain = exp_scaled<T>(y.exponent, y.factor);
    if (!any(is_log)) return plain;
    const F sum = rounded(y.exponent + exponent_log<T>(y.factor));
    return select(is_log, select(abs(y.exponent.hi) > Format<F>::kMax, y.exponent.hi, sum), plain);
  } else {
    F of_log;
    F rate;  // the derivative over the function, times x for each one by x
    if constexpr (Task::kOrder == 1) {
      of_log = select(times == 0, y.by_x / x, y.by_v);
      rate = select(times == 0, y.by_x, y.by_v);
    } else {
      of_log =
          select(times == 2, y.by_v_twice, select(times == 0, y.by_x_twice / x, y.by_both) / x);
      rate = select(times == 2, fma(y.by_v, y.by_v, y.by_v_twice),
                    select(times == 0, y.curvature, fma(y.by_x, y.by_v, y.by_both)));
    }
    const Pair<F> held = {exp_clamp(y.exponent.hi, Format<F>::kMax), y.exponent.lo};
    const Pair<F> exponent = held + exponent_log<T>(x) * (times - Task::kOrder);
    return select(is_log, of_log, exp_scaled<T>(exponent, y.factor * rate));
  }
}

// The steps on batches D of float64. Each is compiled once for I and K and all their forms.
template <class Task, class D>
struct BesselSteps {
  using F = Lanes<D>;
  using Parts = BesselParts<F>;
  using Start = BesselStart<F, Task::kOrder>;

  // How far above v the expansion starts.
  LASTBIT_FN static F rise(F v, F x) {
    return select(Task::is_small(v, x), ceil(Task::kLeast - v), F(0));
  }

  LASTBIT_FN static auto debye(double sign, const D& v, const D& x, const D& form) {
    const auto step = [sign](F n, F a, F f) {
      return bessel_debye<Task>(F(sign), two_sum(n, rise(n, a)), a, f == kBesselScaled);
    };
    return each_element(step, v, x, form);
  }

  template <class P>
  LASTBIT_FN static D result(const P& parts, const D& x, const D& form, const D& times) {
    const auto step = [](const Parts& y, F a, F f, F t) { return bessel_result<Task>(y, a, f, t); };
    return each_element(step, parts, x, form, times);
  }

  LASTBIT_FN static auto second_kind_small(const D& v, const D& x, const D& form) {
    const auto gamma = [](F n) { return temme_gamma<Task::kOrder>(n - round(n)); };
    const auto series = [](const TemmeGamma<F, Task::kOrder>& g, F n, F a) {
      return temme_series<Task>(g, n - round(n), a, round(n) > 0);
    };
    const auto recur = [](const Start& s, F n, F a) {
      return temme_recurrence<Task>(s, n - round(n), a);
    };
    const auto raise = [](const Start& s, F n, F a, F f) {
      return bessel_k_raised<Task>(s, n, a, f == kBesselScaled);
    };
    const auto start =
        each_element(recur, each_element(series, each_element(gamma, v), v, x), v, x);
    return each_element(raise, start, v, x, form);
  }

  LASTBIT_FN static auto is_small(const D& v, const D& x) {
    return each_element([](F n, F a) { return Task::is_small(n, a); }, v, x);
  }

  LASTBIT_FN static D second_kind(const D& v, const D& x, const D& form, const D& times) {
    const auto small = [](const D& n, const D& a, const D& f, const D& t) {
      return result(second_kind_small(n, a, f), a, f, t);
    };
    const auto large = [](const D& n, const D& a, const D& f, const D& t) {
      return result(debye(-1, n, a, f), a, f, t);
    };
    D y = x;
    const auto inside = is_small(v, x);
    update_where(inside, y, small, v, x, form, times);
    update_where(each_element([](Mask<F> m) { return !m; }, inside), y, large, v, x, form, times);
    return y;
  }

  LASTBIT_FN static Mask<F> is_flat(F order, F x, F times) {
    return (F(Task::kOrder) > 0) & (times > 0) & bessel_i_is_flat<Task>(order, x);
  }

  // I's parts at the order v, from those at |v|.
  template <class P>
  LASTBIT_FN static P with_second_kind(const P& parts, const D& v, const D& order, const D& x,
                                       const D& form, const D& times) {
    const D plain = each_element([](F /*form*/) { return F(kBesselPlain); }, form);
    const auto small = [](const D& n, const D& a, const D& f) {
      return second_kind_small(n, a, f);
    };
    P second = debye(-1, order, x, plain);
    update_where(is_small(order, x), second, small, order, x, plain);
    const auto cross = [](Parts i, const Parts& k, F n, F a, F f, F t) {
      const F shift = select(f == kBesselScaled, a, F(0));
      if constexpr (Task::kOrder > 0) {
        const Mask<F> flat = is_flat(abs(n), a, t);
        if (any(flat)) i = select(flat, bessel_i_flat<Task>(i, k, abs(n), a, shift), i);
      }
      const Parts reflected = bessel_i_reflected<Task>(i, k, abs(n), shift, f == kBesselLog);
      return select(bessel_i_is_reflected(n, a, t), reflected, i);
    };
    return each_element(cross, parts, second, v, x, form, times);
  }

  LASTBIT_FN static D first_kind(const D& v, const D& order, const D& x, const D& form,
                                 const D& times) {
    const auto lower = [](const Parts& y, F n, F a, F f) {
      const F count = rise(n, a);
      if (!any(count > 0)) return y;
      const Pair<F> top = two_sum(n, count);
      return select(count > 0, bessel_i_lowered<Task>(y, n, top, count, a, f == kBesselScaled), y);
    };
    const auto needs_k = [](F n, F a, F t) {
      return bessel_i_is_reflected(n, a, t) | is_flat(abs(n), a, t);
    };
    const auto mend = [](const auto&... all) { return with_second_kind(all...); };
    auto parts = each_element(lower, debye(1, order, x, form), order, x, form);
    update_where(each_element(needs_k, v, x, times), parts, mend, parts, v, order, x, form, times);
    return result(parts, x, form, times);
  }

  template <int kSign>
  LASTBIT_FN static D anywhere(const D& v, const D& x, const D& form, const D& times) {
    const D order = each_element([](F n) { return min(abs(n), Format<F>::kMax); }, v);
    const D size =
        each_element([](F a) { return max(min(abs(a), Format<F>::kMax), 0x1p-1074); }, x);
    const auto edges = [](F y, F n, F a, F f, F t) {
      return bessel_with_edges<kSign, Task::kOrder>(y, n, a, f, t);
    };
    if constexpr (kSign > 0) {
      return each_element(edges, first_kind(v, order, size, form, times), v, x, form, times);
    } else {
      return each_element(edges, second_kind(order, size, form, times), v, x, form, times);
    }
  }
};

template <int kSign, class Task, class X, class... More>
LASTBIT_FN X bessel_in_double(const X& v, const More&... more) {
  using Steps = BesselSteps<Task, decltype(converted<double>(v))>;
  return converted<Element<X>>(
      Steps::template anywhere<kSign>(converted<double>(v), converted<double>(more)...));
}

template <int kSign, class X>
LASTBIT_FN X bessel_value(const X& v, const X& x, float form) {
  const auto filled = [&v](float value) {
    return each_element([value](Lanes<X> /*v*/) { return Lanes<X>(value); }, v);
  };
  return bessel_in_double<kSign, BesselTask<Element<X>, 0>>(v, x, filled(form), filled(0));
}

// Worst error: float32 0.538 ULP at -0x1.943d16p+1, 0x1.9d1618p+0 (sampled);
// float64 5.281 ULP at -0x1.f046a5b169924p+0, 0x1.8f67b222e2048p-1 (sampled).
template <class X>
LASTBIT_FN X iv(const X& v, const X& x) {
  return bessel_value<1>(v, x, kBesselPlain);
}

// e^-|x| iv(v, x).
// Worst error: float32 0.543 ULP at 0x1.984512p-4, 0x1.851cb2p+3 (sampled);
// float64 5.264 ULP at -0x1.f046a5b169924p+0, 0x1.8f67b222e2048p-1 (sampled).
template <class X>
LASTBIT_FN X ive(const X& v, const X& x) {
  return bessel_value<1>(v, x, kBesselScaled);
}

// Errors are in ULP of max(|result|, 1).
// Worst error: float32 0.513 ULP at -0x1.be055ap+0, 0x1.5d248ep+0 (sampled);
// float64 3.858 ULP at -0x1.87f5d330fe671p+1, 0x1.cd99dc2e76872p+0 (sampled).
template <class X>
LASTBIT_FN X log_iv(const X& v, const X& x) {
  return bessel_value<1>(v, x, kBesselLog);
}

// Worst error: float32 0.545 ULP at 0x1.000002p+1, 0x1.40bc92p+0 (sampled);
// float64 4.562 ULP at 0x1.1c7e6da40b643p-1, 0x1.30c008cb8cc76p-1 (sampled).
template <class X>
LASTBIT_FN X kv(const X& v, const X& x) {
  return bessel_value<-1>(v, x, kBesselPlain);
}

// e^x kv(v, x).
// Worst error: float32 0.549 ULP at 0x1.fd7742p+0, 0x1.11719p+0 (sampled);
// float64 4.515 ULP at 0x1.0352e5a416085p-1, 0x1.03e8ae16eddbdp-1 (sampled).
template <class X>
LASTBIT_FN X kve(const X& v, const X& x) {
  return bessel_value<-1>(v, x, kBesselScaled);
}

// Errors are in ULP of max(|result|, 1).
// Worst error: float32 0.524 ULP at 0x1.480b24p-5, 0x1.26aaaep+0 (sampled);
// float64 2.617 ULP at 0x1.0df4b281f2c52p-1, 0x1.d0eea6331143bp-1 (sampled).
template <class X>
LASTBIT_FN X log_kv(const X& v, const X& x) {
  return bessel_value<-1>(v, x, kBesselLog);
}

// First and second derivatives of a form, taken `times` by v and otherwise by x.
template <class X>
LASTBIT_FN X iv_slope(const X& v, const X& x, const X& form, const X& times) {
  return bessel_in_double<1, BesselTask<double, 1>>(v, x, form, times);
}

template <class X>
LASTBIT_FN X iv_curvature(const X& v, const X& x, const X& form, const X& times) {
  return bessel_in_double<1, BesselTask<double, 2>>(v, x, form, times);
}

template <class X>
LASTBIT_FN X kv_slope(const X& v, const X& x, const X& form, const X& times) {
  return bessel_in_double<-1, BesselTask<double, 1>>(v, x, form, times);
}

template <class X>
LASTBIT_FN X kv_curvature(const X& v, const X& x, const X& form, const X& times) {
  return bessel_in_double<-1, BesselTask<double, 2>>(v, x, form, times);
}

}  // namespace lastbit::math
