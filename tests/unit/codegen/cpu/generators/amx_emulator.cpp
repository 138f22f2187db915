#include <ucontext.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>

#include "unit/codegen/cpu/generators/amx_machine.h"

namespace onnxc::codegen::cpu {
namespace {

std::atomic<int64_t> configurations;
std::atomic<int64_t> releases;
std::atomic<int64_t> products;
std::atomic<const char*> fault;

#if defined(__x86_64__)

// The 64 bytes that LDTILECFG reads.
struct Configuration {
  uint8_t palette;
  uint8_t start_row;
  std::array<uint8_t, 14> reserved;
  std::array<uint16_t, 16> row_bytes;
  std::array<uint8_t, 16> rows;
};

struct Unit {
  Configuration shapes;
  uint8_t tiles[8][16][64];
};
thread_local Unit unit;

enum class Prefix : uint8_t { None, X66, F3, F2 };

// An instruction with a three-byte VEX prefix.
struct Decoded {
  int opcode;
  Prefix prefix;
  int reg;
  int rm;
  int vvvv;
  bool has_memory;
  uint8_t* base;  // With the displacement.
  int64_t index;  // Scaled: a tile's stride.
  int length;
};

Decoded decode(const uint8_t* code, const greg_t* registers) {
  constexpr std::array kByNumber = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                    REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                    REG_R12, REG_R13, REG_R14, REG_R15};
  const auto extended = [&](int number, int bit) { return number | ((~code[1] >> bit & 1) << 3); };
  const int mode = code[4] >> 6;
  Decoded x = {.opcode = code[3],
               .prefix = static_cast<Prefix>(code[2] & 3),
               .reg = extended(code[4] >> 3 & 7, 7),
               .rm = extended(code[4] & 7, 5),
               .vvvv = ~code[2] >> 3 & 15,
               .has_memory = mode != 3,
               .length = 5};
  if (!x.has_memory) return x;
  int base = x.rm;
  if ((base & 7) == 4) {
    const uint8_t sib = code[x.length++];
    const int index = extended(sib >> 3 & 7, 6);
    if (index != 4) x.index = registers[kByNumber[index]] << (sib >> 6);
    base = extended(sib & 7, 5);
  }
  if (mode == 0 && (base & 7) == 5) fault = "an address without a base is not emulated";
  int32_t displacement = 0;
  if (mode == 1) displacement = code[x.length] - (code[x.length] < 128 ? 0 : 256);
  if (mode == 2) std::memcpy(&displacement, code + x.length, 4);
  x.length += mode == 2 ? 4 : mode;
  x.base = std::bit_cast<uint8_t*>(registers[kByNumber[base]] + displacement);
  return x;
}

void configure(const uint8_t* memory) {
  unit = {};
  Configuration& shapes = unit.shapes;
  std::memcpy(&shapes, memory, sizeof(shapes));
  bool valid = shapes.palette == 1 && shapes.start_row == 0 &&
               std::ranges::count(shapes.reserved, 0) == std::ssize(shapes.reserved);
  for (int i = 0; i < 16; ++i)
    valid = valid && shapes.rows[i] <= (i < 8 ? 16 : 0) && shapes.row_bytes[i] <= 64 &&
            (shapes.rows[i] == 0) == (shapes.row_bytes[i] == 0);
  if (!valid) fault = "the configuration is not valid";
  ++configurations;
}

bool is_usable(int tile) {
  const bool usable =
      tile < 8 && unit.shapes.rows[tile] != 0 && unit.shapes.row_bytes[tile] % 4 == 0;
  if (!usable) fault = "a tile is not configured";
  return usable;
}

float flushed(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x; }

float bf16_at(const uint8_t* bytes) {
  return flushed(std::bit_cast<float>(uint32_t{bytes[0]} << 16 | uint32_t{bytes[1]} << 24));
}

// TDPBF16PS sums the even and the odd products apart.
void add_products(const Decoded& x, size_t row, size_t column) {
  const size_t depth = unit.shapes.row_bytes[x.rm];
  const uint8_t* left = unit.tiles[x.rm][row];
  const auto& right = unit.tiles[x.vvvv];
  uint8_t* place = &unit.tiles[x.reg][row][4 * column];
  uint32_t sum = 0;
  std::memcpy(&sum, place, 4);
  if (x.opcode == 0x5c) {
    std::array<float, 2> halves = {};
    for (size_t k = 0; k < depth; k += 2) {
      float& half = halves[k / 2 % 2];
      half = flushed(
          std::fma(bf16_at(left + k), bf16_at(&right[k / 4][(4 * column) + (k % 4)]), half));
    }
    sum = std::bit_cast<uint32_t>(
        flushed(flushed(std::bit_cast<float>(sum)) + flushed(halves[0] + halves[1])));
  } else {
    const int left_sign = x.prefix == Prefix::F2 || x.prefix == Prefix::F3 ? 128 : 0;
    const int right_sign = x.prefix == Prefix::F2 || x.prefix == Prefix::X66 ? 128 : 0;
    for (size_t k = 0; k < depth; ++k)
      sum += ((left[k] ^ left_sign) - left_sign) *
             ((right[k / 4][(4 * column) + (k % 4)] ^ right_sign) - right_sign);
  }
  std::memcpy(place, &sum, 4);
}

void multiply(const Decoded& x) {
  if (!is_usable(x.reg) || !is_usable(x.rm) || !is_usable(x.vvvv)) return;
  const Configuration& shapes = unit.shapes;
  if (x.reg == x.rm || x.reg == x.vvvv || x.rm == x.vvvv) fault = "a product takes one tile twice";
  if (shapes.rows[x.reg] != shapes.rows[x.rm] ||
      shapes.row_bytes[x.rm] / 4 != shapes.rows[x.vvvv] ||
      shapes.row_bytes[x.reg] != shapes.row_bytes[x.vvvv])
    fault = "the shapes of a product do not agree";
  for (size_t row = 0; row < shapes.rows[x.reg]; ++row)
    for (size_t column = 0; column < shapes.row_bytes[x.reg] / 4U; ++column)
      add_products(x, row, column);
  ++products;
}

void move_rows(const Decoded& x) {
  if (!is_usable(x.reg)) return;
  for (int row = 0; row < unit.shapes.rows[x.reg]; ++row) {
    uint8_t* inside = unit.tiles[x.reg][row];
    uint8_t* outside = x.base + (row * x.index);
    const bool stores = x.prefix == Prefix::F3;
    std::memcpy(stores ? outside : inside, stores ? inside : outside, unit.shapes.row_bytes[x.reg]);
  }
}

bool execute(const Decoded& x) {
  if (x.opcode == 0x49 && x.prefix == Prefix::None && x.has_memory) {
    configure(x.base + x.index);
  } else if (x.opcode == 0x49 && x.prefix == Prefix::None) {
    unit = {};
    ++releases;
  } else if (x.opcode == 0x49 && x.prefix == Prefix::F2) {
    if (is_usable(x.reg)) std::memset(unit.tiles[x.reg], 0, sizeof(unit.tiles[0]));
  } else if (x.opcode == 0x4b) {
    move_rows(x);
  } else if (x.opcode == 0x5e || (x.opcode == 0x5c && x.prefix == Prefix::F3)) {
    multiply(x);
  } else {
    return false;
  }
  return true;
}

void on_illegal_instruction(int number, siginfo_t* /*details*/, void* context) {
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const auto* code = std::bit_cast<const uint8_t*>(registers[REG_RIP]);
  if (code[0] == 0xc4 && (code[1] & 0x1f) == 2) {
    if (const Decoded x = decode(code, registers); execute(x)) {
      registers[REG_RIP] += x.length;
      return;
    }
  }
  static_cast<void>(std::signal(number, SIG_DFL));  // It traps again, and ends the test.
}

#else

void on_illegal_instruction(int number, siginfo_t* /*details*/, void* /*context*/) {
  static_cast<void>(std::signal(number, SIG_DFL));
}

#endif

}  // namespace

AmxEmulator::AmxEmulator() {
  struct sigaction action = {};
  action.sa_sigaction = on_illegal_instruction;
  action.sa_flags = SA_SIGINFO;
  ::sigaction(SIGILL, &action, &previous_);
}

AmxEmulator::~AmxEmulator() { ::sigaction(SIGILL, &previous_, nullptr); }

AmxEmulator::Counts AmxEmulator::take_counts() {
  return {configurations.exchange(0), releases.exchange(0), products.exchange(0),
          fault.exchange(nullptr)};
}

}  // namespace onnxc::codegen::cpu
