#include "opt/passes/quantise.h"

#include <algorithm>
#include <cmath>

#include "opt/passes/rewrite.h"
#include "opt/passes/rules.h"

namespace onnxc::opt {
namespace {

// No sum of this many products of centred bytes leaves 32 bits.
constexpr int64_t kLongestExactSum = (int64_t{1} << 31) / (255 * 255);
// Primitives in a QuantizeLinear, with room for an activation.
constexpr size_t kLongestRounding = 8;

// (codes - zero) * scale, with a constant scale and zero point.
struct Dequantised {
  Value codes;
  Value zero;  // An f32. May be absent.
  Value scale;

  bool is_per_tensor() const { return has_one_element(scale) && (!zero || has_one_element(zero)); }
};

// Products and quotients of three such scales and a sum stay finite and normal.
bool is_moderate(double scale) { return std::abs(scale) > 0x1p-40 && std::abs(scale) < 0x1p24; }

template <class Predicate>
bool all_elements(Value value, Predicate holds) {
  const std::optional<Tensor> tensor = small_constant(value);
  if (!tensor) return false;
  const std::vector<double> numbers = tensor->to_floats();
  return std::all_of(numbers.begin(), numbers.end(), holds);
}

std::optional<Dequantised> as_dequantised(Value value) {
  if (value.dtype() != DType::F32 || !is_binary(value, BinaryOp::Multiply)) return std::nullopt;
  Dequantised parts = {.scale = value.operand(1)};
  Value steps = value.operand(0);
  if (is_binary(steps, BinaryOp::Subtract)) {
    parts.zero = steps.operand(1);
    steps = steps.operand(0);
  }
  if (steps.op() != Op::Cast || steps.shape() != value.shape()) return std::nullopt;
  parts.codes = steps.operand(0);
  if (!is_byte(parts.codes.dtype())) return std::nullopt;
  const double least = parts.codes.dtype() == DType::I8 ? -128 : 0;
  const auto is_code = [&](double x) {
    return x == std::floor(x) && x >= least && x <= least + 255;
  };

  if (!all_elements(parts.scale, is_moderate) || (parts.zero && !all_elements(parts.zero, is_code)))
    return std::nullopt;
  return parts;
}

Value centred(const Dequantised& parts, DType dtype) {
  const Value steps = make_cast(parts.codes, dtype);
  return parts.zero ? make_binary(BinaryOp::Subtract, steps, make_cast(parts.zero, dtype)) : steps;
}

bool only_picks_elements(Value value, const Dequantised& parts) {
  if (const auto* pool = value.as<WindowReduce>())
    return pool->combiner == Combiner::Max &&
           all_elements(parts.scale, [](double x) { return x > 0; });
  const Op op = value.op();
  return op == Op::Reshape || op == Op::Transpose || op == Op::Broadcast || op == Op::Slice ||
         op == Op::Gather;
}

// The scale or zero point that goes with the codes once they have passed through `value`.
std::optional<Value> follow(Value parameter, Value value) {
  if (has_one_element(parameter)) return reshaped(parameter, Shape(value.rank(), 1));
  if (const auto* transpose = value.as<Transpose>()) {
    Shape shape;
    for (const int axis : transpose->order) shape.push_back(parameter.dim(axis));
    return make(parameter, *transpose, {parameter}, shape);
  }
  Shape widened = value.operand(0).shape();
  const int added = std::max(value.rank() - parameter.rank(), 0);
  widened.insert(widened.begin(), added, 1);
  if (value.op() != Op::Reshape || widened != value.shape()) return std::nullopt;
  Shape shape = parameter.shape();
  shape.insert(shape.begin(), added, 1);
  return reshaped(parameter, shape);
}

// Views, gathers and maximum pools work on the codes, and the dequantising follows them.
std::optional<Value> delay_dequantising(Value value, const RewriteContext&) {
  if (value.operand_count() == 0) return std::nullopt;
  std::optional<Dequantised> parts = as_dequantised(value.operand(0));
  if (!parts || !only_picks_elements(value, *parts)) return std::nullopt;
  const std::optional<Value> scale = follow(parts->scale, value);
  const std::optional<Value> zero = parts->zero ? follow(parts->zero, value) : Value();
  if (!scale || !zero) return std::nullopt;
  std::vector<Value> operands = value.operands();
  operands[0] = parts->codes;
  const Value codes = make(parts->codes, value.primitive().operation, operands, value.shape());
  return make_binary(BinaryOp::Multiply, centred({codes, *zero}, DType::F32), *scale);
}

// The parts of a concatenation are quantised before they are joined.
std::optional<Value> quantise_before_concat(Value value, const RewriteContext& context) {
  if (value.op() != Op::Cast || !is_byte(value.dtype())) return std::nullopt;
  std::vector<Value> steps = {value};
  Value source = value.operand(0);
  for (; context.use_count(source) == 1 && source.op() != Op::Concat; source = source.operand(0)) {
    const bool is_step = source.op() == Op::Unary ||
                         (source.op() == Op::Binary && has_one_element(source.operand(1)));
    if (!is_step || steps.size() == kLongestRounding) return std::nullopt;
    steps.push_back(source);
  }
  if (context.use_count(source) != 1 || source.dtype() != DType::F32) return std::nullopt;
  std::vector<Value> parts = source.operands();
  for (Value& part : parts) part = replay(steps, part);
  return make(value, source.primitive().operation, parts, source.shape());
}

std::optional<Value> contract_integers(Value value, const RewriteContext&) {
  if (!is_contraction(value) || !has_whole_words(value)) return std::nullopt;
  const std::optional<Dequantised> left = as_dequantised(value.operand(0));
  const std::optional<Dequantised> right = as_dequantised(value.operand(1));
  if (!left || !right || !left->is_per_tensor()) return std::nullopt;
  Dim depth = 1;
  for (const int axis : summed_axes(value)) {
    if (right->scale.dim(axis) != 1) return std::nullopt;
    depth = depth * right->codes.dim(axis);
  }
  if (depth.range().max > kLongestExactSum) return std::nullopt;

  const std::vector<Value> operands = {centred(*left, DType::I32), centred(*right, DType::I32)};
  const Value sums =
      value.graph().add(value.primitive().operation, operands, {DType::I32, value.shape()});
  const Value scale =
      make_binary(BinaryOp::Multiply, along_result(right->scale, value), left->scale);
  return make_binary(BinaryOp::Multiply, make_cast(sums, DType::F32), scale);
}

// The next quantisation's scale joins the sum's own, which saves a division for each result.
//
//   max(sums * s + b, 0) / t   ->   max(sums * (s / t) + b / t, 0)
std::optional<Value> fold_output_scale(Value value, const RewriteContext& context) {
  if (!is_binary(value, BinaryOp::Divide) || !has_one_element(value.operand(1)) ||
      !all_elements(value.operand(1), [](double x) { return x > 0 && is_moderate(x); }))
    return std::nullopt;
  std::vector<Value> steps;  // Each has a constant second operand, which is to be divided.
  Value x = value.operand(0);
  for (const BinaryOp op : {BinaryOp::Max, BinaryOp::Add, BinaryOp::Multiply}) {
    if (!is_binary(x, op) || context.use_count(x) != 1 || !x.operand(1).is_constant()) continue;
    steps.push_back(x);
    x = x.operand(0);
  }
  const bool is_scaled_sum = !steps.empty() && is_binary(steps.back(), BinaryOp::Multiply) &&
                             x.op() == Op::Cast && x.operand(0).dtype() == DType::I32 &&
                             is_contraction(x.operand(0));
  if (!is_scaled_sum) return std::nullopt;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step)
    x = remake(*step, {x, make_binary(BinaryOp::Divide, step->operand(1), value.operand(1))},
               step->shape());
  return x;
}

}  // namespace

std::unique_ptr<Graph> form_integer_contractions(const Graph& graph) {
  return rewrite(
      graph, {delay_dequantising, quantise_before_concat, contract_integers, fold_output_scale});
}

}  // namespace onnxc::opt
