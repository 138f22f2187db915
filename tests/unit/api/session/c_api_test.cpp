// onnxc.h and onnxc.hpp, through the shared library alone.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <thread>
#include <vector>

#include "onnxc/onnxc.hpp"

namespace {

using Floats = std::vector<float>;

// tests/data/api/README.md says what each model computes.
std::string path_of(const std::string& name) { return ONNXC_TEST_DATA "/api/" + name + ".onnx"; }

onnxc::Program compile(const std::string& name) {
  return onnxc::Program::compile(path_of(name), {"cache=0"});
}

const onnxc::Program& pair() {
  static const onnxc::Program kPair = compile("pair");
  return kPair;
}

Floats floats_of(const onnxc::Context& context, const std::string& name) {
  const onnxc::Output<float> output = context.output<float>(name);
  return {output.begin(), output.end()};
}

testing::AssertionResult says(onnxc_status* status, const std::string& part) {
  if (status == nullptr) return testing::AssertionFailure() << "it succeeded";
  const std::string text = onnxc::Error(status).what();
  return testing::AssertionResult(text.find(part) != std::string::npos) << text;
}

class CApi : public testing::Test {
 public:
  CApi() {
    context.set_input("a", a, {2, 2});
    context.set_input("b", b, {2, 2});
  }

  Floats a = {1, 2, 3, 4};
  Floats b = {0, 1, 1, 0};
  onnxc::Context context{pair()};
};

TEST_F(CApi, DescribesTheProgram) {
  const onnxc_port input = pair().inputs().at(0);
  EXPECT_STREQ(input.name, "a");
  EXPECT_STREQ(input.declared, "f32[n,2]");
  EXPECT_EQ(std::vector(input.shape, input.shape + input.rank), (std::vector<int64_t>{-1, 2}));
  EXPECT_EQ(pair().outputs().size(), onnxc_output_count(pair().get()));
  EXPECT_STREQ(onnxc_metadata(pair().get(), "labels"), "cat dog");
  EXPECT_EQ(onnxc_metadata(pair().get(), "other"), nullptr);
}

TEST_F(CApi, EachRunReadsWhatTheInputsThenHold) {
  context.run();
  EXPECT_EQ(floats_of(context, "product"), (Floats{2, 1, 4, 3}));
  a[0] = 9;
  context.run();
  EXPECT_EQ(floats_of(context, "product"), (Floats{2, 9, 4, 3}));
  EXPECT_EQ(context.output<float>("product").shape(), (std::vector<int64_t>{2, 2}));
  EXPECT_THROW(context.output<double>("product"), std::invalid_argument);
}

TEST_F(CApi, AnOutputMayFeedTheNextRun) {
  for (int i = 0; i < 3; ++i) {
    context.run();
    context.set_input("a", context.output("product"));
  }
  EXPECT_EQ(floats_of(context, "product"), (Floats{2, 1, 4, 3}));
}

TEST_F(CApi, OutputsGoToTheCallersBuffers) {
  Floats roomy(5, -1);
  context.set_output_buffer("product", roomy);
  context.set_output_buffer("same", b);
  context.run();
  EXPECT_EQ(roomy, (Floats{2, 1, 4, 3, -1}));
  EXPECT_EQ(b, a);
  EXPECT_EQ(context.output("product").data, roomy.data());
}

TEST_F(CApi, AnOutputMayTakeTheMemoryOfAnInput) {
  context.set_output_buffer("product", a);
  context.run();
  EXPECT_EQ(a, (Floats{2, 1, 4, 3}));
  EXPECT_EQ(floats_of(context, "same"), (Floats{1, 2, 3, 4}));
}

TEST_F(CApi, ABufferThatIsTooSmallIsLeftAlone) {
  Floats small(3, -1);
  context.set_output_buffer("product", small);
  EXPECT_TRUE(
      says(onnxc_run(context.get()), "found: 12 bytes\n  expected: 16 bytes, for f32[2,2]"));
  EXPECT_EQ(small, Floats(3, -1));
  EXPECT_THROW(context.output("product"), onnxc::Error);
  onnxc::check(onnxc_set_output_buffer(context.get(), "product", nullptr, 0));
  context.run();
  EXPECT_EQ(floats_of(context, "product"), (Floats{2, 1, 4, 3}));
}

TEST_F(CApi, AWrongInputIsNamed) {
  const std::array<int64_t, 4> sizes = {2, 2, -2, INT64_MAX};
  const std::vector<std::pair<onnxc_value, std::string>> cases = {
      {{ONNXC_I32, 2, sizes.data(), a.data(), 16}, "found: i32[2,2]\n  expected: f32[n,2]"},
      {{ONNXC_F32, 1, sizes.data(), a.data(), 8}, "the rank is 1, not 2"},
      {{ONNXC_F32, 2, sizes.data(), a.data(), 12}, "it has 12 bytes, and its shape needs 16"},
      {{ONNXC_F32, 2, sizes.data(), nullptr, 16}, "its data is a null pointer"},
      {{ONNXC_F32, 2, nullptr, a.data(), 16}, "its shape is a null pointer"},
      {{ONNXC_F32, 2, &sizes[1], a.data(), 16}, "cannot have the size -2"},
      {{ONNXC_F32, 1, &sizes[3], a.data(), 16}, "input 'a' cannot be used"},
      {{99, 2, sizes.data(), a.data(), 16}, "no element type has the number 99"},
      {{.kind = ONNXC_SEQUENCE}, "it is not a tensor"},
      {{.kind = ONNXC_SEQUENCE, .item_count = 1}, "its items are a null pointer"},
      {{.kind = ONNXC_MAP}, "a map has two items"},
      {{.kind = 7}, "no kind of value has the number 7"},
  };
  for (const auto& [value, saying] : cases) {
    EXPECT_TRUE(says(onnxc_set_input(context.get(), "a", &value), saying));
    EXPECT_TRUE(says(onnxc_set_input(context.get(), "a", &value), "input 'a'"));
  }
  EXPECT_TRUE(says(onnxc_set_input(context.get(), "c", nullptr), "expected: 'a', 'b'"));
  EXPECT_TRUE(says(onnxc_run(context.get()), "input 'a' is missing"));
}

TEST_F(CApi, AProgramForTheCpuRefusesWhatNeedsAGpu) {
  EXPECT_EQ(pair().gpu(), -1);
  EXPECT_TRUE(says(onnxc_keep_output_on_gpu(context.get(), "product"), "needs a GPU"));
  EXPECT_TRUE(says(onnxc_set_stream(context.get(), &a), "needs a GPU"));
  context.set_stream(nullptr);
  context.run();
  EXPECT_EQ(floats_of(context, "product"), (Floats{2, 1, 4, 3}));
}

TEST_F(CApi, NoNullPointerCrashes) {
  onnxc_program* program = nullptr;
  onnxc_context* other = nullptr;
  const onnxc_value* value = nullptr;
  for (onnxc_status* status : {
           onnxc_load(nullptr, nullptr, &program),
           onnxc_load("a.oxc", nullptr, nullptr),
           onnxc_compile(nullptr, nullptr, &program),
           onnxc_compile_bytes(nullptr, 1, nullptr, &program),
           onnxc_compile_to_file("a.onnx", nullptr, nullptr),
           onnxc_save(nullptr, "a.oxc"),
           onnxc_context_create(nullptr, &other),
           onnxc_set_input(nullptr, "a", nullptr),
           onnxc_set_input(context.get(), nullptr, nullptr),
           onnxc_set_input(context.get(), "a", nullptr),
           onnxc_set_output_buffer(context.get(), "product", nullptr, 16),
           onnxc_keep_output_on_gpu(nullptr, "product"),
           onnxc_keep_output_on_gpu(context.get(), nullptr),
           onnxc_set_stream(nullptr, nullptr),
           onnxc_run(nullptr),
           onnxc_get_output(nullptr, "product", &value),
           onnxc_get_output(context.get(), "product", nullptr),
       })
    EXPECT_TRUE(says(status, "null pointer"));
  EXPECT_EQ(onnxc_input(nullptr, 0), nullptr);
  EXPECT_EQ(onnxc_status_diagnostic(nullptr, 0), nullptr);
  EXPECT_EQ(onnxc_gpu(nullptr), -1);
  onnxc_cancel(nullptr);
  onnxc_clear_inputs(nullptr);
  onnxc_context_destroy(nullptr);
  onnxc_program_destroy(nullptr);
  onnxc_status_destroy(nullptr);
}

TEST_F(CApi, AFailureCarriesItsDiagnostic) {
  Floats longer(6);
  context.set_input("b", longer, {3, 2});
  try {
    context.run();
    FAIL();
  } catch (const onnxc::Error& error) {
    EXPECT_EQ(error.kind(), "shape-mismatch");
    EXPECT_STREQ(error.diagnostic()->stage, "run");
    EXPECT_STREQ(error.diagnostic()->op_type, "MatMul");
    EXPECT_EQ(error.diagnostic(1), nullptr);
  }
}

TEST_F(CApi, ItWorksInAForkedChild) {
  Floats many(200'000, 1);
  context.set_input("a", many, {100'000, 2});
  context.run();
  const pid_t child = fork();
  if (child == 0)
    _exit(onnxc_run(context.get()) == nullptr && floats_of(context, "product") == many ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(CApi, AProgramComesFromBytesAndFromItsFile) {
  std::ifstream file(path_of("pair"), std::ios::binary);
  std::string bytes(std::istreambuf_iterator<char>(file), {});
  const auto program = onnxc::Program::compile(bytes.data(), bytes.size(), {"cache=0", "dim=n=2"});
  bytes.assign(bytes.size(), 'x');
  const std::string saved = testing::TempDir() + std::to_string(getpid()) + ".oxc";
  program.save(saved);
  EXPECT_EQ(onnxc::Program::load(saved, {"threads=1"}).inputs().at(0).shape[0], 2);
  EXPECT_THROW(onnxc::Program::load(saved, {"dim=n=2"}), onnxc::Error);
  EXPECT_THROW(onnxc::Program::load(saved, {"threads"}), onnxc::Error);
  std::filesystem::remove(saved);
}

TEST_F(CApi, ASeedRepeatsTheNumbersOfLaterPrograms) {
  const auto two_runs = [](int64_t seed) {
    onnxc::set_seed(seed);
    onnxc::Context noise(compile("noise"));
    std::vector<Floats> runs;
    for (int i = 0; i < 2; ++i) {
      noise.run();
      runs.push_back(floats_of(noise, "y"));
    }
    return runs;
  };
  const std::vector<Floats> first = two_runs(1);
  EXPECT_NE(first[0], first[1]);
  EXPECT_NE(two_runs(2), first);
  EXPECT_EQ(two_runs(1), first);
}

TEST_F(CApi, CancellingHoldsUntilResumed) {
  context.cancel();
  EXPECT_TRUE(says(onnxc_run(context.get()), "error[cancelled]"));
  context.resume();
  context.run();
}

TEST(CApiAlone, AnotherThreadCancelsAnEndlessLoop) {
  onnxc::Context context(compile("endless"));
  Floats x(4);
  context.set_input("x", x, {4});
  const std::jthread canceller([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    context.cancel();
  });
  EXPECT_TRUE(says(onnxc_run(context.get()), "error[cancelled]"));
}

TEST(CApiAlone, ContainersAndStringsPassBothWays) {
  onnxc::Context context(compile("words"));
  const std::array<const char*, 2> words = {"one", "two"};
  const int64_t count = 2;
  const onnxc_value item = {ONNXC_STRING, 1, &count, static_cast<const void*>(words.data()),
                            sizeof(words)};
  context.set_input("list", {.kind = ONNXC_SEQUENCE, .item_count = 1, .items = &item});
  context.set_input("more", words, {2});
  context.run();
  const onnxc_value& longer = context.output("longer");
  ASSERT_EQ(longer.kind, ONNXC_SEQUENCE);
  ASSERT_EQ(longer.item_count, 2U);
  EXPECT_STREQ(static_cast<const char* const*>(longer.items[1].data)[1], "two");
}

}  // namespace
