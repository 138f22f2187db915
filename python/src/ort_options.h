// The functions of onnxc._core that read ONNX Runtime's options.
#pragma once

#include "texts.h"

namespace onnxc::python {

void define_ort_options(nb::module_& module);

}  // namespace onnxc::python
