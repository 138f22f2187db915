// Slices a huge tensor that is expanded from small ones before it is expanded.
//
//   m = less (iota [n,1]) (iota [1,n]); slice m [0,0] [k,k]   ->   less (iota [k,1]) (iota [1,k])
//
// Models hold such masks and tables for the longest input that they could ever take.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace onnxc::inline ir::builder {

// Nothing unless `x` is such a tensor, and the slice may be smaller.
std::optional<Value> slice_of_expansion(Value x, const Slice& cut, const Shape& sizes);

}  // namespace onnxc::inline ir::builder
