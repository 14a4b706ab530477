// Moves the elements that a mask picks to the front, and back to their places.
#include "cpu/kernels/loops.h"
#include "cpu/target.h"

namespace lastbit::cpu::LASTBIT_TARGET {
namespace {

// One element at a time, with no branch. Both return how many the mask picked.
template <class Word>
struct Sieve {
  static constexpr i64 kLanes = 1;

  LASTBIT_FN static i64 pack(const u8* mask, const Word* from, Word* to) {
    *to = *from;
    return *mask != 0 ? 1 : 0;
  }
  LASTBIT_FN static i64 unpack(const u8* mask, const Word* from, Word* to) {
    const i64 picked = *mask != 0 ? 1 : 0;
    *to = *from & static_cast<Word>(-picked);
    return picked;
  }
};

#ifdef LASTBIT_HIGHWAY
namespace hn = lanes::hn;

template <class Word>
  requires(sizeof(Word) >= 4)
struct Sieve<Word> {
  using Tag = hn::ScalableTag<Word>;
  static constexpr i64 kLanes = lanes::kRegisterLanes<Word>;

  LASTBIT_FN static auto picks(const u8* mask) {
    return hn::Gt(hn::PromoteTo(hn::RebindToSigned<Tag>(), hn::LoadU(hn::Rebind<u8, Tag>(), mask)),
                  hn::Zero(hn::RebindToSigned<Tag>()));
  }
  LASTBIT_FN static i64 pack(const u8* mask, const Word* from, Word* to) {
    const auto picked = hn::RebindMask(Tag(), picks(mask));
    hn::StoreU(hn::Compress(hn::LoadU(Tag(), from), picked), Tag(), to);
    return static_cast<i64>(hn::CountTrue(Tag(), picked));
  }
  LASTBIT_FN static i64 unpack(const u8* mask, const Word* from, Word* to) {
    const auto picked = hn::RebindMask(Tag(), picks(mask));
    hn::StoreU(hn::Expand(hn::LoadU(Tag(), from), picked), Tag(), to);
    return static_cast<i64>(hn::CountTrue(Tag(), picked));
  }
};
#endif

// The last group is filled up with copies, since stale values could take a rare path.
template <class Word>
[[gnu::flatten]] i64 pack(char* out, const Stream* in, i64 count) {
  constexpr i64 kLanes = Sieve<Word>::kLanes;
  Reader<u8> mask(in[0]);
  Reader<Word> values(in[1]);
  auto* const to = reinterpret_cast<Word*>(out);
  i64 packed = 0;
  for (i64 k = 0; k < count; k += kLanes)
    packed += Sieve<Word>::pack(mask.take(kLanes), values.take(kLanes), to + packed);
  for (; packed % kGroup != 0; ++packed) to[packed] = to[packed - 1];
  return packed;
}

template <class Word>
[[gnu::flatten]] void unpack(char* out, const Stream* in, i64 count) {
  constexpr i64 kLanes = Sieve<Word>::kLanes;
  Reader<u8> mask(in[0]);
  Reader<Word> values(in[1]);
  auto* const to = reinterpret_cast<Word*>(out);
  for (i64 k = 0; k < count; k += kLanes)
    values.take(Sieve<Word>::unpack(mask.take(kLanes), values.take(0), to + k));
}

}  // namespace

extern constexpr Packers kPackers = {{pack<u8>, pack<u16>, pack<u32>, pack<u64>},
                                     {unpack<u8>, unpack<u16>, unpack<u32>, unpack<u64>}};

}  // namespace lastbit::cpu::LASTBIT_TARGET
