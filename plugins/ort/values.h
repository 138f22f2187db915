// Between ONNX Runtime's types and values, and onnxc's.
#pragma once

#include "frontend/onnx/model.h"
#include "ort/ort_api.h"

namespace onnxc::ort {

onnx::ValueType read_type(Api api, const OrtTypeInfo* info);  // Which may be null.

// Both borrow the elements where they can. `owner` keeps `value` alive, or else the caller does.
Tensor read_tensor(Api api, const OrtValue* value, std::shared_ptr<const void> owner = nullptr);
std::optional<RuntimeValue> read_input(Api api,
                                       const OrtValue* value);  // None for an empty optional.

std::shared_ptr<OrtValue> own(Api api, OrtValue* value);

void write_strings(Api api, const Tensor& strings, OrtValue* to);

}  // namespace onnxc::ort
