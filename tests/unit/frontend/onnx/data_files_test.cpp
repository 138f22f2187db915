// The files beside a model: its external weights and its test data.
#include <sys/stat.h>

#include <algorithm>

#include "base/tensor/compare.h"
#include "base/tensor/raw.h"
#include "frontend/onnx/model.h"
#include "frontend/onnx/value_file.h"
#include "unit/base/support/fixtures.h"
#include "unit/frontend/onnx/messages.h"

namespace onnxc::frontend::onnx {
namespace {

using namespace std::string_literals;

std::string entry(const std::string& key, const std::string& value) {
  return field(13, field(1, key) + field(2, value));
}

// An initializer of one f32.
std::string external(const std::string& location, const std::string& entries = "") {
  return field(5, tensor_of(1, 1) + entry("location", location) + entries + integer(14, 1));
}

std::string first_weights(const std::string& path) {
  return std::string(raw_bytes(read_model(path).graph.initializers.at(0).tensor));
}

ptrdiff_t mapping_count() {
  const std::string maps = try_read_file("/proc/self/maps").value();
  return std::count(maps.begin(), maps.end(), '\n');
}

TEST(ExternalData, OneFileIsOpenedOnceUnderAnyName) {
  const ScratchFolder folder;
  folder.write("poids é/w 1.bin", "_abcd" + std::string(100000, '_'));
  folder.link("alias", "poids é/w 1.bin");
  const std::string graph =
      external("poids é/w 1.bin", entry("offset", "1") + entry("length", "4")) +
      external("./poids é/../alias");
  const Model model = read_model(folder.write("m.onnx", model_of(graph)));
  const std::vector<NamedTensor>& weights = model.graph.initializers;
  EXPECT_EQ(raw_bytes(weights.at(0).tensor), "abcd");
  EXPECT_EQ(weights.at(0).tensor.bytes(), weights.at(1).tensor.bytes() + 1);
}

TEST(ExternalData, FollowsTheLinksOfAModelCache) {
  const ScratchFolder folder;
  folder.write("blobs/1", model_of(external("m.onnx_data")));
  folder.write("blobs/2", "abcd");
  folder.link("snapshots/main/m.onnx_data", "../../blobs/2");
  EXPECT_EQ(first_weights(folder.link("snapshots/main/m.onnx", "../../blobs/1")), "abcd");
  EXPECT_EQ(first_weights(folder.link("latest", "snapshots/main") + "/m.onnx"), "abcd");
}

// As huggingface_hub lays it out.
class HubCache : public testing::Test {
 protected:
  HubCache() { folder.write("blobs/.huggingface-shared-blobs", "1\n"); }

  // Returns the file's path in the snapshot of repository `name`.
  std::string add(const std::string& name, const std::string& file, const std::string& contents,
                  bool is_shared) {
    const std::string hash(64, next_digit++);
    const std::string own = "models--" + name + "/blobs/" + hash;
    const std::string shared = "blobs/" + hash.substr(0, 2) + "/" + hash;
    folder.write(is_shared ? shared : own, contents);
    if (is_shared) folder.link(own, "../../" + shared);
    return folder.link("models--" + name + "/snapshots/1/onnx/" + file, "../../../blobs/" + hash);
  }

  static testing::AssertionResult is_refused(const std::string& model) {
    return refuses([&] { read_model(model); }, Kind::ExternalData, {"leads outside"});
  }

  const ScratchFolder folder;
  char next_digit = '0';
};

TEST_F(HubCache, EitherFileMayBeShared) {
  for (const int shared : {0, 1, 2, 3}) {
    const std::string name = "a--" + std::to_string(shared);
    const std::string model = add(name, "m.onnx", model_of(external("data")), (shared & 1) != 0);
    const std::string data = add(name, "data", "abcd", (shared & 2) != 0);
    EXPECT_EQ(first_weights(model), "abcd");
    folder.link(name + "/data", data);
    EXPECT_EQ(first_weights(folder.link(name + "/m.onnx", model)), "abcd");
  }
}

TEST_F(HubCache, OtherLinksAreRefused) {
  const std::string theirs = add("a--other", "data", "abcd", true);
  const std::string no_blob = folder.write("blobs/00/token", "abcd");
  const std::string elsewhere = folder.write("elsewhere/00/" + std::string(64, '0'), "abcd");
  const std::string store = folder / ("blobs/00/" + std::string(64, '0'));
  const std::pair<std::string, bool> links[] = {
      {theirs, false}, {store, false}, {no_blob, true}, {elsewhere, true}};
  for (const auto& [target, is_through_own_blob] : links) {
    const std::string name = std::string("a--") + next_digit;
    const std::string model = add(name, "m.onnx", model_of(external("data")), true);
    const std::string blob = folder.link("models--" + name + "/blobs/link", target);
    folder.link("models--" + name + "/snapshots/1/onnx/data", is_through_own_blob ? blob : target);
    EXPECT_TRUE(is_refused(model)) << target;
  }
}

TEST_F(HubCache, AStoreNeedsItsMarker) {
  add("a--b", "data", "abcd", true);
  std::filesystem::remove(folder / "blobs/.huggingface-shared-blobs");
  EXPECT_TRUE(is_refused(add("a--b", "m.onnx", model_of(external("data")), true)));
}

TEST(ExternalData, ThousandsOfSmallFilesTakeNoMappings) {
  const ScratchFolder folder;
  std::string graph;
  for (int i = 1000; i < 4000; ++i) {
    folder.write(std::to_string(i), std::to_string(i));
    graph += external(std::to_string(i));
  }
  const ptrdiff_t before = mapping_count();
  const Model model = read_model(folder.write("m.onnx", model_of(graph)));
  EXPECT_LT(mapping_count() - before, 100);
  EXPECT_EQ(raw_bytes(model.graph.initializers.at(2999).tensor), "3999");
}

TEST(ExternalData, RefusalsNameTheInitializerAndTheCause) {
  const ScratchFolder folder;
  const std::string inside = folder.write("model/w.bin", "abcd");
  folder.write("model-other/w.bin", "abcd");
  folder.write("model/pointer.bin", "version https://git-lfs.github.com/spec/v1\n");
  folder.link("model/file-link", "../model-other/w.bin");
  folder.link("model/folder-link", "../model-other");
  ASSERT_EQ(::mkfifo((folder / "model/pipe").c_str(), 0600), 0);
  const std::pair<std::string, std::string> cases[] = {
      {external("absent.bin"), "'absent.bin', which does not exist"},
      {external(""), "not a file name"},
      {external("w.bin\0x"s), "not a file name"},
      {external(inside), "absolute path"},
      {external("../model-other/w.bin"), "which is outside"},
      {external("a/../../model/w.bin"), "which is outside"},
      {external("file-link"), "link that leads outside"},
      {external("folder-link/w.bin"), "link that leads outside"},
      {external("."), "not a regular file"},
      {external("pipe"), "not a regular file"},
      {external("pointer.bin"), "Git LFS pointer"},
      {external("w.bin", entry("offset", "1")), "too short"},
      {external("w.bin", entry("offset", "9223372036854775807")), "too short"},
      {external("w.bin", entry("offset", "-1")), "'-1' as the offset"},
      {external("w.bin", entry("length", "4x")), "'4x' as the length"},
  };
  for (const auto& [graph, cause] : cases) {
    const std::string path = folder.write("model/m.onnx", model_of(graph));
    EXPECT_TRUE(refuses([&] { read_model(path); }, Kind::ExternalData, {path, "'w'", cause}));
  }
  EXPECT_TRUE(refuses([] { parse_model(model_of(external("w.bin")), nullptr); }, Kind::ExternalData,
                      {"from its file"}));
}

TEST(ValueFile, HasOnnxsEncoding) {
  using enum Container;
  const std::string name = field(1, "w");
  const std::string item = integer(2, 2) + field(9, "\7");
  const std::string items = integer(2, 1) + field(3, item);
  const Tensor seven = Tensor::of_integers(DType::U8, {}, {7});
  const struct {
    std::vector<Container> containers;
    RuntimeValue value;
    std::string bytes;
  } cases[] = {
      {{}, seven.reshaped({1}), tensor_of(2, 1) + field(9, "\7")},
      {{Sequence}, RuntimeValue::sequence({seven, seven}), name + items + field(3, item)},
      {{Sequence}, RuntimeValue::sequence({}), name + integer(2, 1)},
      {{Optional}, RuntimeValue::none(), name + integer(2, 1)},
      {{Optional, Sequence},
       RuntimeValue::some(RuntimeValue::sequence({seven})),
       name + integer(2, 3) + field(5, items)},
      {{Map},
       RuntimeValue::map(Tensor::of_strings({1}, {"k"}), seven.reshaped({1})),
       name + integer(2, 8) + field(4, "k") + field(5, items)},
      {{Sequence, Map},
       RuntimeValue::sequence(
           {RuntimeValue::map(Tensor::of_integers(DType::I64, {1}, {-1}), seven.reshaped({1}))}),
       name + integer(2, 4) + field(6, integer(2, 7) + integer(3, -1) + field(5, items))},
  };
  const ScratchFolder folder;
  for (const auto& [containers, value, bytes] : cases) {
    const NamedValue read = read_value_file(folder.write("in.pb", bytes), containers);
    EXPECT_EQ(read.name, "w");
    EXPECT_EQ(mismatch(read.value, value, {.rule = Tolerance::Rule::Exact}), std::nullopt);
    folder.write("out.pb", serialize_value("w", value, containers));
    EXPECT_EQ(try_read_file(folder / "out.pb"), bytes);
  }
}

TEST(ValueFile, RefusesOtherContents) {
  using enum Container;
  const std::string tensor = tensor_of(2, 2) + field(9, "ab");
  const struct {
    std::vector<Container> containers;
    std::string bytes;
    std::string cause;
  } cases[] = {
      {{}, "", "empty"},
      {{}, tensor.substr(0, tensor.size() - 1), "past the end"},
      {{Sequence}, tensor, "expected: an ONNX SequenceProto"},
      {{Sequence}, field(5, ""), "other than TensorProto"},
      {{Optional}, field(3, tensor) + field(3, tensor), "2 items"},
      {{Map}, integer(2, 1), "neither integers nor strings"},
      {{Map}, integer(2, 7) + integer(3, 1), "1 keys and 0 values"},
      {{Map}, integer(2, 7) + integer(3, 1) + field(5, field(3, tensor)), "u8[2]"},
  };
  const ScratchFolder folder;
  for (const auto& bad : cases) {
    const std::string path = folder.write("bad.pb", bad.bytes);
    EXPECT_TRUE(refuses([&] { read_value_file(path, bad.containers); }, Kind::BadTensorFile,
                        {path, bad.cause}));
  }
}

}  // namespace
}  // namespace onnxc::frontend::onnx
