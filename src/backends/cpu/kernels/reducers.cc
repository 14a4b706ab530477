// Reductions and scans of a block, in the tree of math/combiners.h.
#include <bit>

#include "backends/cpu/kernels/lanes.h"
#include "backends/cpu/target.h"
#include "lastbit/math/combiners.h"

namespace lastbit::cpu::LASTBIT_TARGET {
namespace {

// One register, and what the lanes of the math lack: moves between lanes, and partial moves.
template <class T>
struct Register {
#ifdef LASTBIT_HIGHWAY
  using V = lanes::Vector<T, lanes::kRegisterLanes<T>>;
  using D = typename V::D;

  LASTBIT_FN static V of(typename V::R r) {
    return lanes::each<V>([r] { return r; });
  }
  LASTBIT_FN static V load(const T* from) { return V::load(from); }
  LASTBIT_FN static V load(const T* from, i64 count, V rest) {
    return of(lanes::hn::LoadNOr(rest.r[0], D(), from, count));
  }
  LASTBIT_FN static void store(V x, T* to) { x.store(to); }
  LASTBIT_FN static void store(V x, T* to, i64 count) { lanes::hn::StoreN(x.r[0], D(), to, count); }
  // Of the lanes of a and then b.
  LASTBIT_FN static V evens(V a, V b) { return of(lanes::hn::ConcatEven(D(), b.r[0], a.r[0])); }
  LASTBIT_FN static V odds(V a, V b) { return of(lanes::hn::ConcatOdd(D(), b.r[0], a.r[0])); }
  LASTBIT_FN static V last(V x) { return of(lanes::hn::BroadcastLane<V::kLanes - 1>(x.r[0])); }
  LASTBIT_FN static T first(V x) { return lanes::hn::GetLane(x.r[0]); }
  template <class M>
  LASTBIT_FN static i64 first_lane(M mask) {
    return lanes::hn::FindKnownFirstTrue(D(), lanes::hn::RebindMask(D(), mask.r[0]));
  }
  // In each run of 2 kSpan lanes, the upper half gets the lower's last; the lower gets `rest`.
  template <int kSpan>
  LASTBIT_FN static V carried(V x, V rest) {
    namespace hn = lanes::hn;
    const hn::RebindToSigned<D> d;
    const auto lane = hn::Iota(d, 0);
    const auto source = hn::Or(hn::And(lane, hn::Set(d, -2 * kSpan)), hn::Set(d, kSpan - 1));
    return of(hn::IfThenElse(hn::RebindMask(D(), hn::TestBit(lane, hn::Set(d, kSpan))),
                             hn::TableLookupLanes(x.r[0], hn::IndicesFromVec(D(), source)),
                             rest.r[0]));
  }
#else
  using V = lanes::Scalar<T>;

  LASTBIT_FN static V load(const T* from) { return *from; }
  LASTBIT_FN static V load(const T* from, i64 count, V rest) { return count > 0 ? *from : rest; }
  LASTBIT_FN static void store(V x, T* to) { *to = x.v; }
  LASTBIT_FN static void store(V x, T* to, i64 count) {
    if (count > 0) *to = x.v;
  }
  LASTBIT_FN static V evens(V a, V /*b*/) { return a; }
  LASTBIT_FN static V odds(V /*a*/, V b) { return b; }
  LASTBIT_FN static V last(V x) { return x; }
  LASTBIT_FN static T first(V x) { return x.v; }
  LASTBIT_FN static i64 first_lane(lanes::Flag /*mask*/) { return 0; }
#endif
};

template <class Combiner, class T>
struct Tree : Register<T> {
  using R = Register<T>;
  using V = typename R::V;
  static constexpr i64 kLanes = V::kLanes;
  static constexpr int kRun = 8;  // vectors that are combined with no loop
  static constexpr int kLevels = 32;

  LASTBIT_FN static V nothing() { return Combiner::template identity<T>(); }
  LASTBIT_FN static const T* line(const Lines& in, i64 k) {
    return reinterpret_cast<const T*>(in.data + k * in.pitch);
  }

  // Joins two subtrees in each lane.
  struct ByLane {
    LASTBIT_FN V operator()(V a, V b) const { return Combiner::apply(a, b); }
  };
  // Where the lanes of a and then b are neighbouring subtrees, gives those of twice the size.
  struct ByPairs {
    LASTBIT_FN V operator()(V a, V b) const {
      return Combiner::apply(R::evens(a, b), R::odds(a, b));
    }
  };

  template <int kCount, class Join, class Get>
  LASTBIT_FN static V whole(const Get& get, i64 first) {
    if constexpr (kCount == 1) {
      return get(first);
    } else {
      const V left = whole<kCount / 2, Join>(get, first);
      return Join()(left, whole<kCount / 2, Join>(get, first + kCount / 2));
    }
  }

  // The same, of those before `end`.
  template <int kCount, class Join, class Get>
  LASTBIT_FN static V part(const Get& get, i64 first, i64 end) {
    if constexpr (kCount == 1) {
      return get(first);
    } else {
      const V left = part<kCount / 2, Join>(get, first, end);
      const i64 middle = first + kCount / 2;
      if (middle < end) return Join()(left, part<kCount / 2, Join>(get, middle, end));
      return std::is_same_v<Join, ByLane> ? left : Join()(left, nothing());
    }
  }

  // The tree over `count` vectors. `get_any` may be asked for any of them, and `get` for all but
  // the last kRun. Level j of the stack is a finished subtree of 2^j runs.
  template <class Join, class Get, class GetAny>
  LASTBIT_FN static V fold(i64 count, const Get& get, const GetAny& get_any) {
    if (count <= kRun / 2) {
      if (count == 1) return get_any(0);
      return count == 2 ? whole<2, Join>(get_any, 0) : part<kRun / 2, Join>(get_any, 0, count);
    }
    V stack[kLevels];
    const u64 runs = (count - 1) / kRun;
    for (u64 run = 0; run < runs; ++run) {
      V total = whole<kRun, Join>(get, run * kRun);
      int level = 0;
      for (; (run >> level & 1) != 0; ++level) total = Join()(stack[level], total);
      stack[level] = total;
    }
    V total = part<kRun, Join>(get_any, runs * kRun, count);
    for (int level = 0; runs >> level != 0; ++level)
      total = (runs >> level & 1) != 0 ? Join()(stack[level], total) : Join()(total, nothing());
    return total;
  }

  // Each line becomes a vector of subtrees, and kLanes of those a vector of totals.
  [[gnu::flatten]] static void reduce_along(char* out, const Lines& given) {
    using Join = std::conditional_t<Combiner::kRounds, ByPairs, ByLane>;
    const Lines in = given;
    const i64 vectors = (in.length + kLanes - 1) / kLanes;
    for (i64 first = 0; first < in.count; first += kLanes) {
      const i64 count = std::min(kLanes, in.count - first);
      V totals[kLanes + 1];
      for (i64 k = 0; k < count; ++k) {
        const T* const x = line(in, first + k);
        totals[k] = fold<Join>(
            vectors, [&](i64 j) { return R::load(x + j * kLanes); },
            [&](i64 j) { return R::load(x + j * kLanes, in.length - j * kLanes, nothing()); });
      }
      if (count == kLanes) {
        totals[0] = whole<kLanes, ByPairs>([&](i64 k) { return totals[k]; }, 0);
      } else {
        for (i64 left = count, span = 1; span < kLanes; span *= 2, left = (left + 1) / 2) {
          totals[left] = nothing();
          for (i64 k = 0; k < left; k += 2) totals[k / 2] = ByPairs()(totals[k], totals[k + 1]);
        }
      }
      R::store(totals[0], reinterpret_cast<T*>(out) + first, count);
    }
  }

  [[gnu::flatten]] static void reduce_across(char* out, const Lines& given) {
    const Lines in = given;
    auto* const to = reinterpret_cast<T*>(out);
    i64 at = 0;
    for (; in.count == kRun && at + kLanes <= in.length; at += kLanes)
      R::store(whole<kRun, ByLane>([&](i64 k) { return R::load(line(in, k) + at); }, 0), to + at);
    for (; in.count < kRun && at + kLanes <= in.length; at += kLanes) {
      const auto get = [&](i64 k) { return R::load(line(in, k) + at); };
      R::store(in.count <= kRun / 2 ? part<kRun / 2, ByLane>(get, 0, in.count)
                                    : part<kRun, ByLane>(get, 0, in.count),
               to + at);
    }
    for (; at < in.length; at += kLanes) {
      const auto get = [&](i64 k) { return R::load(line(in, k) + at, in.length - at, nothing()); };
      R::store(fold<ByLane>(in.count, get, get), to + at, in.length - at);
    }
  }

  // In every lane.
  LASTBIT_FN static V total_of(V x) {
#pragma GCC unroll 8
    for (i64 span = 1; span < kLanes; span *= 2) x = ByPairs()(x, x);
    return x;
  }

  // Notes the last run that changed the extreme, and looks for its place in that run alone.
  [[gnu::flatten]] static i64 find(const char* terms, i64 count) {
    const auto* const x = reinterpret_cast<const T*>(terms);
    const auto get = [&](i64 k) { return R::load(x + k * kLanes); };
    const auto get_any = [&](i64 k) {
      return R::load(x + k * kLanes, count - k * kLanes, nothing());
    };
    const i64 vectors = (count + kLanes - 1) / kLanes;
    V extreme = nothing();
    i64 at = 0;
    const auto is_nan_after = [&](V run, i64 first) {
      const V both = Combiner::apply(extreme, run);
      if (!any(both != extreme)) return false;
      extreme = total_of(both);
      at = first;
      return any(both != both);  // NOLINT(misc-redundant-expression)
    };
    for (i64 k = 0;; k += kRun) {
      const bool is_last = k + kRun >= vectors;
      const V run = is_last ? part<kRun, ByLane>(get_any, k, vectors) : whole<kRun, ByLane>(get, k);
      if (is_nan_after(run, k) || is_last) break;
    }
    for (;; ++at) {
      const V some = get_any(at);
      const auto is_it = (some == extreme) | (some != some);  // NOLINT(misc-redundant-expression)
      if (any(is_it)) return at * kLanes + R::first_lane(is_it);
    }
  }

  template <int kSpan = 1>
  LASTBIT_FN static V scan_lanes(V x) {
    if constexpr (kSpan < kLanes) {
      return scan_lanes<2 * kSpan>(Combiner::apply(R::template carried<kSpan>(x, nothing()), x));
    } else {
      return x;
    }
  }

  // Scans run `run` of kCount vectors. `total` gives the carry out of a vector. The carry of level
  // j is the total of the 2^j runs before this one's aligned 2^j.
  template <int kCount, class Total, class Get, class Put>
  LASTBIT_FN static void scan_run(V (&x)[kCount], u64 run, const Total& total, const Get& get_carry,
                                  const Put& put_carry) {
#pragma GCC unroll 4
    for (int span = 1; span < kCount; span *= 2) {
#pragma GCC unroll 8
      for (int k = 0; k < kCount; ++k) {
        if ((k & span) != 0) x[k] = Combiner::apply(total(x[(k & -span) - 1]), x[k]);
      }
    }
    const auto carry_in = [&](u64 levels) {
      for (; levels != 0; levels &= levels - 1) {
        const V carry = get_carry(std::countr_zero(levels));
#pragma GCC unroll 8
        for (V& each : x) each = Combiner::apply(carry, each);
      }
    };
    carry_in(run & ~(run + 1));
    put_carry(std::countr_one(run), total(x[kCount - 1]));
    carry_in(run & (run + 1));
  }

  [[gnu::flatten]] static void scan_along(char* out, const Lines& given, i64 first, char* carries) {
    constexpr i64 kStep = kRun * kLanes;
    const Lines in = given;
    for (i64 k = 0; k < in.count; ++k) {
      const T* const from = line(in, k);
      T* const to = reinterpret_cast<T*>(out) + k * in.length;
      if (first == 0 && in.length <= kLanes) {
        R::store(scan_lanes(R::load(from, in.length, nothing())), to);
        continue;
      }
      T* const own = reinterpret_cast<T*>(carries) + k;
      for (i64 at = 0; at < in.length; at += kStep) {
        const i64 left = in.length - at;
        V x[kRun];
#pragma GCC unroll 8
        for (int j = 0; j < kRun; ++j) {
          const i64 count = left - j * kLanes;
          x[j] =
              count > 0 ? scan_lanes(R::load(from + at + j * kLanes, count, nothing())) : nothing();
        }
        scan_run(
            x, (first + at) / kStep, [](V each) { return R::last(each); },
            [&](int level) { return V(own[level * in.count]); },
            [&](int level, V total) { own[level * in.count] = R::first(total); });
#pragma GCC unroll 8
        for (int j = 0; j < kRun; ++j) {
          if (j * kLanes < left) R::store(x[j], to + at + j * kLanes);
        }
      }
    }
  }

  [[gnu::flatten]] static void scan_across(char* out, const Lines& given, i64 first,
                                           char* carries) {
    const Lines in = given;
    for (i64 k = 0; k < in.count; k += kRun) {
      for (i64 at = 0; at < in.length; at += kLanes) {
        const i64 count = in.length - at;
        T* const own = reinterpret_cast<T*>(carries) + at;
        V x[kRun];
#pragma GCC unroll 8
        for (int j = 0; j < kRun; ++j)
          x[j] = k + j < in.count ? R::load(line(in, k + j) + at, count, nothing()) : nothing();
        scan_run(
            x, (first + k) / kRun, [](V each) { return each; },
            [&](int level) { return R::load(own + level * in.length, count, nothing()); },
            [&](int level, V total) { R::store(total, own + level * in.length, count); });
#pragma GCC unroll 8
        for (int j = 0; j < kRun; ++j) {
          if (k + j < in.count)
            R::store(x[j], reinterpret_cast<T*>(out) + (k + j) * in.length + at, count);
        }
      }
    }
  }
};

template <class Combiner, class T>
constexpr Reducer reducer(Op op, DType dtype = dtype_of<T>()) {
  using Own = Tree<Combiner, T>;
  Reducer made{op, dtype, {Own::reduce_along, Own::reduce_across}, {}, nullptr};
  if constexpr (lanes::kSame<Combiner, math::combine::Minimum> ||
                lanes::kSame<Combiner, math::combine::Maximum>)
    made.find = Own::find;
  if constexpr (Combiner::kRounds) made.scan[0] = Own::scan_along, made.scan[1] = Own::scan_across;
  return made;
}

using namespace math::combine;  // NOLINT(google-build-using-namespace)

// Sums and products of int64 wrap, as those of uint64 do.
constexpr Reducer kAll[] = {reducer<Add, float>(Op::add),
                            reducer<Add, double>(Op::add),
                            reducer<Add, u64>(Op::add, DType::int64),
                            reducer<Mul, float>(Op::mul),
                            reducer<Mul, double>(Op::mul),
                            reducer<Mul, u64>(Op::mul, DType::int64),
                            reducer<Minimum, float>(Op::minimum),
                            reducer<Maximum, float>(Op::maximum),
                            reducer<Minimum, double>(Op::minimum),
                            reducer<Maximum, double>(Op::maximum),
                            reducer<Minimum, u8>(Op::minimum),
                            reducer<Maximum, u8>(Op::maximum),
                            reducer<Minimum, i32>(Op::minimum),
                            reducer<Maximum, i32>(Op::maximum),
                            reducer<Minimum, i64>(Op::minimum),
                            reducer<Maximum, i64>(Op::maximum),
                            reducer<Minimum, u64>(Op::minimum),
                            reducer<Maximum, u64>(Op::maximum),
                            reducer<Fmin, float>(Op::fmin),
                            reducer<Fmax, float>(Op::fmax),
                            reducer<Fmin, double>(Op::fmin),
                            reducer<Fmax, double>(Op::fmax)};

}  // namespace

extern constexpr Reducers kReducers = {kAll, std::size(kAll)};

}  // namespace lastbit::cpu::LASTBIT_TARGET
