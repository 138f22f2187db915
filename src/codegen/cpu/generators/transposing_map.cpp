// Element-wise work on operands that lie in another order than the result. A patch of each is
// turned over in registers, so that both sides move in whole vectors.
#include <map>

#include "codegen/cpu/generators/kernel_builder.h"
#include "codegen/cpu/generators/map.h"
#include "codegen/fusion/elementwise.h"
#include "codegen/fusion/point.h"
#include "codegen/fusion/turn.h"

namespace onnxc::codegen::cpu {
namespace {

using loop::Expr;

constexpr int64_t kSize = 4;  // Of the elements that are turned over.
constexpr int64_t kPatchRows = 16;
constexpr int64_t kPatchColumns = 128;

}  // namespace

std::optional<GeneratedKernel> generate_transposing_map(const Fusion& fusion,
                                                        const Target& target) {
  const std::optional<Turn> turn =
      find_turn(fusion, [](DType dtype) { return element_bytes(dtype) == kSize; });
  if (!turn) return std::nullopt;
  const Dim rows = extent_of(fusion, turn->rows);
  const Dim columns = extent_of(fusion, turn->columns);
  const Dim patches_down = ceil_divide(rows, Dim(kPatchRows));
  const Dim patches_across = ceil_divide(columns, Dim(kPatchColumns));
  const int lanes = native_lanes(fusion, target);

  KernelBuilder b;
  std::map<TermId, Expr> patches;
  for (const TermId id : turn->turned)
    patches[id] = b.reserve_scratch(kPatchRows * kPatchColumns * kSize);
  const auto emit_patch = [&](const Coordinate& outer, Expr top, Expr left) {
    const Expr height = min(b.index(rows) - top, kPatchRows);
    const Expr right = min(left + kPatchColumns, b.index(columns));
    for (const auto& [id, patch] : patches) {
      const Access& access = fusion.terms[id].access;
      const Dim stride = access.strides[turn->columns.back()];
      const Expr start =
          offset_of(outer, fusion.extents, access.strides) + top + (left * b.index(stride));
      copy_transposed({.from = advance(b.buffer(access.buffer), start, kSize),
                       .from_stride = stride,
                       .to = patch,
                       .to_stride = kPatchColumns,
                       .rows = height,
                       .columns = right - left},
                      {memory_scalar(fusion.terms[id].dtype), lanes});
    }
    b.loop(height, [&](Expr row) {
      for_each_vector(left, right, columns, lanes, [&](Expr column, Lanes vector) {
        Point point(fusion, {outer, {turn->rows, top + row}, {turn->columns, column}}, vector);
        for (const auto& [id, patch] : patches) {
          const Expr place =
              advance(advance(patch, (row * kPatchColumns) - left, kSize), column, kSize);
          point.define(id, b.load({memory_scalar(fusion.terms[id].dtype), lanes}, place));
        }
        point.store_all();
      });
    });
  };
  b.for_each_stretch(patches_down, kMaxExtent, [&](Expr strip, Expr first, Expr end) {
    const Expr across = b.index(max(patches_across, 1));
    b.loop(first, end, 1, [&](Expr down) {
      emit_patch({turn->outer, quotient(strip, across)}, down * kPatchRows,
                 remainder(strip, across) * kPatchColumns);
    });
  });
  return b.finish("map", extent_of(fusion, turn->outer) * patches_across * patches_down,
                  product(fusion.extents) * cost_of(fusion));
}

}  // namespace onnxc::codegen::cpu
