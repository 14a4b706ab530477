// Compiled kernels on disk. Whatever goes wrong with it only costs a rebuild: nothing here throws
// for the state of the disk, and any number of processes may use one folder at once.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace lastbit::cuda {

class DiskCache {
 public:
  static constexpr std::uintmax_t kDefaultBytes = std::uintmax_t{256} << 20;

  // The folder `kernels` in $LASTBIT_CACHE_DIR, $XDG_CACHE_HOME/lastbit or ~/.cache/lastbit.
  static DiskCache of_user();

  explicit DiskCache(std::filesystem::path folder, std::uintmax_t capacity = kDefaultBytes)
      : folder_(std::move(folder)), capacity_(capacity) {}

  std::optional<std::string> find(std::string_view key) const;

  // Past the capacity, the entries that were used longest ago are removed.
  void store(std::string_view key, std::string_view value) const;

 private:
  bool is_private() const;
  void trim() const;

  std::filesystem::path folder_;
  std::uintmax_t capacity_;
};

}  // namespace lastbit::cuda
