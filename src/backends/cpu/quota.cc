#include "backends/cpu/quota.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <sstream>

#include "lastbit/lanes/format.h"

namespace lastbit::cpu {
namespace {

constexpr int kUnlimited = std::numeric_limits<int>::max();

bool lists_cpu(const std::string& names) {
  return ("," + names + ",").find(",cpu,") != std::string::npos;
}

// From lines of "id:controllers:path". Version 2 names no controllers.
std::optional<std::string> own_group(const std::string& root, bool is_version_2) {
  std::ifstream file(root + "/proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(file, id, ':') &&
                                          std::getline(file, controllers, ':') &&
                                          std::getline(file, path);) {
    if (is_version_2 ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return {};
}

// A group with no quota has "max" or -1 for it, or no such file.
int quota_of(const std::string& folder, bool is_version_2) {
  i64 quota = 0;
  i64 period = 0;
  if (is_version_2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return kUnlimited;
  return static_cast<int>(std::min<i64>((quota - 1) / period + 1, kUnlimited));
}

// A line of mountinfo is "id parent device top folder options... - type source options", where
// `top` is the group that shows at `folder`.
int quota_in_mount(const std::string& root, const std::string& line) {
  std::istringstream fields(line);
  std::string skipped, top, folder, type, options;  // NOLINT(readability-isolate-declaration)
  fields >> skipped >> skipped >> skipped >> top >> folder;
  while (skipped != "-" && fields >> skipped) {
  }
  fields >> type >> skipped >> options;
  const bool is_version_2 = type == "cgroup2";
  if (!is_version_2 && (type != "cgroup" || !lists_cpu(options))) return kUnlimited;

  const std::optional<std::string> group = own_group(root, is_version_2);
  if (top == "/") top.clear();
  if (!group || !(*group + "/").starts_with(top + "/")) return kUnlimited;
  const std::string mount = root + folder;
  int least = quota_of(mount, is_version_2);
  for (std::string path = group->substr(top.size()); path.size() > 1; path.resize(path.rfind('/')))
    least = std::min(least, quota_of(mount + path, is_version_2));
  return least;
}

}  // namespace

std::optional<int> cpu_quota(const std::string& root) {
  int least = kUnlimited;
  std::ifstream mounts(root + "/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);)
    least = std::min(least, quota_in_mount(root, line));
  return least == kUnlimited ? std::nullopt : std::optional(least);
}

}  // namespace lastbit::cpu
