#include "codegen/cpu/generators/depthwise_block.h"

#include <algorithm>
#include <utility>

#include "codegen/cpu/generators/kernel_builder.h"

namespace onnxc::codegen::cpu {
namespace {

using loop::Expr;
using loop::Scalar;

// With room for so many times the rows that steps share, moving those costs next to nothing.
constexpr int64_t kAmpleHalos = 8;

class BlockGenerator {
 public:
  BlockGenerator(const BlockStages& stages, const Target& target)
      : stages_(stages),
        target_(target),
        steps_(ceil_divide(stages.result_rows, Dim(stages.rows_per_step))) {}

  GeneratedKernel generate(std::string name) {
    const BlockStage& depthwise = stages_.depthwise;
    Dim scratch_bytes = depthwise.kernel.scratch_bytes;
    Dim operations = depthwise.kernel.operations;
    if (const std::optional<BlockStage>& expand = stages_.expand; expand) {
      scratch_bytes = max(scratch_bytes, expand->kernel.scratch_bytes);
      operations = operations + (expand->kernel.operations * stages_.images * stages_.input_rows);
      held_ = b_.reserve_scratch(2 * sizeof(int64_t));
      expanded_ = b_.reserve_scratch(room());
    }
    if (const std::optional<BlockStage>& project = stages_.project; project) {
      scratch_bytes = max(scratch_bytes, project->kernel.scratch_bytes);
      operations = operations + (project->kernel.operations * stages_.images * stages_.result_rows);
      filtered_ = b_.reserve_scratch(depthwise.row_bytes * stages_.rows_per_step);
    }
    scratch_ = b_.reserve_scratch(scratch_bytes);
    b_.loop(b_.task_begin(), b_.task_end(), 1, [&](Expr task) { emit_step(task); });
    return b_.finish(std::move(name), stages_.images * steps_, operations);
  }

 private:
  // Of the expanded rows, in bytes.
  Dim room() const {
    const int64_t read = ((stages_.rows_per_step - 1) * stages_.stride) + stages_.span;
    const int64_t halo = std::max<int64_t>(stages_.span - stages_.stride, 0);
    const Dim row = stages_.expand.value().row_bytes;
    return max(row * (read + halo), min(row * (read + (kAmpleHalos * halo)), target_.l2_bytes / 2));
  }

  void emit_step(Expr task) {
    const Expr steps = b_.index(max(steps_, 1));
    const Expr image = quotient(task, steps);
    const Expr first = remainder(task, steps) * stages_.rows_per_step;
    const Expr end = min(first + stages_.rows_per_step, b_.index(stages_.result_rows));

    // The depthwise stage sees whole images, of which only the rows that it touches exist.
    const BlockStage& depthwise = stages_.depthwise;
    const Expr row_bytes = b_.index(depthwise.row_bytes);
    const Expr input = stages_.expand ? expand_rows(task, image, first) : Expr();
    const Expr result = stages_.project ? advance(filtered_, 0 - (first * row_bytes), 1) : Expr();
    const Expr tasks =
        quotient(b_.index(depthwise.kernel.tasks), b_.index(max(stages_.images * steps_, 1)));
    call(depthwise, {.input = input, .result = result}, task * tasks, (task + 1) * tasks);
    if (!stages_.project) return;
    const Expr rows = stages_.rows_per_step == 1 ? b_.index(1) : end - first;
    b_.loop(rows, [&](Expr row) {
      call_for_row(
          *stages_.project,
          {.image = image, .row = first + row, .input = advance(filtered_, row * row_bytes, 1)});
    });
  }

  // Provides the rows that the step reads, which it does for results past the last one too.
  // Returns where the image's first row would lie.
  Expr expand_rows(Expr task, Expr image, Expr first) {
    const BlockStage& expand = stages_.expand.value();
    const Expr row_bytes = b_.index(expand.row_bytes);
    const auto input_row = [&](Expr row, int64_t tap) {
      return min(max((row * stages_.stride) + tap - b_.index(stages_.before), 0),
                 b_.index(stages_.input_rows));
    };
    const Expr low = input_row(first, 0);
    const Expr high = input_row(first + (stages_.rows_per_step - 1), stages_.span);

    // The rows from `top` to `bottom` are there, if the note is of the task before this one.
    const Expr note = advance(b_.scratch(), runtime::kScratchNoteOffset);
    const Expr held_bottom = advance(held_, sizeof(int64_t));
    const loop::Variable top(low);
    const loop::Variable bottom(low);
    b_.when(is_equal(b_.load({Scalar::I64}, note), task) & (0 < first), [&] {
      const Expr earlier_top = b_.load({Scalar::I64}, held_);
      bottom.set(max(b_.load({Scalar::I64}, held_bottom), low));
      b_.when((high - earlier_top) * row_bytes <= b_.index(room()), [&] { top.set(earlier_top); },
              [&] { move_up((low - earlier_top) * row_bytes, (bottom.get() - low) * row_bytes); });
    });
    const Expr origin = advance(expanded_, 0 - (top.get() * row_bytes), 1);
    b_.loop(bottom.get(), high, 1, [&](Expr row) {
      call_for_row(expand,
                   {.image = image, .row = row, .result = advance(origin, row * row_bytes, 1)});
    });
    b_.store(note, task + 1);
    b_.store(held_, top.get());
    b_.store(held_bottom, high);
    return origin;
  }

  void move_up(Expr distance, Expr bytes) {
    b_.loop(b_.index(0), bytes, target_.vector_bytes, [&](Expr at) {
      const Expr to = advance(expanded_, at, 1);
      b_.store(to, b_.load({Scalar::I8, target_.vector_bytes}, advance(to, distance, 1)));
    });
  }

  struct Place {
    Expr image;  // With the row, where its buffers in memory start. Absent for their own start.
    Expr row;
    Expr input;  // What is handed on to it, and by it.
    Expr result;
  };

  void call_for_row(const BlockStage& stage, const Place& place) {
    call(stage, place, b_.index(0), b_.index(stage.kernel.tasks));
  }

  void call(const BlockStage& stage, const Place& place, Expr first_task, Expr end_task) {
    loop::Arguments arguments = {.scratch = scratch_, .tasks = end_task, .first_task = first_task};
    for (const std::optional<StridedBuffer>& buffer : stage.buffers) {
      Expr start = std::ssize(arguments.buffers) == stage.result ? place.result : place.input;
      if (buffer) start = b_.buffer(buffer->number);
      if (buffer && place.image) {
        start = advance(start,
                        (place.image * b_.index(buffer->strides[0])) +
                            (place.row * b_.index(buffer->strides[1])),
                        1);
      }
      arguments.buffers.push_back(start);
    }
    for (const Dim parameter : stage.kernel.parameters)
      arguments.parameters.push_back(b_.index(parameter));
    b_.store(advance(scratch_, runtime::kScratchNoteOffset), b_.index(0));
    b_.call(stage.kernel.function, arguments);
  }

  const BlockStages& stages_;
  const Target& target_;
  Dim steps_;  // Of one image.
  KernelBuilder b_;
  Expr held_;  // Which rows `expanded_` holds.
  Expr expanded_;
  Expr filtered_;
  Expr scratch_;  // Of the stages.
};

}  // namespace

GeneratedKernel generate_depthwise_block(std::string name, const BlockStages& stages,
                                         const Target& target) {
  return BlockGenerator(stages, target).generate(std::move(name));
}

}  // namespace onnxc::codegen::cpu
