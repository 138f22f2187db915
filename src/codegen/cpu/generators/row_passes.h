// Plans the passes that a reduction's kernel makes over each row, and what they hand each other.
//
//   y = norm (a + b + c); bytes = round y by its range
//     ->   mean, keeping a + b + c;  variance;  minimum and maximum, keeping y;  stores
#pragma once

#include <vector>

#include "codegen/fusion/fusion.h"

namespace onnxc::codegen::cpu {

struct RowPass {
  // One, or the minimum and the maximum of one term of floats. None in a last pass, which makes all
  // the stores that vary in a row.
  std::vector<TermId> reductions;
  std::vector<TermId> reads;  // Terms that an earlier pass has left in scratch memory.
  std::vector<TermId> keeps;  // Those that it leaves there.
};

std::vector<RowPass> plan_row_passes(const Fusion& fusion, bool may_keep);

bool varies_in_row(const Fusion& fusion, const Access& access);

}  // namespace onnxc::codegen::cpu
