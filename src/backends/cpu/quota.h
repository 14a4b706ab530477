// The CPU time that a container grants this process.
#pragma once

#include <optional>
#include <string>

namespace lastbit::cpu {

// In CPUs, rounded up: the least quota of the process's cgroup and its ancestors, in version 1 or
// 2. `root` is put before the paths of /proc and of the mounts that it lists.
std::optional<int> cpu_quota(const std::string& root = "");

}  // namespace lastbit::cpu
