// The kernels of random draws. Their arguments are the positions, the seed, the sequence and any p.
//
// Where positions count up, the blocks that cover them are first written to a buffer, in which each
// element finds its word. Elsewhere each lane computes a block of its own.
#pragma once

#include <algorithm>
#include <array>

#include "backends/cpu/kernels/loops.h"
#include "backends/cpu/kernels/subnormals.h"
#include "lastbit/math/random.h"

namespace lastbit::cpu::LASTBIT_TARGET {

inline constexpr i64 kLongestRun = 2048;

inline constexpr auto kCount = [] {
  std::array<u64, kLongestRun> count{};
  for (u64 k = 0; k < count.size(); ++k) count[k] = k;
  return count;
}();

// Lanes for a block each. Two registers hide the latency of the products.
using Counters = Floats<u64, 2>;

#ifdef LASTBIT_HIGHWAY

template <class V>
LASTBIT_FN V load_lanes(const typename V::Element* from) {
  return V::load(from);
}

template <class V>
LASTBIT_FN V load_lanes(const u16* from) {
  const typename V::D d;
  const lanes::hn::Rebind<u16, typename V::D> narrow;
  V words;
  for (int k = 0; k < V::kRegisters; ++k) {
    words.r[k] = lanes::hn::PromoteTo(d, LoadU(narrow, from + k * lanes::kRegisterLanes<u32>));
  }
  return words;
}

// The order of the blocks in which store_blocks moves no word out of its 16 bytes.
LASTBIT_FN Counters block_numbers() {
  constexpr u64 kLanes = lanes::kRegisterLanes<u64>;
  const Counters lane = Counters::load(kCount.data());
  return (lane & ~(kLanes - 1)) + ((lane & (kLanes - 1)) >> 1) + (lane & 1) * (kLanes / 2);
}

LASTBIT_FN void store_blocks(const Counters (&x)[4], u32* to) {
  namespace hn = lanes::hn;
  const Counters::D d;
  const hn::Repartition<u32, Counters::D> words;
  auto* pairs = reinterpret_cast<u64*>(to);
#pragma GCC unroll 2
  for (int k = 0; k < Counters::kRegisters; ++k, pairs += 2 * hn::MaxLanes(d)) {
    const auto word = [&](int j) { return hn::BitCast(words, x[j].r[k]); };
    hn::StoreU(hn::InterleaveLower(d, ZipLower(d, word(0), word(1)), ZipLower(d, word(2), word(3))),
               d, pairs);
    hn::StoreU(hn::InterleaveLower(d, ZipUpper(d, word(0), word(1)), ZipUpper(d, word(2), word(3))),
               d, pairs + hn::MaxLanes(d));
  }
}

#else

template <class V, class T>
LASTBIT_FN V load_lanes(const T* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

LASTBIT_FN Counters block_numbers() { return 0; }

LASTBIT_FN void store_blocks(const Counters (&x)[4], u32* to) {
  for (int k = 0; k < 4; ++k) to[k] = static_cast<u32>(x[k].v);
}

#endif

// The words of plane P at up to kLongestRun consecutive positions.
template <class P>
class RunWords {
 public:
  [[gnu::noinline, gnu::flatten]] void fill(u64 first, i64 count, u64 seed, u64 sequence) {
    Counters position = (block_numbers() << P::kPlaceBits) + first;
    skipped_ = static_cast<i64>(first % P::kPerBlock);
    u32* to = blocks_;
    for (i64 left = skipped_ + count; left > 0; left -= kStride, to += 4 * Counters::kLanes) {
      store_blocks(math::Positions<Counters>{position, seed, sequence}.block(P{}).words, to);
      position = position + kStride;
    }
  }

  const typename P::Word* words() const {
    return reinterpret_cast<const typename P::Word*>(blocks_) + skipped_;
  }

 private:
  static constexpr i64 kStride = i64{Counters::kLanes} * P::kPerBlock;

  alignas(64) u32 blocks_[4 * (kLongestRun + P::kPerBlock + kStride) / P::kPerBlock];
  i64 skipped_;
};

template <class... P>
struct RunPlanes : RunWords<P>... {};

// Sources of words for the lanes V of u32: at any positions, and at element k of a run.
template <class V>
struct AnySource {
  using U = typename V::template With<u64>;

  template <class P>
  LASTBIT_FN V word(P plane) const {
    return math::Positions<U>{load_lanes<U>(positions) + base, seed, sequence}.word(plane);
  }
  LASTBIT_FN AnySource alone() const { return *this; }

  const u64* positions;
  u64 base;  // added to each
  u64 seed;
  u64 sequence;
};

template <class V, class Planes>
struct RunSource : AnySource<V> {
  template <class P>
  LASTBIT_FN V word(P /*plane*/) const {
    return load_lanes<V>(static_cast<const RunWords<P>*>(planes)->words() + k);
  }

  const Planes* planes;
  i64 k;
};

LASTBIT_FN bool counts_up(const u64* positions, i64 count) {
  if (positions[count - 1] - positions[0] != static_cast<u64>(count - 1)) return false;
  u64 difference = 0;
  u64 expected = positions[0];
  for (i64 k = 0; k < count; ++k) difference |= positions[k] ^ expected++;
  return difference == 0;
}

// out[k] = draw(a source at element k, k), whose common path reads the planes P.
template <class V, class Out, class... P, class Draw>
[[gnu::flatten]] void each_draw(char* out, const Stream* in, i64 count, Draw draw) {
  const u64 seed = *reinterpret_cast<const u64*>(in[1].data);
  const u64 sequence = *reinterpret_cast<const u64*>(in[2].data);
  count = (count + kGroup - 1) / kGroup * kGroup;
  const bool is_counting = in[0].step == kCounting;
  RunPlanes<P...> planes;
  for (i64 done = 0; done < count;) {
    const u64* const positions =
        is_counting ? kCount.data() : reinterpret_cast<const u64*>(in[0].data) + done;
    const u64 base = is_counting ? reinterpret_cast<u64>(in[0].data) + done : 0;
    const i64 most = std::min(count - done, kLongestRun);
    const bool is_long_run = is_counting || counts_up(positions, most);
    const i64 length = is_long_run ? most : kGroup;
    const auto each_vector = [&](auto source_of) {
      for (i64 k = 0; k < length; k += V::kLanes) {
        const RunSource<V, RunPlanes<P...>> source{
            {positions + k, base, seed, sequence}, &planes, k};
        store_floats(draw(source_of(source), done + k), reinterpret_cast<Out*>(out) + done + k);
      }
    };
    if (is_long_run || counts_up(positions, kGroup)) {
      (static_cast<RunWords<P>&>(planes).fill(positions[0] + base, length, seed, sequence), ...);
      each_vector([](auto source) { return source; });
    } else {
      each_vector([](auto source) { return source.alone(); });
    }
    done += length;
  }
}

template <class Fn, class Out>
void continuous_draws(char* out, const Stream* in, i64 count) {
  const auto draw = [](auto source, i64 /*k*/) { return Fn::apply(source); };
  if constexpr (sizeof(Out) == 4) {
    each_draw<Floats<u32, 4>, Out, math::HighPlane>(out, in, count, draw);
  } else {
    each_draw<Floats<u32, 2>, Out, math::HighPlane, math::LowPlane>(out, in, count, draw);
  }
}

template <class Fn, class T>
void trials(char* out, const Stream* in, i64 count) {
  using V = Floats<u32, 2>;
  using P = typename V::template With<T>;
  const T* const p = reinterpret_cast<const T*>(in[3].data);
  const auto with = [&](auto p_at) {
    each_draw<V, float, math::ShortPlane>(
        out, in, count, [=](auto source, i64 k) { return Fn::apply(source, p_at(k)); });
  };
  if (in[3].step == 0) {
    with([constant = *p](i64 /*k*/) { return P(constant); });
  } else {
    with([p](i64 k) { return load_lanes<P>(p + k); });
  }
}

template <class Fn, int kArity>
constexpr OpKernels draw_kernels() {
  OpKernels kernels{};
  if constexpr (kArity == 4) {
    kernels.by_dtype[static_cast<int>(DType::float32)] = trials<Fn, float>;
    kernels.by_dtype[static_cast<int>(DType::float64)] = trials<Fn, double>;
  } else {
    using Result = decltype(Fn::apply(math::Positions<Counters>{}));
    kernels.by_dtype[static_cast<int>(DType::uint64)] = continuous_draws<Fn, math::Element<Result>>;
  }
  return kernels;
}

}  // namespace lastbit::cpu::LASTBIT_TARGET
