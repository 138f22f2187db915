// The innermost loop of a contraction, as each target's real code has it.
#include <algorithm>
#include <sstream>

#include "harness/compiled_graph.h"
#include "ir/text.h"

namespace onnxc::codegen::cpu {
namespace {

constexpr int kStepsPerIteration = 4;

using Lines = std::vector<std::string>;

int count_lines(const Lines& lines, const Lines& words) {
  return static_cast<int>(std::count_if(lines.begin(), lines.end(), [&](const std::string& line) {
    return std::any_of(words.begin(), words.end(), [&](const std::string& word) {
      return line.find(word) != std::string::npos;
    });
  }));
}

int multiply_adds(const Lines& lines) { return count_lines(lines, {"vfmadd", "fmla"}); }

// Of the blocks that jump to their own start, the one that multiplies most.
Lines hottest_loop(const std::string& listing) {
  Lines hottest;
  Lines block;
  std::string label;
  std::istringstream text(listing);
  for (std::string line; std::getline(text, line);) {
    if (line.starts_with(".LBB")) {
      label = line.substr(0, line.find(':'));
      block.clear();
    } else {
      block.push_back(line);
      if (line.ends_with(label) && multiply_adds(block) > multiply_adds(hottest)) hottest = block;
    }
  }
  return hottest;
}

TEST(Assembly, ContractionsKeepTheirTileInRegisters) {
  for (const char* graph :
       {"a = input f32[M,256]; b = weights f32[256,192]; c = matmul a b; return c",
        "a = input f32[M,64]; b = input f32[64,128]; c = matmul a b; return c",
        "a = input f32[M,1536]; b = weights f32[1536,96]; c = matmul a b; y = erf c; return y",
        "x = input f32[1,64,M,28]; w = weights f32[64,64,3,3];"
        "c = convolution x w [3,3] [1,1] [1,1] [1,1] 1 [M,28]; return c"}) {
    for (const Shapes shapes : {Shapes::Static, Shapes::Dynamic}) {
      for (const char* name : kTargetNames) {
        const Target target = named_target(name).value();
        const std::string listing =
            api::compile(parse_graph(instantiate(graph, {{"M", 840}}, shapes)),
                         {.target = target, .weight_growth = 1},
                         {.listing = api::Listing::Assembly})
                .listing;
        const size_t title = std::min(listing.find(": matmul "), listing.find(": convolution "));
        int rows = 0;
        int columns = 0;
        std::string word;
        char times = 0;
        std::istringstream heading(listing.substr(title));
        ASSERT_TRUE(heading >> word >> word >> rows >> times >> columns);
        const int sums = rows * columns * static_cast<int>(sizeof(float)) / target.vector_bytes;
        const Lines loop = hottest_loop(listing);
        SCOPED_TRACE(std::string(name) + ": " + graph + testing::PrintToString(loop));
        EXPECT_GE(sums, target.vector_registers / 2);
        EXPECT_EQ(multiply_adds(loop), sums * kStepsPerIteration);
        EXPECT_EQ(count_lines(loop, {"(%rsp)", "[sp"}), 0);
      }
    }
  }
}

TEST(Assembly, TailsOfKnownLengthNeedNoMask) {
  const std::string listing =
      api::compile(parse_graph("x = input f32[5,15]; b = input f32[1,15]; y = add x b; return y"),
                   {.target = named_target("avx2")}, {.listing = api::Listing::Assembly})
          .listing;
  EXPECT_EQ(listing.find("maskmov"), std::string::npos) << listing;
}

}  // namespace
}  // namespace onnxc::codegen::cpu
