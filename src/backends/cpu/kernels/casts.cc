#include <type_traits>

#include "backends/cpu/kernels/loops.h"
#include "backends/cpu/target.h"

namespace lastbit::cpu::LASTBIT_TARGET {
namespace {

template <class To>
struct Cast {
  template <class Lane>
  LASTBIT_FN static auto apply(Lane x) {
    return lanes::cast<To>(x);
  }
};

// To and from 16 bits, the loads and stores do the rest.
struct ToSingle {
  template <class F>
  LASTBIT_FN static auto apply(F x) {
    return lanes::round_to_odd(x);
  }
};

#ifdef LASTBIT_HIGHWAY
// lanes::saturate, which no compiler vectorises well. Highway's conversions saturate too.
template <class To, class From>
[[gnu::flatten]] void saturating(char* out, const Stream* in, i64 count) {
  namespace hn = lanes::hn;
  const hn::ScalableTag<std::conditional_t<(sizeof(To) > sizeof(From)), To, From>> wide;
  const hn::Rebind<From, decltype(wide)> from;
  const hn::Rebind<To, decltype(wide)> to;
  const auto converted = [](auto d, auto x) {
    if constexpr (sizeof(hn::TFromD<decltype(d)>) == sizeof(From)) {
      return hn::ConvertTo(d, x);
    } else if constexpr (sizeof(From) == 4) {
      return hn::PromoteTo(d, x);
    } else {
      return hn::DemoteTo(d, x);
    }
  };
  constexpr i64 kLanes = hn::MaxLanes(wide);
  Reader<From> reader(in[0]);
#pragma GCC unroll 2
  for (i64 k = 0; k < count; k += kLanes) {
    auto x = hn::LoadU(from, reader.take(kLanes));
    x = hn::IfThenZeroElse(hn::IsNaN(x), x);
    To* const at = reinterpret_cast<To*>(out) + k;
    if constexpr (sizeof(To) < 4) {
      hn::StoreU(hn::DemoteTo(to, converted(hn::Rebind<i32, decltype(wide)>(), x)), to, at);
    } else {
      hn::StoreU(converted(to, x), to, at);
    }
  }
}
#else
template <class To, class From>
constexpr Kernel saturating = each_value<Cast<To>, To, From>;
#endif

template <class From, class To>
constexpr Kernel cast_kernel() {
  using Single = Floats<float, 2>;
  constexpr bool kToInteger = std::is_integral_v<To> && !std::is_same_v<To, bool>;
  if constexpr (lanes::kIsHalf<From> && std::is_same_v<To, float>) {
    return each_vector<ToSingle, Single, To, From, 0>;
  } else if constexpr (lanes::kIsHalf<To> && sizeof(From) >= 4) {
    return each_vector<ToSingle, typename Single::template With<From>, To, From, 0>;
  } else if constexpr (lanes::kIsHalf<From> || lanes::kIsHalf<To> || std::is_same_v<From, To>) {
    return nullptr;
  } else if constexpr (lanes::kIsFloat<From> && kToInteger) {
    return saturating<To, From>;
  } else if constexpr (std::is_integral_v<From> && kToInteger) {
    using Word = lanes::UnsignedOf<To>;  // the same bits either way
    return each_value<Cast<Word>, Word, From>;
  } else {
    return each_value<Cast<To>, To, From>;
  }
}

}  // namespace

extern constexpr Casts kCasts = [] {
  Casts casts{};
  for (int from = 0; from < kDTypeCount; ++from) {
    for (int to = 0; to < kDTypeCount; ++to) {
      casts.from_to[from][to] = visit(static_cast<DType>(from), [to]<class From>(From) {
        return visit(static_cast<DType>(to), []<class To>(To) { return cast_kernel<From, To>(); });
      });
    }
  }
  return casts;
}();

}  // namespace lastbit::cpu::LASTBIT_TARGET
