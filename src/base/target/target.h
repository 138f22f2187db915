// What generators know about a CPU. They ask for lanes, registers and caches, never for a name.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onnxc::inline base {

enum class Architecture : uint8_t { X86, Arm };

// The best exact dot product: of i16 by i16, of u8 by i8, or of i8 by i8.
enum class IntegerDot : uint8_t { Pairs, MixedBytes, SignedBytes };

struct Target {
  std::string name;  // As `--target` takes it.

  Architecture architecture = Architecture::X86;
  std::vector<std::string> features;  // All that code may use, in LLVM's spelling: "avx2", "fma".
  int vector_bytes = 0;
  int vector_registers = 0;
  int64_t l1_bytes = 0;  // The data cache of one core.
  int64_t l2_bytes = 0;
  IntegerDot integer_dot = IntegerDot::Pairs;
  bool multiplies_pairs = false;  // One instruction multiplies pairs of i16 and adds each pair.
  bool bf16_dot = false;
};

std::vector<std::string> target_names();

// With typical cache sizes.
std::optional<Target> named_target(std::string_view name);

// The best target that this CPU runs, with its real cache sizes; none on a CPU that runs none.
std::optional<Target> host_target();

Architecture host_architecture();

// Those of `features` that this CPU or its operating system lacks, or that are unknown here.
std::vector<std::string> missing_features(const std::vector<std::string>& features);

}  // namespace onnxc::inline base
