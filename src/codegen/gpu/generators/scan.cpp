// A team walks its segment in tiles. Each member scans a few neighbours of a tile by itself, and
// the members then scan their totals. With several segments, a first stage finds the total of each.
#include <algorithm>

#include "codegen/fusion/elementwise.h"
#include "codegen/gpu/generators/reduce.h"

namespace onnxc::codegen::gpu {
namespace {

using loop::Expr;

constexpr int kStepsPerMember = 4;

}  // namespace

std::vector<GeneratedKernel> generate_scan(const Fusion& fusion, Combiner combiner,
                                           const Teams& teams, int partials_buffer,
                                           const Gpu& gpu) {
  const DType dtype = fusion.terms[0].dtype;
  const DType wide = is_float(dtype) ? DType::F64 : dtype;
  const int steps_per_item = teams.along ? teams.lanes : 1;
  const auto run = static_cast<int>(std::clamp<int64_t>(
      teams.turns().range().max, 1, std::max(kStepsPerMember / steps_per_item, 1)));
  const auto combine = [&](Expr a, Expr b) { return emit_combine(combiner, a, b, wide); };

  TeamBuilder b(fusion, teams, gpu, partials_buffer);
  const Expr identity = splat(emit_identity(b, combiner, wide), teams.result_lanes());
  const loop::Variable carry(identity);
  Expr stores = b.is_real();
  if (b.has_stages()) {
    const Expr is_last = is_equal(b.stage(), 1);
    const Expr earlier = select(is_last, b.segment(), like(b.segment(), 0));
    carry.set(b.combine_members(b.gather_partials(0, earlier, identity, combine), combine));
    stores = stores & is_last;
  }

  b.loop(b.begin(), b.end(), run * teams.size, [&](Expr tile) {
    const Expr first = tile + (b.member() * run);
    std::vector<Point> points;
    std::vector<Expr> running;
    for (int i = 0; i < run; ++i) {
      Point& point = points.emplace_back(b.point_at(min(first + i, b.end() - 1)));
      const Expr item =
          select(first + i < b.end(),
                 convert(splat(point.value(0), teams.lanes), identity.scalar()), identity);
      for (int step = 0; step < steps_per_item; ++step) {
        const Expr next = teams.along ? extract(item, step) : item;
        running.push_back(running.empty() ? next : combine(running.back(), next));
      }
    }
    const auto [before, total] = b.scan_members(running.back(), identity, combine);
    const Expr start = combine(carry.get(), before);
    carry.set(combine(carry.get(), total));
    for (int i = 0; i < run; ++i) {
      b.when(stores & (first + i < b.end()), [&] {
        Expr item = splat(running[i * steps_per_item], teams.lanes);
        for (int step = 1; step < steps_per_item; ++step)
          item = insert(item, step, running[(i * steps_per_item) + step]);
        points[i].define_anchor(convert(combine(start, item), register_scalar(dtype)));
        points[i].store_all();
      });
    }
  });
  if (b.has_stages()) b.leave_partial(0, carry.get());
  return b.finish_stages("scan", 1, true);
}

}  // namespace onnxc::codegen::gpu
