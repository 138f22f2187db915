#include "codegen/gpu/generators/merge_sort.h"

#include <array>

#include "codegen/gpu/generators/kernel_builder.h"

namespace onnxc::codegen::gpu {
namespace {

using loop::Expr;
using loop::Scalar;
using loop::Variable;

constexpr int kThreads = 256;
// The runs that each launch starts with. The last merges all that there are.
constexpr std::array<int64_t, 7> kRuns = {1, 1 << 6, 1 << 9, 1 << 12, 1 << 15, 1 << 18, 1 << 21};

// How many of the `length` sorted pairs are below the bound. `longest` is a power of two.
Expr count_below(Expr pairs, Expr length, Expr longest, Expr bound) {
  loop::Builder& b = pairs.builder();
  const Variable count(b.index(0));
  b.loop_by(-longest, b.index(0), [&](Expr negated_step) {
    const Expr more = count.get() - negated_step;
    const Expr last = b.load({Scalar::I64}, advance(pairs, min(more, length) - 1, kPairBytes));
    count.set(select((more <= length) & (last < bound), more, count.get()));
    return -((-negated_step) >> 1);
  });
  return count.get();
}

// All launches have the same code.
GeneratedKernel generate_merge(int buffer, Dim count, int64_t run, Dim merged, int half,
                               const Gpu& gpu) {
  KernelBuilder b(gpu, choose(at_least(count, run + 1), ceil_divide(count, Dim(kThreads)), 0),
                  kThreads);
  const Expr total = b.parameter(count);
  const Expr length = b.parameter(run);
  const Expr width = b.parameter(merged);
  const Expr from = advance(b.buffer(buffer), b.parameter(count * half), kPairBytes);
  const Expr to = advance(b.buffer(buffer), b.parameter(count * (1 - half)), kPairBytes);
  const Expr own = (as_index(b.block()) * kThreads) + as_index(b.thread());
  b.when(own < total, [&] {
    const Expr pair = b.load({Scalar::I64, 2}, advance(from, own, kPairBytes));
    const Expr begin = quotient(own, width) * width;
    const Expr end = min(begin + width, total);
    const Variable rank(begin);
    b.loop_by(begin, end, [&](Expr first) {
      // Equal pairs of earlier runs stay ahead.
      const Expr bound = extract(pair, 0) + select(first < own, b.index(1), b.index(0));
      const Expr ahead = only_where(~is_within(own - first, length), own - first, [&] {
        return count_below(advance(from, first, kPairBytes), min(length, end - first), length,
                           bound);
      });
      rank.set(rank.get() + ahead);
      return first + length;
    });
    b.store(advance(to, rank.get(), kPairBytes), pair);
  });
  return b.finish("merge runs", count);
}

}  // namespace

MergeSort generate_merge_sort(int buffer, Dim count, const Gpu& gpu) {
  MergeSort sort;
  Dim passes = 0;
  for (int pass = 0; pass < std::ssize(kRuns) && kRuns[pass] < count.range().max; ++pass) {
    const Dim merged = pass + 1 < std::ssize(kRuns) ? Dim(kRuns[pass + 1]) : count;
    sort.launches.push_back(generate_merge(buffer, count, kRuns[pass], merged, pass % 2, gpu));
    passes = passes + choose(at_least(count, kRuns[pass] + 1), 1, 0);
  }
  sort.first = count * (passes % 2);
  return sort;
}

}  // namespace onnxc::codegen::gpu
