#include "harness/elementwise_cases.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/builder.h"
#include "ir/evaluator/evaluate.h"
#include "ir/text.h"

namespace onnxc {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Rounding an f64 to these, and taking their bits, are left to the evaluator.
bool is_narrow_float(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }
bool keeps_its_bits(DType dtype) { return dtype != DType::Bool && !is_narrow_float(dtype); }

// The builder knows which operations a type has.
template <class Op, class Build>
void add_all_that_apply(std::vector<Value>& results, Op last, const Build& build) {
  for (int op = 0; op <= static_cast<int>(last); ++op) {
    try {
      results.push_back(build(static_cast<Op>(op)));
    } catch (const Error& error) {
      ONNXC_CHECK(error.diagnostics().front().kind == Kind::TypeMismatch);
    }
  }
}

// ONNX leaves a float undefined as an integer that cannot hold it.
Value within_range_of(DType integer, Value x) {
  const double limit =
      std::min(std::ldexp(1, bit_width(integer) - (is_signed_integer(integer) ? 1 : 0)), 1e18);
  const Value size = is_signed_integer(integer) ? unary(UnaryOp::Abs, x) : x;
  const Value fits = binary(BinaryOp::And, compare(CompareOp::Less, size, scalar_like(x, limit)),
                            compare(CompareOp::Less, scalar_like(x, -1), size));
  return select(fits, x, scalar_like(x, 0));
}

bool calls_c_library(Value result) {
  if (!is_float(result.dtype())) return false;
  if (const auto* op = result.as<Binary>())
    return op->op == BinaryOp::Power || op->op == BinaryOp::Remainder;
  const auto* op = result.as<Unary>();
  return op != nullptr && op->op > UnaryOp::Sqrt &&
         (op->op == UnaryOp::Expm1 || op->op > UnaryOp::Erf || result.dtype() == DType::F64);
}

Tolerance within_ulps(DType dtype, double ulps) {
  if (dtype == DType::F64) return {.absolute = ulps * 0x1p-1074, .relative = ulps * 0x1p-52};
  if (dtype == DType::F32) return {.absolute = ulps * 0x1p-149, .relative = ulps * 0x1p-23};
  return {.relative = ulps * (dtype == DType::F16 ? 0x1p-10 : 0x1p-7)};
}

Tolerance tolerance_of(Value result, CLibrary library) {
  const bool is_own = library == CLibrary::Absent && calls_c_library(result);
  if (const auto* op = result.as<Binary>()) {
    if (op->op == BinaryOp::Min || op->op == BinaryOp::Max) return {};  // Either zero will do.
    if (is_own && op->op == BinaryOp::Power) return within_ulps(result.dtype(), 1);
  }
  const auto* op = result.as<Unary>();
  if (op == nullptr || op->op <= UnaryOp::Sqrt) return {.rule = Tolerance::Rule::Exact};
  if (result.dtype() == DType::F64)
    return is_own ? within_ulps(DType::F64, 5) : Tolerance{.relative = 0x1p-51};
  const double relative = result.dtype() == DType::F32   ? 0x1p-20
                          : result.dtype() == DType::F16 ? 0x1p-10
                                                         : 0x1p-7;
  return {.absolute = op->op == UnaryOp::Sigmoid ? 2e-38 : 0x1p-146, .relative = relative};
}

}  // namespace

std::vector<RuntimeValue> special_inputs(DType dtype, int lanes) {
  Tensor values;
  if (is_float(dtype)) {
    values = Tensor::of_floats(
        dtype, {23}, {0,     -0.0, 1,     -1,      0.5,       -0.5,       1.5,         2.5,
                      -2.5,  2,    -3,    0.3,     100.7,     -88,        65504,       1e-7,
                      1e-40, 3e38, -3e38, 8388609, kInfinity, -kInfinity, std::nan("")});
  } else {
    const int bits = bit_width(dtype);
    const int64_t largest = std::numeric_limits<int64_t>::max() >> (64 - bits);
    values = Tensor::of_integers(dtype, {17},
                                 {0, 1, -1, 2, -2, 3, -3, 7, -7, 100, bits - 1, bits, bits + 1,
                                  largest, largest - 1, ~largest, ~largest + 1});
  }
  Tensor row = Tensor::uninitialized(dtype, {round_up(values.size(), lanes)});
  for (int64_t at = 0; at < row.byte_size(); ++at)
    row.mutable_bytes()[at] = values.bytes()[at % values.byte_size()];
  return {row.reshaped({row.size(), 1}), row};
}

std::unique_ptr<Graph> all_operations(DType dtype, bool with_c_library, int lanes) {
  auto graph = std::make_unique<Graph>();
  const int64_t count = special_inputs(dtype, lanes)[1].tensor().size();
  const Value a = input(*graph, "a", {dtype, {count, 1}});
  const Value b = input(*graph, "b", {dtype, {count}});
  std::vector<Value> results;
  add_all_that_apply(results, UnaryOp::Atanh, [&](UnaryOp op) { return unary(op, b); });
  add_all_that_apply(results, BinaryOp::ShiftRight, [&](BinaryOp op) { return binary(op, a, b); });
  add_all_that_apply(results, CompareOp::LessOrEqual,
                     [&](CompareOp op) { return compare(op, a, b); });
  results.push_back(select(compare(CompareOp::Less, a, b), a, b));
  for (const DType to : kGeneratedTypes) {
    if (dtype != DType::F64 || !is_narrow_float(to))
      results.push_back(cast(is_float(dtype) && is_integer(to) ? within_range_of(to, b) : b, to));
    if (bit_width(to) == bit_width(dtype) && keeps_its_bits(to) && keeps_its_bits(dtype))
      results.push_back(bitcast(b, to));
  }
  if (!with_c_library) std::erase_if(results, calls_c_library);
  graph->set_results(results);
  return graph;
}

void expect_like_evaluator(Graph& graph, std::span<const RuntimeValue> inputs,
                           std::span<const RuntimeValue> actual, CLibrary library) {
  const std::vector<RuntimeValue> expected = Evaluator(graph).run(inputs);
  ASSERT_EQ(actual.size(), expected.size());
  const std::vector<ValueId> results = graph.root().results;
  for (size_t i = 0; i < results.size(); ++i) {
    const Value result = graph.value(results[i]);
    graph.set_results({{result}});
    EXPECT_EQ(mismatch(actual[i], expected[i], tolerance_of(result, library)), std::nullopt)
        << print_graph(graph);
  }
}

}  // namespace onnxc
