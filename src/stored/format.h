// A Recording as text, which every later version reads. docs/stored-programs.md defines the format.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "lastbit/recording.h"

namespace lastbit::stored {

inline constexpr std::string_view kHeader = "lastbit program ";
inline constexpr u64 kVersion = 1;
// What a message about bad input begins with.
inline constexpr std::string_view kSubject = "stored program";

// Adler-32, as in RFC 1950. The sums are reduced once for each run, before they could overflow.
inline u32 checksum(std::string_view text) {
  constexpr u64 kModulus = 65521;
  constexpr std::size_t kRun = 1 << 20;
  u64 low = 1;
  u64 high = 0;
  for (; !text.empty(); text.remove_prefix(std::min(kRun, text.size()))) {
    for (const char c : text.substr(0, kRun)) high += low += static_cast<u8>(c);
    low %= kModulus;
    high %= kModulus;
  }
  return static_cast<u32>(high << 16 | low);
}

// The statements that mean the same as the binary form of lastbit 0.1.0.
std::string upgrade_binary(std::string_view bytes);

// Records what an operation meant that is no longer in the list. Nothing, if there was none of that
// name and number of arguments.
std::optional<Expr> record_retired(std::string_view name, std::span<const Expr> arguments);

}  // namespace lastbit::stored
