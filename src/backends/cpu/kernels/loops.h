// The loops that make a Kernel of a function on lanes.
#pragma once

#include <cstddef>
#include <utility>

#include "backends/cpu/kernels/lanes.h"

namespace lastbit::cpu::LASTBIT_TARGET {

// A Stream as a pointer held in a register.
template <class T>
struct Reader {
  LASTBIT_FN explicit Reader(const Stream& stream) : at(stream.data), step(stream.step) {}
  LASTBIT_FN const T* take(i64 count) {
    const auto* first = reinterpret_cast<const T*>(at);
    at += step * count;
    return first;
  }

  const char* at;
  i64 step;
};

// Floats, in lanes F. In and Out may be 16-bit where F is float32.
template <class Fn, class F, class Out, class In, std::size_t... k>
[[gnu::flatten]] void each_vector(char* out, const Stream* in, i64 count) {
  Reader<In> readers[] = {Reader<In>(in[k])...};
  auto* to = reinterpret_cast<Out*>(out);
  for (Out* const end = to + count; to < end; to += F::kLanes) {
    store_floats(Fn::apply(load_floats<F>(readers[k].take(F::kLanes))...), to);
  }
}

// Any dtypes, a value at a time, in a loop that the compiler vectorises: it knows the trip count,
// and handles the mixed widths of casts and comparisons well.
template <class Fn, class Out, class... In>
[[gnu::flatten]] void each_value(char* out, const Stream* in, i64 count) {
  using lanes::Held;
  using Stored = typename Held<Out>::Stored;
  const auto group = [](Stored* to, const typename Held<In>::Stored*... from) {
#ifdef __clang__
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#endif
    for (int k = 0; k < kGroup; ++k) to[k] = Fn::apply(Held<In>::load(from[k])...).v;
  };
  const auto groups = [&](auto... readers) {
    auto* to = reinterpret_cast<Stored*>(out);
    for (Stored* const end = to + count; to < end; to += kGroup) group(to, readers.take(kGroup)...);
  };
  [&]<std::size_t... k>(std::index_sequence<k...>) {
    groups(Reader<typename Held<In>::Stored>(in[k])...);
  }(std::index_sequence_for<In...>());
}

// A bool, and two values as unsigned words. GCC's own loop for 64-bit words takes five times as
// long.
template <class Fn, class Word>
[[gnu::flatten]] void each_selected(char* out, const Stream* in, i64 count) {
#ifdef LASTBIT_HIGHWAY
  if constexpr (sizeof(Word) == 8) {
    namespace hn = lanes::hn;
    const hn::ScalableTag<Word> d;
    constexpr int kLanes = lanes::kRegisterLanes<Word>;
    Reader<u8> mask(in[0]);
    Reader<Word> first(in[1]);
    Reader<Word> second(in[2]);
    auto* to = reinterpret_cast<Word*>(out);
    for (Word* const end = to + count; to < end; to += kGroup) {
      const u8* const bools = mask.take(kGroup);
      const Word* const x = first.take(kGroup);
      const Word* const y = second.take(kGroup);
#pragma GCC unroll 8
      for (int k = 0; k < kGroup; k += kLanes) {
        const auto takes = hn::PromoteTo(d, hn::LoadU(hn::Rebind<u8, decltype(d)>(), bools + k));
        const auto is_false = hn::Eq(takes, hn::Zero(d));
        hn::StoreU(hn::IfThenElse(is_false, hn::LoadU(d, y + k), hn::LoadU(d, x + k)), d, to + k);
      }
    }
    return;
  }
#endif
  each_value<Fn, Word, bool, Word, Word>(out, in, count);
}

}  // namespace lastbit::cpu::LASTBIT_TARGET
