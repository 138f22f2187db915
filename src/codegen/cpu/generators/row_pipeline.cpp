#include "codegen/cpu/generators/row_pipeline.h"

#include <numeric>
#include <utility>

#include "codegen/cpu/generators/kernel_builder.h"
#include "codegen/fusion/point.h"

namespace onnxc::codegen::cpu {
namespace {

using loop::Expr;

// Enough to pay for packing a contraction's right operand for each slice.
constexpr int64_t kMaxRows = 200;

}  // namespace

RowSlices slice_rows(const Shape& extents) {
  const Dim count = ceil_divide(extents.back(), Dim(kMaxRows));
  return {extents, count, ceil_divide(extents.back(), max(count, 1))};
}

GeneratedKernel generate_row_pipeline(std::string name, const RowSlices& slices,
                                      const std::vector<RowStage>& stages, Dim handed_on_bytes) {
  Axes batch(slices.extents.size() - 1);
  std::iota(batch.begin(), batch.end(), 0);
  Dim scratch_bytes;
  Dim operations;
  for (const RowStage& stage : stages) {
    scratch_bytes = max(scratch_bytes, stage.kernel.scratch_bytes);
    operations = operations + stage.kernel.operations;
  }
  KernelBuilder b;
  const Expr handed_on = b.reserve_scratch(handed_on_bytes);
  const Expr scratch = b.reserve_scratch(scratch_bytes);
  b.loop(b.task_begin(), b.task_end(), 1, [&](Expr task) {
    const Expr count = b.index(max(slices.count, 1));
    const Expr first_row = min(remainder(task, count) * b.index(slices.rows),
                               b.index(slices.extents.back() - slices.rows));
    const auto start_of = [&](const StridedBuffer& buffer) {
      const Expr matrix = offset_of({batch, quotient(task, count)}, slices.extents, buffer.strides);
      return advance(b.buffer(buffer.number),
                     matrix + (first_row * b.index(buffer.strides[batch.size()])), 1);
    };
    for (const RowStage& stage : stages) {
      loop::Arguments arguments = {.scratch = scratch, .tasks = b.index(stage.kernel.tasks)};
      for (const auto& buffer : stage.buffers)
        arguments.buffers.push_back(buffer ? start_of(*buffer) : handed_on);
      for (const Dim parameter : stage.kernel.parameters)
        arguments.parameters.push_back(b.index(parameter));
      b.call(stage.kernel.function, arguments);
    }
  });
  const Dim tasks = product(std::span(slices.extents).first(batch.size())) * slices.count;
  return b.finish(std::move(name), tasks, tasks * operations);
}

}  // namespace onnxc::codegen::cpu
