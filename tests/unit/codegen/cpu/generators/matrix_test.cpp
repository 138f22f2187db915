// Contractions on AMX and on Arm's matrix instructions, against the evaluator.
#include <algorithm>
#include <cstdlib>
#include <functional>
#include <limits>
#include <map>
#include <sstream>

#include "base/target/amx.h"
#include "codegen/cpu/generators/matrix_contraction.h"
#include "harness/compiled_graph.h"
#include "harness/shared_kernels.h"
#include "ir/evaluator/evaluate.h"
#include "ir/formula.h"
#include "unit/codegen/cpu/generators/amx_machine.h"
#include "unit/codegen/cpu/generators/neon_machine.h"

namespace onnxc::codegen::cpu {
namespace {

constexpr const char* kAmx = "avx512-amx";
constexpr const char* kMmla = "neon-i8mm";

// Axis 1 of a convolution's operands, and a matmul's depth, count words.
struct Problem {
  const char* name;
  Extents left;
  Extents right;
  std::vector<int64_t> sizes;  // That its unknown extent takes.
  bool suits_mmla = true;
  std::function<Value(Value, Value)> contract = [](Value a, Value b) { return matmul(a, b); };
};

Problem with_tails() { return {"tails", {37, 18}, {18, 47}}; }

Problem convolution_with_padding() {
  return {.name = "padded convolution",
          .left = {2, 20, kUnknownExtent, 7},
          .right = {34, 10, 3, 3},
          .sizes = {1, 5},
          .contract = [](Value x, Value w) {
            return convolution(x, w, {{3, 3}, {1, 2}, {2, 1}, {2, 1}}, 2, {x.dim(2), 4});
          }};
}

std::vector<Problem> problems() {
  return {with_tails(),
          convolution_with_padding(),
          {"odd depth", {9, 17}, {17, 16}, {}, false},
          {"any rows", {kUnknownExtent, 34}, {34, 36}, {1, 2, 3, 16, 17, 33, 261}},
          {"batches", {2, 64, 16}, {2, 16, 32}}};
}

class MatrixUnits : public testing::TestWithParam<DType> {
 protected:
  // One problem in the test's type, with a bias.
  class Instance {
   public:
    explicit Instance(Problem problem) : problem_(std::move(problem)) {
      const bool is_matmul = problem_.right.size() < 4;
      const int parts = 32 / bit_width(GetParam());
      (is_matmul ? problem_.left.back() : problem_.left[1]) *= parts;
      problem_.right[is_matmul ? problem_.right.size() - 2 : 1] *= parts;
      if (problem_.sizes.empty()) problem_.sizes = {0};
    }

    api::Compilation compile(const char* name, std::optional<Target> code_target = {},
                             std::optional<api::Listing> listing = {}) const {
      Target target = named_target(name).value();
      target.integer_dot =
          GetParam() == DType::I8 ? IntegerDot::SignedBytes : IntegerDot::MixedBytes;
      return api::compile(graph(),
                          {.target = target,
                           .code_target = std::move(code_target),
                           .precision = is_float() ? Precision::Bf16 : Precision::F32},
                          {.listing = listing});
    }

    void check(const std::function<std::vector<RuntimeValue>(const RuntimeValue&)>& run) const {
      for (const int64_t size : problem_.sizes) {
        Extents extents = problem_.left;
        std::ranges::replace(extents, kUnknownExtent, size);
        const RuntimeValue x =
            values(GetParam(), extents, std::numeric_limits<double>::quiet_NaN());
        EXPECT_TRUE(all_close(run(x), Evaluator(*graph()).run({&x, 1})))
            << problem_.name << ", size " << size;
      }
    }

    // On two threads, with every buffer between guard pages.
    void check_here(runtime::Executable executable) const {
      share_every_kernel(executable.plan);
      ::setenv("ONNXC_GUARD_PAGES", "1", 1);
      runtime::Executor executor(runtime::Program::load(std::move(executable), {}),
                                 std::make_shared<ThreadPool>(2));
      check([&](const RuntimeValue& x) { return executor.run({{x}}); });
      ::unsetenv("ONNXC_GUARD_PAGES");
    }

   private:
    static bool is_float() { return GetParam() == DType::BF16; }

    // Floats are bf16 already. The last one must reach only its own row or column of the result.
    static Tensor values(DType dtype, const Extents& extents, double last) {
      std::mt19937 random(element_count(extents));
      Tensor tensor = random_tensor(dtype, extents, random, 128);
      if (!is_float()) return tensor;
      std::vector<double> numbers = tensor.to_floats();
      if (numbers.size() > 1024) numbers.back() = last;  // Or it would hide too much.
      return Tensor::of_floats(DType::F32, extents, numbers);
    }

    std::unique_ptr<Graph> graph() const {
      auto graph = std::make_unique<Graph>();
      const DType sum = is_float() ? DType::F32 : DType::I32;
      const Value x = input(*graph, "x", {is_float() ? sum : GetParam(), to_shape(problem_.left)});
      const Value w = constant(*graph, values(is_float() ? GetParam() : DType::I8, problem_.right,
                                              std::numeric_limits<double>::infinity()));
      const Value product = problem_.contract(cast(x, sum), cast(w, sum));
      const int axis = product.rank() == 4 ? 1 : product.rank() - 1;
      Extents columns(product.rank(), 1);
      columns[axis] = product.dim(axis).constant();
      std::mt19937 random(1);
      const Value result = product + constant(*graph, random_tensor(sum, columns, random));
      graph->set_results({&result, 1});
      return graph;
    }

    Problem problem_;
  };
};

bool has_kernel(const runtime::Executable& executable, std::string_view part) {
  return std::ranges::any_of(executable.plan.kernels, [&](const plan::Kernel& kernel) {
    return kernel.name.find(part) != std::string::npos;
  });
}

bool host_has_amx() { return missing_features({"amx-tile"}).empty(); }

// This CPU's vectors, with AMX's instructions.
Target host_with_amx() {
  Target target = host_target().value();
  target.features.insert(target.features.end(), {"amx-tile", "amx-int8", "amx-bf16"});
  return target;
}

runtime::Executable loadable_without_amx(runtime::Executable executable) {
  EXPECT_GE(std::erase_if(executable.plan.cpu_features, is_amx_feature), 3);
  return executable;
}

TEST_P(MatrixUnits, TheirSchedulesRunOnAnyHost) {
  for (const Problem& problem : problems()) {
    const Instance instance(problem);
    const runtime::Executable amx = instance.compile(kAmx, host_target()).executable;
    EXPECT_TRUE(has_kernel(amx, " amx-")) << problem.name;
    instance.check_here(amx);
    const runtime::Executable mmla = instance.compile(kMmla, host_target()).executable;
    EXPECT_EQ(has_kernel(mmla, " mmla-"), problem.suits_mmla) << problem.name;
    instance.check_here(mmla);
  }
}

TEST_P(MatrixUnits, ArmsInstructionsAreRight) {
  for (const Problem& problem : problems()) {
    const Instance instance(problem);
    const runtime::Executable executable = instance.compile(kMmla).executable;
    instance.check([&](const RuntimeValue& x) { return run_on_neon(executable, {&x, 1}); });
  }
}

TEST_P(MatrixUnits, AmxIntrinsicsAreRightInLlvmsScalarLowering) {
  if (host_architecture() != Architecture::X86) GTEST_SKIP() << "the code is for x86";
  const Instance instance(with_tails());
  runtime::Executable executable = instance.compile(kAmx, host_with_amx()).executable;
  const std::string listing = instance.compile(kAmx, host_with_amx(), api::Listing::Llvm).listing;
  EXPECT_EQ(lower_amx_to_scalars(executable, listing), 1);
  instance.check_here(loadable_without_amx(std::move(executable)));
}

TEST_P(MatrixUnits, AmxCodeConfiguresAndReleasesItsTilesOnEachThread) {
  if (host_architecture() != Architecture::X86 || host_has_amx())
    GTEST_SKIP() << "AMX does not trap here";
  const AmxEmulator emulator;
  for (const Problem& problem : problems()) {
    const Instance instance(problem);
    instance.check_here(loadable_without_amx(instance.compile(kAmx, host_with_amx()).executable));
    const AmxEmulator::Counts counts = AmxEmulator::take_counts();
    EXPECT_STREQ(counts.fault, nullptr) << problem.name;
    EXPECT_GT(counts.products, 0) << problem.name;
    EXPECT_EQ(counts.configurations, counts.releases) << problem.name;
  }
}

// A call of the C library may change the tiles' configuration.
TEST_P(MatrixUnits, AmxCodeConfiguresAgainAfterACall) {
  if (host_architecture() != Architecture::X86 || host_has_amx())
    GTEST_SKIP() << "AMX does not trap here";
  Problem problem = {"with calls", {40, 16}, {16, 16}};
  problem.contract = [](Value a, Value b) {
    return cast(unary(UnaryOp::Atan, cast(matmul(a, b), DType::F64)) * 2, a.dtype());
  };
  const Instance instance(problem);
  const AmxEmulator emulator;
  instance.check_here(loadable_without_amx(instance.compile(kAmx, host_with_amx()).executable));
  const AmxEmulator::Counts counts = AmxEmulator::take_counts();
  EXPECT_STREQ(counts.fault, nullptr);
  EXPECT_GT(counts.configurations, counts.releases);
}

// The first block that jumps to its own start and has the instruction so many times.
std::string loop_with(const std::string& listing, const std::string& instruction, int times) {
  std::istringstream text(listing);
  std::string label;
  std::string block;
  int count = 0;
  for (std::string line; std::getline(text, line);) {
    if (line.starts_with(".LBB")) {
      label = line.substr(0, line.find(':'));
      block.clear();
      count = 0;
      continue;
    }
    block += line + '\n';
    count += line.starts_with('\t' + instruction + '\t') ? 1 : 0;
    if (count == times && line.ends_with(label)) return block;
  }
  return {};
}

TEST_P(MatrixUnits, KeepTheirSumsInRegisters) {
  const std::map<DType, std::array<const char*, 3>> instructions = {
      {DType::U8, {"tdpbusd", "usmmla", "usdot"}},
      {DType::I8, {"tdpbssd", "smmla", "sdot"}},
      {DType::BF16, {"tdpbf16ps", "bfmmla", "bfdot"}}};
  const auto [tiles, pairs, dots] = instructions.at(GetParam());
  const auto listing = [](const char* target, int64_t rows) {
    return Instance({"", {rows, 198}, {198, 96}})
        .compile(target, {}, api::Listing::Assembly)
        .listing;
  };
  for (const auto& [target, instruction, times] :
       {std::tuple(kAmx, tiles, 4), {kMmla, pairs, 24}}) {
    const std::string loop = loop_with(listing(target, kUnknownExtent), instruction, times);
    EXPECT_NE(loop, "") << target;
    for (const char* word : {"Spill", "Reload", "tilestored", "ldtilecfg", "mov\tv"})
      EXPECT_EQ(loop.find(word), std::string::npos) << loop;
  }
  EXPECT_NE(listing(kMmla, 1).find(std::string("\t") + dots), std::string::npos);
}

TEST_P(MatrixUnits, OnlyProgramsWithTilesNeedAmx) {
  const auto needs_amx = [](const Problem& problem) {
    return std::ranges::any_of(Instance(problem).compile(kAmx).executable.plan.cpu_features,
                               is_amx_feature);
  };
  EXPECT_TRUE(needs_amx({"enough", {8, 16}, {16, 16}}));
  EXPECT_FALSE(needs_amx({"one row", {1, 16}, {16, 16}}));
  EXPECT_FALSE(needs_amx({"few columns", {8, 16}, {16, 15}}));
  EXPECT_FALSE(needs_amx({"shallow", {8, 15}, {15, 16}}));
}

INSTANTIATE_TEST_SUITE_P(Operands, MatrixUnits, testing::Values(DType::U8, DType::I8, DType::BF16));

TEST(Amx, TheHostDoesWithoutItWhereLinuxRefuses) {
  const Contraction op = {.dtype = DType::I32,
                          .multiply_add = loop::Opcode::DotMixedBytes,
                          .rows = {0},
                          .depth = {64, 1, 64},
                          .packed = true};
  const auto has_tiles = [&](bool is_for_host) {
    return choose_matrix_tiling({.extents = {64, 64}}, op, named_target(kAmx).value(), is_for_host)
        .has_value();
  };
  EXPECT_TRUE(has_tiles(false));
  EXPECT_EQ(has_tiles(true), host_has_amx());
}

}  // namespace
}  // namespace onnxc::codegen::cpu
