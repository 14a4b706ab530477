// Takes the words and numbers of a stored program off the front of its text.
#pragma once

#include <algorithm>
#include <charconv>
#include <string_view>

#include "lastbit/dims.h"
#include "refuse.h"
#include "stored/format.h"

namespace lastbit::stored {

class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  template <class... Parts>
  void require(bool holds, const Parts&... complaint) const {
    if (!holds) refuse<ValueError>(kSubject, "line ", line_, ": ", complaint...);
  }

  bool at_end() const { return rest_.empty(); }

  bool accept(std::string_view text) {
    const bool found = rest_.starts_with(text);
    if (found) rest_.remove_prefix(text.size());
    return found;
  }
  void expect(std::string_view text) { require(accept(text), "expected \"", text, '"'); }
  void end_line() {
    require(accept("\n"), "expected the end of the line");
    ++line_;
  }

  std::string_view name() {
    const auto is_letter = [](char c) {
      return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '_';
    };
    const std::string_view word(rest_.begin(), std::ranges::find_if_not(rest_, is_letter));
    rest_.remove_prefix(word.size());
    return word;
  }

  template <class T>
  T integer(int base = 10) {
    T value = 0;
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), value, base);
    require(error == std::errc(), "expected an integer of at most 64 bits");
    rest_.remove_prefix(end - rest_.begin());
    return value;
  }

  // The label, and then integers in brackets.
  Dims list(std::string_view label = {}) {
    expect(label);
    expect("[");
    Dims values;
    while (!accept("]")) {
      if (!values.empty()) expect(",");
      values.push_back(integer<i64>());
    }
    return values;
  }

 private:
  std::string_view rest_;
  int line_ = 1;
};

}  // namespace lastbit::stored
