#include "ir/evaluator/compute.h"

#include "base/support/checked.h"
#include "base/tensor/stack.h"
#include "ir/dim.h"
#include "ir/quantization.h"

namespace onnxc::inline ir::eval {
namespace {

std::vector<WindowAxis> window_axes(const Window& window, const Tensor& x, const Extents& extents,
                                    DimValues& symbols) {
  ONNXC_CHECK(extents.size() == x.extents().size() && extents.size() == window.sizes.size() + 2);
  std::vector<WindowAxis> axes;
  for (size_t i = 0; i < window.sizes.size(); ++i) {
    const WindowAxis axis = {.size = evaluate(window.sizes[i], symbols.symbols()),
                             .stride = window.strides.at(i),
                             .dilation = window.dilations.at(i),
                             .before = evaluate(window.before.at(i), symbols.symbols()),
                             .operand_extent = x.extents()[i + 2],
                             .result_extent = extents[i + 2]};
    ONNXC_CHECK(axis.size >= 0 && axis.stride > 0 && axis.dilation > 0);
    axes.push_back(axis);
  }
  return axes;
}

Tensor dispatch(const Primitive& primitive, std::span<const Tensor> operands,
                const Extents& extents, DimValues& symbols) {
  const Operation& operation = primitive.operation;
  const DType dtype = primitive.type.dtype;
  switch (primitive.op()) {
    case Op::Constant:
      return std::get<Constant>(operation).tensor;
    case Op::Iota:
      return iota(extents.at(0));
    case Op::DimsAsValue:
      return Tensor::of_integers(dtype, extents,
                                 evaluate_all(std::get<DimsAsValue>(operation).elements, symbols));
    case Op::ValueAsDim:
      return operands[0];
    case Op::Unary:
      return unary(std::get<Unary>(operation).op, operands[0]);
    case Op::Binary:
      return binary(std::get<Binary>(operation).op, operands[0], operands[1], extents);
    case Op::Compare:
      return compare(std::get<Compare>(operation).op, operands[0], operands[1], extents);
    case Op::Select:
      return select(operands[0], operands[1], operands[2], extents);
    case Op::Cast:
      return cast(operands[0], dtype, std::get<Cast>(operation).narrowing);
    case Op::Bitcast:
      return bitcast(operands[0], dtype);
    case Op::Quantize:
      if (std::optional<Tensor> bytes = quantize_to_bytes(operands, dtype, extents))
        return std::move(*bytes);
      [[fallthrough]];
    case Op::Dequantize:
      return expand_quantization(
          primitive, operands, [&](Operation step, std::vector<Tensor> of, DType to) {
            return dispatch({.operation = std::move(step), .type = {to}}, of, extents, symbols);
          });
    case Op::Reshape:
      return operands[0].reshaped(extents);
    case Op::Transpose:
      return transpose(operands[0], std::get<Transpose>(operation).order);
    case Op::Broadcast:
      return broadcast(operands[0], extents);
    case Op::Slice: {
      const auto& [starts, steps] = std::get<Slice>(operation);
      return slice(operands[0], evaluate_all(starts, symbols), evaluate_all(steps, symbols),
                   extents);
    }
    case Op::Pad:
      return pad(operands[0], operands[1], evaluate_all(std::get<Pad>(operation).before, symbols),
                 extents);
    case Op::Concat:
      return concatenate(operands, std::get<Concat>(operation).axis);
    case Op::Gather:
      return gather(operands[0], std::get<Gather>(operation).follows, operands.subspan(1), extents);
    case Op::Scatter:
      return scatter(std::get<Scatter>(operation), operands[0], operands[1], operands.subspan(2));
    case Op::Reduce:
      return reduce(std::get<Reduce>(operation).combiner, operands[0], extents);
    case Op::ArgReduce:
      return arg_reduce(std::get<ArgReduce>(operation), operands[0], extents);
    case Op::Scan:
      return scan(std::get<Scan>(operation), operands[0]);
    case Op::WindowReduce: {
      const auto& [combiner, window] = std::get<WindowReduce>(operation);
      return window_reduce(combiner, operands[0],
                           window_axes(window, operands[0], extents, symbols), extents);
    }
    case Op::MatMul:
      return matmul(operands[0], operands[1], compute_type(operation), dtype, extents);
    case Op::Convolution: {
      const auto& [window, groups, compute] = std::get<Convolution>(operation);
      return convolution(operands[0], operands[1],
                         window_axes(window, operands[0], extents, symbols), groups, compute, dtype,
                         extents, operands.size() > 2 ? operands[2].to_integers().front() : 0);
    }
    case Op::Input:
    case Op::Guard:
    case Op::Result:
    case Op::If:
    case Op::Loop:
    case Op::LibraryCall:
    case Op::Deferred:
    case Op::Composite:
      break;
  }
  ONNXC_UNREACHABLE();
}

}  // namespace

int64_t WindowAxis::start(int64_t result_position) const {
  return saturating_add(saturating_multiply(result_position, stride),
                        saturating_multiply(before, -1));
}

std::vector<int64_t> evaluate_all(std::span<const Dim> dims, DimValues& symbols) {
  std::vector<int64_t> values;
  values.reserve(dims.size());
  for (const Dim dim : dims) values.push_back(symbols.checked(dim));
  return values;
}

Tensor compute(const Primitive& primitive, std::span<const Tensor> operands, const Extents& extents,
               DimValues& symbols) {
  // An empty tensor may have huge extents, which nothing should loop over.
  // A Scatter into one still has indices to refuse.
  if (element_count(extents) == 0 && primitive.op() != Op::Scatter)
    return Tensor::uninitialized(primitive.type.dtype, extents);
  Tensor result = dispatch(primitive, operands, extents, symbols);
  ONNXC_CHECK(result.dtype() == primitive.type.dtype && result.extents() == extents);
  return result;
}

}  // namespace onnxc::inline ir::eval
