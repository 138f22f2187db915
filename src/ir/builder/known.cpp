// What can be told about the elements of a value without running it.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "ir/builder/emit.h"
#include "ir/dim/node.h"

namespace onnxc::inline ir {
namespace {

constexpr int64_t kMaxDims = 1 << 16;
// How far to look back through operands, so that a long chain does not take quadratic time.
constexpr int kMaxSteps = 16;

bool is_whole(DType dtype) { return is_integer(dtype) || dtype == DType::Bool; }

std::optional<std::vector<Dim>> constant_dims(const Tensor& tensor) {
  const std::vector<int64_t> numbers = tensor.to_integers();
  if (tensor.dtype() == DType::U64 &&
      std::any_of(numbers.begin(), numbers.end(), [](int64_t number) { return number < 0; }))
    return std::nullopt;
  return to_shape(numbers);
}

Range range_of(DType dtype) {
  if (dtype == DType::Bool) return {0, 1};
  if (bit_width(dtype) == 64) return {};
  const int64_t count = int64_t{1} << bit_width(dtype);
  return is_signed_integer(dtype) ? Range{-count / 2, (count / 2) - 1} : Range{0, count - 1};
}

// An element of a tensor of static shape, in row-major order.
struct Element {
  Value tensor;
  int64_t index = 0;
};

// The same element in an operand. Shapes are often concatenated from known and unknown parts.
std::optional<Element> source_of(Element element) {
  const Value tensor = element.tensor;
  const bool joins_vectors = tensor.op() == Op::Concat && tensor.rank() == 1;
  if (!joins_vectors && tensor.op() != Op::Reshape) return std::nullopt;
  for (const ValueId id : tensor.primitive().operands) {
    const Value part = tensor.graph().value(id);
    if (!part.type().is_static()) break;
    const int64_t count = product(part.shape()).constant();
    if (element.index < count) return Element{part, element.index};
    element.index -= count;
  }
  return std::nullopt;
}

Range range_of(Element element);

Dim bind_element(Element element) {
  Graph& graph = element.tensor.graph();
  const Value flat = builder::retyped(element.tensor, {product(element.tensor.shape())});
  const Value number = cast(builder::retyped(slice(flat, 0, element.index, 1), {}), DType::I64);
  const std::array operands = {number};
  if (const Value earlier = graph.find(ValueAsDim{}, operands, number.type()))
    return graph.resolve(graph.dims().symbol_dim(earlier.primitive().bindings.at(0).symbol));
  const Dim symbol = graph.dims().new_symbol("value", {}, range_of(element));
  graph.add(ValueAsDim{}, operands, number.type(), {{symbol.newest_symbol(), kScalarValue}});
  return symbol;
}

Dim element_as_dim(Element element) {
  for (int step = 0; step < kMaxSteps; ++step) {
    const std::optional<Element> source = source_of(element);
    if (!source) break;
    element = *source;
  }
  const auto known = known_dims(element.tensor);
  return known ? known->at(element.index) : bind_element(element);
}

std::optional<double> uniform_number(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (tensor.size() == 0 || !(is_float(dtype) || is_whole(dtype))) return std::nullopt;
  double first = 0;
  read_row(tensor, 0, std::span(&first, 1));
  // From here on, several integers read as one double.
  if (is_integer(dtype) && std::abs(first) >= 0x1p53) return std::nullopt;
  std::array<double, 64> buffer{};
  for (int64_t start = 1; start < tensor.size(); start += std::ssize(buffer)) {
    const std::span<double> row(buffer.data(),
                                std::min<int64_t>(std::ssize(buffer), tensor.size() - start));
    read_row(tensor, start, row);
    for (const double number : row) {
      if (std::bit_cast<uint64_t>(number) != std::bit_cast<uint64_t>(first)) return std::nullopt;
    }
  }
  return first;
}

// A float holds a number if it holds that number's odd part.
Dim without_twos(Dim dim, int most = 64) {
  for (; most > 0 && dim != 0 && (dim / 2) * 2 == dim; --most) dim = dim / 2;
  return dim;
}

// Floats that stand for dimensions over one positive denominator.
struct Fractions {
  std::vector<Dim> numerators;
  int64_t denominator = 1;
  std::vector<Dim> significands;  // Nothing was rounded on the way if a float can hold these.

  bool is_tame() const {
    return std::all_of(numerators.begin(), numerators.end(),
                       [](Dim dim) { return dim.range().min >= 0 && !dims::is_wild(dim); });
  }

  void round(bool up) {
    for (Dim& dim : numerators) dim = up ? ceil_divide(dim, denominator) : dim / denominator;
    denominator = 1;
  }

  // Only a whole divisor or a short binary fraction leaves the rounded result on the right side of
  // every integer, and only once.
  bool scale(BinaryOp op, double number) {
    constexpr int64_t kFinest = 256;
    if (denominator != 1 || !(number > 0 && number <= 1 << 16)) return false;
    const bool divides = op == BinaryOp::Divide;
    const double whole = divides ? number : number * kFinest;
    if (whole != std::floor(whole)) return false;
    const auto factor = static_cast<int64_t>(whole);
    denominator = divides ? factor : kFinest;
    const int twos = std::countr_zero(static_cast<uint64_t>(factor));
    for (Dim& dim : numerators) {
      significands.push_back(divides ? without_twos(dim, twos)
                                     : without_twos(dim) * (factor >> twos));
      if (!divides) dim = dim * factor;
    }
    return true;
  }
};

std::optional<Fractions> fractions_of(Value value, int steps);

std::optional<Fractions> scaled_fractions(Value value, int steps) {
  const BinaryOp op = value.as<Binary>()->op;
  if (op != BinaryOp::Multiply && op != BinaryOp::Divide) return std::nullopt;
  const int scaled = op == BinaryOp::Multiply && value.operand(0).op() == Op::Constant ? 1 : 0;
  if (value.operand(scaled).shape() != value.shape()) return std::nullopt;
  std::optional<Fractions> fractions = fractions_of(value.operand(scaled), steps);
  const auto number = fractions ? onnxc::uniform_number(value.operand(1 - scaled)) : std::nullopt;
  return number && fractions->scale(op, *number) ? fractions : std::nullopt;
}

std::optional<Fractions> unchecked_fractions_of(Value value, int steps) {
  if (value.op() == Op::Reshape) return fractions_of(value.operand(0), steps);
  if (value.op() == Op::Binary) return scaled_fractions(value, steps);
  if (value.op() == Op::Cast) {
    std::optional<std::vector<Dim>> known = known_dims(value.operand(0));
    if (!known) return std::nullopt;
    Fractions fractions = {.numerators = *known};
    for (const Dim dim : *known) fractions.significands.push_back(without_twos(dim));
    return fractions;
  }
  const auto* rounding = value.as<Unary>();
  if (!rounding || (rounding->op != UnaryOp::Floor && rounding->op != UnaryOp::Ceil))
    return std::nullopt;
  std::optional<Fractions> fractions = fractions_of(value.operand(0), steps);
  if (fractions) fractions->round(rounding->op == UnaryOp::Ceil);
  return fractions;
}

std::optional<Fractions> fractions_of(Value value, int steps) {
  if (steps == 0 || (value.dtype() != DType::F32 && value.dtype() != DType::F64))
    return std::nullopt;
  std::optional<Fractions> fractions = unchecked_fractions_of(value, steps - 1);
  return fractions && fractions->is_tame() ? fractions : std::nullopt;
}

// A size that has passed through floats is not negative, however they have rounded it.
Range range_of(Element element) {
  const Value tensor = element.tensor;
  const bool truncates = tensor.op() == Op::Cast && tensor.dtype() == DType::I64;
  const auto fractions = truncates ? fractions_of(tensor.operand(0), kMaxSteps) : std::nullopt;
  if (!fractions) return range_of(tensor.dtype());
  const Dim numerator = fractions->numerators.at(element.index);
  if (numerator.range().max >= int64_t{1} << 61) return {};
  return {0, 2 * ((numerator.range().max / fractions->denominator) + 1)};
}

}  // namespace

std::optional<std::vector<Dim>> builder::truncated_dims(Value value) {
  std::optional<Fractions> fractions = fractions_of(value, kMaxSteps);
  if (!fractions) return std::nullopt;
  for (const Dim dim : fractions->significands)
    if (!secure_significand(value.graph(), dim, value.dtype())) return std::nullopt;
  fractions->round(false);
  return std::move(fractions->numerators);
}

std::optional<std::vector<Dim>> known_dims(Value value) {
  if (const auto* known = value.as<DimsAsValue>()) return value.graph().resolve(known->elements);
  const auto* known = value.as<Constant>();
  if (!known || !is_whole(value.dtype()) || known->tensor.size() > builder::kMaxFoldedElements)
    return std::nullopt;
  return constant_dims(known->tensor);
}

std::vector<Dim> as_dims(Value value) {
  if (auto known = known_dims(value)) return std::move(*known);
  value = builder::retyped(value, builder::shape_of(value));
  builder::check_dtype(is_whole(value.dtype()) && value.type().is_static(), value.type(),
                       "integers whose number is known");
  const int64_t count = product(value.shape()).constant();
  if (count > kMaxDims)
    throw Error(Kind::LimitExceeded,
                fmt::format("an operand lists {} sizes, and the limit is {}", count, kMaxDims));
  if (const auto* known = value.as<Constant>()) return to_shape(known->tensor.to_integers());
  std::vector<Dim> elements;
  elements.reserve(count);
  for (int64_t index = 0; index < count; ++index)
    elements.push_back(element_as_dim({value, index}));
  return elements;
}

std::optional<double> uniform_number(Value value) {
  for (int step = 0; step < kMaxSteps; ++step) {
    if (const auto* known = value.as<Constant>()) return uniform_number(known->tensor);
    if (!is_view(value.op())) break;
    value = value.operand(0);
  }
  return std::nullopt;
}

}  // namespace onnxc::inline ir
