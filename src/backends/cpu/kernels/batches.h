// The loops of a function written with `each_element` and `update_where` (math/batches.h).
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstring>

#include "backends/cpu/kernels/loops.h"

namespace lastbit::cpu::LASTBIT_TARGET {

// Two float64 registers: they hide a loop's latency, and convert to one of float32.
inline constexpr int kBatchLanes = Floats<double, 2>::kLanes;
inline constexpr int kBatchSize = 256;

// NOLINTBEGIN(cppcoreguidelines-pro-type-member-init): written before they are read

// Up to kBatchSize elements, as vectors of type V: lanes, a mask, or a struct of lanes.
template <class V>
struct Batch {
  LASTBIT_FN const V& operator[](int k) const { return at[k * step]; }

  V at[kBatchSize / kBatchLanes];
  int count;  // vectors
  int step;   // 1, or 0 where one vector of equal lanes stands for all
};

// A batch of plain lanes names their type, for `Lanes` and `kSingle`.
template <class V>
  requires requires { V::kLanes; }
struct Batch<V> {
  using Element = typename V::Element;
  template <class U>
  using With = typename V::template With<U>;

  LASTBIT_FN const V& operator[](int k) const { return at[k * step]; }

  V at[kBatchSize / kBatchLanes];
  int count;
  int step;
};

template <class Fn, class... A>
[[gnu::noinline, gnu::flatten]] auto each_element(Fn fn, const Batch<A>&... args) {
  Batch<decltype(fn(args[0]...))> out;
  const int count = std::max({args.count...});
  out.count = count;
  out.step = (args.step | ...);
#pragma GCC unroll 1
  for (int k = 0; k < count; ++k) out.at[k] = fn(args[k]...);
  return out;
}

template <class M>
LASTBIT_FN bool any(const Batch<M>& masks) {
  M found = masks.at[0];
  for (int k = 1; k < masks.count; ++k) found = found | masks.at[k];
  return any(found);
}

#ifdef LASTBIT_HIGHWAY

// The places of the elements that a mask picks. Copying by place costs only as much as is picked.
class Picks {
 public:
  template <class M>
  [[gnu::noinline]] explicit Picks(const Batch<M>& masks) {
    constexpr int kPerWord = 64 / kBatchLanes;
    int count = 0;
    for (int first = 0; first < masks.count; first += kPerWord) {
      u64 word = 0;
      for (int k = 0; k < std::min(kPerWord, masks.count - first); ++k) {
        for (int r = 0; r < M::kRegisters; ++r) {
          word |= lanes::hn::BitsFromMask(typename M::D(), masks.at[first + k].r[r])
                  << (k * kBatchLanes + r * (kBatchLanes / M::kRegisters));
        }
      }
      for (; word != 0; word &= word - 1)
        places_[count++] = first * kBatchLanes + std::countr_zero(word);
    }
    count_ = count;
    // The last vector is filled up with copies, since stale values could take a rare path.
    for (; count % kBatchLanes != 0; ++count) places_[count] = places_[0];
  }

  int count() const { return count_; }

  template <class V>
  [[gnu::noinline]] Batch<V> packed(const Batch<V>& from) const {
    Batch<V> to;
    to.step = from.step;
    to.count = from.step == 0 ? 1 : (count_ + kBatchLanes - 1) / kBatchLanes;
    if (from.step == 0) {
      to.at[0] = from.at[0];
    } else {
      for (int k = 0; k < to.count * kBatchLanes; ++k) copy(from.at, places_[k], to.at, k);
    }
    return to;
  }

  template <class V>
  [[gnu::noinline]] void unpack(const Batch<V>& from, Batch<V>& to) const {
    for (int k = 0; k < count_; ++k) copy(from.at, k * from.step, to.at, places_[k]);
  }

 private:
  // One lane of each member of V.
  template <class V>
  LASTBIT_FN static void copy(const V* from, u32 source, V* to, u32 target) {
    constexpr std::size_t kMember = kBatchLanes * sizeof(double);
    static_assert(sizeof(V) % kMember == 0, "only float64 lanes are packed");
    const auto offset = [](u32 place) {
      return place / kBatchLanes * (sizeof(V) - kMember) + place * sizeof(double);
    };
    const char* const first = reinterpret_cast<const char*>(from) + offset(source);
    char* const out = reinterpret_cast<char*>(to) + offset(target);
#pragma GCC unroll 8
    for (std::size_t k = 0; k < sizeof(V); k += kMember)
      std::memcpy(out + k, first + k, sizeof(double));
  }

  u32 places_[kBatchSize];
  int count_;
};

template <class M, class Out, class Fn, class... A>
[[gnu::noinline]] void update_where(const Batch<M>& picked, Batch<Out>& out, Fn fn,
                                    const Batch<A>&... args) {
  const Picks picks(picked);
  if (picks.count() == picked.count * kBatchLanes) {
    const Batch<Out> all = fn(args...);
    std::copy_n(all.at, all.count, out.at);
    out.count = all.count;
    out.step = all.step;
  } else if (picks.count() != 0) {
    if (out.step == 0) std::fill_n(out.at + 1, picked.count - 1, out.at[0]);
    out.count = picked.count;
    out.step = 1;
    picks.unpack(fn(picks.packed(args)...), out);
  }
}

template <class T>
[[gnu::noinline]] auto read_batch(const Stream& stream, i64 first, int count) {
  using F = lanes::Vector<T, kBatchLanes>;
  Batch<F> batch;
  batch.step = stream.step == 0 ? 0 : 1;
  batch.count = stream.step == 0 ? 1 : count;
  const auto* const from = reinterpret_cast<const T*>(stream.data + first * stream.step);
  for (i64 k = 0; k < batch.count; ++k) batch.at[k] = F::load(from + k * kBatchLanes);
  return batch;
}

template <class Fn, class T, std::size_t... k>
void each_batch(char* out, const Stream* in, i64 count) {
  for (i64 first = 0; first < count; first += kBatchSize) {
    const int size = static_cast<int>(std::min<i64>(count - first, kBatchSize));
    const int vectors = (size + kBatchLanes - 1) / kBatchLanes;
    const auto result = Fn::apply(read_batch<T>(in[k], first, vectors)...);
    T* to = reinterpret_cast<T*>(out) + first;
    for (int v = 0; v < vectors; ++v, to += kBatchLanes) result[v].store(to);
  }
}

#else

template <class Fn, class T, std::size_t... k>
void each_batch(char* out, const Stream* in, i64 count) {
  each_vector<Fn, lanes::Scalar<T>, T, T, k...>(out, in, count);
}

#endif

// NOLINTEND(cppcoreguidelines-pro-type-member-init)

}  // namespace lastbit::cpu::LASTBIT_TARGET
