// Every element-wise operation on every type that has generated code, with its special values.
#include <algorithm>
#include <cmath>
#include <limits>

#include "harness/compiled_graph.h"
#include "ir/builder.h"
#include "ir/evaluator/evaluate.h"
#include "ir/text.h"
#include "unit/codegen/cpu/generators/neon_machine.h"

namespace onnxc::codegen::cpu {
namespace {

constexpr std::array kTypes = {DType::F32, DType::F64, DType::F16, DType::BF16, DType::Bool,
                               DType::I8,  DType::U8,  DType::I16, DType::U16,  DType::I32,
                               DType::U32, DType::I64, DType::U64};
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Rounding an f64 to these, and taking their bits, are left to the evaluator.
bool is_narrow_float(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }
bool keeps_its_bits(DType dtype) { return dtype != DType::Bool && !is_narrow_float(dtype); }

// Every pair of special values: a column and a row.
std::vector<RuntimeValue> special_inputs(DType dtype) {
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
  return {values.reshaped({values.size(), 1}), values};
}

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

std::unique_ptr<Graph> all_operations(DType dtype, bool with_c_library) {
  auto graph = std::make_unique<Graph>();
  const int64_t count = special_inputs(dtype)[1].tensor().size();
  const Value a = input(*graph, "a", {dtype, {count, 1}});
  const Value b = input(*graph, "b", {dtype, {count}});
  std::vector<Value> results;
  add_all_that_apply(results, UnaryOp::Atanh, [&](UnaryOp op) { return unary(op, b); });
  add_all_that_apply(results, BinaryOp::ShiftRight, [&](BinaryOp op) { return binary(op, a, b); });
  add_all_that_apply(results, CompareOp::LessOrEqual,
                     [&](CompareOp op) { return compare(op, a, b); });
  results.push_back(select(compare(CompareOp::Less, a, b), a, b));
  for (const DType to : kTypes) {
    if (dtype != DType::F64 || !is_narrow_float(to))
      results.push_back(cast(is_float(dtype) && is_integer(to) ? within_range_of(to, b) : b, to));
    if (bit_width(to) == bit_width(dtype) && keeps_its_bits(to) && keeps_its_bits(dtype))
      results.push_back(bitcast(b, to));
  }
  if (!with_c_library) std::erase_if(results, calls_c_library);
  graph->set_results(results);
  return graph;
}

Tolerance tolerance_of(Value result) {
  if (const auto* op = result.as<Binary>()) {
    if (op->op == BinaryOp::Min || op->op == BinaryOp::Max) return {};  // Either zero will do.
  }
  const auto* op = result.as<Unary>();
  if (op == nullptr || op->op <= UnaryOp::Sqrt) return {.rule = Tolerance::Rule::Exact};
  if (result.dtype() == DType::F64) return {.relative = 0x1p-51};
  const double relative = result.dtype() == DType::F32   ? 0x1p-20
                          : result.dtype() == DType::F16 ? 0x1p-10
                                                         : 0x1p-7;
  return {.absolute = op->op == UnaryOp::Sigmoid ? 2e-38 : 0x1p-146, .relative = relative};
}

void expect_like_evaluator(Graph& graph, std::span<const RuntimeValue> inputs,
                           std::span<const RuntimeValue> actual) {
  const std::vector<RuntimeValue> expected = Evaluator(graph).run(inputs);
  ASSERT_EQ(actual.size(), expected.size());
  const std::vector<ValueId> results = graph.root().results;
  for (size_t i = 0; i < results.size(); ++i) {
    const Value result = graph.value(results[i]);
    graph.set_results({{result}});
    EXPECT_EQ(mismatch(actual[i], expected[i], tolerance_of(result)), std::nullopt)
        << print_graph(graph);
  }
}

class Elementwise : public testing::TestWithParam<DType> {};

TEST_P(Elementwise, SpecialValues) {
  const std::vector<RuntimeValue> inputs = special_inputs(GetParam());
  for (const char* target : kTargetNames) {
    SCOPED_TRACE(target);
    CompiledGraph compiled(all_operations(GetParam(), true), target);
    const std::vector<std::string> steps = compiled.steps();
    EXPECT_EQ(std::count(steps.begin(), steps.end(), "evaluate"), 0);
    expect_like_evaluator(*all_operations(GetParam(), true), inputs, compiled.run(inputs));
  }
}

TEST_P(Elementwise, SpecialValuesInNeonCode) {
  const std::vector<RuntimeValue> inputs = special_inputs(GetParam());
  const runtime::Executable executable =
      api::compile(all_operations(GetParam(), false), {.target = named_target("neon")}).executable;
  expect_like_evaluator(*all_operations(GetParam(), false), inputs,
                        run_on_neon(executable, inputs));
}

TEST_P(Elementwise, Avx512CodeLinks) {
  EXPECT_FALSE(api::compile(all_operations(GetParam(), true), {.target = named_target("avx512")})
                   .executable.code.empty());
}

INSTANTIATE_TEST_SUITE_P(, Elementwise, testing::ValuesIn(kTypes),
                         [](const auto& test) { return std::string(name_of(test.param)); });

}  // namespace
}  // namespace onnxc::codegen::cpu
