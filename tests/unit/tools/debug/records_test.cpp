#include "tools/debug/records.h"

#include <gtest/gtest.h>

namespace onnxc::tools::debug {
namespace {

std::string signature_of_bug(const std::string& message) {
  const std::string record =
      R"({"severity":"error","kind":"internal","node":null,"nodes":[],"message":")" + message;
  return failures_in("a stray line\n" + record + "\"}\n").at(0).signature;
}

TEST(Records, InternalErrorsAreAlikeIfTheSameCheckFails) {
  const std::string signature = signature_of_bug("x.cpp:1, at node 'a' (Add, opset 17)");
  EXPECT_EQ(signature_of_bug("x.cpp:1, at node 'b' (Add, opset 17)"), signature);
  EXPECT_NE(signature_of_bug("x.cpp:2, at node 'a' (Add, opset 17)"), signature);
}

}  // namespace
}  // namespace onnxc::tools::debug
