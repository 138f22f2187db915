#include "base/target/target.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/support/file.h"
#include "base/target/host_features.h"

namespace onnxc::inline base {
namespace {

constexpr int64_t kKiB = 1024;

Target avx2() {
  return {.name = "avx2",
          .architecture = Architecture::X86,
          .features = {"sse4.2", "popcnt", "avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt",
                       "movbe"},
          .vector_bytes = 32,
          .vector_registers = 16,
          .l1_bytes = 32 * kKiB,
          .l2_bytes = 512 * kKiB,
          .multiplies_pairs = true};
}

Target avx512() {
  std::vector<std::string> features = avx2().features;
  features.insert(features.end(), {"avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512cd"});
  return {.name = "avx512",
          .architecture = Architecture::X86,
          .features = std::move(features),
          .vector_bytes = 64,
          .vector_registers = 32,
          .l1_bytes = 32 * kKiB,
          .l2_bytes = 1024 * kKiB,
          .multiplies_pairs = true};
}

Target neon() {
  return {.name = "neon",
          .architecture = Architecture::Arm,
          .features = {"neon"},
          .vector_bytes = 16,
          .vector_registers = 32,
          .l1_bytes = 64 * kKiB,
          .l2_bytes = 512 * kKiB};
}

Target with_dot(Target target, std::string name, std::string feature, IntegerDot dot) {
  target.name = std::move(name);
  target.features.push_back(std::move(feature));
  target.integer_dot = dot;
  return target;
}

Target with_matrices(Target target, std::string name, const std::vector<std::string>& features,
                     MatrixUnit unit) {
  target.name = std::move(name);
  target.features.insert(target.features.end(), features.begin(), features.end());
  target.bf16_dot = true;
  target.matrix_unit = unit;
  return target;
}

std::vector<Target> targets_best_first() {
  const Target avx512_vnni =
      with_dot(avx512(), "avx512-vnni", "avx512vnni", IntegerDot::MixedBytes);
  Target avx512_bf16 = with_dot(avx512_vnni, "avx512-bf16", "avx512bf16", IntegerDot::MixedBytes);
  avx512_bf16.bf16_dot = true;
  Target amx = with_matrices(avx512_bf16, "avx512-amx", {"amx-tile", "amx-int8", "amx-bf16"},
                             MatrixUnit::Amx);
  amx.l1_bytes = 48 * kKiB;
  amx.l2_bytes = 2048 * kKiB;
  const Target neon_dot = with_dot(neon(), "neon-dot", "dotprod", IntegerDot::SignedBytes);
  return {amx,
          avx512_bf16,
          avx512_vnni,
          avx512(),
          with_dot(avx2(), "avx2-vnni", "avxvnni", IntegerDot::MixedBytes),
          avx2(),
          with_matrices(neon_dot, "neon-i8mm", {"i8mm", "bf16"}, MatrixUnit::Mmla),
          neon_dot,
          neon()};
}

// The limits are those of the CUDA C++ Programming Guide's table of compute capabilities.
Target gpu(std::string name, int capability, int multiprocessors, int64_t shared_kib, int threads,
           int tf32_speedup) {
  return {.name = std::move(name),
          .architecture = Architecture::Nvptx,
          .features = {"ptx78"},
          .integer_dot = IntegerDot::MixedBytes,
          .bf16_dot = true,
          .gpu = Gpu{.capability = capability,
                     .multiprocessors = multiprocessors,
                     .shared_bytes_per_block = (shared_kib - 1) * kKiB,  // The driver keeps one.
                     .shared_bytes_per_multiprocessor = shared_kib * kKiB,
                     .threads_per_multiprocessor = threads,
                     .tf32_speedup = tf32_speedup}};
}

std::vector<Target> gpu_targets() {
  return {gpu("cuda", 80, 108, 100, 1536, 1),     gpu("sm_80", 80, 108, 164, 2048, 8),
          gpu("sm_86", 86, 84, 100, 1536, 1),     gpu("sm_87", 87, 16, 164, 1536, 8),
          gpu("sm_89", 89, 128, 100, 1536, 1),    gpu("sm_90", 90, 132, 228, 2048, 7),
          gpu("sm_100", 100, 148, 228, 2048, 14), gpu("sm_120", 120, 170, 100, 1536, 1)};
}

// Zero if the kernel lists no data cache at that level.
int64_t listed_cache_bytes(int level) {
  for (int index = 0;; ++index) {
    const std::string folder = fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/", index);
    const std::optional<std::string> size = try_read_file(folder + "size");  // "32K"
    if (!size) return 0;
    if (try_read_file(folder + "level") == fmt::format("{}\n", level) &&
        try_read_file(folder + "type") != "Instruction\n")
      return std::strtoll(size->c_str(), nullptr, 10) * kKiB;
  }
}

// Virtual machines report anything, and the C library reports nothing on Arm.
int64_t cache_bytes(int level, int sysconf_name, int64_t typical) {
  const auto plausible = [typical](int64_t bytes) {
    return bytes >= typical / 8 && bytes <= typical * 32;
  };
  if (const int64_t listed = listed_cache_bytes(level); plausible(listed)) return listed;
  const int64_t reported = ::sysconf(sysconf_name);
  return plausible(reported) ? reported : typical;
}

}  // namespace

std::vector<std::string> target_names() {
  std::vector<std::string> names;
  for (const Target& target : targets_best_first()) names.push_back(target.name);
  std::sort(names.begin(), names.end());
  return names;
}

std::vector<std::string> gpu_target_names() {
  std::vector<std::string> names;
  for (const Target& target : gpu_targets()) names.push_back(target.name);
  return names;
}

std::optional<Target> named_target(std::string_view name) {
  for (const auto list : {targets_best_first, gpu_targets})
    for (Target& target : list())
      if (target.name == name) return std::move(target);
  return std::nullopt;
}

std::optional<Target> host_target() {
  for (Target& target : targets_best_first()) {
    if (!missing_features(target.features).empty()) continue;
    target.l1_bytes = cache_bytes(1, _SC_LEVEL1_DCACHE_SIZE, target.l1_bytes);
    target.l2_bytes = cache_bytes(2, _SC_LEVEL2_CACHE_SIZE, target.l2_bytes);
    return std::move(target);
  }
  return std::nullopt;
}

std::vector<std::string> missing_features(const std::vector<std::string>& features) {
  std::vector<std::string> missing = features;
  for (const std::string_view feature : host_features()) std::erase(missing, feature);
  return missing;
}

}  // namespace onnxc::inline base
