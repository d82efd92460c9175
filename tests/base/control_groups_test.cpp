#include "base/host_memory.h"
#include "tests/support/test_files.h"

namespace halftune {
namespace {

TEST(ControlGroups, TheLowestLimitOnTheWayToTheOwnGroupCounts) {
  const ScratchFolder root;
  root.write("proc/self/cgroup", "0::/slurm/job:7/step_0\n");
  EXPECT_EQ(control_group_memory_limit(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/slurm/job:7/step_0/memory.max", "max\n");
  root.write("sys/fs/cgroup/slurm/job:7/memory.max", "4000\n");
  root.write("sys/fs/cgroup/slurm/job:8/memory.max", "1000\n");
  root.write("sys/fs/cgroup/slurm/memory.max", "9000\n");
  EXPECT_EQ(control_group_memory_limit(root.path()), 4000);
  root.write("sys/fs/cgroup/memory.max", "3000\n");
  EXPECT_EQ(control_group_memory_limit(root.path()), 3000);
}

TEST(ControlGroups, Version1KeepsItsLimitsUnderTheMemoryController) {
  const ScratchFolder root;
  root.write("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/slurm/job_7\n0::/\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  root.write("sys/fs/cgroup/memory/other/memory.limit_in_bytes", "1000\n");
  root.write("sys/fs/cgroup/memory/slurm/job_7/memory.limit_in_bytes", "4000\n");
  EXPECT_EQ(control_group_memory_limit(root.path()), 4000);
}

}  // namespace
}  // namespace halftune
