// A model's variants, and the table of options.
#include "api/compile/model.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <stdexcept>

#include "api/compile/cache_key.h"

namespace onnxc::api {
namespace {

constexpr int64_t kSide = 64;

Tensor filled(Extents extents, float value) {
  Tensor tensor = Tensor::uninitialized(DType::F32, std::move(extents));
  std::fill_n(reinterpret_cast<float*>(tensor.mutable_bytes()), tensor.size(), value);
  return tensor;
}

// y = x w + offset, where w holds twos and then `last`. `offset` holds fives. Both are inputs too.
std::unique_ptr<Model> dense_model(float last = 2, bool optimize = true) {
  Tensor w = filled({kSide, kSide}, 2);
  reinterpret_cast<float*>(w.mutable_bytes())[w.size() - 1] = last;
  const auto floats = [](std::vector<onnx::Dimension> shape) {
    return onnx::ValueType{.dtype = DType::F32, .shape = std::move(shape)};
  };
  onnx::Graph graph = {
      .nodes = {{.op_type = "MatMul", .inputs = {"x", "w"}, .outputs = {"product"}},
                {.op_type = "Add", .inputs = {"product", "offset"}, .outputs = {"y"}}},
      .initializers = {{"w", w}, {"offset", filled({kSide}, 5)}},
      .inputs = {{"x", floats({{.name = "rows"}, {kSide}})},
                 {"offset", floats({{kSide}})},
                 {"w", floats({{kSide}, {kSide}})}},
      .outputs = {{"y"}}};
  return std::make_unique<Model>(
      onnx::as_files({.ir_version = 8, .opsets = {{"", 17}}, .graph = std::move(graph)}),
      Options{.run = {.threads = 1}, .compile = {.optimize = optimize}, .cache = false});
}

Variant with_rank(int rank) { return {.ranks = {{0, rank}}}; }

const std::byte* matrix_of(const Session& session) {
  for (plan::BufferId id = 0; id < std::ssize(session.plan().buffers); ++id) {
    const std::span<const std::byte> weights = session.program()->weights_of(id);
    if (weights.size() >= kSide * kSide * sizeof(float)) return weights.data();
  }
  throw std::logic_error("the program has no matrix");
}

void expect_all(const Session& session, const std::vector<std::optional<RuntimeValue>>& inputs,
                double expected) {
  const std::vector<double> found = session.run(inputs).front().tensor().to_floats();
  EXPECT_EQ(found, std::vector<double>(inputs.front().value().tensor().size(), expected));
}

TEST(Model, AVariantHoldsNoWeightsAnewAndOutlivesTheirFirstOwner) {
  auto model = dense_model();
  auto own = model->session();
  const auto overriding = model->session({.given_inputs = {"x", "offset"}});
  const auto batched = model->session(with_rank(3));
  EXPECT_EQ(matrix_of(*overriding), matrix_of(*own));
  EXPECT_EQ(matrix_of(*batched), matrix_of(*own));
  EXPECT_EQ(batched->pool(), own->pool());

  own.reset();
  model.reset();
  const Tensor x = filled({24, kSide}, 1);
  expect_all(*overriding, {x, filled({kSide}, -1)}, (2 * kSide) - 1);
  expect_all(*batched, {x.reshaped({2, 12, kSide})}, (2 * kSide) + 5);
}

TEST(Model, WeightsOfOneSizeAreSharedOnlyIfEveryByteIsEqual) {
  const auto program_with = [](float last) { return dense_model(last)->session()->program(); };
  const std::vector others = {program_with(2)};
  const Session session(runtime::Program::share_weights(program_with(9), others, {}),
                        {.threads = 1});
  const std::vector<std::optional<RuntimeValue>> inputs = {filled({1, kSide}, 1)};
  const std::vector<double> y = session.run(inputs).front().tensor().to_floats();
  EXPECT_EQ(y.front(), (2 * kSide) + 5);
  EXPECT_EQ(y.back(), (2 * (kSide - 1)) + 9 + 5);
}

TEST(Model, CompilesEachVariantOnceAndKeepsThoseUsedLast) {
  const auto model = dense_model(2, /*optimize=*/false);
  const auto own = model->session();
  EXPECT_EQ(model->session({.given_inputs = {"x"}}), own);
  EXPECT_EQ(model->find(with_rank(1)), nullptr);
  const auto first = model->session(with_rank(1));
  for (int rank = 2; rank < 30; ++rank) {
    model->session(with_rank(rank));
    EXPECT_EQ(model->session(with_rank(1)), first);
  }
  EXPECT_EQ(model->find(with_rank(2)), nullptr);
  EXPECT_EQ(model->find({}), own);
}

TEST(Model, AVariantThatIsRefusedLeavesTheOthersAsTheyWere) {
  const auto model = dense_model(2, /*optimize=*/false);
  const auto with_offset = model->session({.given_inputs = {"offset"}});
  EXPECT_THROW(model->session({.given_inputs = {"w"}, .ranks = {{0, 0}}}), Error);
  EXPECT_EQ(model->session({.given_inputs = {"offset"}}), with_offset);

  const auto with_both = model->session({.given_inputs = {"w"}});
  EXPECT_EQ(model->session({.given_inputs = {"offset"}}), with_both);
}

// A value that is not the default, by the option's form.
Setting unusual(const Option& option) {
  Options options;
  const Field field = option.field(options);
  std::string value = field.form.find('=') != std::string::npos ? field.form : "7";
  if (field.form == "BYTES") value = "65536";
  if (const size_t bar = field.form.rfind('|'); bar != std::string::npos)
    value = field.print() == Field::Texts{"1"} ? "0" : field.form.substr(bar + 1);
  if (value.ends_with("://N")) value.back() = '7';
  return {std::string(option.name), value};
}

TEST(Options, EachPrintsWhatItParsedAndChangesNoOther) {
  for (const Option& option : option_table()) {
    const Setting setting = unusual(option);
    const Options options = parse_options({setting});
    EXPECT_EQ(option.values_in(options), std::vector{setting.value}) << option.name;
    EXPECT_EQ(flags_of(options).size(), 1) << option.name;
  }
  EXPECT_EQ(flags_of(parse_options({{"cache", "0"}, {"weight-growth", "1.5"}, {"shape", "x="}})),
            (std::vector<std::string>{"--no-cache", "--shape=x=", "--weight-growth=1.5"}));
}

TEST(Options, TheScopeDecidesWhatIsInTheCacheKey) {
  const std::optional<std::string> plain = describe_compile({});
  ASSERT_TRUE(plain);
  for (const Option& option : option_table()) {
    if (option.name == "offload") continue;  // It must name a back end that is there.
    const std::optional<std::string> changed = describe_compile(parse_options({unusual(option)}));
    EXPECT_EQ(!changed, option.scope == Option::Scope::Debug) << option.name;
    EXPECT_EQ(changed && changed != plain, option.scope == Option::Scope::Program) << option.name;
  }
}

}  // namespace
}  // namespace onnxc::api
