// Constants in the forms that kernels read. Each form of a constant is stored once.
#pragma once

#include "cpu/generators/contraction.h"
#include "cpu/generators/winograd.h"
#include "cpu/lower/coded_weights.h"
#include "opt/lower/plan_builder.h"

namespace onnxc::cpu {

opt::View packed(opt::PlanBuilder& plan, const opt::View& constant, const PanelLayout& layout);
opt::View packed(opt::PlanBuilder& plan, const opt::View& filters, const WinogradFilters& layout);
opt::View packed(opt::PlanBuilder& plan, const CodedMatrix& matrix, int64_t width);

}  // namespace onnxc::cpu
