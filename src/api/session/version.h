#pragma once

namespace onnxc {

const char* version();  // "0.1.0"

}  // namespace onnxc
