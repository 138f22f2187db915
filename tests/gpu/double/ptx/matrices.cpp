// ldmatrix and mma, by the fragment layouts of the PTX manual.
//
// Four lanes make a group. In every shape known here a register holds n = 1, 2 or 4 elements that
// are neighbours along k, and the lane with place t in group g has:
//   A, register r: row g + 8 * (r % 2), from k = n * (t + 4 * (r / 2))
//   B, register r: column g, from k = n * (t + 4 * r)
//   C, register r: row g + 8 * (r / 2), column 2 * t + r % 2
#include <algorithm>
#include <cstring>

#include "ptx/block.h"
#include "ptx/lanewise.h"

namespace onnxc::cuda_double {
namespace {

constexpr std::array<std::string_view, 5> kTypeNames = {"tf32", "f16", "bf16", "u8", "s8"};

// Each gives element `i` of a register.
struct Tf32 {
  static constexpr int kPerRegister = 1;
  static float get(uint32_t word, int /*i*/) { return std::bit_cast<float>(word & ~0x1FFFU); }
};
struct F16 {
  static constexpr int kPerRegister = 2;
  static float get(uint32_t word, int i) {
    return static_cast<float>(from_lane<Half>(word >> (16 * i)));
  }
};
struct Bf16 {
  static constexpr int kPerRegister = 2;
  static float get(uint32_t word, int i) { return std::bit_cast<float>(word >> (16 * i) << 16); }
};
template <typename Byte>
struct Bytes {
  static constexpr int kPerRegister = 4;
  static uint32_t get(uint32_t word, int i) { return to_lane(static_cast<Byte>(word >> (8 * i))); }
};

// The lanes of two groups.
using Floats = float __attribute__((vector_size(32)));
using Integers = int32_t __attribute__((vector_size(32)));
using Words = uint32_t __attribute__((vector_size(32)));
constexpr int kTogether = 8;

Integers magnitude(Floats x) { return std::bit_cast<Integers>(x) & 0x7FFFFFFF; }

// Tensor cores multiply exactly. They then align a few products and the sum to the largest of them,
// keep 25 bits of each, add, and cut the total to 24 bits. So it is reported of the A100; later
// cards keep more. Tiny terms, infinities and NaN get a plain sum here.
template <size_t kTerms>
[[gnu::always_inline]] inline Floats accumulate(Floats sum,
                                                const std::array<Floats, kTerms>& products) {
  constexpr int kOne = 1 << 23;  // In a float's exponent.
  Integers largest = magnitude(sum);
  Floats plain = sum;
  for (const Floats product : products) {
    largest = magnitude(product) > largest ? magnitude(product) : largest;
    plain += product;
  }
  const Integers is_ordinary = (largest >= 25 * kOne) & (largest < 255 * kOne);
  const Integers unit = is_ordinary ? (largest & -kOne) - (24 * kOne) : kOne + Integers{};
  const auto scale = std::bit_cast<Floats>((254 * kOne) - unit);
  const auto in_units = [&](Floats term) {
    return __builtin_convertvector(is_ordinary ? term * scale : Floats{}, Integers);
  };
  Integers total = in_units(sum);
  for (const Floats product : products) total += in_units(product);
  const Floats nearest = __builtin_convertvector(total, Floats);
  const Integers whole = __builtin_convertvector(nearest, Integers);
  const Integers overshoots = total < 0 ? whole < total : whole > total;  // -1 if so.
  const auto cut = std::bit_cast<Floats>(std::bit_cast<Integers>(nearest) + overshoots);
  return is_ordinary ? cut * std::bit_cast<Floats>(unit) : plain;
}

template <size_t kTerms>
Words accumulate(Words sum, const std::array<Words, kTerms>& products) {
  for (const Words product : products) sum += product;
  return sum;
}

// Each lane gets the value of the lane with this place in its group.
template <int kPlace, typename Vector>
Vector from_place(Vector x) {
  return __builtin_shufflevector(x, x, kPlace, kPlace, kPlace, kPlace, kPlace + 4, kPlace + 4,
                                 kPlace + 4, kPlace + 4);
}

// For each element of the register, its lanes.
template <typename Format>
auto unpack(const uint32_t* words) {
  std::array<std::array<decltype(Format::get(0, 0)), kLanes>, Format::kPerRegister> elements;
  for (int i = 0; i < Format::kPerRegister; ++i) {
#pragma omp simd
    for (int lane = 0; lane < kLanes; ++lane) elements[i][lane] = Format::get(words[lane], i);
  }
  return elements;
}

void require_whole_warp(Lanes lanes) {
  require(lanes == kAllLanes, CUDA_ERROR_ILLEGAL_INSTRUCTION, "the warp has only lanes {:#010x}",
          lanes);
}

template <typename A, typename B>
void multiply(const Instruction& instruction, Block& block, Warp& warp, Lanes lanes) {
  require_whole_warp(lanes);
  using Value = decltype(A::get(0, 0));
  using Vector = std::conditional_t<std::is_same_v<Value, float>, Floats, Words>;
  constexpr int kPer = A::kPerRegister;
  constexpr int kTerms = 4 * kPer;
  std::array<std::array<Vector, kLanes / kTogether>, 4> sums;
  for (int r = 0; r < 4; ++r)
    std::memcpy(&sums[r], warp.at(instruction.sources[6 + r]), kSlotBytes);
  for (int half = 0; half < 2; ++half) {  // Of the depth.
    const auto b = unpack<B>(warp.at(instruction.sources[4 + half]));
    std::array<std::array<Vector, kTerms>, 2> columns;  // The even and the odd ones, along k.
    for (int odd = 0; odd < 2; ++odd) {
      for (int k = 0; k < kTerms; ++k) {
        const Value* first = &b[k % kPer][(4 * odd) + (k / kPer)];
        columns[odd][k] = Vector{first[0], first[8], first[16], first[24],
                                 first[0], first[8], first[16], first[24]};
      }
    }
    for (int lower = 0; lower < 2; ++lower) {
      const auto a = unpack<A>(warp.at(instruction.sources[(2 * half) + lower]));
      for (int part = 0; part < kLanes / kTogether; ++part) {
        std::array<Vector, kTerms> rows;
        for (int i = 0; i < kPer; ++i) {
          Vector own;
          std::memcpy(&own, &a[i][part * kTogether], sizeof own);
          rows[i] = from_place<0>(own);
          rows[kPer + i] = from_place<1>(own);
          rows[(2 * kPer) + i] = from_place<2>(own);
          rows[(3 * kPer) + i] = from_place<3>(own);
        }
        for (int odd = 0; odd < 2; ++odd) {
          std::array<Vector, kTerms> products;
          for (int k = 0; k < kTerms; ++k) products[k] = rows[k] * columns[odd][k];
          Vector& sum = sums[(2 * lower) + odd][part];
          sum = accumulate(sum, products);
        }
      }
    }
  }
  for (int r = 0; r < 4; ++r) {
    uint32_t* result = warp.at(instruction.results[r]);
    const auto* values = reinterpret_cast<const Value*>(&sums[r]);
#pragma omp simd
    for (int lane = 0; lane < kLanes; ++lane) result[lane] = to_lane(values[lane]);
  }
  const std::string& corrupt = block.conditions.corrupt_matrix;
  if (corrupt == "all" || corrupt == kTypeNames[instruction.immediates[0]])  // As a wrong layout.
    std::swap(warp.at(instruction.results[2])[5], warp.at(instruction.results[3])[5]);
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
