// What generators know about a CPU or a GPU. They ask for its sizes and limits, never for a name.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onnxc::inline base {

enum class Architecture : uint8_t { X86, Arm, Nvptx };

// The best exact dot product: of i16 by i16, of u8 by i8, or of i8 by i8.
enum class IntegerDot : uint8_t { Pairs, MixedBytes, SignedBytes };

// A CPU's instructions that multiply small matrices of bytes or of bf16: Intel's, or Arm's.
enum class MatrixUnit : uint8_t { None, Amx, Mmla };

// An NVIDIA GPU from sm_80 on. All of them have the matrix instructions of the loop IR.
struct Gpu {
  int capability = 80;  // 86 for sm_86.
  int multiprocessors = 0;
  int64_t shared_bytes_per_block = 0;  // No kernel may ask for more.
  int64_t shared_bytes_per_multiprocessor = 0;
  int threads_per_multiprocessor = 0;
  int threads_per_block = 1024;
  int registers_per_multiprocessor = 65536;
  int registers_per_thread = 255;
  int tf32_speedup = 1;  // The tensor cores' rate in TF32 over that of FMA in float32.
};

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
  MatrixUnit matrix_unit = MatrixUnit::None;
  std::optional<Gpu> gpu;  // If set, the vectors and caches above mean nothing.
};

std::vector<std::string> target_names();  // Of CPUs.
// The first, "cuda", has the limits that every card allows.
std::vector<std::string> gpu_target_names();

// With typical cache sizes, or the multiprocessors of a large card.
std::optional<Target> named_target(std::string_view name);

// The best target that this CPU runs, with its real cache sizes; none on a CPU that runs none.
std::optional<Target> host_target();

Architecture host_architecture();

// Those of `features` that this CPU or its operating system lacks, or that are unknown here.
std::vector<std::string> missing_features(const std::vector<std::string>& features);

}  // namespace onnxc::inline base
