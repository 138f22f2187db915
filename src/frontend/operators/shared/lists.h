// Operands that are lists whose length the operator knows, so that no list ever defers its node.
#pragma once

#include <string_view>

#include "frontend/importer/node.h"

namespace onnxc::frontend {

// Input `index`, which must be a vector of `length`. Messages call it `name`.
Value list_input(const Node& node, int index, std::string_view name, Dim length, TypeSet types);

// The same for sizes, none of which may be negative.
Shape sizes_input(const Node& node, int index, std::string_view name, int length);

// The axes in attribute "axes", or else all of them.
Axes listed_axes(const Node& node, int rank);

}  // namespace onnxc::frontend
