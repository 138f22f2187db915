// ldmatrix and mma, by the fragment layouts of the PTX manual.
//
// Four lanes make a group. In every shape known here a register holds n = 1, 2 or 4 elements that
// are neighbours along k, and the lane with place t in group g has:
//   A, register r: row g + 8 * (r % 2), from k = n * (t + 4 * (r / 2))
//   B, register r: column g, from k = n * (t + 4 * r)
//   C, register r: row g + 8 * (r / 2), column 2 * t + r % 2
#include <algorithm>
#include <cmath>

#include "ptx/block.h"
#include "ptx/lanewise.h"

namespace onnxc::cuda_double {
namespace {

constexpr int kRows = 16;
constexpr int kColumns = 8;
constexpr std::array<std::string_view, 5> kTypeNames = {"tf32", "f16", "bf16", "u8", "s8"};

// Each gives element `i` of a register.
struct Tf32 {
  static constexpr int kPerRegister = 1;
  static double get(uint32_t word, int /*i*/) { return std::bit_cast<float>(word & ~0x1FFFU); }
};
struct F16 {
  static constexpr int kPerRegister = 2;
  static double get(uint32_t word, int i) {
    return static_cast<float>(from_lane<Half>(word >> (16 * i)));
  }
};
struct Bf16 {
  static constexpr int kPerRegister = 2;
  static double get(uint32_t word, int i) { return std::bit_cast<float>(word >> (16 * i) << 16); }
};
template <typename Byte>
struct Bytes {
  static constexpr int kPerRegister = 4;
  static int32_t get(uint32_t word, int i) { return static_cast<Byte>(word >> (8 * i)); }
};

template <typename T>
using Column = std::array<T, kRows>;

// Tensor cores multiply exactly. They then align a few products and the sum to the largest of them,
// keep 25 bits of each, add, and cut the total to 24 bits: Fasi and others, "Numerical behavior of
// NVIDIA tensor cores", for the A100. Later cards keep more.
template <int kTerms>
void accumulate(const Column<double>* a, const double* b, Column<double>& sums) {
  constexpr uint64_t kExponent = uint64_t{0x7FF} << 52;
  constexpr uint64_t kBeyondFloat = (uint64_t{1} << 29) - 1;
#pragma omp simd
  for (int row = 0; row < kRows; ++row) {
    const auto larger = [](double x, double y) { return x > y ? x : y; };
    double largest = larger(std::abs(sums[row]), 0x1p-400);
#pragma GCC unroll 8
    for (int k = 0; k < kTerms; ++k) largest = larger(std::abs(a[k][row] * b[k]), largest);
    largest = largest < 0x1p400 ? largest : 0x1p400;
    const double unit =
        std::bit_cast<double>(std::bit_cast<uint64_t>(largest) & kExponent) * 0x1p-24;
    const double scale = 1 / unit;
    double total = std::trunc(sums[row] * scale);
#pragma GCC unroll 8
    for (int k = 0; k < kTerms; ++k) total += std::trunc(a[k][row] * b[k] * scale);
    sums[row] = static_cast<float>(
        std::bit_cast<double>(std::bit_cast<uint64_t>(total * unit) & ~kBeyondFloat));
  }
}

template <int kTerms>
void accumulate(const Column<int32_t>* a, const int32_t* b, Column<int32_t>& sums) {
#pragma omp simd
  for (int row = 0; row < kRows; ++row) {
    auto total = static_cast<uint32_t>(sums[row]);
#pragma GCC unroll 16
    for (int k = 0; k < kTerms; ++k) total += a[k][row] * b[k];
    sums[row] = static_cast<int32_t>(total);
  }
}

void require_whole_warp(Lanes lanes) {
  require(lanes == kAllLanes, CUDA_ERROR_ILLEGAL_INSTRUCTION, "the warp has only lanes {:#010x}",
          lanes);
}

template <typename A, typename B>
void multiply(const Instruction& instruction, Block& block, Warp& warp, Lanes lanes) {
  require_whole_warp(lanes);
  using Value = decltype(A::get(0, 0));
  using Sum = std::conditional_t<std::is_same_v<Value, double>, float, int32_t>;
  constexpr int kPer = A::kPerRegister;
  constexpr int kDepth = 8 * kPer;
  alignas(64) std::array<Column<Value>, kDepth> a;
  alignas(64) std::array<std::array<Value, kDepth>, kColumns> b;
  alignas(64) std::array<Column<Value>, kColumns> sums;
  for (int r = 0; r < 4; ++r) {
    const uint32_t* left = warp.at(instruction.sources[r]);
    const uint32_t* right = warp.at(instruction.sources[4 + (r % 2)]);
    const uint32_t* sum = warp.at(instruction.sources[6 + r]);
    for (int t = 0; t < 4; ++t) {
      for (int g = 0; g < 8; ++g) {
        for (int i = 0; i < kPer; ++i) {
          a[(kPer * (t + (4 * (r / 2)))) + i][g + (8 * (r % 2))] = A::get(left[(4 * g) + t], i);
          if (r < 2) b[g][(kPer * (t + (4 * r))) + i] = B::get(right[(4 * g) + t], i);
        }
        sums[(2 * t) + (r % 2)][g + (8 * (r / 2))] = from_lane<Sum>(sum[(4 * g) + t]);
      }
    }
  }
  for (int k = 0; k < kDepth; k += kDepth / 2)
    for (int column = 0; column < kColumns; ++column)
      accumulate<kDepth / 2>(&a[k], &b[column][k], sums[column]);
  const std::string& corrupt = block.conditions.corrupt_matrix;
  if (corrupt == "all" || corrupt == kTypeNames[instruction.immediates[0]])
    std::swap(sums[2][9], sums[3][9]);  // As a wrong layout would.
  for (int r = 0; r < 4; ++r) {
    uint32_t* result = warp.at(instruction.results[r]);
    for (int g = 0; g < 8; ++g)
      for (int t = 0; t < 4; ++t)
        result[(4 * g) + t] = to_lane(static_cast<Sum>(sums[(2 * t) + (r % 2)][g + (8 * (r / 2))]));
  }
}

// Lane 8 * m + r names row r of matrix m. Group g receives row g, or column g if transposed.
template <bool kIsTransposed>
void load_matrices(const Instruction& instruction, Block& block, Warp& warp, Lanes lanes) {
  require_whole_warp(lanes);
  const Lanes naming = kAllLanes >> (kLanes - (8 * instruction.count));
  Places rows;
  block.shared.read(request_of(instruction, 0, Space::Shared, block, warp, naming), rows, true);
  for (int matrix = 0; matrix < instruction.count; ++matrix) {
    const auto element = [&](int row, int column) -> uint32_t {
      return reinterpret_cast<const uint16_t*>(rows[(8 * matrix) + row])[column];
    };
    uint32_t* result = warp.at(instruction.results[matrix]);
    for (int g = 0; g < 8; ++g)
      for (int t = 0; t < 4; ++t)
        result[(4 * g) + t] = kIsTransposed ? element(2 * t, g) | (element((2 * t) + 1, g) << 16)
                                            : element(g, 2 * t) | (element(g, (2 * t) + 1) << 16);
  }
}

void choose_multiply(Decoder& d, Instruction& instruction) {
  using Kind = Type::Kind;
  Decoder::expect(d.take("row") && d.take("col") && d.kernel().architecture >= 80);
  const Type result = d.take_type();
  const Type a = d.take_type();
  const Type b = d.take_type();
  Decoder::expect(d.take_type() == result);
  const auto choose = [&](Execute execute, std::string_view name, std::string_view shape) {
    Decoder::expect(d.take(shape));
    instruction.execute = execute;
    instruction.immediates[0] = std::ranges::find(kTypeNames, name) - kTypeNames.begin();
  };
  if (result == Type{Kind::Signed, 32}) {
    using S8 = Bytes<int8_t>;
    using U8 = Bytes<uint8_t>;
    Decoder::expect(a.bits == 8 && b.bits == 8);
    if (a.is_signed())
      choose(b.is_signed() ? multiply<S8, S8> : multiply<S8, U8>, "s8", "m16n8k32");
    else
      choose(b.is_signed() ? multiply<U8, S8> : multiply<U8, U8>, "u8", "m16n8k32");
    return;
  }
  Decoder::expect(result == kF32 && a == b);
  if (a.kind == Kind::Tf32) choose(multiply<Tf32, Tf32>, "tf32", "m16n8k8");
  if (a.kind == Kind::Bf16) choose(multiply<Bf16, Bf16>, "bf16", "m16n8k16");
  if (a == kF16) choose(multiply<F16, F16>, "f16", "m16n8k16");
  Decoder::expect(instruction.execute != nullptr);
}

}  // namespace

bool decode_matrix(Decoder& d) {
  Instruction instruction{.kind = Instruction::Kind::WarpOperation};
  if (d.opcode() == "mma") {
    choose_multiply(d, instruction);
    instruction.count = 4;
    int next = 0;
    for (const int index : {1, 2, 3})
      for (const Operand& each : d.elements(index, index == 2 ? 2 : 4))
        instruction.sources[next++] = d.source(each, 32);
  } else if (d.opcode() == "ldmatrix") {
    const int count = d.take_any({"x1", "x2", "x4"});
    Decoder::expect(count >= 0 && d.take("m8n8") && d.take("shared") && d.take("b16"));
    instruction.count = 1 << count;
    instruction.bytes = 16;
    instruction.execute = d.take("trans") ? load_matrices<true> : load_matrices<false>;
    decode_address(d, d.operand(1), Space::Shared, instruction, 0);
  } else {
    return false;
  }
  Decoder::expect(d.take("sync") && d.take("aligned"));
  for (int i = 0; const Operand& each : d.elements(0, instruction.count))
    instruction.results[i++] = d.result(each, 32);
  d.add(instruction);
  return true;
}

}  // namespace onnxc::cuda_double
