#include "codegen/gpu/generators/map.h"

#include <algorithm>

#include "codegen/fusion/elementwise.h"
#include "codegen/fusion/point.h"
#include "codegen/gpu/generators/kernel_builder.h"

namespace onnxc::codegen::gpu {
namespace {

using loop::Expr;

constexpr int kThreads = 256;
constexpr int kMostLanes = 8;
// A thread keeps about this many elements in flight, once there are enough for all threads.
constexpr int kElementsInFlight = 4;

}  // namespace

int vector_lanes(const Fusion& fusion, const Axes& run) {
  if (run.empty()) return 1;
  int64_t lanes = kMostLanes;
  const auto limit = [&](const Access& access, DType dtype) {
    if (access.strides[run.back()] != 0)
      lanes = std::min(lanes, runtime::kGpuAlignment / element_bytes(dtype));
  };
  for (const Term& term : fusion.terms)
    if (term.kind == Term::Kind::Load) limit(term.access, term.dtype);
  for (const Store& store : fusion.stores) limit(store.access, fusion.terms[store.term].dtype);
  while (extent_of(fusion, run) % lanes != 0) lanes /= 2;
  return static_cast<int>(lanes);
}

GeneratedKernel generate_map(const Fusion& fusion, const Gpu& gpu) {
  const SplitAxes axes = split_inner_run(fusion, kept_axes(fusion));
  const int lanes = vector_lanes(fusion, axes.inner);
  const Dim per_row = extent_of(fusion, axes.inner) / lanes;
  const Dim vectors = extent_of(fusion, axes.outer) * per_row;
  const bool fills_gpu =
      vectors.range().max > int64_t{gpu.multiprocessors} * gpu.threads_per_multiprocessor;
  const int turns =
      fills_gpu && !has_long_chain(fusion) ? std::max(kElementsInFlight / lanes, 1) : 1;

  KernelBuilder b(gpu, ceil_divide(vectors, Dim(kThreads * turns)), kThreads);
  const loop::Scalar type = index_type(vectors * lanes);
  const Expr count = b.index_as(type, vectors);
  const Expr first = (convert(b.block(), type) * (kThreads * turns)) + convert(b.thread(), type);
  b.when(first < count, [&] {
    // All loads come before the first store, so that they overlap. A turn past the end reads again.
    std::vector<Point> points;
    for (int turn = 0; turn < turns; ++turn) {
      const Expr vector = turn == 0 ? first : min(first + (turn * kThreads), count - 1);
      const Expr row = axes.outer.empty() ? like(vector, 0)
                                          : quotient(vector, b.index_as(type, max(per_row, 1)));
      const Expr column = (vector - (row * b.index_as(type, per_row))) * lanes;
      Point& point = points.emplace_back(
          fusion, std::vector<Coordinate>{{axes.outer, row}, {axes.inner, column}}, Lanes{lanes});
      for (const Store& store : fusion.stores) point.value(store.term);
    }
    points.front().store_all();
    for (int turn = 1; turn < turns; ++turn)
      b.when(first + (turn * kThreads) < count, [&] { points[turn].store_all(); });
  });
  return b.finish("map", vectors * lanes * cost_of(fusion));
}

}  // namespace onnxc::codegen::gpu
