#include "codegen/gpu/generators/map.h"

#include <algorithm>
#include <utility>

#include "codegen/fusion/elementwise.h"
#include "codegen/gpu/generators/kernel_builder.h"
#include "codegen/gpu/generators/operands.h"

namespace onnxc::codegen::gpu {
namespace {

using loop::Expr;

constexpr int kThreads = 256;
constexpr int kMostLanes = 8;
// A thread keeps about this many elements in flight, once there are enough for all threads.
constexpr int kElementsInFlight = 4;
constexpr int64_t kShortestWithTail = 1024;

// Calls `visit(access, dtype)` for the loads and stores that move along the run.
template <class Visit>
void for_each_moving(const Fusion& fusion, const Axes& run, const Visit& visit) {
  const auto if_moving = [&](const Access& access, DType dtype) {
    if (access.strides[run.back()] != 0) visit(access, dtype);
  };
  for (const Term& term : fusion.terms)
    if (term.kind == Term::Kind::Load) if_moving(term.access, term.dtype);
  for (const Store& store : fusion.stores) if_moving(store.access, fusion.terms[store.term].dtype);
}

int widest_lanes(const Fusion& fusion, const Axes& run) {
  if (run.empty()) return 1;
  int64_t lanes = kMostLanes;
  for_each_moving(fusion, run, [&](const Access&, DType dtype) {
    lanes = std::min(lanes, runtime::kGpuAlignment / element_bytes(dtype));
  });
  return static_cast<int>(lanes);
}

// Whether every row starts on a whole vector, though it may not end on one.
bool suits_tail(const Fusion& fusion, const Axes& run) {
  const int lanes = widest_lanes(fusion, run);
  if (vector_lanes(fusion, run) == lanes || extent_of(fusion, run).range().max < kShortestWithTail)
    return false;
  bool are_whole = true;
  for_each_moving(fusion, run, [&](const Access& access, DType) {
    are_whole &= access.strides[run.back()] == 1 && is_aligned(access, fusion.extents, run, lanes);
  });
  return are_whole;
}

// A thread for each whole vector of a row, and then one for each element that is left.
GeneratedKernel generate_with_tail(const Fusion& fusion, const SplitAxes& axes, const Gpu& gpu) {
  const int lanes = widest_lanes(fusion, axes.inner);
  const Dim rows = extent_of(fusion, axes.outer);
  const Dim length = extent_of(fusion, axes.inner);
  const Dim per_row = (length / lanes) + (length % lanes);

  KernelBuilder b(gpu, ceil_divide(rows * per_row, Dim(kThreads)), kThreads);
  const loop::Scalar type = index_type(rows * length);
  const auto size = [&](Dim dim) { return convert(b.parameter(dim), type); };
  const Expr number = (convert(b.block(), type) * kThreads) + convert(b.thread(), type);
  b.when(number < size(rows * per_row), [&] {
    const Expr width = axes.outer.empty() ? like(number, 0) : b.index_as(type, max(per_row, 1));
    const Expr row = axes.outer.empty() ? width : quotient(number, width);
    const Expr slot = number - (row * width);
    const Expr whole = size(length / lanes);
    const auto store = [&](Expr column, int count) {
      Point(fusion, {{axes.outer, row}, {axes.inner, column}}, {count}).store_all();
    };
    b.when(
        slot < whole, [&] { store(slot * lanes, lanes); },
        [&] { store(slot + (whole * (lanes - 1)), 1); });
  });
  return b.finish("map", rows * length * cost_of(fusion));
}

}  // namespace

int vector_lanes(const Fusion& fusion, const Axes& run) {
  return dividing_lanes(extent_of(fusion, run), widest_lanes(fusion, run));
}

Dim vector_count(const Fusion& fusion, const SplitAxes& axes, int lanes) {
  return extent_of(fusion, axes.outer) * (extent_of(fusion, axes.inner) / lanes);
}

std::vector<Coordinate> vector_at(const Fusion& fusion, const SplitAxes& axes, int lanes,
                                  Expr number) {
  if (axes.outer.empty()) return {{axes.inner, number * lanes}};
  const Dim per_row = max(extent_of(fusion, axes.inner) / lanes, 1);
  const Expr divisor = convert(number.builder().index(per_row), number.scalar());
  return {{axes.outer, quotient(number, divisor)},
          {axes.inner, remainder(number, divisor) * lanes}};
}

GeneratedKernel generate_map(const Fusion& fusion, const Gpu& gpu) {
  if (auto kernel = generate_transposing_map(fusion, gpu)) return std::move(*kernel);
  const SplitAxes axes = split_inner_run(fusion, kept_axes(fusion));
  if (suits_tail(fusion, axes.inner)) return generate_with_tail(fusion, axes, gpu);
  const int lanes = vector_lanes(fusion, axes.inner);
  const Dim vectors = vector_count(fusion, axes, lanes);
  const bool fills_gpu =
      vectors.range().max > int64_t{gpu.multiprocessors} * gpu.threads_per_multiprocessor;
  const int turns =
      fills_gpu && !has_long_chain(fusion) ? std::max(kElementsInFlight / lanes, 1) : 1;

  KernelBuilder b(gpu, ceil_divide(vectors, Dim(kThreads * turns)), kThreads);
  const loop::Scalar type = index_type(vectors * lanes);
  const Expr count = convert(b.parameter(vectors), type);  // More kernels are then alike.
  const Expr first = (convert(b.block(), type) * (kThreads * turns)) + convert(b.thread(), type);
  b.when(first < count, [&] {
    // All loads come before the first store, so that they overlap. A turn past the end reads again.
    std::vector<Point> points;
    for (int turn = 0; turn < turns; ++turn) {
      const Expr vector = turn == 0 ? first : min(first + (turn * kThreads), count - 1);
      Point& point =
          points.emplace_back(fusion, vector_at(fusion, axes, lanes, vector), Lanes{lanes});
      for (const Store& store : fusion.stores) point.value(store.term);
    }
    points.front().store_all();
    for (int turn = 1; turn < turns; ++turn)
      b.when(first + (turn * kThreads) < count, [&] { points[turn].store_all(); });
  });
  return b.finish("map", vectors * lanes * cost_of(fusion));
}

}  // namespace onnxc::codegen::gpu
