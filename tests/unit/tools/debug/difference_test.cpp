#include "tools/debug/test_case.h"

#include <gtest/gtest.h>

#include <cmath>

namespace onnxc::tools::debug {
namespace {

TEST(Difference, TellsWrongValuesFromRoundedOnes) {
  struct Case {
    const char* what;
    std::vector<double> actual;
    std::vector<double> expected;
    bool differs;
    DType dtype = DType::F32;
  };
  const std::vector<Case> cases = {
      {"rounding", {1.00001, 2}, {1, 2}, false},
      {"a sum that cancels", {100, 1e-3}, {100, -1e-3}, false},
      {"a large sum that cancels", {1e9, 2e9, 3e9, 1e9, 2e5}, {1e9, 2e9, 3e9, 1e9, 1e5}, false},
      {"one percent", {1.01, 2}, {1, 2}, true},
      {"beside a mask", {1.1, -1e9, -1e9}, {1, -1e9, -1e9}, true},
      {"equal specials", {NAN, INFINITY}, {NAN, INFINITY}, false},
      {"a new NaN", {NAN, 1}, {0, 1}, true},
      {"a lost infinity", {1e30}, {INFINITY}, true},
      {"another shape", {1}, {1, 1}, true},
      {"integers", {100001}, {100000}, true, DType::I32},
      {"bytes", {3, 4}, {3, 5}, true, DType::U8},
  };
  for (const Case& test : cases) {
    const auto tensor = [&](const std::vector<double>& values) {
      return Tensor::of_floats(test.dtype, {std::ssize(values)}, values);
    };
    const auto difference =
        compare(tensor(test.actual), tensor(test.expected), beyond_rounding(1e-3));
    EXPECT_EQ(static_cast<bool>(difference), test.differs) << test.what;
  }
}

}  // namespace
}  // namespace onnxc::tools::debug
