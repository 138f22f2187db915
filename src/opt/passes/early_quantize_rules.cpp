// A Quantize moves up to the kernel that computes its values, so that only bytes are stored.
#include <algorithm>
#include <cmath>
#include <vector>

#include "opt/passes/quantise_rules.h"

namespace onnxc::opt::rules {
namespace {

// Room for an activation, and for a model that spells out a Quantize. It keeps a round linear.
constexpr size_t kLongestChain = 8;

bool rounds_to_bytes(Value value) {
  return value.op() == Op::Quantize && is_byte(value.dtype()) &&
         value.operand(kValues).dtype() == DType::F32 &&
         value.operand(kValues).shape() == value.shape();
}

bool is_whole(double number) { return std::abs(number) < 0x1p16 && number == std::round(number); }

// With constant parameters that keep the order of values, and make no NaN of a number.
bool is_static_quantize(Value value) {
  return rounds_to_bytes(value) && all_elements(value.operand(kZeroPoint), is_whole) &&
         (!is_scaled(value, Op::Quantize) ||
          all_elements(value.operand(kScale), is_positive_and_moderate));
}

bool are_equal_constants(Value a, Value b) {
  const std::optional<Tensor> first = small_constant(a);
  const std::optional<Tensor> second = small_constant(b);
  return first && second && a.shape() == b.shape() && first->to_floats() == second->to_floats();
}

bool is_never_nan(Value x) {
  for (size_t i = 0; i < kLongestChain && x.op() == Op::Binary; ++i, x = x.operand(0)) {
    if (!commutes(x.as<Binary>()->op) || !all_elements(x.operand(1), is_finite)) return false;
  }
  return x.op() == Op::Cast && is_integer(x.operand(0).dtype());
}

// Whether it only moves elements, and keeps about as many. A maximum pool picks them.
bool moves_elements(Value value) {
  if (const auto* pool = value.as<WindowReduce>())
    return pool->combiner == Combiner::Max && is_never_nan(value.operand(0));
  if (value.op() == Op::Gather) {
    const Shape& data = value.operand(0).shape();
    const auto grows = [](Dim from, Dim to) { return !at_least(to, from).disproved(); };
    return std::ranges::equal(data, value.shape(), grows);
  }
  return value.op() == Op::Reshape || value.op() == Op::Transpose || value.op() == Op::Broadcast ||
         value.op() == Op::Pad;
}

// The parameter that does for the operand of `move` what this one does for its result.
std::optional<Value> precede(Value parameter, Value move) {
  const Value x = move.operand(0);
  if (has_one_element(parameter)) return reshaped(parameter, Shape(x.rank(), 1));
  if (const auto* transpose = move.as<Transpose>()) {
    Axes back(x.rank());
    for (int axis = 0; axis < x.rank(); ++axis) back[transpose->order[axis]] = axis;
    return add_inferred(Transpose{back}, {parameter});
  }
  if (move.op() == Op::Reshape) {
    const std::optional<Shape> shape =
        operand_shape_for(parameter.shape(), move.shape(), x.shape());
    return shape ? std::optional(reshaped(parameter, *shape)) : std::nullopt;
  }
  const auto stays = [&](int axis) {
    if (const auto* gather = move.as<Gather>(); gather && gather->follows[axis] != axis)
      return false;
    return x.dim(axis) == move.dim(axis) && (move.op() != Op::WindowReduce || axis < 2);
  };
  if (!std::ranges::all_of(axes_where(parameter.shape(), false), stays)) return std::nullopt;
  return parameter;
}

// What `quantize` makes of the scalar that fills a Pad, if that is the same everywhere.
std::optional<Value> quantized_fill(Value quantize, Value fill) {
  std::vector<Value> operands = quantize.operands();
  if (uniform_number(fill) == 0) operands.resize(kScale);
  operands[kValues] = fill;
  if (!std::ranges::all_of(operands, has_one_element)) return std::nullopt;
  for (Value& operand : operands) operand = reshaped(operand, {});
  return remake(quantize, operands);
}

// What a part of a concatenation, from `start` on, takes of a parameter.
Value part_of(Value parameter, int axis, Dim start, Dim size) {
  if (parameter.dim(axis) == 1) return parameter;
  Slice slice = {Shape(parameter.rank()), Shape(parameter.rank(), 1)};
  slice.starts[axis] = start;
  Shape shape = parameter.shape();
  shape[axis] = size;
  return make(parameter, slice, {parameter}, shape);
}

}  // namespace

//   quantize (dequantize q z s) z s   ->   q
std::optional<Value> cancel_requantize(Value value, const RewriteContext&) {
  if (!is_scaled(value, Op::Quantize) || !rounds_to_bytes(value)) return std::nullopt;
  const Value real = value.operand(kValues);
  if (!is_static_dequantize(real) || real.operand(kValues).dtype() != value.dtype() ||
      !are_equal_constants(real.operand(kZeroPoint), value.operand(kZeroPoint)) ||
      !are_equal_constants(real.operand(kScale), value.operand(kScale)))
    return std::nullopt;
  return real.operand(kValues);
}

// A ReLU or a clip does nothing where the bytes end before it does.
//
//   quantize (max x 0) 0 s : u8   ->   quantize x 0 s
std::optional<Value> drop_saturated_clamp(Value value, const RewriteContext& context) {
  if (!rounds_to_bytes(value)) return std::nullopt;
  std::vector<Value> operands = value.operands();
  std::vector<Value> kept;
  Value x = value.operand(kValues);
  for (int i = 0; i < 2; ++i, x = x.operand(0)) {
    const bool is_floor = is_binary(x, BinaryOp::Max);
    if ((!is_floor && !is_binary(x, BinaryOp::Min)) || context.use_count(x) != 1 ||
        x.operand(0).shape() != x.shape() || !all_elements(x.operand(1), is_finite) ||
        !is_static_quantize(value))
      break;
    operands[kValues] = replay(kept, x.operand(1));
    const std::optional<Tensor> limits = small_constant(remake(value, operands));
    const double end = (is_floor ? 0 : 255) - (value.dtype() == DType::I8 ? 128 : 0);
    if (limits && std::ranges::count(limits->to_floats(), end) == limits->size()) {
      operands[kValues] = replay(kept, x.operand(0));
      return remake(value, operands);
    }
    kept.push_back(x);
  }
  return std::nullopt;
}

// The parts of a concatenation are quantised before they are joined.
std::optional<Value> quantize_before_concat(Value value, const RewriteContext& context) {
  if ((value.op() != Op::Quantize && value.op() != Op::Cast) || !is_byte(value.dtype()))
    return std::nullopt;
  std::vector<Value> steps;
  Value source = value;
  bool varies = false;
  for (; source.op() != Op::Concat; source = source.operand(0)) {
    const bool is_step = source == value || source.op() == Op::Unary || source.op() == Op::Binary;
    if (!is_step || steps.size() == kLongestChain || context.use_count(source.operand(0)) != 1 ||
        source.operand(0).shape() != value.shape())
      return std::nullopt;
    for (int i = 1; i < source.operand_count(); ++i) {
      if (has_one_element(source.operand(i))) continue;
      if (!source.operand(i).is_constant()) return std::nullopt;
      varies = true;
    }
    steps.push_back(source);
  }
  const int axis = source.as<Concat>()->axis;
  std::vector<Value> parts = source.operands();
  const auto has_known_size = [&](Value part) { return part.dim(axis).is_constant(); };
  if (source.dtype() != DType::F32 || (varies && !std::ranges::all_of(parts, has_known_size)))
    return std::nullopt;
  Dim start = 0;
  for (Value& part : parts) {
    const Dim size = part.dim(axis);
    for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
      std::vector<Value> operands = {part};
      for (int i = 1; i < step->operand_count(); ++i)
        operands.push_back(part_of(step->operand(i), axis, start, size));
      part = remake(*step, operands, part.shape());
    }
    start = start + size;
  }
  return make(value, source.primitive().operation, parts);
}

// Views, padding, a nearest Resize and maximum pools then work on bytes.
//
//   quantize (window_reduce x max) z s   ->   window_reduce (quantize x z s) max
std::optional<Value> quantize_before_moving(Value value, const RewriteContext& context) {
  if (!rounds_to_bytes(value) || !moves_elements(value.operand(kValues)) ||
      !is_static_quantize(value))
    return std::nullopt;
  std::vector<Value> moves;
  std::vector<Value> operands = value.operands();
  for (Value& x = operands[kValues]; moves_elements(x); x = x.operand(0)) {
    if (context.use_count(x) != 1 || moves.size() == kLongestChain) return std::nullopt;
    for (size_t i = kZeroPoint; i < operands.size(); ++i) {
      const std::optional<Value> parameter = precede(operands[i], x);
      if (!parameter) return std::nullopt;
      operands[i] = *parameter;
    }
    moves.push_back(x);
  }
  // Elsewhere it would be a kernel of its own.
  const Op op = operands[kValues].op();
  if (operands[kValues].is_constant() || op == Op::Dequantize ||
      (!is_elementwise(op) && !is_contraction(op) && op != Op::WindowReduce && op != Op::Concat))
    return std::nullopt;

  Value bytes = remake(value, operands);
  for (auto move = moves.rbegin(); move != moves.rend(); ++move) {
    std::vector<Value> moved = move->operands();
    moved[0] = bytes;
    if (move->op() == Op::Pad) {
      const std::optional<Value> fill = quantized_fill(value, moved[1]);
      if (!fill) return std::nullopt;
      moved[1] = *fill;
    }
    bytes = make(bytes, move->primitive().operation, moved, move->shape());
  }
  return bytes;
}

}  // namespace onnxc::opt::rules
