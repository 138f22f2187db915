#include "codegen/gpu/generators/known_answers.h"

#include <array>
#include <random>
#include <set>

#include "codegen/fusion/elementwise.h"
#include "codegen/gpu/generators/fragments.h"

namespace onnxc::codegen::gpu {
namespace {

using loop::Expr;
using loop::MatrixType;
using loop::Scalar;

// The input is three squares, each of 16 lines with one slice of depth: the left operand, and two
// right ones, of which the second is transposed by halfwords.
constexpr int kLines = kFragmentRows;
constexpr int kSquares = 3;
constexpr int kSquareBytes = kLines * kSliceBytes;
constexpr int kColumns = 2 * kLines;
constexpr int kRowBytes = 64;  // In shared memory.

struct Instruction {
  const char* name;
  DType left;
  DType right;
  DType sum;
};

Instruction describe(MatrixType type) {
  switch (type) {
    case MatrixType::Tf32:
      return {"mma.m16n8k8.tf32", DType::F32, DType::F32, DType::F32};
    case MatrixType::F16:
      return {"mma.m16n8k16.f16", DType::F16, DType::F16, DType::F32};
    case MatrixType::Bf16:
      return {"mma.m16n8k16.bf16", DType::BF16, DType::BF16, DType::F32};
    case MatrixType::MixedBytes:
      return {"mma.m16n8k32.u8.s8", DType::U8, DType::I8, DType::I32};
    case MatrixType::SignedBytes:
      return {"mma.m16n8k32.s8.s8", DType::I8, DType::I8, DType::I32};
  }
  ONNXC_UNREACHABLE();
}

// Each sum starts as its own number.
loop::Function generate(MatrixType type, const Gpu& gpu) {
  KernelBuilder b(gpu, 1, kWarpSize);
  const Expr lane = b.lane();
  std::array<SharedTile, kSquares> tiles;
  for (int i = 0; i < kSquares; ++i) {
    tiles.at(i) = {b.reserve_shared(kLines * kRowBytes), kRowBytes, i == kSquares - 1};
    copy_async(tiles.at(i).at(lane >> 1, (lane & 1) * kChunkBytes),
               advance(advance(b.buffer(0), lane, kChunkBytes), i * kSquareBytes), kChunkBytes);
  }
  commit_copies(b);
  wait_for_copies(b, 0);
  barrier(b);

  const Scalar scalar = register_scalar(describe(type).sum);
  const Expr left = load_left_fragment(b, tiles[0], b.i32(0), 0, 0);
  Expr first = ((lane >> 2) * kColumns) + ((lane & 3) * 2);
  for (const SharedTile& tile : {tiles[1], tiles[2]}) {
    for (const Expr right : load_right_fragments(b, tile, b.i32(0), 0, 0)) {
      const auto number = [&](int i) { return first + ((i / 2 * 8 * kColumns) + (i % 2)); };
      Expr sum = b.number({scalar, 4}, 0);
      for (int i = 0; i < 4; ++i) sum = insert(sum, i, convert(number(i), scalar));
      sum = matrix_multiply(type, left, right, sum);
      for (int i = 0; i < 4; ++i) b.store(advance(b.buffer(1), number(i), 4), extract(sum, i));
      first = first + kFragmentColumns;
    }
  }
  loop::Function function = b.finish({}, 0).function;
  function.launch.buffers = 2;
  return function;
}

std::string bytes_of(DType dtype, const std::vector<double>& values) {
  const Tensor tensor = Tensor::of_floats(dtype, {std::ssize(values)}, values);
  return {reinterpret_cast<const char*>(tensor.bytes()), values.size() * element_bytes(dtype)};
}

// Any byte is exact in each type, and so are the sums in any order.
KnownAnswerKernel known_answer(MatrixType type, const Gpu& gpu) {
  const Instruction instruction = describe(type);
  const int64_t depth = kSliceBytes / element_bytes(instruction.left);
  std::minstd_rand random;
  const auto draw = [&](int64_t lines, DType dtype) {
    std::vector<double> values(lines * depth);
    for (double& value : values)
      value = static_cast<double>(random() % 256) - (dtype == DType::U8 ? 0 : 128);
    return values;
  };
  const std::vector<double> left = draw(kLines, instruction.left);
  const std::vector<double> right = draw(kColumns, instruction.right);
  std::vector<double> sums;
  for (int64_t row = 0; row < kLines; ++row) {
    for (int64_t column = 0; column < kColumns; ++column) {
      auto sum = static_cast<double>(sums.size());
      for (int64_t k = 0; k < depth; ++k)
        sum += left[(row * depth) + k] * right[(column * depth) + k];
      sums.push_back(sum);
    }
  }

  const std::string columns = bytes_of(instruction.right, right);
  std::string input = bytes_of(instruction.left, left) + columns.substr(0, kSquareBytes);
  for (int byte = 0; byte < kSliceBytes; byte += 2)
    for (int line = 0; line < kLines; ++line)
      input.append(columns, kSquareBytes + (line * kSliceBytes) + byte, 2);
  return {instruction.name, generate(type, gpu), input, bytes_of(instruction.sum, sums)};
}

}  // namespace

std::vector<KnownAnswerKernel> known_answers_for(std::span<const loop::Function> functions,
                                                 const Gpu& gpu) {
  std::set<MatrixType> types;
  for (const loop::Function& function : functions)
    for (const loop::Instruction& instruction : function.instructions)
      if (instruction.opcode == loop::Opcode::MatrixMultiply)
        types.insert(static_cast<MatrixType>(instruction.immediate));
  std::vector<KnownAnswerKernel> kernels;
  for (const MatrixType type : types) kernels.push_back(known_answer(type, gpu));
  return kernels;
}

}  // namespace onnxc::codegen::gpu
