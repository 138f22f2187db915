// Random numbers from SplitMix64, in which each number is a hash of its place in the stream.
#include <limits>
#include <random>

#include "kernels/families.h"
#include "kernels/operands.h"
#include "kernels/size_operand.h"

namespace onnxc {
namespace {

uint64_t stream_at(uint64_t stream, uint64_t place) {
  uint64_t bits = stream + ((place + 1) * 0x9e3779b97f4a7c15U);
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31);
}

uint64_t seed_of(const Attributes& attributes) {
  if (find_attribute(attributes, "seed") != nullptr) return integer_attribute(attributes, "seed");
  std::random_device entropy;
  return std::uniform_int_distribution<uint64_t>()(entropy);
}

// Takes only as many bits as a Float holds, so that nothing rounds up to 1.
template <class Float>
void fill(std::span<Float> numbers, uint64_t stream) {
  constexpr int kBits = std::numeric_limits<Float>::digits;
  constexpr Float kStep = Float{1} / static_cast<Float>(int64_t{1} << kBits);
  for (size_t i = 0; i < numbers.size(); ++i)
    numbers[i] =
        static_cast<Float>(static_cast<int64_t>(stream_at(stream, i) >> (64 - kBits))) * kStep;
}

std::vector<Type> infer_uniform(std::span<const Type> operands, const Attributes& attributes) {
  for (const Type& type : operands.subspan(1))
    expect_operand(type, type == Type{DType::I64, {}}, "i64[]");
  const DType dtype = dtype_attribute(attributes, "dtype");
  if (dtype != DType::F32 && dtype != DType::F64)
    throw Error(Kind::InvalidAttribute, "attribute 'dtype' must be f32 or f64");
  return {Type{dtype, {size_in(operands[0])}}};
}

std::vector<Datum> run_uniform(std::span<const Datum> operands, const Attributes& attributes) {
  uint64_t stream = stream_at(seed_of(attributes), 0);
  for (const Datum& branch : operands.subspan(1))
    stream = stream_at(stream, read_element<uint64_t>(branch.tensor(), 0));
  Tensor result =
      Tensor::uninitialized(dtype_attribute(attributes, "dtype"), {size_in(operands[0])});
  if (result.dtype() == DType::F64) {
    fill(result.mutable_elements<double>(), stream);
  } else {
    fill(result.mutable_elements<float>(), stream);
  }
  return {result};
}

constexpr LibraryKernel kKernels[] = {
    {"random_uniform", 1, std::numeric_limits<size_t>::max(), infer_uniform, run_uniform,
     /*pure=*/false},
};

}  // namespace

std::span<const LibraryKernel> random_kernels() { return kKernels; }

}  // namespace onnxc
