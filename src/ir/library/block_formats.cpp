// Decodes the block formats of DequantizePacked.
#include <fmt/core.h>

#include <array>
#include <bit>
#include <cmath>

#include "base/tensor/small_float.h"
#include "ir/library/families.h"
#include "ir/library/operands.h"
#include "ir/library/tables.h"

namespace onnxc::inline ir {
namespace {

// The fields of one block, by their offsets in bytes.
class Block {
 public:
  explicit Block(std::span<const uint8_t> bytes) : bytes_(bytes) {}

  int byte(int at) const { return bytes_[at]; }
  float signed_byte(int at) const { return static_cast<int8_t>(bytes_[at]); }
  float single(int at) const {
    return std::bit_cast<float>(
        std::array{bytes_[at], bytes_[at + 1], bytes_[at + 2], bytes_[at + 3]});
  }
  float half(int at) const {
    return static_cast<float>(decode_small_float(DType::F16, byte(at) | (byte(at + 1) << 8)));
  }

  // Quantised value `i`, of `bits` bits. They fill the lowest bits of a run of `run` bytes first,
  // then the next bits of the same bytes, and so on, before they go on to the next run.
  int quant(int at, int bits, int run, int i) const {
    const int per_run = run * 8 / bits;
    const int holder = byte(at + (i / per_run * run) + (i % run));
    return (holder >> (i % per_run / run * bits)) & ((1 << bits) - 1);
  }

 private:
  std::span<const uint8_t> bytes_;
};

float real(int quant) { return static_cast<float>(quant); }

// ---- One scale for the block. Each function gives element `i`.

float q1_0(Block b, int i) { return b.half(0) * real((2 * b.quant(2, 1, 1, i)) - 1); }
float q2_0(Block b, int i) { return b.half(0) * real(b.quant(2, 2, 1, i) - 1); }
float q4_0(Block b, int i) { return b.half(0) * real(b.quant(2, 4, 16, i) - 8); }
float q4_1(Block b, int i) { return (b.half(0) * real(b.quant(4, 4, 16, i))) + b.half(2); }
int five_bits(Block b, int at, int i) {
  return b.quant(at + 4, 4, 16, i) | (b.quant(at, 1, 1, i) << 4);
}
float q5_0(Block b, int i) { return b.half(0) * real(five_bits(b, 2, i) - 16); }
float q5_1(Block b, int i) { return (b.half(0) * real(five_bits(b, 4, i))) + b.half(2); }
float q8_0(Block b, int i) { return b.half(0) * b.signed_byte(2 + i); }
float q8_1(Block b, int i) { return b.half(0) * b.signed_byte(4 + i); }
float q8_k(Block b, int i) { return b.single(0) * b.signed_byte(4 + i); }
float tq2_0(Block b, int i) { return b.half(64) * real(b.quant(0, 2, 32, i) - 1); }

// A byte is a fraction whose ternary digits are quants. There are runs of 32, 16 and 4 bytes.
float tq1_0(Block b, int i) {
  constexpr int kPowersOfThree[] = {1, 3, 9, 27, 81};
  const auto digit = [&](int at, int run, int index) {
    return b.byte(at + (index % run)) * kPowersOfThree[index / run] % 256 * 3 / 256;
  };
  if (i < 160) return b.half(52) * real(digit(0, 32, i) - 1);
  return b.half(52) * real((i < 240 ? digit(32, 16, i - 160) : digit(48, 4, i - 240)) - 1);
}

// ---- A further small scale for each 16 or 32 elements

float q2_k(Block b, int i) {
  const int scales = b.byte(i / 16);
  return (b.half(80) * real(scales & 15) * real(b.quant(16, 2, 32, i))) -
         (b.half(82) * real(scales >> 4));
}

float q3_k(Block b, int i) {
  const int scale = b.quant(96, 4, 8, i / 16) | (b.quant(104, 2, 4, i / 16) << 4);
  const int quant = b.quant(32, 2, 32, i) | (b.quant(0, 1, 32, i) << 2);
  return b.half(108) * real(scale - 32) * real(quant - 4);
}

// Twelve bytes hold eight scales and eight offsets of 6 bits.
float scaled_and_offset(Block b, int i, int quant) {
  const int part = i / 32;
  const auto six_bits = [&](int which) {
    const int own = b.byte(4 + (4 * which) + (part % 4));
    return real(part < 4 ? own & 63 : b.quant(12, 4, 4, (4 * which) + part - 4) | (own >> 6 << 4));
  };
  return (b.half(0) * six_bits(0) * real(quant)) - (b.half(2) * six_bits(1));
}

float q4_k(Block b, int i) { return scaled_and_offset(b, i, b.quant(16, 4, 32, i)); }
float q5_k(Block b, int i) {
  return scaled_and_offset(b, i, b.quant(48, 4, 32, i) | (b.quant(16, 1, 32, i) << 4));
}

float q6_k(Block b, int i) {
  const int quant = b.quant(0, 4, 64, i) | (b.quant(128, 2, 32, i) << 4);
  return b.half(208) * b.signed_byte(192 + (i / 16)) * real(quant - 32);
}

// ---- Quants of 4 bits that stand for unevenly spaced levels

constexpr float kLevels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                             1,    13,   25,  38,  53,  69,  89,  113};
constexpr float kTwiceF4E2M1[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

float iq4_nl(Block b, int i) { return b.half(0) * kLevels[b.quant(2, 4, 16, i)]; }

float iq4_xs(Block b, int i) {
  const int scale = b.quant(4, 4, 1, i / 32) | (b.quant(2, 2, 1, i / 32) << 4);
  return b.half(0) * real(scale - 32) * kLevels[b.quant(8, 4, 16, i)];
}

float mxfp4(Block b, int i) {
  return std::ldexp(kTwiceF4E2M1[b.quant(1, 4, 16, i)], b.byte(0) - 128);
}

// The scales are f8e4m3fn without a sign, and its NaN stands for zero.
float nvfp4(Block b, int i) {
  const int scale = b.byte(i / 16) == 127 ? 0 : b.byte(i / 16) & 127;
  const int exponent = scale >> 3;
  const int significand = exponent == 0 ? 2 * scale : 8 + (scale & 7);
  return std::ldexp(real(significand), exponent - 11) * kTwiceF4E2M1[b.quant(4, 4, 8, i)];
}

template <float (*kElement)(Block, int)>
void decode(std::span<const uint8_t> block, std::span<float> numbers) {
  for (int i = 0; i < std::ssize(numbers); ++i) numbers[i] = kElement(Block(block), i);
}

constexpr BlockFormat kFormats[] = {
    {"gguf:iq4_nl", 32, 18, decode<iq4_nl>}, {"gguf:iq4_xs", 256, 136, decode<iq4_xs>},
    {"gguf:mxfp4", 32, 17, decode<mxfp4>},   {"gguf:nvfp4", 64, 36, decode<nvfp4>},
    {"gguf:q1_0", 128, 18, decode<q1_0>},    {"gguf:q2_0", 64, 18, decode<q2_0>},
    {"gguf:q2_k", 256, 84, decode<q2_k>},    {"gguf:q3_k", 256, 110, decode<q3_k>},
    {"gguf:q4_0", 32, 18, decode<q4_0>},     {"gguf:q4_1", 32, 20, decode<q4_1>},
    {"gguf:q4_k", 256, 144, decode<q4_k>},   {"gguf:q5_0", 32, 22, decode<q5_0>},
    {"gguf:q5_1", 32, 24, decode<q5_1>},     {"gguf:q5_k", 256, 176, decode<q5_k>},
    {"gguf:q6_k", 256, 210, decode<q6_k>},   {"gguf:q8_0", 32, 34, decode<q8_0>},
    {"gguf:q8_1", 32, 36, decode<q8_1>},     {"gguf:q8_k", 256, 292, decode<q8_k>},
    {"gguf:tq1_0", 256, 54, decode<tq1_0>},  {"gguf:tq2_0", 256, 66, decode<tq2_0>},
};

const BlockFormat& format_of(const Attributes& attributes) {
  return block_format(texts_attribute(attributes, "format").front());
}

std::vector<Type> infer_decode_blocks(std::span<const Type> operands,
                                      const Attributes& attributes) {
  const Type& x = operands[0];
  const BlockFormat& format = format_of(attributes);
  expect_operand(x,
                 x.is_ranked_tensor() && x.dtype == DType::U8 && x.shape.size() == 2 &&
                     x.shape[1] == format.bytes,
                 fmt::format("u8[?,{}]", format.bytes));
  return {Type{DType::F32, {x.shape[0], format.elements}}};
}

std::vector<RuntimeValue> run_decode_blocks(const LibraryArguments& args) {
  const std::span<const uint8_t> bytes = args.operands[0].tensor().elements<uint8_t>();
  const BlockFormat& format = format_of(args.attributes);
  const int64_t blocks = std::ssize(bytes) / format.bytes;
  Tensor result = Tensor::uninitialized(DType::F32, {blocks, format.elements});
  for (int64_t i = 0; i < blocks; ++i) {
    format.decode(bytes.subspan(i * format.bytes, format.bytes),
                  result.mutable_elements<float>().subspan(i * format.elements, format.elements));
  }
  return {result};
}

constexpr LibraryKernel kKernels[] = {
    {"decode_blocks", 1, 1, infer_decode_blocks, run_decode_blocks},
};

}  // namespace

const BlockFormat& block_format(std::string_view name) {
  std::string names;
  for (const BlockFormat& format : kFormats) {
    if (format.name == name) return format;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", format.name);
  }
  throw Error({.kind = Kind::UnsupportedType,
               .message = fmt::format("onnxc cannot decode the format '{}'", printable(name)),
               .expected = names});
}

std::span<const LibraryKernel> block_kernels() { return kKernels; }

}  // namespace onnxc::inline ir
