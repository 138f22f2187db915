#include "api/compile/compile_files.h"

#include <atomic>
#include <memory>
#include <utility>
#include <vector>

#include "frontend/onnx/watched_files.h"

namespace onnxc::api {
namespace {

struct Packing {
  std::vector<std::shared_ptr<const MappedFile>> files;
  std::atomic<size_t> weights_left;
};

}  // namespace

runtime::Executable compile_files(const onnx::ModelFiles& source, const CompileOptions& options) {
  runtime::Executable executable =
      onnx::while_intact(source.files, [&] { return compile(source.model, options).executable; });
  if (!onnx::any_is_mapped(source.files)) return executable;
  const auto packing = std::make_shared<Packing>(source.files, executable.weights.size());
  for (runtime::LazyConstant& weight : executable.weights) {
    weight.fill = [packing, fill = std::move(weight.fill)](std::span<std::byte> place) {
      fill(place);
      if (--packing->weights_left == 0) onnx::require_intact(packing->files);
    };
  }
  return executable;
}

}  // namespace onnxc::api
