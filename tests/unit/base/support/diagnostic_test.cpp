#include "base/support/diagnostic.h"

#include "base/support/checked.h"
#include "unit/base/support/fixtures.h"

namespace onnxc::inline base {
namespace {

TEST(Diagnostic, RendersEveryPart) {
  EXPECT_EQ(render({.kind = Kind::ShapeMismatch,
                    .message = "cannot multiply\nthe inner sizes differ",
                    .found = "64",
                    .expected = "80",
                    .advice = "check the input",
                    .stage = Stage::Run,
                    .node = {"scores\x1b[2J", "MatMul", 17}}),
            "error[shape-mismatch]: cannot multiply\n"
            "  at node 'scores\\x1b[2J' (MatMul, opset 17), while running\n"
            "  the inner sizes differ\n"
            "  found: 64\n"
            "  expected: 80\n"
            "  check the input");
}

TEST(Diagnostic, TheInnermostPlaceStays) {
  Error error({{.kind = Kind::BadInput, .message = "a"},
               {.kind = Kind::NotOnnx, .message = "b", .stage = Stage::Read}});
  error.locate(Stage::Load);
  error.locate(Stage::Run);
  EXPECT_STREQ(error.what(),
               "error[bad-input]: a\n  while loading\nerror[not-onnx]: b\n  while reading");
}

TEST(Diagnostic, OnlyHarmlessTextReachesTheTerminal) {
  const std::pair<std::string, std::string> cases[] = {
      {"modèle 模型 😀", "modèle 模型 😀"},
      {std::string("a\0\n\x7f", 4), R"(a\x00\x0a\x7f)"},
      {"\xc2\x9b", R"(\xc2\x9b)"},                    // A C1 control.
      {"\xe0\x80\xaf", R"(\xe0\x80\xaf)"},            // Overlong.
      {"\xed\xa0\x80", R"(\xed\xa0\x80)"},            // A surrogate.
      {{'\xe2', '\x80', '\xae'}, R"(\xe2\x80\xae)"},  // Reverses what follows.
      {"\xe6\xa8", R"(\xe6\xa8)"},                    // Cut short.
  };
  for (const auto& [text, shown] : cases) EXPECT_EQ(printable(text), shown);
}

TEST(Diagnostic, AFailedCheckIsInternal) { EXPECT_THROW(ONNXC_CHECK(1 > 2), InternalError); }

TEST(Checked, ArithmeticNeverWraps) {
  EXPECT_TRUE(refuses([] { checked_add(INT64_MAX, 1); }, Kind::LimitExceeded, {"overflows"}));
  EXPECT_TRUE(refuses([] { checked_multiply(INT64_MIN, -1); }, Kind::LimitExceeded, {"overflows"}));
  EXPECT_EQ(saturating_add(INT64_MIN, -1), INT64_MIN);
  EXPECT_EQ(saturating_multiply(INT64_MAX, -2), INT64_MIN);
  EXPECT_EQ(floor_divide(-7, 2), -4);
  EXPECT_EQ(floor_divide(INT64_MIN, -1), INT64_MAX);
  EXPECT_EQ(ceil_divide(INT64_MAX, 2), int64_t{1} << 62);
}

}  // namespace
}  // namespace onnxc::inline base
