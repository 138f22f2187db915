// Uniform random numbers, from the streams of the run.
#include <limits>

#include "ir/library/families.h"
#include "ir/library/operands.h"

namespace onnxc::inline ir {
namespace {

RandomStreams::Drawer drawer_of(const Attributes& attributes) {
  RandomStreams::Drawer drawer = {
      .node = static_cast<uint64_t>(integer_attribute(attributes, "node", 0)),
      .shares = integer_attribute(attributes, "shares", 0) != 0};
  if (find_attribute(attributes, "seed") != nullptr)
    drawer.seed = integer_attribute(attributes, "seed");
  return drawer;
}

// Takes only as many bits as a Float holds, so that nothing rounds up to 1.
template <class Float>
void fill(std::span<Float> numbers, RandomStreams::Place place) {
  constexpr int kBits = std::numeric_limits<Float>::digits;
  constexpr Float kStep = Float{1} / static_cast<Float>(int64_t{1} << kBits);
  for (size_t i = 0; i < numbers.size(); ++i) {
    const uint64_t bits = random_bits(place.stream, place.first + i);
    numbers[i] = static_cast<Float>(static_cast<int64_t>(bits >> (64 - kBits))) * kStep;
  }
}

std::vector<Type> infer_uniform(std::span<const Type> operands, const Attributes& attributes) {
  for (const Type& type : operands.subspan(1))
    expect_operand(type, type == Type{DType::I64, {}}, "i64[]");
  const DType dtype = dtype_attribute(attributes, "dtype");
  if (dtype != DType::F32 && dtype != DType::F64)
    throw Error(Kind::InvalidAttribute, "attribute 'dtype' must be f32 or f64");
  return {Type{dtype, {size_in(operands[0])}}};
}

std::vector<RuntimeValue> run_uniform(const LibraryArguments& args) {
  Tensor result =
      Tensor::uninitialized(dtype_attribute(args.attributes, "dtype"), {size_in(args.operands[0])});
  ONNXC_CHECK(args.context.streams != nullptr);
  const RandomStreams::Place place =
      args.context.streams->take(drawer_of(args.attributes), result.size());
  if (result.dtype() == DType::F64) {
    fill(result.mutable_elements<double>(), place);
  } else {
    fill(result.mutable_elements<float>(), place);
  }
  return {result};
}

constexpr LibraryKernel kKernels[] = {
    {"random_uniform", 1, std::numeric_limits<size_t>::max(), infer_uniform, run_uniform,
     /*pure=*/false},
};

}  // namespace

std::span<const LibraryKernel> random_kernels() { return kKernels; }

}  // namespace onnxc::inline ir
