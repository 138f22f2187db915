// NumPy's .npy files, versions 1 to 3. A file may hold several arrays, one after another.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/tensor/tensor.h"

namespace onnxc::inline base {

// Takes either byte order and either axis order. Throws Kind::FileUnreadable or
// Kind::BadTensorFile, naming the file.
std::vector<Tensor> read_npy(const std::string& path);
std::vector<Tensor> parse_npy(std::string_view contents);  // Names no file.

bool numpy_has(DType dtype);  // Of the types of numbers and bools.

// Strings are written as bytes. Throws Kind::UnsupportedType for a type that NumPy lacks.
std::string to_npy(const Tensor& tensor);

}  // namespace onnxc::inline base
