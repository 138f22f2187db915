#include "codegen/cpu/generators/streamed_reduce.h"

#include <algorithm>
#include <functional>
#include <map>

#include "codegen/cpu/generators/kernel_builder.h"
#include "codegen/cpu/generators/map.h"
#include "codegen/fusion/elementwise.h"
#include "codegen/fusion/point.h"

namespace onnxc::codegen::cpu {
namespace {

using loop::Expr;
using loop::Scalar;

constexpr int64_t kShortestStreamed = 2048;
constexpr int64_t kShortestSegment = 256;
constexpr int64_t kMaxSegments = 64;
// A block of rows stays in the first-level cache while its vectors of columns take turns.
constexpr int64_t kElementsPerBlock = 4096;
constexpr int64_t kFewestRowsPerBlock = 16;
constexpr int64_t kMaxRowsPerBlock = 256;  // They add up in their own type.

std::vector<TermId> reductions_of(const Fusion& fusion) {
  std::vector<TermId> reductions;
  for (TermId id = 0; id < std::ssize(fusion.terms); ++id)
    if (fusion.terms[id].kind == Term::Kind::Reduction) reductions.push_back(id);
  return reductions;
}

// The partial results are [reduction][matrix][segment][column].
struct Segments {
  Segments(const Fusion& fusion, const Target& target)
      : kept(split_inner_run(fusion, kept_axes(fusion))),
        matrices(extent_of(fusion, kept.outer)),
        rows(extent_of(fusion, fusion.reduced)),
        columns(extent_of(fusion, kept.inner)),
        count(max(min(rows / kShortestSegment, kMaxSegments), 1)),
        lanes(chained_lanes(columns, native_lanes(fusion, target))),
        padded_columns(ceil_divide(columns, Dim(lanes)) * lanes) {}

  SplitAxes kept;
  Dim matrices;
  Dim rows;
  Dim columns;
  Dim count;
  int lanes;
  Dim padded_columns;
};

// One kernel. The first `done` reductions have left their partial results.
class PassGenerator {
 public:
  PassGenerator(const Fusion& fusion, int partials_buffer, const Target& target, size_t done)
      : fusion_(fusion),
        segments_(fusion, target),
        reductions_(reductions_of(fusion)),
        partials_buffer_(partials_buffer),
        done_(done),
        wide_{Scalar::F64, segments_.lanes} {}

  GeneratedKernel generate() {
    const bool reduces = done_ < reductions_.size();
    const bool sweeps =
        reduces || std::any_of(fusion_.stores.begin(), fusion_.stores.end(),
                               [&](const Store& store) { return varies(store.access); });
    const Dim tasks = sweeps ? segments_.count : 1;
    totals_ = b_.reserve_scratch(segments_.padded_columns * (done_ * sizeof(double)));
    b_.for_each_stretch(tasks, kMaxExtent, [&](Expr matrix, Expr first, Expr end) {
      b_.unless_prepared(matrix, [&] { gather_totals(matrix); });
      b_.loop(first, end, 1, [&](Expr segment) {
        reduces ? reduce_segment(matrix, segment) : store_segment(matrix, segment);
      });
    });
    const Dim points = segments_.matrices * segments_.columns * (sweeps ? segments_.rows : 1);
    return b_.finish("reduce stream", segments_.matrices * tasks,
                     points * (1 + (cost_of(fusion_) / (std::ssize(reductions_) + 1))));
  }

 private:
  using Values = std::map<TermId, Expr>;
  // Calls its argument for each row of a block.
  using Sweep = std::function<void(const std::function<void(Point&)>&)>;

  bool varies(const Access& access) const {
    return !access.indexed.empty() ||
           std::any_of(fusion_.reduced.begin(), fusion_.reduced.end(),
                       [&](int axis) { return access.strides[axis] != 0; });
  }

  Combiner combiner_of(size_t reduction) const {
    return std::get<Reduce>(fusion_.terms[reductions_[reduction]].operation).combiner;
  }
  DType dtype_of(size_t reduction) const { return fusion_.terms[reductions_[reduction]].dtype; }
  Expr identity(size_t reduction, DType dtype) {
    return splat(emit_identity(b_, combiner_of(reduction), dtype), segments_.lanes);
  }

  Expr partial_at(size_t reduction, Expr matrix, Expr segment, Expr column) {
    const Expr first = matrix + b_.index(segments_.matrices * static_cast<int64_t>(reduction));
    const Expr row = (first * b_.index(segments_.count)) + segment;
    return advance(b_.buffer(partials_buffer_), (row * b_.index(segments_.padded_columns)) + column,
                   sizeof(double));
  }
  Expr total_at(size_t reduction, Expr column) {
    return advance(totals_,
                   b_.index(segments_.padded_columns * static_cast<int64_t>(reduction)) + column,
                   sizeof(double));
  }

  void for_each_padded_vector(const std::function<void(Expr)>& body) {
    b_.loop(b_.index(0), b_.index(segments_.padded_columns), segments_.lanes, body);
  }

  void gather_totals(Expr matrix) {
    for (size_t reduction = 0; reduction < done_; ++reduction) {
      for_each_padded_vector([&](Expr column) {
        const loop::Variable total(identity(reduction, DType::F64));
        b_.loop(b_.index(segments_.count), [&](Expr segment) {
          total.set(emit_combine(combiner_of(reduction), total.get(),
                                 b_.load(wide_, partial_at(reduction, matrix, segment, column)),
                                 DType::F64));
        });
        b_.store(total_at(reduction, column),
                 convert(total.get(), memory_scalar(dtype_of(reduction))));
      });
    }
  }

  Point point_at(Expr matrix, Expr row, Expr column, Lanes lanes, const Values& known) const {
    Point point(
        fusion_,
        {{segments_.kept.outer, matrix}, {fusion_.reduced, row}, {segments_.kept.inner, column}},
        lanes);
    for (const auto& [id, value] : known) point.define(id, value);
    return point;
  }

  // The terms that are the same in every row, and can be computed by now.
  Values column_values(Expr matrix, Expr column, Lanes lanes) {
    Values known;
    for (size_t reduction = 0; reduction < done_; ++reduction)
      known[reductions_[reduction]] = b_.load({memory_scalar(dtype_of(reduction)), segments_.lanes},
                                              total_at(reduction, column));
    Point point = point_at(matrix, b_.index(0), column, lanes, known);
    for (TermId id = 0; id < std::ssize(fusion_.terms); ++id) {
      const Term& term = fusion_.terms[id];
      const bool is_same = term.access.strides.empty()
                               ? std::all_of(term.operands.begin(), term.operands.end(),
                                             [&](TermId from) { return known.contains(from); })
                               : !varies(term.access);
      if (is_same && term.kind != Term::Kind::Reduction) known[id] = point.value(id);
    }
    return known;
  }

  void for_each_vector_of_columns(const std::function<void(Expr, Lanes)>& body) {
    for_each_vector(b_.index(0), b_.index(segments_.columns), segments_.columns, segments_.lanes,
                    body);
  }

  void for_each_block(Expr matrix, Expr segment,
                      const std::function<void(Expr, const Sweep&)>& body) {
    const Expr length = b_.index(ceil_divide(segments_.rows, segments_.count));
    const Expr end = min((segment + 1) * length, b_.index(segments_.rows));
    const int64_t step = std::clamp(kElementsPerBlock / segments_.columns.constant(),
                                    kFewestRowsPerBlock, kMaxRowsPerBlock);
    b_.loop(segment * length, end, step, [&](Expr first) {
      for_each_vector_of_columns([&](Expr column, Lanes lanes) {
        const Values known = column_values(matrix, column, lanes);
        body(column, [&](const std::function<void(Point&)>& visit) {
          b_.loop(first, min(first + step, end), 1, [&](Expr row) {
            Point point = point_at(matrix, row, column, lanes, known);
            visit(point);
          });
        });
      });
    });
  }

  void reduce_segment(Expr matrix, Expr segment) {
    const Combiner combiner = combiner_of(done_);
    const TermId operand = fusion_.terms[reductions_[done_]].operands[0];
    for_each_padded_vector([&](Expr column) {
      b_.store(partial_at(done_, matrix, segment, column), identity(done_, DType::F64));
    });
    for_each_block(matrix, segment, [&](Expr column, const Sweep& sweep) {
      const loop::Variable block(identity(done_, dtype_of(done_)));
      sweep([&](Point& point) {
        block.set(emit_combine(combiner, block.get(), point.value(operand), dtype_of(done_)));
      });
      const Expr partial = partial_at(done_, matrix, segment, column);
      b_.store(partial, emit_combine(combiner, b_.load(wide_, partial),
                                     convert(block.get(), Scalar::F64), DType::F64));
    });
  }

  void store_segment(Expr matrix, Expr segment) {
    for (const Store& store : fusion_.stores) {
      if (varies(store.access)) {
        for_each_block(matrix, segment, [&](Expr, const Sweep& sweep) {
          sweep([&](Point& point) { point.store(store); });
        });
        continue;
      }
      b_.when(is_equal(segment, 0), [&] {
        for_each_vector_of_columns([&](Expr column, Lanes lanes) {
          point_at(matrix, b_.index(0), column, lanes, column_values(matrix, column, lanes))
              .store(store);
        });
      });
    }
  }

  const Fusion& fusion_;
  Segments segments_;
  std::vector<TermId> reductions_;
  int partials_buffer_;
  size_t done_;
  loop::Type wide_;
  KernelBuilder b_;
  Expr totals_;  // [reduction][column]
};

}  // namespace

bool suits_streaming(const Fusion& fusion) {
  const SplitAxes kept = split_inner_run(fusion, kept_axes(fusion));
  if (kept.inner.empty() || kept.inner.back() < fusion.reduced.back()) return false;
  const Dim columns = extent_of(fusion, kept.inner);
  return columns.is_constant() && columns != 0 &&
         extent_of(fusion, fusion.reduced).range().max >= kShortestStreamed &&
         std::all_of(fusion.terms.begin(), fusion.terms.end(), [](const Term& term) {
           return term.kind != Term::Kind::Reduction || term.dtype == DType::F32 ||
                  term.dtype == DType::F64;
         });
}

Dim partial_count(const Fusion& fusion, const Target& target) {
  const Segments segments(fusion, target);
  return segments.matrices * segments.count * segments.padded_columns *
         std::ssize(reductions_of(fusion));
}

std::vector<GeneratedKernel> generate_streamed_reduce(const Fusion& fusion, int partials_buffer,
                                                      const Target& target) {
  std::vector<GeneratedKernel> kernels;
  for (size_t done = 0; done <= reductions_of(fusion).size(); ++done)
    kernels.push_back(PassGenerator(fusion, partials_buffer, target, done).generate());
  return kernels;
}

}  // namespace onnxc::codegen::cpu
