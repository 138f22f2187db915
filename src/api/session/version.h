#pragma once

namespace onnxc::api {

const char* version();  // "0.1.0"

}  // namespace onnxc::api
