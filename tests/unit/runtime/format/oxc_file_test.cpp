#include "runtime/format/oxc_file.h"

#include <gtest/gtest.h>
#define XXH_INLINE_ALL  // NOLINT(readability-identifier-naming)
#include <xxhash.h>

#include <cstring>
#include <filesystem>

#include "runtime/format/plan_codec.h"
#include "unit/runtime/format/executable_builder.h"

namespace onnxc::runtime {
namespace {

using namespace plan;

// It uses every kind of step, and gives fields values that are not their defaults.
Executable sample_image() {
  ExecutableBuilder b;
  b.plan.name = "sample";
  b.plan.target = "avx2";
  b.plan.cpu_features = {"avx2", "fma"};
  b.plan.folded_inputs = {"bias"};
  const NodeId node = b.node("first");
  b.plan.nodes[node].why_not_fused = "it has two users";
  b.plan.nodes[node].output_types = {"f32[n]", ""};
  const Operand scale = b.weight(Tensor::of_floats(DType::F32, {3}, {1, 2, 3}));
  const Operand nibbles = b.weight(Tensor::of_integers(DType::I4, {2}, {1, -2}));
  const BufferId x =
      b.input({"x", "f32[n]", {}, DType::F32, DType::I64, true, {kNone}, true, scale});
  b.input(
      {"table", "map", {Container::Sequence, Container::Map}, DType::F64, DType::String, false});
  const ExpressionId n = b.bind(x, 0);
  const ExpressionId less = b.apply(Expression::Op::Add, n, b.constant(-5));
  const BufferId high = b.arena(n, {b.arena(n)});
  const BufferId dims = b.heap(DType::I64, b.constant(1));
  const BufferId y = b.heap();
  const RegionId yes = b.region(), no = b.region(), body = b.region();
  b.plan.regions[body].inputs = {b.heap(), b.heap()};
  b.plan.kernels = {{"map 8", 16}};
  b.executable.code.assign(40, std::byte{0xc3});
  b.step({CallKernel{0, {{x, 0}, {high, n}}, {n, less}, n, less, {node, kNone}, n, less}, {node}});
  b.step({CheckGuard{less, Kind::InvalidValue, {"n is ", ""}, {n}}});
  b.step({WriteDims{dims, {n}}, {}, {dims}});
  b.step({Evaluate{"text", "reason", {n}, {nibbles, {dims}}, {y}}, {}, {}, {dims}});
  b.plan.buffers.push_back(
      {Buffer::Place::Weights, DType::String, b.constant(2), 0, {}, {"", "b"}});
  b.step({CallLibrary{"top_k", {{"largest", {0}}, {"marks", {}, {""}}}, {{dims}}, {kNone, y}}});
  b.step({Branch{{y}, yes, no, {kNone}}});
  b.step({Loop{{y}, {y}, {{x}}, body, {{DType::U8, {0, n}}}, {y, kNone}}});
  b.output({y, true, {n}});
  return b.executable;
}

template <class Action>
Action& action(Plan& plan) {
  for (Step& step : plan.regions[0].steps)
    if (auto* found = std::get_if<Action>(&step.action)) return *found;
  throw std::logic_error("no such step");
}

// The message of the Kind::DamagedProgram that `call` throws; empty if it returns.
std::string refusal(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    EXPECT_EQ(error.diagnostics().front().kind, Kind::DamagedProgram) << error.what();
    return error.what();
  }
  return "";
}

class OxcFile : public testing::Test {
 protected:
  void SetUp() override {
    write_program(executable, path);
    bytes = contents();
  }
  void TearDown() override { std::filesystem::remove(path); }

  std::string contents() const { return std::string(MappedFile::open(path)->text()); }
  std::string refusal_of(std::string_view file) const {
    write_file(path, file);
    return refusal([&] { read_program(path); });
  }
  size_t code_end() const { return 88 + encode(executable.plan).size() + executable.code.size(); }

  Executable executable = sample_image();
  const std::string path = testing::TempDir() + std::to_string(getpid()) + " é.oxc";
  std::string bytes;
};

TEST_F(OxcFile, RoundTrips) {
  ProgramFile file = read_program(path);
  EXPECT_EQ(encode(file.plan), encode(executable.plan));
  EXPECT_EQ(file.plan.inputs[0].extents, Extents{kNone});
  EXPECT_EQ(file.plan.inputs[1].containers[1], Container::Map);
  EXPECT_EQ(file.plan.nodes[0].output_types, (std::vector<std::string>{"f32[n]", ""}));
  EXPECT_EQ(action<CallKernel>(file.plan).index_checks, (std::vector<NodeId>{0, kNone}));
  EXPECT_EQ(file.plan.nodes[0].why_not_fused, "it has two users");
  EXPECT_EQ(file.plan.buffers.back().strings, (std::vector<std::string>{"", "b"}));
  EXPECT_EQ(action<CallLibrary>(file.plan).attributes[0].integers, Extents{0});
  EXPECT_EQ(action<CallLibrary>(file.plan).attributes[1].texts, std::vector<std::string>{""});
  EXPECT_EQ(action<Loop>(file.plan).stacks[0].dtype, DType::U8);
  EXPECT_EQ(std::vector(file.code.begin(), file.code.end()), executable.code);

  EXPECT_EQ(file.weights.data() - file.contents->bytes().data(), 65536);
  ASSERT_EQ(file.weights.size(), 65U);
  EXPECT_EQ(Tensor::borrow(DType::F32, {4}, file.weights.data(), {}).to_floats(),
            (std::vector<double>{1, 2, 3, 0}));
  EXPECT_EQ(file.weights[64], std::byte{0xe1});
}

TEST_F(OxcFile, StartsWithItsMagicAndIsDeterministic) {
  EXPECT_EQ(bytes.substr(0, 16), std::string("\x89OXC\r\n\x1a\n\5\0\0\0\0\0\0\0", 16));
  write_program(sample_image(), path);
  EXPECT_EQ(contents(), bytes);
}

TEST_F(OxcFile, RefusesDamageToAnyByteOfHeaderPlanOrCode) {
  for (size_t i = 0; i < code_end(); ++i) {
    std::string damaged = bytes;
    damaged[i] ^= static_cast<char>(1 << (i % 8));
    EXPECT_NE(refusal_of(damaged).find(path), std::string::npos) << "byte " << i;
  }
}

TEST_F(OxcFile, RefusesDamageToAnyByteOfTheWeightsUnlessMapped) {
  for (size_t i = 65536; i < bytes.size(); ++i) {
    std::string damaged = bytes;
    damaged[i] ^= static_cast<char>(1 << (i % 8));
    EXPECT_NE(refusal_of(damaged).find("weights are damaged"), std::string::npos) << "byte " << i;
    EXPECT_NO_THROW(read_program(path, Loading::Mapped));
  }
}

TEST_F(OxcFile, RefusesTheWeightsOfAnotherProgram) {
  executable.plan.name = "sampla";
  write_program(executable, path);
  EXPECT_NE(refusal_of(contents().substr(0, 65536) + bytes.substr(65536)), "");
}

// Weights that end within blocks and on their ends, with a gap, and in more than one batch.
TEST_F(OxcFile, EndsWithTheChecksumThatTheDocsDescribe) {
  constexpr int64_t kBlock = int64_t{1} << 20;
  const auto fill = [](std::span<std::byte> to) {
    for (size_t i = 0; i < to.size(); ++i) to[i] = static_cast<std::byte>(i % 251);
  };
  executable.weights.push_back({128, kBlock - 128, fill});
  executable.weights.push_back({kBlock + 64, (32 * kBlock) + 5, fill});
  executable.weights.push_back({(33 * kBlock) + 128, kBlock, fill});
  write_program(executable, path);
  bytes = contents();
  const auto number_at = [&](size_t offset) {
    uint64_t number = 0;
    std::memcpy(&number, &bytes.at(offset), sizeof(number));
    return number;
  };
  const std::string_view weights = std::string_view(bytes).substr(number_at(48), number_at(56));
  std::vector<uint64_t> sums = {number_at(80)};
  for (size_t at = 0; at < weights.size(); at += kBlock)
    sums.push_back(XXH3_64bits(&weights[at], weights.substr(at, kBlock).size()));
  EXPECT_EQ(bytes.size(), number_at(48) + number_at(56) + 8);
  EXPECT_EQ(number_at(bytes.size() - 8), XXH3_64bits(sums.data(), 8 * sums.size()));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(read_program(path).weights.data()) % 65536, 0U);
}

TEST_F(OxcFile, RefusesTruncation) {
  EXPECT_NE(refusal_of("").find("empty"), std::string::npos);
  for (const size_t size : {size_t{8}, size_t{87}, size_t{88}, code_end() - 1, code_end(),
                            size_t{65536}, bytes.size() - 1})
    EXPECT_NE(refusal_of(bytes.substr(0, size)).find("truncated"), std::string::npos) << size;
}

TEST_F(OxcFile, RefusesANewerFormatWithAdvice) {
  bytes[8] = 6;
  const std::string message = refusal_of(bytes);
  EXPECT_NE(message.find("format version 6"), std::string::npos);
  EXPECT_NE(message.find("Upgrade"), std::string::npos);
}

TEST_F(OxcFile, AFailedWriteLeavesTheOldFile) {
  executable.weights[1].fill = [](auto) { throw Error(Kind::OutOfMemory, "no room"); };
  EXPECT_THROW(write_program(executable, path), Error);
  EXPECT_EQ(contents(), bytes);
}

TEST(PlanCodec, ReadsProtobufAndSkipsUnknownFields) {
  // name: "m", field 100: 7, symbol_count: 3, expressions { field 15: "x", op: Add, value: -1 }
  const Plan plan = decode("\x0a\x01m\xa0\x06\x07\x40\x06\x4a\x07\x7a\x01x\x08\x04\x10\x01");
  EXPECT_EQ(plan.name, "m");
  EXPECT_EQ(plan.symbol_count, 3);
  ASSERT_EQ(plan.expressions.size(), 1U);
  EXPECT_EQ(plan.expressions[0].op, Expression::Op::Add);
  EXPECT_EQ(plan.expressions[0].value, -1);
}

TEST(PlanCodec, RefusesWhatIsMalformed) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"\x0a\x05m", "wire format"},
      {"\x08\x01", "wrong wire type"},
      {"\x40\x80\x80\x80\x80\x80\x01", "too large"},
      {"\x62\x04\x12\x02\x78\x01", "unknown kind"},
  };
  for (const auto& test : cases)
    EXPECT_NE(refusal([&] { decode(test.first); }).find(test.second), std::string::npos);
}

// Checksums stop these in a file. Here any outcome will do but a crash or another exception.
TEST(PlanCodec, SurvivesDamageThatNoChecksumCatches) {
  const Executable executable = sample_image();
  const std::string encoded = encode(executable.plan);
  size_t refused = 0;
  for (size_t i = 0; i < encoded.size(); ++i) {
    for (const int mask : {0x01, 0x40, 0x80}) {
      std::string damaged = encoded;
      damaged[i] ^= static_cast<char>(mask);
      refused +=
          !refusal([&] { validate(decode(damaged), 40, executable.weights_bytes()); }).empty();
    }
  }
  EXPECT_GT(refused, encoded.size());
}

TEST(Validate, RefusesEachInconsistency) {
  const std::pair<std::string_view, void (*)(Plan&)> cases[] = {
      {"region 0", [](Plan& p) { p.regions.clear(); }},
      {"symbol 0", [](Plan& p) { p.symbol_count = 0; }},
      {"earlier expression", [](Plan& p) { p.expressions[0].op = Expression::Op::Add; }},
      {"element type", [](Plan& p) { p.buffers[0].dtype = DType{99}; }},
      {"past the end", [](Plan& p) { p.buffers[1].weights_offset = 128; }},
      {"misaligned", [](Plan& p) { p.buffers[0].weights_offset = 4; }},
      {"byte of code 40", [](Plan& p) { p.kernels[0].code_offset = 40; }},
      {"number of inputs", [](Plan& p) { p.inputs.pop_back(); }},
      {"number of results", [](Plan& p) { p.outputs.push_back({}); }},
      {"placed before", [](Plan& p) { std::swap(p.regions[0].arena[0], p.regions[0].arena[1]); }},
      {"no arena", [](Plan& p) { p.regions[0].arena.pop_back(); }},
      {"step 99", [](Plan& p) { p.regions[0].arena_step = 99; }},
      {"in an arena", [](Plan& p) { p.regions[0].results[0].buffer = p.regions[0].arena[0]; }},
      {"node 1", [](Plan& p) { p.regions[0].steps[0].nodes = {1}; }},
      {"on the heap is not", [](Plan& p) { p.regions[0].steps[0].releases = {0}; }},
      {"kernel 1", [](Plan& p) { action<CallKernel>(p).kernel = 1; }},
      {"expression -1", [](Plan& p) { action<CallKernel>(p).tasks = kNone; }},
      {"buffer 99", [](Plan& p) { action<CallKernel>(p).buffers[0].buffer = 99; }},
      {"more values", [](Plan& p) { action<CheckGuard>(p).texts.clear(); }},
      {"symbol 1", [](Plan& p) { action<BindSymbol>(p).symbol = 1; }},
      {"cannot take", [](Plan& p) { action<WriteDims>(p).buffer = 0; }},
      {"lacks strings", [](Plan& p) { p.buffers.back().strings.pop_back(); }},
      {"buffer 98", [](Plan& p) { action<CallLibrary>(p).operands[0].buffer = 98; }},
      {"on the heap is not", [](Plan& p) { action<CallLibrary>(p).results[0] = 0; }},
      {"used twice", [](Plan& p) { action<Branch>(p).else_region = 0; }},
      {"a loop", [](Plan& p) { action<Loop>(p).stacks.clear(); }},
      {"where it cannot be", [](Plan& p) { p.buffers[0].on_device = true; }},
      {"for a CPU copies", [](Plan& p) { p.regions[0].steps[0].action = Transfer{}; }},
      {"kernel 7", [](Plan& p) { p.known_answers = {{.kernel = 7}}; }},
      {"no GPU runs", [](Plan& p) { p.is_for_gpu = true; }},
  };
  for (const auto& [cause, damage] : cases) {
    Executable executable = sample_image();
    damage(executable.plan);
    const std::string message =
        refusal([&] { validate(executable.plan, 40, executable.weights_bytes()); });
    EXPECT_NE(message.find(cause), std::string::npos) << cause << ": " << message;
  }
}

TEST(Validate, KeepsEachSideOfAGpuProgramToItsOwnBuffers) {
  const auto refusal_after = [](void (*damage)(Plan&)) {
    ExecutableBuilder builder;
    Plan& plan = builder.plan;
    const BufferId input = builder.input({});
    const BufferId copy = builder.heap();
    const BufferId between = builder.arena(builder.constant(1));
    plan.is_for_gpu = plan.buffers[copy].on_device = plan.buffers[between].on_device = true;
    plan.kernels = {{.threads = 32}};
    builder.step({Transfer{input, copy}});
    builder.step({CallKernel{.buffers = {{copy}, {between}}}});
    builder.step({CallLibrary{.operands = {{input}}}});
    damage(plan);
    return refusal([&] { validate(decode(encode(plan)), 1, 0); });
  };
  EXPECT_EQ(refusal_after([](Plan&) {}), "");
  const std::pair<std::string_view, void (*)(Plan&)> cases[] = {
      {"arena is on the host", [](Plan& p) { p.buffers[2].on_device = false; }},
      {"kernel would use", [](Plan& p) { action<CallKernel>(p).buffers[0].buffer = 0; }},
      {"host would use", [](Plan& p) { action<CallLibrary>(p).operands[0].buffer = 1; }},
      {"more parameters", [](Plan& p) { action<CallKernel>(p).parameters.resize(508); }},
      {"on the heap is not", [](Plan& p) { action<Transfer>(p).to = 2; }},
  };
  for (const auto& [cause, damage] : cases)
    EXPECT_NE(refusal_after(damage).find(cause), std::string::npos) << cause;
}

}  // namespace
}  // namespace onnxc::runtime
