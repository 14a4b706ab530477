// What each instruction set provides. Plain data, so that no code of a target runs until it is
// chosen.
#pragma once

#include <array>

#include "cpu/kernel.h"

namespace lastbit::cpu {

// Elements at data + column * along + row * across.
struct Grid {
  char* data;
  i64 along;
  i64 across;
};

using Move = void (*)(const Grid& to, const Grid& from, i64 columns, i64 rows);

// By the logarithm of the element size.
struct Movers {
  Move move[4];
  Kernel copy[4];
  Move count;      // writes each element's address in `from` as a uint64
  Kernel look_up;  // 16-bit values in[0] in the table in[1]
  // A copy whose stores pass the cache by, and so read nothing first. They need a fence afterwards.
  void (*stream)(char* to, const char* from, i64 bytes);
};

struct Casts {
  Kernel from_to[kDTypeCount][kDTypeCount];
};

inline constexpr i64 kRunBytes = 16;

// Steps of a sum's tree.
struct Adders {
  // The total of each kRunBytes of `count` terms, and of the rest. out is not in.
  void (*add_runs)(char* out, const char* in, i64 count);
  // out[k] = a[k] + b[k]. out may be a or b.
  void (*add)(char* out, const char* a, const char* b, i64 count);
};

// For float32, float64 and int64.
struct AddersByDType {
  Adders of[kDTypeCount];
};

// value + next, value - next, next - value, and so on.
enum class Link : u8 { none, add, sub, sub_from, mul, div, div_into };
inline constexpr int kLinkCount = 7;
inline constexpr int kMostLinks = 3;
inline constexpr int kChainCount = kLinkCount * kLinkCount * kLinkCount;

constexpr int chain_number(const std::array<Link, kMostLinks>& links) {
  return static_cast<int>(links[0]) +
         kLinkCount * (static_cast<int>(links[1]) + kLinkCount * static_cast<int>(links[2]));
}

// For float32 and float64, by chain_number; null where there is none.
struct ChainKernels {
  Kernel of[2][kChainCount];
};

// in[0] is a mask. Returns how many elements of in[1] it kept, rounded up to whole groups.
using Pack = i64 (*)(char* out, const Stream* in, i64 count);

// By the logarithm of the element size.
struct Packers {
  Pack pack[4];
  Kernel unpack[4];  // the next element of in[1] where the mask in[0] holds, and 0 elsewhere
};

struct Target {
  const OpKernels* const* ops;
  const Casts* casts;
  const Movers* movers;
  const AddersByDType* adders;
  const ChainKernels* chains;
  const Packers* packers;
};

const Target& active_target();

}  // namespace lastbit::cpu
