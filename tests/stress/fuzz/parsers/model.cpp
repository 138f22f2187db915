// An ONNX file: read, and defined as primitives that must verify.
#include "frontend/onnx/model.h"

#include "frontend/importer/import.h"
#include "fuzzer.h"
#include "ir/verify.h"

namespace onnxc::fuzz {

void parse(std::string_view input) {
  const onnx::Model model = onnx::parse_model(input, nullptr);
  for (const onnx::NamedTensor& initializer : model.graph.initializers) touch(initializer.tensor);
  verify(*frontend::import_model(model, {}));
}

}  // namespace onnxc::fuzz
