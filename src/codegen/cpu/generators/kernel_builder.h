// A loop builder that also hands out scratch memory, and walks a kernel's tasks.
#pragma once

#include <functional>
#include <string>
#include <utility>

#include "codegen/fusion/fusion.h"
#include "codegen/loop/arithmetic.h"
#include "runtime/format/kernel_abi.h"

namespace onnxc::codegen::cpu {

class KernelBuilder : public loop::Builder {
 public:
  // Aligned, private to the thread, and not kept from step to step.
  loop::Expr reserve_scratch(Dim bytes) {
    const loop::Expr start = advance(scratch(), index(scratch_bytes_), 1);
    scratch_bytes_ = scratch_bytes_ +
                     ceil_divide(bytes, Dim(runtime::kBufferAlignment)) * runtime::kBufferAlignment;
    return start;
  }

  // Calls `prepare` unless scratch memory still holds what it made for this key, from 0 up.
  void unless_prepared(loop::Expr key, const std::function<void()>& prepare) {
    const loop::Expr note = advance(scratch(), runtime::kScratchNoteOffset);
    when(is_not_equal(load({loop::Scalar::I64}, note), key + 1), [&] {
      prepare();
      store(note, key + 1);
    });
  }

  // Tasks form rows of `row_length`. Calls `body(row, first, end)` for each stretch of at most
  // `longest` of the call's tasks within one row, so that the work for a row is done once.
  void for_each_stretch(Dim row_length, int64_t longest,
                        const std::function<void(loop::Expr, loop::Expr, loop::Expr)>& body) {
    loop_by(task_begin(), task_end(), [&](loop::Expr task) {
      if (row_length == 1) {
        body(task, index(0), index(1));
        return task + 1;
      }
      const loop::Expr length = index(max(row_length, 1));
      const loop::Expr first = remainder(task, length);
      const loop::Expr count = min(min(task_end() - task, length - first), longest);
      body(quotient(task, length), first, first + count);
      return task + count;
    });
  }

  GeneratedKernel finish(std::string name, Dim tasks, Dim operations) const {
    return {std::move(name), function(), parameters(), tasks, scratch_bytes_, operations};
  }

 private:
  Dim scratch_bytes_ = runtime::kScratchHeaderBytes;
};

}  // namespace onnxc::codegen::cpu
