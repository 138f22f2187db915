// Lets a matmul by 4-bit weights sum integers, where the model or its precision map allows that.
//
//   matmul x w allow_int8   ->   matmul x w int8_blocks
#pragma once

#include <memory>

#include "ir/graph.h"

namespace onnxc::opt {

std::unique_ptr<Graph> choose_int8_blocks(const Graph& graph);

}  // namespace onnxc::opt
