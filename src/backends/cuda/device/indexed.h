// Gathers and scatters: what one thread does, and the arguments that the host gives it.
#pragma once

#include "lastbit/lanes/format.h"

namespace lastbit::cuda {

struct IndexedArguments {
  static constexpr int kMostDimensions = 64;
  // In bytes.
  struct Strides {
    i64 source;
    i64 positions;
    i64 target;
  };
  struct Dimension {
    i64 extent;
    Strides strides;
  };

  const char* source;
  const char* positions;
  char* target;
  // Of the indexed array, along the axis:
  i64 extent;
  i64 step;
  i64 wrap;     // what is added to a negative position
  u64 missing;  // the bits that a gather gives for a position out of range
  // A scatter's axis is left out of the dimensions. Each element of those has several threads, of
  // which each adds the terms for `span` targets.
  Dimension terms;
  Dimension columns;  // in a scatter by warps, one more that is left out: see warp_scatter.h
  i64 span;
  i64 threads;
  i64 rank;
  Dimension dimensions[kMostDimensions];  // innermost first
};

// A gather moves dense, aligned runs in these. `missing` then holds its bits several times.
struct alignas(16) SixteenBytes {
  SixteenBytes() = default;
  LASTBIT_FN explicit SixteenBytes(u64 word) : words{word, word} {}
  u64 words[2];
};

template <class T, bool kAligned>
LASTBIT_FN T load_element(const char* address) {
  if constexpr (kAligned) return *reinterpret_cast<const T*>(address);
  T value;
  for (u64 k = 0; k < sizeof value; ++k) reinterpret_cast<char*>(&value)[k] = address[k];
  return value;
}

// The offsets of an element. `count` keeps what is left over.
LASTBIT_FN IndexedArguments::Strides offsets_of(const IndexedArguments& arguments, i64& count) {
  IndexedArguments::Strides offsets{};
  for (int dim = 0; dim < arguments.rank; ++dim) {
    const IndexedArguments::Dimension& dimension = arguments.dimensions[dim];
    const i64 outer = count / dimension.extent;
    const i64 index = count - outer * dimension.extent;
    offsets.source += index * dimension.strides.source;
    offsets.positions += index * dimension.strides.positions;
    offsets.target += index * dimension.strides.target;
    count = outer;
  }
  return offsets;
}

template <bool kAligned>
LASTBIT_FN i64 position_at(const IndexedArguments& arguments, i64 offset) {
  const i64 position = load_element<i64, kAligned>(arguments.positions + offset);
  return position < 0 ? position + arguments.wrap : position;
}

// The target is always aligned.
template <class T, bool kAligned>
LASTBIT_FN void gather(const IndexedArguments& arguments, i64 thread) {
  const auto [source, positions, target] = offsets_of(arguments, thread);
  const i64 position = position_at<kAligned>(arguments, positions);
  *reinterpret_cast<T*>(arguments.target + target) =
      position >= 0 && position < arguments.extent
          ? load_element<T, kAligned>(arguments.source + source + position * arguments.step)
          : static_cast<T>(arguments.missing);
}

// No two threads share a target, so the terms of each are added in order, with no atomics.
template <class T, bool kAligned>
LASTBIT_FN void scatter(const IndexedArguments& arguments, i64 thread) {
  const auto [source, positions, target] = offsets_of(arguments, thread);
  const i64 first = thread * arguments.span;
  const i64 end =
      first + arguments.span < arguments.extent ? first + arguments.span : arguments.extent;
  const IndexedArguments::Strides along = arguments.terms.strides;
  for (i64 k = 0; k < arguments.terms.extent; ++k) {
    const i64 position = position_at<kAligned>(arguments, positions + k * along.positions);
    if (position < first || position >= end) continue;
    *reinterpret_cast<T*>(arguments.target + target + position * arguments.step) +=
        load_element<T, kAligned>(arguments.source + source + k * along.source);
  }
}

}  // namespace lastbit::cuda
