#include "base/machine.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include "support/files.h"

namespace pagoda {
namespace {

class Machine : public testing::Test {
 protected:
  Machine() { root_.write("proc/meminfo", "MemTotal:  9000 kB\nMemFree:  10 kB\nMemAvailable:  1000 kB\n"); }

  uint64_t memory() const { return available_memory_bytes(root_.path()); }
  int cores() const { return available_cores(root_.path()); }

  test::ScratchDir root_;
};

TEST_F(Machine, WithoutLimitsMemoryIsWhatTheKernelSays) {
  root_.write("proc/self/cgroup", "0::/a\n");
  root_.write("sys/fs/cgroup/a/memory.max", "max\n");
  EXPECT_EQ(memory(), 1'024'000);
}

TEST_F(Machine, TheTightestAncestorCountsAndCachedFilesAreFree) {
  root_.write("proc/self/cgroup", "0::/a/b\n");
  root_.write("sys/fs/cgroup/a/b/memory.max", "800000\n");
  root_.write("sys/fs/cgroup/a/memory.max", "500000\n");
  root_.write("sys/fs/cgroup/a/memory.current", "450000\n");
  root_.write("sys/fs/cgroup/a/memory.stat", "anon 100000\nfile 350000\ninactive_file 200000\nactive_file 100000\n");
  EXPECT_EQ(memory(), 350'000);
  root_.write("sys/fs/cgroup/a/memory.high", "100000\n");
  EXPECT_EQ(memory(), 0);
}

TEST_F(Machine, AVersion1ContainerSeesItsOwnGroupAtTheTop) {
  root_.write("proc/self/cgroup", "5:cpuset:/docker/abc\n4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n");
  root_.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "600000\n");
  root_.write("sys/fs/cgroup/memory/memory.usage_in_bytes", "300000\n");
  root_.write("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 200000\n");
  root_.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "150000\n");
  root_.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(memory(), 500'000);
  EXPECT_EQ(cores(), 1);
}

TEST_F(Machine, CoresFollowTheAffinityMaskAndTheQuota) {
  cpu_set_t mask;
  ASSERT_EQ(sched_getaffinity(0, sizeof mask, &mask), 0);
  root_.write("proc/self/cgroup", "0::/a\n");
  root_.write("sys/fs/cgroup/a/cpu.max", "max 100000\n");
  EXPECT_EQ(cores(), CPU_COUNT(&mask));
  root_.write("sys/fs/cgroup/cpu.max", "50000 100000\n");
  EXPECT_EQ(cores(), 1);
}

TEST_F(Machine, HardwareThreadsOfOneCoreCountOnce) {
  for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); ++cpu) {
    root_.write(fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu), "0-1023\n");
  }
  EXPECT_EQ(cores(), 1);
}

}  // namespace
}  // namespace pagoda
