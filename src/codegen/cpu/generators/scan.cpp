#include <functional>
#include <string>
#include <utility>

#include "codegen/cpu/generators/kernel_builder.h"
#include "codegen/cpu/generators/map.h"
#include "codegen/fusion/elementwise.h"
#include "codegen/fusion/point.h"

namespace onnxc::codegen::cpu {
namespace {

using loop::Expr;
using loop::Variable;

// A vector of neighbouring lines along the reduced axis.
struct Lines {
  int lanes;
  Expr length;
  std::function<Point(Expr position)> at;
};

GeneratedKernel generate_lines(const Fusion& fusion, const Target& target, std::string name,
                               const std::function<void(const Lines&)>& walk) {
  SplitAxes kept = split_inner_run(fusion, kept_axes(fusion));
  if (kept.inner.empty() || kept.inner.back() < fusion.reduced.front())
    kept = {kept_axes(fusion), {}};
  const Dim columns = extent_of(fusion, kept.inner);
  const int lanes = lanes_for(columns, native_lanes(fusion, target));
  const Dim vectors = ceil_divide(columns, Dim(lanes));
  KernelBuilder b;
  b.for_each_stretch(vectors, kMaxExtent, [&](Expr row, Expr first, Expr end) {
    for_each_vector(
        first * lanes, min(end * lanes, b.index(columns)), columns, lanes,
        [&](Expr column, Lanes vector) {
          walk({lanes, b.index(extent_of(fusion, fusion.reduced)), [&](Expr position) {
                  return Point(
                      fusion, {{kept.outer, row}, {fusion.reduced, position}, {kept.inner, column}},
                      vector);
                }});
        });
  });
  return b.finish(std::move(name), extent_of(fusion, kept.outer) * vectors,
                  product(fusion.extents) * 2);
}

}  // namespace

GeneratedKernel generate_scan(const Fusion& fusion, const Scan& scan, const Target& target) {
  const DType dtype = fusion.terms[0].dtype;
  const DType wide = is_float(dtype) ? DType::F64 : dtype;
  return generate_lines(fusion, target, "scan", [&](const Lines& lines) {
    loop::Builder& b = lines.length.builder();
    const Variable total(splat(emit_identity(b, scan.combiner, wide), lines.lanes));
    b.loop(lines.length, [&](Expr position) {
      Point point = lines.at(position);
      total.set(emit_combine(scan.combiner, total.get(),
                             convert(point.value(0), register_scalar(wide)), wide));
      point.define_anchor(convert(total.get(), register_scalar(dtype)));
      point.store_all();
    });
  });
}

GeneratedKernel generate_arg_reduce(const Fusion& fusion, const ArgReduce& arg,
                                    const Target& target) {
  const DType dtype = fusion.terms[0].dtype;
  const auto beats = [&](Expr a, Expr b) {
    const std::array operands = arg.combiner == Combiner::Min ? std::array{a, b} : std::array{b, a};
    return emit_elementwise(Compare{CompareOp::Less}, operands, dtype, DType::Bool) |
           (is_not_equal(a, a) & is_equal(b, b));
  };
  return generate_lines(fusion, target, "arg-reduce", [&](const Lines& lines) {
    loop::Builder& b = lines.length.builder();
    const Variable best(splat(emit_identity(b, arg.combiner, dtype), lines.lanes));
    const Variable found(splat(b.index(0), lines.lanes));
    b.loop(lines.length, [&](Expr position) {
      const Expr next = lines.at(position).value(0);
      const Expr wins = arg.last ? ~beats(best.get(), next) : beats(next, best.get());
      best.set(select(wins, next, best.get()));
      found.set(select(wins, position, found.get()));
    });
    Point point = lines.at(b.index(0));
    point.define_anchor(found.get());
    point.store_all();
  });
}

}  // namespace onnxc::codegen::cpu
