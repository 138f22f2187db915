// A masked store of narrowed integers must write its lanes, and nothing beside them.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "codegen/fusion/lanes.h"
#include "codegen/llvm/emit.h"
#include "codegen/loop/arithmetic.h"
#include "runtime/exec/allocators.h"
#include "runtime/format/kernel_abi.h"

namespace onnxc::codegen {
namespace {

using loop::Scalar;

struct Narrowing {
  Scalar from;
  Scalar to;
  int lanes;
  int active;
};

loop::Function function_for(const Narrowing& narrowing) {
  loop::Builder b;
  const loop::Expr wide = b.load({narrowing.from, narrowing.lanes}, b.buffer(0));
  store_lanes(b.buffer(1), 1, convert(wide, narrowing.to),
              {narrowing.lanes, b.index(narrowing.active)});
  return b.function();
}

std::vector<Narrowing> narrowings() {
  std::vector<Narrowing> all;
  for (const Scalar from : {Scalar::I16, Scalar::I32, Scalar::I64})
    for (const Scalar to : {Scalar::I8, Scalar::I16, Scalar::I32})
      for (int lanes = 2; lanes <= 64 && bit_width(to) < bit_width(from); lanes *= 2)
        for (const int active : {1, (lanes / 2) + 1, lanes - 1})
          all.push_back({from, to, lanes, active});
  return all;
}

// UBSan would look for a signature in front of the code.
[[clang::no_sanitize("function")]] void call(std::byte* code, std::array<void*, 2> buffers) {
  reinterpret_cast<runtime::KernelFunction>(code)(buffers.data(), nullptr, nullptr, 0, 1, nullptr);
}

TEST(MaskedStore, WritesOnlyItsLanes) {
  const std::vector<Narrowing> cases = narrowings();
  std::vector<loop::Function> functions(cases.size());
  std::ranges::transform(cases, functions.begin(), function_for);
  const MachineCode code = emit_code(functions, host_target().value());
  runtime::Pages pages;
  pages.reserve(std::ssize(code.bytes));
  std::memcpy(pages.data(), code.bytes.data(), code.bytes.size());
  pages.make_executable();

  for (size_t i = 0; i < cases.size(); ++i) {
    const auto [from, to, lanes, active] = cases[i];
    std::vector<uint8_t> source(512, 1);
    std::vector<uint8_t> result(512, 2);
    std::vector<uint8_t> expected = result;
    std::fill_n(expected.begin(), active * bit_width(to) / 8, 1);
    call(pages.data() + code.entries[i], {source.data(), result.data()});
    EXPECT_EQ(result, expected) << active << " of " << lanes << " lanes, from " << bit_width(from)
                                << " to " << bit_width(to) << " bits";
  }
}

// This also runs where the CPU lacks AVX-512.
TEST(MaskedStore, OneLaneIsNotStoredAtItsOldWidth) {
  const std::string listing = emit_assembly(function_for({Scalar::I32, Scalar::I8, 16, 1}),
                                            "kernel", named_target("avx512").value());
  EXPECT_TRUE(listing.find("vpextrb") != std::string::npos ||
              listing.find("movb") != std::string::npos)
      << listing;
}

}  // namespace
}  // namespace onnxc::codegen
