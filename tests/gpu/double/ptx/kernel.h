// A PTX entry, decoded so that one call carries out an instruction for all lanes of a warp.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace onnxc::cuda_double {

inline constexpr int kLanes = 32;
using Lanes = uint32_t;  // A bit for each.
inline constexpr Lanes kAllLanes = ~Lanes{0};

template <typename Function>
void for_lanes(Lanes lanes, const Function& function) {
  for (; lanes != 0; lanes &= lanes - 1) function(std::countr_zero(lanes));
}

// A NaN as f16, bf16, f32 and, twice over, f64; and far out of range as an index.
inline constexpr uint32_t kPoison = 0x7FFB7FFB;
void poison(std::byte* start, size_t bytes);

// Where a register's lanes lie in a warp's file, in bytes. Constants lie below zero. A lane has 64
// bits if the register has, and otherwise 32, of which the excess is ignored. Predicates are 0
// or 1.
using Slot = int32_t;
inline constexpr Slot kNoSlot = -1;
inline constexpr Slot kSlotBytes = kLanes * 4;

// The first slots.
inline constexpr std::array<std::string_view, 13> kSpecialRegisters = {
    "%tid.x",   "%tid.y",   "%tid.z",    "%ntid.x",   "%ntid.y",   "%ntid.z", "%ctaid.x",
    "%ctaid.y", "%ctaid.z", "%nctaid.x", "%nctaid.y", "%nctaid.z", "%laneid"};

enum class Space : uint8_t { Global, Shared, Local, Parameter, Generic };
inline constexpr uint64_t kLocalWindow = uint64_t{0xFE} << 56;  // Among generic addresses.

struct Block;
struct Instruction;
struct Warp;
using Compute = void (*)(const Instruction&, const std::byte* registers, std::byte* result);
using Execute = void (*)(const Instruction&, Block&, Warp&, Lanes);

struct Instruction {
  enum class Kind : uint8_t {
    Compute,        // Has one result and no other effect, so it runs for idle lanes too.
    Execute,        // Runs for the active lanes.
    WarpOperation,  // Executes once the lanes in `members`, or else all, have arrived.
    Branch,         // To the instruction in the immediate.
    Barrier,
    Exit,
  };

  Kind kind = Kind::Execute;
  bool is_wide = false;  // Whether a Compute's result has 64 bits.
  bool is_guard_negated = false;
  bool is_noncoherent = false;
  Space space = Space::Global;
  uint8_t count = 1;  // Of elements or matrices.
  uint8_t bytes = 0;  // Of a lane's whole access.
  Slot guard = kNoSlot;
  Slot members = kNoSlot;
  Compute compute = nullptr;
  Execute execute = nullptr;
  std::array<Slot, 4> results{};
  std::array<Slot, 10> sources{};
  std::array<int64_t, 2> immediates{};  // For an access, the offsets from its addresses.
  int line = 0;
};

using Extents = std::array<uint32_t, 3>;
inline uint64_t volume(const Extents& extents) {
  return uint64_t{extents[0]} * extents[1] * extents[2];
}

struct Kernel {
  struct Parameter {
    int offset;
    int bytes;
  };

  std::string name;
  int architecture = 0;  // 80 for sm_80.
  std::vector<Parameter> parameters;
  int parameter_bytes = 0;
  uint64_t max_threads = 1024;
  Extents required_threads{};  // Zeros for any.
  uint32_t shared_start = 0;   // The address of the first byte.
  uint32_t static_shared_bytes = 0;
  uint32_t local_bytes = 0;

  std::vector<Instruction> instructions;
  std::map<std::pair<uint64_t, bool>, Slot> constants;  // By value, and whether it has 64 bits.
  Slot constant_bytes = 0;
  Slot register_bytes = kSpecialRegisters.size() * kSlotBytes;
  int smallest_shared_access = 16;
  bool has_barrier = false;
};

struct Module {
  std::string text;
  int version = 0;  // 78 for PTX 7.8.
  int architecture = 0;
  std::vector<Kernel> kernels;
};

// Throws CUDA_ERROR_INVALID_PTX for whatever it does not know.
Module parse_module(std::string text);
std::string_view line_of(const Module& module, int line);

}  // namespace onnxc::cuda_double
