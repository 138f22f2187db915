// The C interface of the back end, and which values it takes.
#include <algorithm>
#include <cstdio>
#include <exception>
#include <vector>

#include "onednn/lower.h"
#include "onednn/subgraph.h"

namespace onnxc::onednn {
namespace {

constexpr int64_t kLargestByte = 255;
constexpr int64_t kLargestWholeFloat = int64_t{1} << 24;
// Without VNNI, oneDNN adds pairs of products in 16 bits, which saturate beyond this.
constexpr int kLargestWeightOfAPair = 64;

bool has_vnni() {
  const auto has = [](dnnl::cpu_isa wanted) {
    const auto bits = static_cast<unsigned>(wanted);
    return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) == bits;
  };
  return has(dnnl::cpu_isa::avx512_core_vnni) ||
         (has(dnnl::cpu_isa::avx2_vnni) && !has(dnnl::cpu_isa::avx512_core));
}

int64_t largest_weight(const Value& weights) {
  if (!is(weights, "constant")) return 128;
  int largest = 0;
  for (const int8_t weight :
       std::span(static_cast<const int8_t*>(weights.data), element_count(dims_of(weights))))
    largest = std::max(largest, std::abs(weight));
  return largest;
}

void require_types(Values values, const Value& value) {
  const auto type = [&](size_t operand) { return values[value.operands[operand]].type; };
  if (is_contraction(value) && type(0) == ONNXC_U8 && type(1) == ONNXC_I8) return;
  if (is_contraction(value) && type(0) == ONNXC_I16)
    throw Refusal("these integers are summed in 16-bit pairs, since oneDNN's sums would saturate");
  if (value.type != ONNXC_F32 || type(0) != ONNXC_F32)
    throw Refusal("the back end takes f32, and sums of u8 by i8");
}

// Lowers it by itself, from row-major operands.
void try_alone(Values graph, const Value& value) {
  std::vector<Value> subgraph;
  std::vector<Dims> strides;
  std::vector<int32_t> operands;
  for (const int32_t index : std::span(value.operands, value.operand_count)) {
    Value operand = graph[index];
    if (!is(operand, "constant")) operand.kind = "input";
    operand.offloaded = 0;
    operand.operand_count = 0;
    operand.strides =
        strides.emplace_back(row_major(dims_of(operand), type_of(operand)).get_strides()).data();
    operands.push_back(static_cast<int32_t>(subgraph.size()));
    subgraph.push_back(operand);
  }
  subgraph.push_back(value);
  subgraph.back().offloaded = 1;
  subgraph.back().operands = operands.data();
  for (const Script::Instruction& instruction : lower(subgraph).instructions) {
    if (instruction.primitive && is_reference_code(instruction.primitive))
      throw Refusal("oneDNN would run its slow reference code");
  }
}

// On this CPU. Floats pass.
void require_exact_sums(Values values, int32_t index) {
  const Value& value = values[index];
  if (!is_contraction(value) || values[value.operands[0]].type == ONNXC_F32) return;
  const Value& weights = values[value.operands[1]];
  const int64_t largest = largest_weight(weights);
  if (largest > kLargestWeightOfAPair && !has_vnni())
    throw Refusal("without VNNI, oneDNN's sums of bytes would saturate");
  if (value.type == ONNXC_F32) return;
  const Dims dims = dims_of(weights);
  const int64_t terms = is(value, "matmul") ? dims[dims.size() - 2]
                                            : element_count(Dims(dims.begin() + 1, dims.end()));
  if (weights.dynamic != 0 ||
      terms > kLargestWholeFloat / kLargestByte / std::max<int64_t>(largest, 1))
    throw Refusal("oneDNN passes its sums through f32, which may not hold these");
}

// Throws Refusal unless oneDNN computes it rightly, and in code that is not its slow reference.
void admit(Values graph, int32_t index) {
  const Value& value = graph[index];
  if (is(value, "reshape") || is(value, "transpose"))
    throw Refusal("it costs onnxc nothing, and oneDNN a copy");
  require_types(graph, value);
  require_exact_sums(graph, index);
  const std::span operands(value.operands, value.operand_count);
  // Anywhere else, onnxc fuses it into a kernel of its own.
  const auto leads = [&](int32_t operand) {
    return graph[operand].offloaded != 0 && dims_of(graph[operand]) == dims_of(value);
  };
  if (as_elementwise(graph, index) && std::none_of(operands.begin(), operands.end(), leads))
    throw Refusal("it follows nothing that oneDNN computes");
  try_alone(graph, value);
  const bool slides =
      is(value, "convolution") || std::string_view(value.kind).starts_with("window_reduce");
  if (slides && value.dynamic == 0 && !Window(value, graph[operands[0]]).is_regular)
    throw Refusal("its padding is negative, or as wide as its window");
}

template <class Work>
int32_t attempt(onnxc_backend_failure* failure, const Work& work) {
  try {
    work();
    return 0;
  } catch (const std::exception& error) {
    if (const auto* refusal = dynamic_cast<const Refusal*>(&error)) failure->value = refusal->value;
    std::snprintf(failure->message, sizeof(failure->message), "%s", error.what());
    return 1;
  }
}

int32_t decline(const Value* values, size_t index, onnxc_backend_failure* failure) {
  return attempt(failure, [&] { admit({values, index + 1}, static_cast<int32_t>(index)); });
}

int32_t prepare(const Value* values, size_t count, void** subgraph,
                onnxc_backend_failure* failure) {
  for (int32_t index = 0; static_cast<size_t>(index) < count; ++index) {
    if (attempt(failure, [&] { require_exact_sums({values, count}, index); }) == 0) continue;
    failure->value = index;
    return 1;
  }
  return attempt(failure, [&] { *subgraph = new Subgraph(); });
}

int32_t run(void* subgraph, const Value* values, size_t count, onnxc_backend_host* host,
            onnxc_backend_failure* failure) {
  return attempt(failure, [&] { static_cast<Subgraph*>(subgraph)->run({values, count}, *host); });
}

void release(void* subgraph) { delete static_cast<Subgraph*>(subgraph); }

constexpr onnxc_backend kBackend = {.interface_version = ONNXC_BACKEND_INTERFACE,
                                    .revision = 1,
                                    .takes_any_order = 1,
                                    .decline = decline,
                                    .prepare = prepare,
                                    .run = run,
                                    .release = release};

}  // namespace
}  // namespace onnxc::onednn

const onnxc_backend* onnxc_get_backend() { return &onnxc::onednn::kBackend; }
