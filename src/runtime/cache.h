// The most recently used values of one type, by key. It is safe from many threads and across a
// fork.
#pragma once

#include <pthread.h>

#include <array>
#include <bit>
#include <cstring>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "lastbit/lanes/format.h"

namespace lastbit {

template <class Value, std::size_t kMostEntries, std::size_t kMostBytes>
class Cache {
 public:
  using Shared = std::shared_ptr<const Value>;

  // Never destroyed: other threads may still call while the process exits.
  static Cache& instance() {
    static auto* const cache = new Cache;
    return *cache;
  }

  // Null if there is none.
  Shared find(std::string_view key) {
    const std::scoped_lock lock(mutex_);
    const auto found = by_key_.find(key);
    if (found == by_key_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  // Returns the value now under that key: another thread's, if it came first.
  Shared add(std::string key, Shared value, std::size_t bytes) {
    Entries loose;  // released after the lock, since unloading kernels may wait for the GPU
    loose.push_back({std::move(key), std::move(value), bytes});
    const std::scoped_lock lock(mutex_);
    const auto [place, is_new] = by_key_.emplace(loose.front().key, loose.begin());
    if (!is_new) return place->second->value;
    entries_.splice(entries_.begin(), loose);
    bytes_ += bytes;
    while (entries_.size() > kMostEntries || (bytes_ > kMostBytes && entries_.size() > 1)) {
      bytes_ -= entries_.back().bytes;
      by_key_.erase(entries_.back().key);
      loose.splice(loose.end(), entries_, std::prev(entries_.end()));
    }
    return entries_.front().value;
  }

 private:
  struct Entry {
    std::string key;
    Shared value;
    std::size_t bytes;
  };
  using Entries = std::list<Entry>;

  // Keys run to kilobytes, so four products are in flight at once.
  struct Hash {
    std::size_t operator()(std::string_view key) const {
      const auto mix = [](u64 hash, u64 word) {
        return std::rotl((hash ^ word) * 0x9e3779b97f4a7c15, 31);
      };
      std::array<u64, 4> hashes{};
      for (std::array<u64, 4> words{}; key.size() >= sizeof words;
           key.remove_prefix(sizeof words)) {
        std::memcpy(words.data(), key.data(), sizeof words);
        for (std::size_t k = 0; k < words.size(); ++k) hashes[k] = mix(hashes[k], words[k]);
      }
      u64 all = std::hash<std::string_view>()(key);
      for (const u64 hash : hashes) all = mix(all, hash);
      return all;
    }
  };

  Cache() {
    const auto unlock = [] { instance().mutex_.unlock(); };
    pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
  }

  std::mutex mutex_;
  Entries entries_;  // most recent first
  std::unordered_map<std::string_view, typename Entries::iterator, Hash> by_key_;
  std::size_t bytes_ = 0;
};

}  // namespace lastbit
