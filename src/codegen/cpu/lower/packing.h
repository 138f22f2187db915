// Constants in the forms that kernels read. Each form of a constant is stored once.
#pragma once

#include <optional>

#include "codegen/cpu/generators/contraction.h"
#include "codegen/cpu/generators/winograd.h"
#include "opt/lower/plan_builder.h"

namespace onnxc::codegen::cpu {

opt::View packed(opt::PlanBuilder& plan, const opt::View& constant, const PanelLayout& layout);
opt::View packed(opt::PlanBuilder& plan, const opt::View& filters, const WinogradFilters& layout);
opt::View packed(opt::PlanBuilder& plan, ValueId dequantize, const QuantisedMatrix& matrix,
                 int64_t width);

// ---- Weights that can be stored in fewer bits than they are used in

// Whether the value is f32 cast from 16-bit floats, or i16 cast from i8.
bool is_widened(const Graph& graph, ValueId id);
// `weights` is a constant of static shape and strides, whose last axes are depth and columns.
std::optional<QuantisedMatrix> as_quantised_matrix(const Graph& graph, const opt::View& weights);

}  // namespace onnxc::codegen::cpu
