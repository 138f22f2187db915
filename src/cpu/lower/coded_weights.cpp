#include "cpu/lower/coded_weights.h"

#include <algorithm>
#include <numeric>

#include "base/support/checked.h"
#include "base/tensor/rows.h"
#include "ir/evaluator/evaluate.h"

namespace onnxc::cpu {
namespace {

constexpr int64_t kLongestGroup = 32;

bool is_binary(const Primitive& primitive, BinaryOp op) {
  const auto* binary = std::get_if<Binary>(&primitive.operation);
  return binary != nullptr && binary->op == op;
}

DType unsigned_codes(int bits) {
  if (bits == 8) return DType::U8;
  return bits == 4 ? DType::U4 : DType::U2;
}

// The element of `parameter` that goes with an element of a tensor of these extents.
float broadcast_element(const Tensor& parameter, const Extents& extents, int64_t element) {
  int64_t index = 0;
  int64_t stride = 1;
  for (size_t axis = extents.size(); axis-- > 0; element /= extents[axis]) {
    if (parameter.extents()[axis] != 1) index += element % extents[axis] * stride;
    stride *= parameter.extents()[axis];
  }
  return read_element<float>(parameter, index);
}

// How many steps of depth in a row share their scale and zero point; 0 if the view cuts such runs.
int64_t shared_run(const Graph& graph, const CodedMatrix& matrix) {
  const opt::View& view = matrix.view;
  const Extents extents = graph.at(view.id).type.extents();
  const int64_t depth_stride = view.strides[view.strides.size() - 2].constant();
  const int64_t last_column = (view.shape.back().constant() - 1) * view.strides.back().constant();
  int64_t stride = 1;
  for (size_t axis = extents.size(); axis-- > 0; stride *= extents[axis]) {
    if (stride != depth_stride || extents[axis] == 1) continue;
    const auto varies = [&](ValueId parameter) {
      return graph.at(parameter).type.shape[axis] != 1;
    };
    const bool columns_keep_out = (last_column >= 0 && last_column < stride) ||
                                  view.strides.back() % (stride * extents[axis]) == 0;
    const bool shared = !varies(matrix.scale) && !(matrix.zero && varies(*matrix.zero));
    return shared && columns_keep_out && view.offset == 0 ? extents[axis] : 0;
  }
  return 0;
}

}  // namespace

bool is_widened(const Graph& graph, ValueId id) {
  const Primitive& cast = graph.at(id);
  if (cast.op() != Op::Cast) return false;
  const DType narrow = graph.at(cast.operands[0]).type.dtype;
  if (cast.type.dtype == DType::I16) return narrow == DType::I8;
  return cast.type.dtype == DType::F32 && (narrow == DType::F16 || narrow == DType::BF16);
}

std::optional<opt::View> narrow_weights_under(const Graph& graph, const opt::View& weights) {
  if (!is_widened(graph, weights.id)) return std::nullopt;
  opt::View narrow = weights;
  narrow.id = graph.at(weights.id).operands[0];
  narrow.dtype = graph.at(narrow.id).type.dtype;
  return narrow;
}

std::optional<CodedMatrix> coded_matrix_under(const Graph& graph, const opt::View& weights) {
  const Primitive& product = graph.at(weights.id);
  const bool is_one_matrix = std::all_of(weights.strides.begin(), weights.strides.end() - 2,
                                         [](Dim stride) { return stride == 0; });
  if (weights.dtype != DType::F32 || !is_one_matrix || !is_binary(product, BinaryOp::Multiply))
    return std::nullopt;
  CodedMatrix matrix = {.view = weights, .scale = product.operands[1]};
  const Primitive* steps = &graph.at(product.operands[0]);
  if (is_binary(*steps, BinaryOp::Subtract)) {
    matrix.zero = steps->operands[1];
    steps = &graph.at(steps->operands[0]);
  }
  if (steps->op() != Op::Cast || steps->type.shape != product.type.shape) return std::nullopt;
  matrix.codes = steps->operands[0];
  const DType dtype = graph.at(matrix.codes).type.dtype;
  if (!is_integer(dtype) || bit_width(dtype) > 8) return std::nullopt;

  const int64_t run = shared_run(graph, matrix);
  const int64_t depth = weights.shape[weights.shape.size() - 2].constant();
  matrix.coding = {unsigned_codes(bit_width(dtype)), std::gcd(std::gcd(run, depth), kLongestGroup)};
  if (run == 0 || matrix.coding.group % matrix.coding.codes_per_word() != 0) return std::nullopt;
  if (!matrix.zero || onnxc::product(graph.at(*matrix.zero).type.shape) == 1) {
    const float zero =
        matrix.zero ? read_element<float>(evaluate_constant(graph, *matrix.zero), 0) : 0;
    matrix.coding.shared_zero = zero + static_cast<float>(code_bias(dtype));
  }
  return matrix;
}

int64_t CodedMatrix::bytes(int64_t width) const {
  const int64_t groups = view.shape[view.shape.size() - 2].constant() / coding.group;
  return checked_multiply(round_up(view.shape.back().constant(), width),
                          groups * coding.group_bytes());
}

void CodedMatrix::encode(const Graph& graph, int64_t width, std::span<std::byte> panels) const {
  const Tensor all_codes = evaluate_constant(graph, codes);
  const Tensor scales = evaluate_constant(graph, scale);
  const Tensor zeros = zero ? evaluate_constant(graph, *zero) : Tensor();
  const auto scale_and_zero = [&](int64_t element) {
    return std::pair(broadcast_element(scales, all_codes.extents(), element),
                     zero && !coding.shared_zero
                         ? broadcast_element(zeros, all_codes.extents(), element)
                         : 0.0F);
  };
  const size_t depth = view.shape.size() - 2;
  encode_panels(coding, width,
                {all_codes, view.offset.constant(), view.shape[depth].constant(),
                 view.strides[depth].constant(), view.shape.back().constant(),
                 view.strides.back().constant(), scale_and_zero},
                panels);
}

}  // namespace onnxc::cpu
