#include "codegen/cpu/generators/map.h"

#include <algorithm>

#include "codegen/cpu/generators/kernel_builder.h"
#include "codegen/fusion/point.h"

namespace onnxc::codegen::cpu {
namespace {

using loop::Expr;

constexpr int64_t kElementsPerTask = 1024;

bool scatters(const Store& store) { return !store.access.indexed.empty(); }

// Updates along an axis that a scatter follows go to different places; others may collide.
bool can_vectorize(const Fusion& fusion, const Axes& inner) {
  if (inner.empty()) return false;
  return std::all_of(fusion.stores.begin(), fusion.stores.end(), [&](const Store& store) {
    const auto fixed = [&](const IndexedAxis& axis) {
      const Term& index = fusion.terms[axis.index];
      return index.kind == Term::Kind::Literal || index.access.strides[inner.back()] == 0;
    };
    return store.access.strides[inner.back()] != 0 &&
           std::all_of(store.access.indexed.begin(), store.access.indexed.end(), fixed);
  });
}

}  // namespace

int native_lanes(const Fusion& fusion, const Target& target) {
  // A sum of floats in f64 leaves the other passes over its row in f32.
  const auto is_read_along_rows = [&](const Term& term) {
    return term.kind == Term::Kind::Load &&
           std::any_of(fusion.reduced.begin(), fusion.reduced.end(),
                       [&](int axis) { return term.access.strides[axis] != 0; });
  };
  const bool doubles = std::any_of(fusion.terms.begin(), fusion.terms.end(), [&](const Term& term) {
    return term.dtype == DType::F64 && (fusion.reduced.empty() || is_read_along_rows(term));
  });
  return target.vector_bytes / (doubles ? 8 : 4);
}

GeneratedKernel generate_map(const Fusion& fusion, const Target& target) {
  const bool in_order = std::any_of(fusion.stores.begin(), fusion.stores.end(), scatters);
  if (auto kernel = in_order ? std::nullopt : generate_transposing_map(fusion, target))
    return std::move(*kernel);
  const SplitAxes axes = split_inner_run(fusion, kept_axes(fusion));
  const Dim rows = extent_of(fusion, axes.outer);
  const Dim length = extent_of(fusion, axes.inner);
  const int native = can_vectorize(fusion, axes.inner) ? native_lanes(fusion, target) : 1;
  const int lanes = native > 1 && has_long_chain(fusion) ? chained_lanes(length, native)
                                                         : lanes_for(length, native);
  const Dim operations = rows * length * cost_of(fusion);

  KernelBuilder b;
  const auto emit_row = [&](Expr row, Expr begin, Expr end) {
    for_each_vector(begin, end, length, lanes, [&](Expr column, Lanes vector) {
      Point(fusion, {{axes.outer, row}, {axes.inner, column}}, vector).store_all();
    });
  };
  if (in_order) {
    b.loop(b.index(rows), [&](Expr row) { emit_row(row, b.index(0), b.index(length)); });
    return b.finish("scatter", min(rows * length, 1), operations);
  }
  const Dim pieces = ceil_divide(length, Dim(kElementsPerTask));
  b.for_each_stretch(pieces, kMaxExtent, [&](Expr row, Expr first, Expr end) {
    emit_row(row, first * kElementsPerTask, min(end * kElementsPerTask, b.index(length)));
  });
  return b.finish("map", rows * pieces, operations);
}

}  // namespace onnxc::codegen::cpu
