// DLPack tensors. NumPy's own functions lack bfloat16 and float8, and take a tensor that has no
// version for a read-only one.
#pragma once

#include "device_tensor.h"
#include "texts.h"

namespace onnxc::python {

// An array of raw elements over a tensor or a capsule, and the name of their type.
nb::tuple view_dlpack(nb::handle tensor);

// An object whose `__dlpack__` gives the memory of a dense array, with elements of that name.
nb::object share_by_dlpack(nb::handle array, nb::handle type_name);

// The same for a GPU's memory. The first leaves the capsule unused.
bool is_cuda_capsule(nb::handle capsule);
DeviceTensor view_cuda_capsule(nb::handle capsule);
nb::object share_device_tensor(nb::handle tensor);

}  // namespace onnxc::python
