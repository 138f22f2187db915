// Winograd's minimal filtering along one axis: `outputs` results of a filter with `taps` taps from
// outputs + taps - 1 products, one for each point at which the two polynomials are evaluated.
//
// The points are 0, some pairs +p and -p, and infinity, in that order. A lone point is no
// transform at all. Integers have the pairs 1 and 2.
#pragma once

#include <cstdint>
#include <vector>

#include "codegen/loop/builder.h"

namespace onnxc::codegen::cpu {

// `points` is 1, 4, 6 or 8. The result has a row of `taps` factors for each.
std::vector<std::vector<double>> filter_transform(int points, int taps);

// For four or six points, whole factors. The output transform then gives `integer_scale` times the
// results, modulo 2^32.
std::vector<std::vector<double>> integer_filter_transform(int points, int taps);
uint32_t integer_scale(int points);
// The most by which the transforms of integers multiply a magnitude.
int64_t input_growth(int points);
int64_t filter_growth(int points, int taps);

// From consecutive inputs, as many as there are points.
std::vector<loop::Expr> emit_input_transform(const std::vector<loop::Expr>& inputs);
// From a product for each point.
std::vector<loop::Expr> emit_output_transform(const std::vector<loop::Expr>& products, int outputs);

}  // namespace onnxc::codegen::cpu
