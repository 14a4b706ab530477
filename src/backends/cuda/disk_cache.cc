#include "backends/cuda/disk_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <tuple>
#include <vector>

namespace lastbit::cuda {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kDigestLength = 32;
constexpr std::string_view kSuffix = ".kernel";

// 128-bit FNV-1a, in hex. It guards against accidents; the folder's permissions do the rest.
std::string digest(std::string_view bytes) {
  using Word = __uint128_t;
  Word hash = Word{0x6c62272e07bb0142} << 64 | 0x62b821756295c58d;
  for (const char byte : bytes) {
    hash = (hash ^ static_cast<unsigned char>(byte)) * (Word{1} << 88 | 0x13b);
  }
  std::string text(kDigestLength, '0');
  for (char& digit : text) {
    digit = "0123456789abcdef"[hash >> 124];
    hash <<= 4;
  }
  return text;
}

// An entry is this checksum and then the value. With the name in it, a misplaced entry fails too.
std::string checksum(const std::string& name, std::string_view value) {
  return digest(name + digest(value));
}

std::string name_of(std::string_view key) { return digest(key).append(kSuffix); }

fs::path variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : "";
}

}  // namespace

DiskCache DiskCache::of_user() {
  if (const fs::path own = variable("LASTBIT_CACHE_DIR"); !own.empty()) {
    return DiskCache(own / "kernels");
  }
  if (const fs::path caches = variable("XDG_CACHE_HOME"); caches.is_absolute()) {
    return DiskCache(caches / "lastbit/kernels");
  }
  const fs::path home = variable("HOME");
  return DiskCache(home.empty() ? home : home / ".cache/lastbit/kernels");
}

// Entries are code that will run, so no one else may be able to write them.
bool DiskCache::is_private() const {
  struct stat status{};
  return stat(folder_.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  if (!is_private()) return std::nullopt;
  const std::string name = name_of(key);
  std::ostringstream contents;
  contents << std::ifstream(folder_ / name, std::ios::binary).rdbuf();
  const std::string entry = std::move(contents).str();
  if (entry.size() < kDigestLength) return std::nullopt;
  std::string value = entry.substr(kDigestLength);
  if (!entry.starts_with(checksum(name, value))) return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(folder_ / name, fs::file_time_type::clock::now(), ignored);
  return value;
}

void DiskCache::store(std::string_view key, std::string_view value) const {
  std::error_code error;
  fs::create_directories(folder_.parent_path(), error);
  mkdir(folder_.c_str(), S_IRWXU);
  if (!is_private()) return;
  const std::string name = name_of(key);
  const std::string entry = checksum(name, value).append(value);
  std::string draft = folder_ / (name + ".XXXXXX");
  const int file = mkstemp(draft.data());
  if (file < 0) return;
  const bool whole = write(file, entry.data(), entry.size()) == std::ssize(entry);
  if (close(file) == 0 && whole) fs::rename(draft, folder_ / name, error);
  fs::remove(draft, error);
  trim();
}

// Drafts that a killed process left behind count as entries, and so age out.
void DiskCache::trim() const {
  std::vector<std::tuple<fs::file_time_type, std::uintmax_t, fs::path>> entries;
  std::uintmax_t total = 0;
  std::error_code error;
  for (fs::directory_iterator at(folder_, error); at != fs::directory_iterator();
       at.increment(error)) {
    if (at->path().filename().native().find(kSuffix) != kDigestLength) continue;
    const std::uintmax_t size = at->file_size(error);
    if (error) continue;
    entries.emplace_back(at->last_write_time(error), size, at->path());
    total += size;
  }
  if (total <= capacity_) return;
  std::ranges::sort(entries);
  for (const auto& [used, size, path] : entries) {
    if (total <= capacity_) break;
    fs::remove(path, error);
    total -= size;
  }
}

}  // namespace lastbit::cuda
