// Random words for a pack of consecutive positions, from as few blocks as cover it.
#pragma once

#include "backends/cuda/device/pack.h"
#include "backends/cuda/device/space.h"
#include "lastbit/math/philox.h"

namespace lastbit::cuda {

using Positions = math::Positions<lanes::Scalar<u64>>;

// The words of plane P at kWidth positions. Unless `kShifted`, the first is a multiple of kWidth.
template <class P, int kWidth, bool kShifted>
struct PackWords {
  using Word = typename P::Word;
  static constexpr int kVectors = (kWidth + P::kPerBlock - 1) / P::kPerBlock;

  LASTBIT_FN void fill(Positions at) {
    const u32 shift = at.position.v % P::kPerBlock * sizeof(Word);
    Pack<u32, 4> blocks[kVectors + 1]{};
#pragma unroll
    for (int b = 0; b < kVectors + (kShifted ? 1 : 0); ++b) {
      const auto block = at.block(P{});
#pragma unroll
      for (int cell = 0; cell < 4; ++cell) blocks[b].cells[cell] = u32(block.words[cell].v);
      at.position = at.position + P::kPerBlock;
    }
#pragma unroll
    for (int b = 0; b < kVectors; ++b)
      vectors[b] = cut_out<Word>({blocks[b], blocks[b + 1]}, shift);
  }

  LASTBIT_FN u32 get(int k) const { return vectors[k / P::kPerBlock].get(k % P::kPerBlock); }

  Pack<Word, P::kPerBlock> vectors[kVectors];
};

// A source of words for one element.
struct ElementWords {
  LASTBIT_FN lanes::Scalar<u32> word(math::HighPlane) const { return high; }
  LASTBIT_FN lanes::Scalar<u32> word(math::LowPlane) const { return low; }
  LASTBIT_FN lanes::Scalar<u32> word(math::ShortPlane) const { return brief; }
  LASTBIT_FN Positions alone() const { return at; }

  u32 high, low, brief;
  Positions at;
};

// What the first element of a pack works out for all, in one draw at the index X. The compiler
// drops the planes that are not read. It would not find the common work itself, across the rare
// paths.
template <class X, int kWidth>
struct Draw {
  static constexpr bool kShifted = X::kAccess == Access::shifted;

  template <class Element>
  LASTBIT_FN auto source(Element element, lanes::Scalar<u64> seed, lanes::Scalar<u64> sequence) {
    const Positions at{element.read(X{}), seed, sequence};
    if constexpr (kWidth > 1 && (kShifted || X::kAccess == Access::aligned)) {
      if (element.k == 0) {
        high.fill(at);
        low.fill(at);
        brief.fill(at);
      }
      return ElementWords{high.get(element.k), low.get(element.k), brief.get(element.k), at};
    } else {
      return at;
    }
  }

  // A number p, as one value for the whole pack, so that it is scaled once.
  template <class Element>
  LASTBIT_FN lanes::Scalar<double> constant(Element element, lanes::Scalar<double> number) {
    if (element.k == 0) p = number;
    return p;
  }

  PackWords<math::HighPlane, kWidth, kShifted> high;
  PackWords<math::LowPlane, kWidth, kShifted> low;
  PackWords<math::ShortPlane, kWidth, kShifted> brief;
  lanes::Scalar<double> p;
};

}  // namespace lastbit::cuda
