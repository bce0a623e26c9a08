// The limits on memory and cores, read from made-up system folders.
#include "runtime/SystemCores.h"
#include "runtime/SystemMemory.h"
#include "tests/unit/support/ScratchFolder.h"

#include <gtest/gtest.h>

namespace mw {
namespace {

constexpr std::string_view kMemInfo = "MemTotal:  9000 kB\nMemAvailable:  4000 kB\n";

TEST(SystemMemory, IsMemAvailableWithoutALimit) {
  ScratchFolder root;
  root.write("proc/meminfo", kMemInfo);
  root.write("proc/self/cgroup", "0::/\n");
  root.write("sys/fs/cgroup/memory.max", "max\n");
  EXPECT_EQ(availableMemory(root.path()), 4000 * 1024);
}

TEST(SystemMemory, ObeysAnAncestorsLimitAndCountsCachedFilesAsFree) {
  ScratchFolder root;
  root.write("proc/meminfo", kMemInfo);
  root.write("proc/self/cgroup", "0::/job/step\n");
  root.write("sys/fs/cgroup/job/step/memory.max", "max\n");
  root.write("sys/fs/cgroup/job/memory.max", "1000\n");
  root.write("sys/fs/cgroup/job/memory.current", "700\n");
  root.write("sys/fs/cgroup/job/memory.stat", "anon 400\ninactive_file 200\nactive_file 100\n");
  EXPECT_EQ(availableMemory(root.path()), 600);
}

TEST(SystemMemory, ReadsTheFirstVersionOfControlGroups) {
  ScratchFolder root;
  root.write("proc/meminfo", kMemInfo);
  root.write("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/job\n");
  root.write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "1000\n");
  root.write("sys/fs/cgroup/memory/job/memory.usage_in_bytes", "250\n");
  EXPECT_EQ(availableMemory(root.path()), 750);
}

TEST(SystemCores, AQuotaLimitsTheCores) {
  ScratchFolder root;
  int unlimited = usableCores(root.path());
  root.write("proc/self/cgroup", "0::/\n");
  root.write("sys/fs/cgroup/cpu.max", "max 100000\n");
  EXPECT_EQ(usableCores(root.path()), unlimited);
  root.write("sys/fs/cgroup/cpu.max", "100000 100000\n");
  EXPECT_EQ(usableCores(root.path()), 1);
}

} // namespace
} // namespace mw
