// Winograd's minimal filtering along one axis: `outputs` results of a filter with `taps` taps from
// outputs + taps - 1 products, one for each point at which the two polynomials are evaluated.
//
// The points are 0, some pairs +p and -p, and infinity, in that order. A lone point is no
// transform at all.
#pragma once

#include <vector>

#include "codegen/loop/builder.h"

namespace onnxc::codegen::cpu {

// `points` is 1, 4, 6 or 8. The result has a row of `taps` factors for each.
std::vector<std::vector<double>> filter_transform(int points, int taps);

// From consecutive inputs, as many as there are points.
std::vector<loop::Expr> emit_input_transform(const std::vector<loop::Expr>& inputs);
// From a product for each point.
std::vector<loop::Expr> emit_output_transform(const std::vector<loop::Expr>& products, int outputs);

}  // namespace onnxc::codegen::cpu
