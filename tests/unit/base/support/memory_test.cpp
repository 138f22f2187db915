#include "base/support/memory.h"

#include "unit/base/support/fixtures.h"

namespace onnxc::inline base {
namespace {

TEST(AvailableMemory, IsTheLeastThatTheMachineAndTheCgroupsHaveLeft) {
  const std::string v2 = "35 24 0:30 / /cg rw,nosuid shared:9 - cgroup2 cgroup2 rw\n";
  const std::string v1 = "41 24 0:34 / /cg rw - cgroup cgroup rw,memory\n";
  const struct {
    std::string mounts;
    std::vector<std::pair<std::string, std::string>> files;
    int64_t bytes;
  } cases[] = {
      {"", {}, (100 + 2) * 1024},
      {v2, {{"a/memory.max", "max\n"}, {"a/memory.current", "5\n"}}, (100 + 2) * 1024},
      {v2, {{"a/memory.max", "900\n"}, {"a/memory.current", "500\n"}}, 400 + 2048},
      {v2,
       {{"a/memory.max", "900\n"},
        {"a/memory.current", "500\n"},
        {"a/memory.swap.max", "0\n"},
        {"a/memory.stat", "anon 400\nfile 90\ninactive_file 50\nactive_file 20\n"}},
       470},
      {v2,
       {{"a/memory.max", "9000\n"}, {"memory.max", "900\n"}, {"memory.current", "800\n"}},
       100 + 2048},
      {v1, {{"a/memory.limit_in_bytes", "9223372036854771712\n"}}, (100 + 2) * 1024},
      {v1,
       {{"a/memory.limit_in_bytes", "900\n"},
        {"a/memory.usage_in_bytes", "500\n"},
        {"a/memory.memsw.limit_in_bytes", "1000\n"},
        {"a/memory.memsw.usage_in_bytes", "500\n"},
        {"a/memory.stat", "inactive_file 1\ntotal_inactive_file 50\n"}},
       550},
      {v2,
       {{"a/memory.max", "900\n"},
        {"a/memory.current", "500\n"},
        {"a/memory.stat", "slab_reclaimable 30\nslab_unreclaimable 9\n"}},
       430 + 2048},
      {v1,
       {{"a/memory.limit_in_bytes", "9000\n"},
        {"a/memory.usage_in_bytes", "5000\n"},
        {"a/memory.kmem.usage_in_bytes", "700\n"}},
       4700 + 2048},
      {v1,
       {{"a/memory.limit_in_bytes", "9000\n"},
        {"a/memory.usage_in_bytes", "5000\n"},
        {"a/memory.kmem.usage_in_bytes", "3000\n"}},
       4000 + 1024 + 2048},
  };
  for (const auto& entry : cases) {
    const ScratchFolder root;
    root.write("proc/meminfo",
               "MemTotal: 900 kB\nMemAvailable:  100 kB\nSwapFree:  2 kB\nSReclaimable: 1 kB\n");
    root.write("proc/self/mountinfo", entry.mounts);
    root.write("proc/self/cgroup", "4:memory:/a\n0::/a\n");
    for (const auto& [name, contents] : entry.files) root.write("cg/" + name, contents);
    EXPECT_EQ(available_memory(root.path()), entry.bytes) << "case " << &entry - cases;
  }
}

TEST(AvailableMemory, CountsWhatZfsWouldGiveBack) {
  const ScratchFolder root;
  root.write("proc/meminfo", "MemAvailable:  100 kB\n");
  root.write("proc/spl/kstat/zfs/arcstats",
             "9 1 0x01 147 39984 1 2\nname  type data\nc  4  9000\nc_min  4  1000\n"
             "size  4  7000\ndata_size  4  5000\n");
  EXPECT_EQ(available_memory(root.path()), (100 * 1024) + 6000);
}

TEST(MemoryClaim, CountsWhatIsClaimedAndNotYetTouched) {
  const int64_t most = available_memory() / 5 * 3;
  {
    const MemoryClaim first(most);
    EXPECT_THROW(MemoryClaim{most}, Error);
  }
  EXPECT_NO_THROW(MemoryClaim{most});
}

}  // namespace
}  // namespace onnxc::inline base
