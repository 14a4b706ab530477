// The loops of a function written with `each_element` and `update_where` (math/batches.h).
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstring>
#include <new>
#include <utility>

#include "backends/cpu/batch_memory.h"
#include "backends/cpu/kernels/loops.h"

namespace lastbit::cpu::LASTBIT_TARGET {

// Two float64 registers: they hide a loop's latency, and convert to one of float32.
inline constexpr int kBatchLanes = Floats<double, 2>::kLanes;

// NOLINTBEGIN(cppcoreguidelines-pro-type-member-init): written before they are read

// A batch of plain lanes names their type, for `Lanes` and `kSingle`.
template <class V>
struct LaneNames {};
template <class V>
  requires requires { V::kLanes; }
struct LaneNames<V> {
  using Element = typename V::Element;
  template <class U>
  using With = typename V::template With<U>;
};

// Up to kBatchSize elements, as vectors of type V: lanes, a mask, or a struct of lanes.
template <class V>
struct Batch : LaneNames<V> {
  static constexpr int kArrays =
      (kBatchSize / kBatchLanes * sizeof(V) - 1) / BatchMemory::kArrayBytes + 1;
  static_assert(kArrays <= BatchMemory::kMostArrays);

  LASTBIT_FN Batch(BatchMemory* from, int vectors, int stride)
      : memory(from), count(vectors), step(stride) {
    BatchMemory::Block*& first = memory->spare[kArrays];
    if (first == nullptr) first = BatchMemory::allocate(kArrays);
    at = reinterpret_cast<V*>(first);
    first = first->next;
  }
  LASTBIT_FN Batch(const Batch& other) : Batch(other.memory, other.count, other.step) {
    std::memcpy(static_cast<void*>(at), other.at, count * sizeof(V));
  }
  LASTBIT_FN Batch(Batch&& other) noexcept
      : memory(other.memory), at(other.at), count(other.count), step(other.step) {
    other.at = nullptr;
  }
  LASTBIT_FN Batch& operator=(Batch other) noexcept {
    std::swap(at, other.at);
    count = other.count;
    step = other.step;
    return *this;
  }
  LASTBIT_FN ~Batch() {
    if (at != nullptr) memory->spare[kArrays] = new (at) BatchMemory::Block{memory->spare[kArrays]};
  }

  BatchMemory* memory;
  V* at;
  int count;  // vectors
  int step;   // 1, or 0 where one vector of equal lanes stands for all
};

template <class V>
struct Cursor {
  LASTBIT_FN const V& operator[](int k) const { return at[k * step]; }

  const V* at;
  i64 step;
};

template <class Fn, class... A>
[[gnu::noinline, gnu::flatten]] auto each_element(Fn fn, const Batch<A>&... args) {
  using V = decltype(fn(*args.at...));
  const int count = std::max({args.count...});
  BatchMemory* const memories[] = {args.memory...};
  Batch<V> out(memories[0], count, (args.step | ...));
  [fn, count](V* __restrict to, const Cursor<A>... from) {
#pragma GCC unroll 1
    for (int k = 0; k < count; ++k) new (to + k) V(fn(from[k]...));
  }(out.at, Cursor<A>{args.at, args.step}...);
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
    const lanes::hn::ScalableTag<u32> d;  // one register has a place for each lane of a vector
    auto places = lanes::hn::Iota(d, 0);
    int count = 0;
    for (int k = 0; k < masks.count; ++k) {
      u64 word = 0;
      for (int r = 0; r < M::kRegisters; ++r) {
        word |= lanes::hn::BitsFromMask(typename M::D(), masks.at[k].r[r])
                << (r * (kBatchLanes / M::kRegisters));
      }
      const auto picked = lanes::hn::LoadMaskBits(d, reinterpret_cast<const u8*>(&word));
      lanes::hn::StoreU(lanes::hn::Compress(places, picked), d, places_ + count);
      count += std::popcount(word);
      places = lanes::hn::Add(places, lanes::hn::Set(d, kBatchLanes));
    }
    count_ = count;
    // The last vector is filled up with copies, since stale values could take a rare path.
    lanes::hn::StoreU(lanes::hn::Set(d, places_[0]), d, places_ + count);
  }

  int count() const { return count_; }

  template <class V>
  [[gnu::noinline]] Batch<V> packed(const Batch<V>& from) const {
    if (from.step == 0) return from;
    const int vectors = (count_ + kBatchLanes - 1) / kBatchLanes;
    Batch<V> to(from.memory, vectors, 1);
    const V* const source = from.at;
    V* target = to.at;
    for (const u32* places = places_; target != to.at + vectors; ++target, places += kBatchLanes) {
      for (u32 lane = 0; lane < kBatchLanes; ++lane) copy(source, places[lane], target, lane);
    }
    return to;
  }

  template <class V>
  [[gnu::noinline]] void unpack(const Batch<V>& from, Batch<V>& to) const {
    const V* const source = from.at;
    V* const target = to.at;
    for (int k = 0, step = from.step, count = count_; k < count; ++k)
      copy(source, k * step, target, places_[k]);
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

  u32 places_[kBatchSize + kBatchLanes];
  int count_;
};

template <class M, class Out, class Fn, class... A>
[[gnu::noinline]] void update_where(const Batch<M>& picked, Batch<Out>& out, Fn fn,
                                    const Batch<A>&... args) {
  const Picks picks(picked);
  if (picks.count() == picked.count * kBatchLanes) {
    out = fn(args...);
  } else if (picks.count() != 0) {
    if (out.step == 0) std::fill_n(out.at + 1, picked.count - 1, out.at[0]);
    out.count = picked.count;
    out.step = 1;
    picks.unpack(fn(picks.packed(args)...), out);
  }
}

template <class T>
[[gnu::noinline]] auto read_batch(BatchMemory& memory, const Stream& stream, i64 first, int count) {
  using F = lanes::Vector<T, kBatchLanes>;
  const auto* const from = reinterpret_cast<const T*>(stream.data + first * stream.step);
  const int vectors = stream.step == 0 ? 1 : count;
  Batch<F> batch(&memory, vectors, stream.step == 0 ? 0 : 1);
  F* const to = batch.at;
  for (i64 k = 0; k < vectors; ++k) to[k] = F::load(from + k * kBatchLanes);
  return batch;
}

template <class Fn, class T, std::size_t... k>
void each_batch(char* out, const Stream* in, i64 count) {
  BatchMemory& memory = BatchMemory::of_this_thread();
  for (i64 first = 0; first < count; first += kBatchSize) {
    const int size = static_cast<int>(std::min<i64>(count - first, kBatchSize));
    const int vectors = (size + kBatchLanes - 1) / kBatchLanes;
    const auto result = Fn::apply(read_batch<T>(memory, in[k], first, vectors)...);
    T* to = reinterpret_cast<T*>(out) + first;
    for (int v = 0; v < vectors; ++v, to += kBatchLanes) result.at[v * result.step].store(to);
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
