#include "ir/library/library.h"

#include <gtest/gtest.h>

#include "ir/builder.h"
#include "unit/ir/evaluator/literals.h"

namespace onnxc::inline ir {
namespace {

RuntimeValue sequence(const Literals& items) { return RuntimeValue::sequence(literals(items)); }

TEST(Kernels, Results) {
  struct Case {
    LibraryCall call;
    std::vector<RuntimeValue> operands;
    RuntimeValue expected;
  };
  const std::string one = "f32[1] [1]", two = "f32[2] [2,2]", three = "f32[1] [3]";
  const RuntimeValue list = sequence({one, two});
  const Tensor matrix = literal("i8[2,3] [1,2,3,4,5,6]");
  const Case cases[] = {
      {{"nonzero"}, literals({"f32[2,2] [nan,-0.0,2,3]"}), literal("i64[2,3] [0,1,1,0,0,1]")},
      {{"nonzero"}, literals({R"(string[2] ["","x"])"}), literal("i64[1,1] [1]")},
      {{"nonzero"}, literals({"bool[] 1"}), literal("i64[1,1] [0]")},
      {{"nonzero"}, literals({"bool[] 0"}), literal("i64[1,0] []")},
      {{"nonzero"}, literals({"i4[3,0] []"}), literal("i64[2,0] []")},
      {{"string_concat"},
       literals({R"(string[2] ["a",""])", R"(string[2] ["b","c"])"}),
       literal(R"(string[2] ["ab","c"])")},
      {{"sequence_empty"}, {}, sequence({})},
      {{"sequence_construct"}, literals({one, two}), list},
      {{"sequence_insert"}, {list, literal(three)}, sequence({one, two, three})},
      {{"sequence_insert"}, {list, literal(one), literal("i64[] 2")}, sequence({one, two, one})},
      {{"sequence_insert"},
       {list, literal(three), literal("i32[] -1")},
       sequence({one, three, two})},
      {{"sequence_at"}, {list, literal("i64[] -2")}, literal(one)},
      {{"sequence_erase"}, {list}, sequence({one})},
      {{"sequence_erase"}, {list, literal("i64[] 0")}, sequence({two})},
      {{"sequence_length"}, {list}, literal("i64[] 2")},
      {{"split_to_sequence"}, {matrix}, sequence({"i8[1,3] [1,2,3]", "i8[1,3] [4,5,6]"})},
      {{"split_to_sequence", {attribute("axis", -1), attribute("keepdims", 0)}},
       {matrix},
       sequence({"i8[2] [1,4]", "i8[2] [2,5]", "i8[2] [3,6]"})},
      {{"split_to_sequence", {attribute("axis", 1), attribute("keepdims", 0)}},
       {matrix, literal("i64[] 2")},
       sequence({"i8[2,2] [1,2,4,5]", "i8[2,1] [3,6]"})},
      {{"split_to_sequence"},
       {matrix, literal("i64[2] [0,2]")},
       sequence({"i8[0,3] []", "i8[2,3] [1,2,3,4,5,6]"})},
      {{"concat_from_sequence", {attribute("axis", 0)}}, {list}, literal("f32[3] [1,2,2]")},
      {{"concat_from_sequence", {attribute("axis", -1), attribute("new_axis", 1)}},
       {sequence({"f32[2] [1,2]", "f32[2] [3,4]"})},
       literal("f32[2,2] [1,3,2,4]")},
      {{"optional_wrap"}, {list}, RuntimeValue::some(list)},
      {{"optional_none"}, {}, RuntimeValue::none()},
      {{"optional_has"}, {RuntimeValue::none()}, literal("bool[] 0")},
      {{"optional_has"}, {RuntimeValue::some(matrix)}, literal("bool[] 1")},
      {{"optional_has"}, {sequence({})}, literal("bool[] 1")},
      {{"optional_get"}, {RuntimeValue::some(list)}, list},
      {{"optional_get"}, {matrix}, matrix},
  };
  for (const Case& test : cases) {
    const std::vector<RuntimeValue> results = run_library(test.call, test.operands);
    EXPECT_EQ(show(results), show(std::vector{test.expected})) << test.call.name;
    EXPECT_EQ(describe(results[0]), describe(test.expected)) << test.call.name;
  }
}

TEST(Kernels, RefuseBadValues) {
  struct Case {
    LibraryCall call;
    std::vector<RuntimeValue> operands;
    Kind expected;
  };
  const RuntimeValue list = sequence({"f32[1] 0", "f32[2] 0"});
  const Tensor x = literal("f32[3] 0");
  const Case cases[] = {
      {{"sequence_at"}, {list, literal("i64[] 2")}, Kind::IndexOutOfRange},
      {{"sequence_at"}, {list, literal("i64[0] []")}, Kind::ShapeMismatch},
      {{"sequence_at"}, {list}, Kind::InvalidGraph},
      {{"sequence_insert"}, {list, x, literal("i64[] -3")}, Kind::IndexOutOfRange},
      {{"sequence_erase"}, {sequence({})}, Kind::IndexOutOfRange},
      {{"split_to_sequence"}, {x, literal("i64[] 0")}, Kind::InvalidValue},
      {{"split_to_sequence"}, {x, literal("i64[2] [4,-1]")}, Kind::InvalidValue},
      {{"split_to_sequence"}, {x, literal("i64[2] [1,1]")}, Kind::ShapeMismatch},
      {{"split_to_sequence", {attribute("axis", 1)}}, {x}, Kind::ShapeMismatch},
      {{"concat_from_sequence"}, {list}, Kind::InvalidAttribute},
      {{"concat_from_sequence", {attribute("axis", 0)}}, {sequence({})}, Kind::InvalidValue},
      {{"concat_from_sequence", {attribute("axis", 0)}},
       {sequence({"f32[1] 0", "f32[] 0"})},
       Kind::ShapeMismatch},
      {{"concat_from_sequence", {attribute("axis", 0), attribute("new_axis", 1)}},
       {list},
       Kind::ShapeMismatch},
      {{"string_concat"}, literals({R"(string[1] "")", R"(string[2] "")"}), Kind::ShapeMismatch},
      {{"optional_get"}, {RuntimeValue::none()}, Kind::InvalidValue},
      {{"no_such_kernel"}, {}, Kind::UnsupportedOperator},
  };
  for (const Case& test : cases) {
    const Diagnostic failure = failure_of([&] { run_library(test.call, test.operands); });
    EXPECT_NE(failure.message, "nothing was thrown") << test.call.name;
    EXPECT_EQ(failure.kind, test.expected) << failure.message;
  }
}

// The result's type, or the kind of failure.
std::string inferred(const LibraryCall& call, const Literals& operand_types) {
  std::string text;
  for (size_t i = 0; i < operand_types.size(); ++i)
    text += fmt::format("x{} = input {}; ", i, operand_types[i]);
  const auto graph = parse_graph(text + "return");
  std::vector<Type> types;
  for (const ValueId id : graph->root().inputs) types.push_back(graph->at(id).type);
  try {
    return to_string(find_kernel(call.name, types.size()).infer(types, call.attributes).at(0));
  } catch (const Error& error) {
    return std::string(name_of(error.diagnostics()[0].kind));
  }
}

TEST(Kernels, ShapeRules) {
  struct Case {
    LibraryCall call;
    Literals operands;
    std::string expected;
  };
  const Case cases[] = {
      {{"nonzero"}, {"f32[n,3]"}, "i64[2,?]"},
      {{"nonzero"}, {"f32[]"}, "i64[1,?]"},
      {{"nonzero"}, {"f32[*]"}, "i64[?,?]"},
      {{"nonzero"}, {"sequence<f32[2]>"}, "type-mismatch"},
      {{"string_concat"}, {"string[2]", "f32[2]"}, "type-mismatch"},
      {{"sequence_empty", {attribute("dtype", DType::F16)}}, {}, "sequence<f16[-]>"},
      {{"sequence_empty", {attribute("dtype", 99)}}, {}, "invalid-attribute"},
      {{"sequence_construct"}, {"f32[n,2]", "f32[n,3]"}, "sequence<f32[n,?]>"},
      {{"sequence_construct"}, {"f32[2]", "f32[2,1]"}, "sequence<f32[*]>"},
      {{"sequence_construct"}, {"f32[2]", "i32[2]"}, "type-mismatch"},
      {{"sequence_insert"}, {"sequence<f32[-]>", "f32[n,2]"}, "sequence<f32[n,2]>"},
      {{"sequence_insert"}, {"sequence<f32[*]>", "f32[n,2]"}, "sequence<f32[*]>"},
      {{"sequence_at"}, {"sequence<f32[?,2]>", "i64[]"}, "f32[?,2]"},
      {{"sequence_at"}, {"sequence<f32[-]>", "i64[]"}, "f32[*]"},
      {{"sequence_at"}, {"sequence<f32[2]>", "f32[]"}, "type-mismatch"},
      {{"sequence_length"}, {"f32[2]"}, "type-mismatch"},
      {{"split_to_sequence"}, {"f32[n,3]"}, "sequence<f32[1,3]>"},
      {{"split_to_sequence", {attribute("keepdims", 0)}}, {"f32[n,3]"}, "sequence<f32[3]>"},
      {{"split_to_sequence", {attribute("axis", -1)}}, {"f32[n,3]", "i64[]"}, "sequence<f32[n,?]>"},
      {{"concat_from_sequence", {attribute("axis", 0)}}, {"sequence<f32[2,3]>"}, "f32[?,3]"},
      {{"concat_from_sequence", {attribute("axis", -1), attribute("new_axis", 1)}},
       {"sequence<f32[2,3]>"},
       "f32[2,3,?]"},
      {{"optional_none", {attribute("dtype", DType::F32), attribute("sequence", 1)}},
       {},
       "optional<sequence<f32[-]>>"},
      {{"optional_wrap"}, {"f32[2]"}, "optional<f32[2]>"},
      {{"optional_get"}, {"optional<sequence<f32[2]>>"}, "sequence<f32[2]>"},
  };
  for (const Case& test : cases)
    EXPECT_EQ(inferred(test.call, test.operands), test.expected) << test.call.name;
}

TEST(Kernels, ABottomTypeGivesWayOnEitherSide) {
  const Type some = {.shape = {2}, .containers = {Container::Optional}};
  const Type none = {.ranked = false, .containers = {Container::Optional}, .bottom = true};
  EXPECT_EQ(covering_type(some, none, 0), some);
  EXPECT_EQ(covering_type(none, some, 0), some);
  EXPECT_EQ(covering_type(none, none, 0), none);
}

}  // namespace
}  // namespace onnxc::inline ir
