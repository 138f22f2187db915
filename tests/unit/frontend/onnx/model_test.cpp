#include "frontend/onnx/model.h"

#include <random>

#include "base/tensor/raw.h"
#include "unit/base/support/fixtures.h"
#include "unit/frontend/onnx/messages.h"

namespace onnxc::frontend::onnx {
namespace {

using enum DType;
using namespace std::string_literals;

constexpr std::string_view kOneAndMinusTwo("\0\0\x80\x3f\0\0\0\xc0", 8);

Model parse(const std::string& bytes) {
  const auto owner = std::make_shared<std::string>(bytes);
  return parse_model(*owner, owner);
}

std::string attribute_graph(const std::string& attribute) {
  return field(1, field(3, "n") + field(4, "Op") + field(5, field(1, "a") + attribute));
}

Attribute parse_attribute(const std::string& attribute) {
  return parse(model_of(attribute_graph(attribute))).graph.nodes.at(0).attributes.at(0);
}

// Two u8 values in a tensor of shape [2,3].
std::string sparse(const std::string& indices) {
  return field(1, tensor_of(2, 2) + field(9, "\7\5")) + field(2, indices) + field(3, "\2\3");
}

// Uses every message that the reader knows.
std::string rich_model() {
  const std::string shape =
      field(1, integer(1, 3)) + field(1, field(2, "n")) + field(1, integer(1, -1));
  const std::string tensor_type = field(1, integer(1, 1) + field(2, shape));
  const std::string scalar_type = field(1, integer(1, 1) + field(2, ""));
  const std::string maps_type = field(4, field(1, field(5, integer(1, 8) + field(2, scalar_type))));
  const std::string node =
      field(1, "x") + field(1, "") + field(2, "y") + field(4, "F") + field(7, "local") +
      field(8, "v2") +
      field(5, field(1, "body") + field(6, attribute_graph(field(14, scalar_type))));
  const std::string graph =
      field(1, node) + field(2, "main") + field(5, tensor_of(8, 1) + field(6, "text")) +
      field(11, field(1, "x") + field(2, tensor_type)) +
      field(12, field(1, "y") + field(2, maps_type)) + field(13, field(1, "z")) +
      field(15, sparse(tensor_of(7, 2) + field(7, "\1\5")));
  const std::string function = field(1, "F") + field(4, "p") + field(5, "q") + field(6, "body") +
                               field(7, field(5, field(1, "a") + integer(20, 2) + field(21, "k"))) +
                               field(9, integer(2, 13)) + field(10, "local") +
                               field(11, field(1, "k") + integer(3, -4)) + field(13, "v2");
  return model_of(graph) + field(14, field(1, "key") + field(2, "value")) + field(25, function) +
         field(99, "unknown");
}

void expect_rich(const Model& model) {
  EXPECT_EQ(model.opsets.at(0).domain, "");
  EXPECT_EQ(model.opsets.at(0).version, 17);
  EXPECT_EQ(model.metadata.at(0).second, "value");
  const Node& node = model.graph.nodes.at(0);
  EXPECT_EQ(node.inputs, (std::vector<std::string>{"x", ""}));
  EXPECT_EQ(node.domain + node.op_type + node.overload, "localFv2");
  EXPECT_EQ(
      node.attributes.at(0).graphs.at(0)->nodes.at(0).attributes.at(0).value_types.at(0).dtype,
      F32);
  const std::vector<Dimension> shape = model.graph.inputs.at(0).type.shape.value();
  EXPECT_EQ(shape.at(0).value, 3);
  EXPECT_EQ(shape.at(1).name, "n");
  EXPECT_FALSE(shape.at(2).value);
  const ValueType& maps = model.graph.outputs.at(0).type;
  EXPECT_EQ(maps.containers, (std::vector{Container::Sequence, Container::Map}));
  EXPECT_EQ(maps.key, String);
  EXPECT_TRUE(maps.shape.value().empty());
  EXPECT_FALSE(model.graph.value_info.at(0).type.shape);
  EXPECT_TRUE(model.graph.initializers.at(0).tensor == Tensor::of_strings({1}, {"text"}));
  EXPECT_TRUE(model.graph.initializers.at(1).tensor ==
              Tensor::of_integers(U8, {2, 3}, {0, 7, 0, 0, 0, 5}));
  const Function& function = model.functions.at(0);
  EXPECT_EQ(function.domain + function.name + function.overload, "localFv2");
  EXPECT_EQ(function.inputs.at(0) + function.outputs.at(0) + function.parameters.at(0), "pqbody");
  EXPECT_EQ(function.defaults.at(0).ints.at(0), -4);
  EXPECT_EQ(function.nodes.at(0).attributes.at(0).reference, "k");
  EXPECT_EQ(function.opsets.at(0).version, 13);
}

TEST(Model, ReadsAndWritesEveryMessage) {
  expect_rich(parse(rich_model()));
  expect_rich(parse(serialize_model(parse(rich_model()))));
}

TEST(Model, ReadsEveryTypedField) {
  const std::string floats(kOneAndMinusTwo);
  const Tensor pair = Tensor::of_floats(F32, {2}, {1, -2});
  const std::pair<std::string, Tensor> cases[] = {
      {tensor_of(1, 2) + "\x25" + floats.substr(0, 4) + "\x25" + floats.substr(4), pair},
      {tensor_of(1, 2) + field(4, floats.substr(0, 4)) + field(4, floats.substr(4)), pair},
      {tensor_of(1, 0), Tensor::zeros(F32, {0})},
      {tensor_of(14, 1) + field(4, floats), from_raw_bytes(C64, {1}, floats)},
      {tensor_of(11, 1) + "\x51" + floats, from_raw_bytes(F64, {1}, floats)},
      {tensor_of(3, 2) + integer(5, -3) + integer(5, 4), Tensor::of_integers(I8, {2}, {-3, 4})},
      {tensor_of(6, 1) + field(5, varint(INT32_MIN)), Tensor::of_integers(I32, {1}, {INT32_MIN})},
      {tensor_of(7, 1) + field(7, varint(INT64_MIN)), Tensor::of_integers(I64, {1}, {INT64_MIN})},
      {tensor_of(12, 1) + integer(11, UINT32_MAX), Tensor::of_integers(U32, {1}, {UINT32_MAX})},
      {tensor_of(10, 1) + integer(5, 0xc000), Tensor::of_floats(F16, {1}, {-2})},
      {tensor_of(22, 3) + integer(5, 0xf1) + integer(5, 2),
       Tensor::of_integers(I4, {3}, {1, -1, 2})},
      {tensor_of(25, 4) + integer(5, 0xe4), Tensor::of_integers(U2, {4}, {0, 1, 2, 3})},
      {tensor_of(27, 2) + field(5, "\x08\x3f"), Tensor::of_floats(F6E2M3, {2}, {1, -7.5})},
      {tensor_of(9, 2) + integer(5, 256) + integer(5, 0), Tensor::of_integers(Bool, {2}, {1, 0})},
      {tensor_of(9, 2) + field(9, "\xff\0"s), Tensor::of_integers(Bool, {2}, {1, 0})},
  };
  for (const auto& [message, expected] : cases)
    EXPECT_TRUE(parse(model_of(field(5, message))).graph.initializers.at(0).tensor == expected)
        << printable(message);
}

TEST(Model, WeightsStayInPlace) {
  for (const int number : {4, 9}) {
    const std::string bytes =
        model_of(field(5, tensor_of(1, 2) + field(number, std::string(kOneAndMinusTwo))));
    const Tensor weights = parse_model(bytes, nullptr).graph.initializers.at(0).tensor;
    EXPECT_EQ(raw_bytes(weights).data() - bytes.data(),
              static_cast<ptrdiff_t>(bytes.find(kOneAndMinusTwo)));
  }
}

TEST(Model, InfersWhatOldAndProto3WritersLeaveOut) {
  using Type = Attribute::Type;
  EXPECT_EQ(parse_attribute(integer(3, 1)).type, Type::Int);
  EXPECT_EQ(parse_attribute(integer(8, 1)).type, Type::Ints);
  EXPECT_EQ(parse_attribute(field(4, "")).type, Type::String);
  EXPECT_EQ(parse_attribute(field(7, std::string(kOneAndMinusTwo))).floats,
            (std::vector<float>{1, -2}));
  EXPECT_EQ(parse_attribute(integer(20, 2)).ints, std::vector<int64_t>{0});
  EXPECT_TRUE(parse_attribute(integer(20, 7)).ints.empty());
  EXPECT_EQ(parse(integer(1, 2) + field(7, "")).opsets.at(0).version, 1);
}

TEST(Model, SparseAttributesBecomeDense) {
  const Attribute attribute = parse_attribute(
      integer(20, 11) + field(22, sparse(integer(1, 2) + tensor_of(7, 2) + field(7, "\0\2\1\0"s))));
  EXPECT_EQ(attribute.type, Attribute::Type::Tensor);
  EXPECT_TRUE(attribute.tensors.at(0) == Tensor::of_integers(U8, {2, 3}, {0, 0, 7, 5, 0, 0}));
}

TEST(Model, RefusesFilesByWhatTheyAre) {
  std::string deep_graph;
  std::string deep_type;
  for (int level = 0; level < 100; ++level) {
    deep_graph = attribute_graph(field(6, deep_graph));
    deep_type = field(4, field(1, deep_type));
  }
  const auto with_weights = [](const std::string& tensor) { return model_of(field(5, tensor)); };
  const struct {
    std::string contents;
    Kind kind;
    std::string cause;
  } cases[] = {
      {"", Kind::NotOnnx, "empty"},
      {"some notes on a model", Kind::NotOnnx, "not an ONNX model"},
      {tensor_of(2, 1) + field(9, "a"), Kind::NotOnnx, "not an ONNX model"},
      {"version https://git-lfs.github.com/spec/v1\n", Kind::NotOnnx, "Git LFS pointer"},
      {"\n\n<!DOCTYPE html>", Kind::NotOnnx, "HTML page"},
      {"PK\3\4", Kind::NotOnnx, "zip archive"},
      {"\x1f\x8b\x08", Kind::NotOnnx, "gzip"},
      {"\x89OXC\r\n\x1a\n", Kind::NotOnnx, "compiled onnxc program"},
      {model_of("") + "\7", Kind::DamagedModel, "damaged"},
      {model_of(integer(1, 5)), Kind::DamagedModel, "wrong encoding"},
      {model_of(deep_graph), Kind::LimitExceeded, "nested more than 64"},
      {model_of(field(11, field(2, deep_type))), Kind::LimitExceeded, "more than 16"},
      {model_of(attribute_graph(integer(20, 4))), Kind::InvalidAttribute, "attribute 'a' of 'n'"},
      {model_of(attribute_graph(integer(20, 1) + integer(3, 2))), Kind::InvalidAttribute,
       "declared type"},
      {model_of(attribute_graph(field(5, tensor_of(1, 1)))), Kind::DamagedModel,
       "attribute 'a' of 'n'"},
      {with_weights(tensor_of(1, 2) + field(9, "1234")), Kind::DamagedModel,
       "'w' holds 4 bytes, but f32[2] needs 8"},
      {with_weights(tensor_of(2, 2) + field(9, "123")), Kind::DamagedModel, "'w' holds 3 bytes"},
      {with_weights(tensor_of(7, int64_t{1} << 50) + integer(7, 1)), Kind::DamagedModel,
       "'w' holds 1 values"},
      {with_weights(tensor_of(7, 1) + field(7, "\1\x80")), Kind::DamagedModel, "inside a number"},
      {with_weights(tensor_of(8, 2) + field(6, "a")), Kind::DamagedModel, "'w' holds 1 strings"},
      {with_weights(tensor_of(8, 1) + field(9, std::string(32, 'a'))), Kind::DamagedModel,
       "strings as raw data"},
      {with_weights(tensor_of(1, -1)), Kind::DamagedModel, "'w' has the impossible shape f32[-1]"},
      {with_weights(tensor_of(1, INT64_MAX)), Kind::DamagedModel, "impossible shape"},
      {with_weights(tensor_of(99, 1)), Kind::UnsupportedType,
       "'w' has the unknown element type 99"},
      {model_of(field(15, sparse(tensor_of(7, 2) + field(7, "\1\6")))), Kind::DamagedModel,
       "'w' has the index 6"},
      {model_of(field(15, sparse(tensor_of(7, 1) + field(7, "\1")))), Kind::DamagedModel,
       "indices of i64[1]"},
      {model_of(field(15, sparse("") + integer(3, int64_t{1} << 40))), Kind::LimitExceeded,
       "over 2 GB"},
  };
  const ScratchFolder folder;
  for (const auto& [contents, kind, cause] : cases) {
    const std::string path = folder.write("model.onnx", contents);
    EXPECT_TRUE(refuses([&] { read_model(path); }, kind, {path, cause, "while reading"}));
  }
  EXPECT_TRUE(refuses([&] { read_model(folder / "no.onnx"); }, Kind::FileUnreadable,
                      {"no.onnx", "not exist"}));
  EXPECT_TRUE(refuses([&] { read_model(folder.path()); }, Kind::FileUnreadable, {"directory"}));
}

TEST(Model, EveryCutIsCalledTruncated) {
  const std::string bytes = model_of(attribute_graph(integer(3, 1)));
  for (size_t size = 1; size < bytes.size(); ++size)
    EXPECT_TRUE(refuses([&] { parse(bytes.substr(0, size)); }, Kind::DamagedModel, {"truncated"}))
        << size;
}

TEST(Model, ChangedBytesGiveAModelOrAnError) {
  const std::string original = rich_model();
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 10000; ++trial) {
    std::string bytes = original;
    for (int change = 0; change <= trial % 3; ++change)
      bytes[random() % bytes.size()] = static_cast<char>(random());
    try {
      parse(bytes);
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace onnxc::frontend::onnx
