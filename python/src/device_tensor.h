// A tensor on a GPU, which onnxc.DeviceArray wraps.
#pragma once

#include "base/tensor/tensor.h"
#include "texts.h"

namespace onnxc::python {

struct DeviceTensor {
  Tensor tensor;
  nb::object lender;  // Keeps another library's memory alive.
  bool is_writable = true;
};

void define_device_tensor(nb::module_& module);

}  // namespace onnxc::python
