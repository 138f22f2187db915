#include "base/target/target.h"

#include <gtest/gtest.h>

#include "base/target/amx.h"

namespace onnxc::inline base {
namespace {

using Names = std::vector<std::string>;

TEST(Target, NamesGiveTheRegisterFile) {
  const struct {
    const char* name;
    Architecture architecture;
    int bytes;
    int registers;
  } cases[] = {{"avx2", Architecture::X86, 32, 16},
               {"avx512", Architecture::X86, 64, 32},
               {"neon", Architecture::Arm, 16, 32}};
  for (const auto& entry : cases) {
    const Target target = named_target(entry.name).value();
    EXPECT_EQ(target.architecture, entry.architecture);
    EXPECT_EQ(target.vector_bytes, entry.bytes);
    EXPECT_EQ(target.vector_registers, entry.registers);
  }
  EXPECT_FALSE(named_target("sse2"));
}

TEST(Target, UnknownAndForeignFeaturesAreMissing) {
  EXPECT_EQ(missing_features({"warp-drive"}), Names{"warp-drive"});
  const Names foreign =
      named_target(host_architecture() == Architecture::X86 ? "neon" : "avx2").value().features;
  EXPECT_EQ(missing_features(foreign), foreign);
}

TEST(Target, TheHostIsTheBestThatRuns) {
  const std::optional<Target> host = host_target();
#if defined(__x86_64__)
  ASSERT_EQ(host.has_value(), __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"));
  if (!host) return;
  EXPECT_TRUE(host->name.starts_with(__builtin_cpu_supports("avx512vl") ? "avx512" : "avx2"));
#else
  ASSERT_TRUE(host);
  EXPECT_TRUE(host->name.starts_with("neon"));
#endif
  EXPECT_EQ(host->architecture, host_architecture());
  EXPECT_GE(host->l1_bytes, 4096);
  EXPECT_GE(host->l2_bytes, host->l1_bytes);
}

TEST(Target, LinuxGrantsAmxOnlyWhereTheCpuHasIt) {
  const bool has_amx = missing_features({"amx-tile"}).empty();
  for (int time = 0; time < 2; ++time) EXPECT_EQ(request_amx().empty(), has_amx) << request_amx();
}

}  // namespace
}  // namespace onnxc::inline base
