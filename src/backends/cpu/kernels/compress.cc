// Moves the elements that a mask picks to the front, and back to their places.
#include <bit>

#include "backends/cpu/kernels/loops.h"
#include "backends/cpu/target.h"

namespace lastbit::cpu::LASTBIT_TARGET {
namespace {

#ifdef LASTBIT_HIGHWAY

namespace hn = lanes::hn;

// A bit for each of a group's bools.
LASTBIT_FN u64 picks_of(const u8* mask) {
  const hn::CappedTag<u8, kGroup> d;
  u64 picks = 0;
  for (u64 k = 0; k < kGroup; k += hn::MaxLanes(d))
    picks |= hn::BitsFromMask(d, hn::Ne(hn::LoadU(d, mask + k), hn::Zero(d))) << k;
  return picks;
}

// For each set of picks among eight lanes, the lane that each takes its value from, or -1.
struct Sources {
  i8 packing[256][8];
  i8 unpacking[256][8];
};
constexpr Sources kSources = [] {
  Sources sources{};
  for (int picks = 0; picks < 256; ++picks) {
    for (i8 lane = 0, count = 0; lane < 8; ++lane) {
      const bool is_picked = (picks >> lane & 1) != 0;
      sources.unpacking[picks][lane] = is_picked ? count : i8{-1};
      if (is_picked) sources.packing[picks][count++] = lane;
    }
  }
  return sources;
}();

// One permutation from a table: on AVX2, Highway's Compress and Expand take twice as long.
template <class Word>
struct Sieve {
  using Tag = hn::CappedTag<Word, 8>;
  static constexpr int kLanes = hn::MaxLanes(Tag());

  LASTBIT_FN static auto widened(const i8* sources) {
    const auto bytes = hn::LoadU(hn::Rebind<i8, Tag>(), sources);
    if constexpr (sizeof(Word) == 1) {
      return bytes;
    } else {
      return hn::PromoteTo(Tag(), bytes);
    }
  }
  LASTBIT_FN static auto permuted(const Word* from, hn::Vec<Tag> sources) {
    return hn::TableLookupLanes(hn::LoadU(Tag(), from), hn::IndicesFromVec(Tag(), sources));
  }
  LASTBIT_FN static void pack(u64 picks, const Word* from, Word* to) {
    hn::StoreU(permuted(from, widened(kSources.packing[picks])), Tag(), to);
  }
  LASTBIT_FN static void unpack(u64 picks, const Word* from, Word* to) {
    const auto sources = widened(kSources.unpacking[picks]);
    const auto skipped = hn::BroadcastSignBit(sources);
    hn::StoreU(hn::AndNot(skipped, permuted(from, hn::AndNot(skipped, sources))), Tag(), to);
  }
};

#else

LASTBIT_FN u64 picks_of(const u8* mask) {
  u64 picks = 0;
  for (int k = 0; k < kGroup; ++k) picks |= u64{mask[k] != 0} << k;
  return picks;
}

template <class Word>
struct Sieve {
  static constexpr int kLanes = 1;

  LASTBIT_FN static void pack(u64 /*picks*/, const Word* from, Word* to) { *to = *from; }
  LASTBIT_FN static void unpack(u64 picks, const Word* from, Word* to) {
    *to = static_cast<Word>(*from & -picks);
  }
};

#endif

// visit(picks, how many they are), for each run of kLanes bools.
template <int kLanes, class Visit>
LASTBIT_FN void each_run(const Stream& bools, i64 count, Visit visit) {
  Reader<u8> mask(bools);
  for (; count > 0; count -= kGroup) {
    const u64 group = picks_of(mask.take(kGroup));
#pragma GCC unroll 8
    for (int k = 0; k < kGroup; k += kLanes) {
      const u64 picks = group >> k & ((1U << kLanes) - 1);
      visit(picks, kLanes == 1 ? static_cast<int>(picks) : std::popcount(picks));
    }
  }
}

// A guard for a rare case picks nothing in most blocks.
LASTBIT_FN bool picks_nothing(const Stream& bools, i64 count) {
  Reader<u8> mask(bools);
  while (count > 0 && picks_of(mask.take(kGroup)) == 0) count -= kGroup;
  return count <= 0;
}

// The last group is filled up with copies, since stale values could take a rare path.
template <class Word>
[[gnu::flatten]] i64 pack(char* out, const Stream* in, i64 count) {
  constexpr int kLanes = Sieve<Word>::kLanes;
  if (picks_nothing(in[0], count)) return 0;
  Reader<Word> values(in[1]);
  auto* const to = reinterpret_cast<Word*>(out);
  i64 packed = 0;
  each_run<kLanes>(in[0], count, [&](u64 picks, int picked) {
    Sieve<Word>::pack(picks, values.take(kLanes), to + packed);
    packed += picked;
  });
  const i64 padded = (packed + kGroup - 1) / kGroup * kGroup;
  for (i64 k = packed; k < padded; ++k) to[k] = to[0];
  return padded;
}

template <class Word>
[[gnu::flatten]] void unpack(char* out, const Stream* in, i64 count) {
  constexpr int kLanes = Sieve<Word>::kLanes;
  Reader<Word> values(in[1]);
  auto* to = reinterpret_cast<Word*>(out);
  if (picks_nothing(in[0], count)) {
    __builtin_memset(to, 0, (count + kGroup - 1) / kGroup * kGroup * sizeof(Word));
    return;
  }
  each_run<kLanes>(in[0], count, [&](u64 picks, int picked) {
    Sieve<Word>::unpack(picks, values.take(picked), to);
    to += kLanes;
  });
}

}  // namespace

extern constexpr CompressKernels kCompressKernels = {
    {pack<i8>, pack<i16>, pack<i32>, pack<i64>},
    {unpack<i8>, unpack<i16>, unpack<i32>, unpack<i64>}};

}  // namespace lastbit::cpu::LASTBIT_TARGET
