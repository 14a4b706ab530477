// A hash table by the address of an object. It takes no heap memory while it is small.
#pragma once

#include <array>
#include <bit>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "interpreter.h"
#include "lastbit/lanes/format.h"

namespace lastbit::python {

// Open addressing, at most half full. It holds no reference, and `add` may move the values.
template <class Value = std::monostate>
class AddressMap {
 public:
  const Value* find(nb::handle key) const {
    const Entry& entry = entries()[place_of(key.ptr())];
    return entry.key != nullptr ? &entry.value : nullptr;
  }
  bool contains(nb::handle key) const { return find(key) != nullptr; }

  // The value under that key, and whether it is the new one.
  std::pair<Value&, bool> add(nb::handle key, Value value = {}) {
    if (2 * count_ == entries().size()) grow();
    Entry& entry = at(place_of(key.ptr()));
    const bool is_new = entry.key == nullptr;
    if (is_new) entry = {key.ptr(), value};
    count_ += is_new ? 1 : 0;
    return {entry.value, is_new};
  }

 private:
  struct Entry {
    const PyObject* key = nullptr;
    [[no_unique_address]] Value value = {};
  };

  std::span<const Entry> entries() const {
    return large_.empty() ? std::span<const Entry>(small_) : large_;
  }
  Entry& at(std::size_t place) { return large_.empty() ? small_[place] : large_[place]; }

  std::size_t place_of(const PyObject* key) const {
    const std::span<const Entry> all = entries();
    const u64 hash = reinterpret_cast<u64>(key) * 0x9e3779b97f4a7c15;
    std::size_t place = hash >> (64 - std::countr_zero(all.size()));
    while (all[place].key != nullptr && all[place].key != key)
      place = (place + 1) & (all.size() - 1);
    return place;
  }

  void grow() {
    const std::vector<Entry> old(entries().begin(), entries().end());
    large_.assign(4 * old.size(), {});
    for (const Entry& entry : old) {
      if (entry.key != nullptr) large_[place_of(entry.key)] = entry;
    }
  }

  std::array<Entry, 16> small_;
  std::vector<Entry> large_;
  std::size_t count_ = 0;
};

}  // namespace lastbit::python
