// Tells an ONNX model from the files that are often mistaken for one.
#pragma once

#include <string_view>

namespace onnxc::frontend::onnx {

constexpr std::string_view kLfsPointerStart = "version https://git-lfs";
constexpr std::string_view kLfsAdvice = "fetch the file itself with 'git lfs pull'";

// Looks only at the outermost fields. Throws Kind::NotOnnx, or Kind::DamagedModel for what starts
// as a model does, with a message that says what "it" is.
void require_model(std::string_view bytes);

}  // namespace onnxc::frontend::onnx
