// Between Python's values and the runtime's. Dense arrays of NumPy's own types are handled here,
// without copies; all other tensors go through onnxc._arrays.
#pragma once

#include <span>
#include <vector>

#include "runtime/cuda/device.h"
#include "runtime/format/plan.h"
#include "texts.h"

namespace onnxc::python {

void import_numpy();

// These borrow from objects that they add to `kept`, and throw Error, saying what is wrong with
// "it". The last two take a tensor on a GPU too, whose maker has `stream` wait for it.
Tensor to_tensor(nb::handle value, DType wanted, std::vector<nb::object>& kept);
Tensor to_tensor_anywhere(nb::handle value, DType wanted, runtime::cuda::Stream stream,
                          std::vector<nb::object>& kept);
RuntimeValue to_runtime_value(nb::handle value, const plan::Port& port,
                              runtime::cuda::Stream stream, std::vector<nb::object>& kept);

// A new array, DeviceArray, list or dict, or None. An array shares its memory with nothing else.
nb::object to_python(const RuntimeValue& value);

// An array over memory that `owner` keeps alive, of some type of that size. Strides are in bytes.
nb::object array_at(void* data, int item_bytes, std::span<const int64_t> extents,
                    std::span<const int64_t> strides, bool writable, nb::object owner);

}  // namespace onnxc::python
