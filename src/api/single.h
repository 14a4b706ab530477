// The Programs of single calls, found by a key so that a call builds none and takes no lock.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <utility>
#include <vector>

#include "ir/builder.h"
#include "runtime/compiled.h"

namespace lastbit {

// Never freed: only operations and dtypes tell one from another, so there are only so many.
struct Single {
  u64 key;
  std::shared_ptr<const Compiled> compiled;
  std::vector<u64> numbers;  // those it was built with, of which the first are the caller's
  const Single* next;
};

// Everything that shapes the Program of a single call, in 64 bits.
class Key {
 public:
  enum class Family : u8 { operation = 1, conversion, draw };

  explicit Key(Family family) : bits_(static_cast<u64>(family)) {}
  static_assert(kDTypeCount <= 16 && sizeof(Op) == 1, "callers give them 4 and 8 bits");
  void add(auto field, int bits) {
    bits_ |= static_cast<u64>(field) << std::exchange(used_, used_ + bits);
  }

  // `build(builder)` gives the output's node.
  template <class Build>
  const Single& find(const Build& build) const {
    for (const Single* known = list().load(std::memory_order_acquire); known != nullptr;
         known = known->next) {
      if (known->key == bits_) return *known;
    }
    Builder builder;
    const NodeId output = build(builder);
    return insert(std::move(builder), output);
  }

 private:
  static constexpr int kListBits = 10;

  std::atomic<const Single*>& list() const {
    static std::array<std::atomic<const Single*>, 1 << kListBits> lists{};
    return lists[bits_ * 0x9e3779b97f4a7c15 >> (64 - kListBits)];
  }
  const Single& insert(Builder builder, NodeId output) const;

  u64 bits_;
  int used_ = 3;
};

}  // namespace lastbit
