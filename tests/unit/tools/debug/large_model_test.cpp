#include "frontend/onnx/model_files.h"

#include <gtest/gtest.h>

#include <filesystem>

#include "tools/references/cleanup.h"

namespace onnxc::frontend::onnx {
namespace {

TEST(LargeModel, LargeWeightsLieBesideTheFile) {
  Model model = {.ir_version = 9, .opsets = {{"", 17}}, .graph = {.name = "g"}};
  for (const int64_t size : {3, 1000, 2001}) {
    const std::vector<double> values(size, static_cast<double>(size));
    model.graph.initializers.push_back(
        {std::to_string(size), Tensor::of_floats(DType::F32, {size}, values)});
  }
  const tools::TemporaryFolder folder;
  const std::string path = folder.path() + "/m.onnx";
  FileGroup files;
  write_model_file(files, model, path, 10'000);
  files.commit();
  EXPECT_LT(std::filesystem::file_size(path), 500);
  EXPECT_EQ(std::filesystem::file_size(path + ".data"), 4 * 3001);
  EXPECT_EQ(serialize_model(read_model(path)), serialize_model(model));
}

}  // namespace
}  // namespace onnxc::frontend::onnx
