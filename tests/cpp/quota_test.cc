// A container's CPU quota, read from a mock of /proc and /sys.
#include "backends/cpu/quota.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace lastbit::cpu {
namespace {

class Quota : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void write(const std::string& name, const std::string& text) const {
    const std::filesystem::path path = root_ + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  }
  std::optional<int> quota() const { return cpu_quota(root_); }

 private:
  std::string root_ = testing::TempDir() + "lastbit_quota_" + std::to_string(getpid());
};

TEST_F(Quota, Version2IsTheLeastAlongThePathRoundedUp) {
  EXPECT_EQ(quota(), std::nullopt);
  write("/proc/self/cgroup", "0::/pods/a:b/job");
  write("/proc/self/mountinfo",
        "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        "30 20 0:26 / /sys/fs/cgroup rw shared:4 master:1 - cgroup2 cgroup2 rw,nsdelegate");
  write("/sys/fs/cgroup/pods/a:b/job/cpu.max", "max 100000");
  write("/sys/fs/cgroup/pods/other/cpu.max", "100000 100000");
  EXPECT_EQ(quota(), std::nullopt);
  write("/sys/fs/cgroup/pods/a:b/job/cpu.max", "800000 100000");
  EXPECT_EQ(quota(), 8);
  write("/sys/fs/cgroup/pods/cpu.max", "125000 50000");
  EXPECT_EQ(quota(), 3);
  write("/sys/fs/cgroup/cpu.max", "1000 100000");
  EXPECT_EQ(quota(), 1);
}

TEST_F(Quota, Version1IsFoundWhereOnlyTheContainersGroupIsMounted) {
  write("/proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/12/job\n0::/");
  write("/proc/self/mountinfo",
        "31 20 0:27 / /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
        "32 20 0:28 /docker/12 /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
        "33 20 0:28 /docker/1 /mnt/other ro - cgroup cgroup rw,cpu,cpuacct\n"
        "34 20 0:29 / /sys/fs/cgroup/unified ro - cgroup2 cgroup2 rw");
  const auto set = [&](const std::string& folder, const std::string& microseconds) {
    write(folder + "/cpu.cfs_quota_us", microseconds);
    write(folder + "/cpu.cfs_period_us", "100000");
  };
  set("/mnt/other", "100000");
  set("/sys/fs/cgroup/cpuset", "100000");
  set("/sys/fs/cgroup/cpu,cpuacct", "-1");
  EXPECT_EQ(quota(), std::nullopt);
  set("/sys/fs/cgroup/cpu,cpuacct", "400000");
  EXPECT_EQ(quota(), 4);
  set("/sys/fs/cgroup/cpu,cpuacct/job", "150000");
  EXPECT_EQ(quota(), 2);
}

}  // namespace
}  // namespace lastbit::cpu
