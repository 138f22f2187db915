// Constants in the forms that kernels read. Each form of a constant is stored once.
#pragma once

#include "codegen/cpu/generators/contraction.h"
#include "codegen/cpu/generators/winograd.h"
#include "codegen/lower/weights.h"
#include "opt/lower/plan_builder.h"

namespace onnxc::codegen::cpu {

void fill_panels(const Graph& graph, const opt::View& constant, const PanelLayout& layout,
                 std::span<std::byte> to);

opt::View packed(opt::PlanBuilder& plan, const opt::View& constant, const PanelLayout& layout);
opt::View packed(opt::PlanBuilder& plan, const opt::View& filters, const WinogradFilters& layout);
opt::View packed(opt::PlanBuilder& plan, ValueId dequantize, const QuantisedMatrix& matrix,
                 int64_t width);

}  // namespace onnxc::codegen::cpu
