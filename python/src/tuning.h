// The part of onnxc._core that onnxc.tune is built on.
#pragma once

#include "texts.h"

namespace onnxc::python {

void define_tuning(nb::module_& module);

}  // namespace onnxc::python
