#include "codegen/llvm/emit.h"

#include <gtest/gtest.h>

#include "base/support/diagnostic.h"

namespace onnxc::codegen {
namespace {

TEST(Emit, AFatalErrorInLlvmIsAnExceptionAndLlvmStillWorks) {
  const std::vector<loop::Function> functions(3, {.blocks = {{}}});
  Target impossible = named_target("avx2").value();
  impossible.features = {"avx2,-64bit"};
  try {
    emit_code(functions, impossible);
    ADD_FAILURE() << "no error";
  } catch (const InternalError& error) {
    EXPECT_NE(std::string(error.what()).find("LLVM failed: 64-bit code"), std::string::npos);
  }
  EXPECT_EQ(emit_code(functions, named_target("avx2").value()).entries.size(), 3U);
}

}  // namespace
}  // namespace onnxc::codegen

// LLVM is built without exceptions, so what it holds at a fatal error is not freed.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char* __lsan_default_suppressions() { return "leak:libLLVM"; }
