// Computes only as much of each constant as its users read.
//
//   m = less (iota [n,1]) (iota [1,n]); y = slice m [0,0] [4,4]   ->   16 comparisons, whatever n
//
// A walk from the result finds one box of each value that holds all that is read of it. A walk back
// computes the boxes.
#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "base/support/checked.h"
#include "ir/evaluator/compute.h"
#include "ir/evaluator/evaluate.h"
#include "ir/library/library.h"
#include "ir/walk.h"

namespace onnxc::inline ir {
namespace {

constexpr int64_t kElementsInAPart = int64_t{1} << 24;
// Folding may take this many operations, and some more for each element of a constant that it
// reads.
constexpr int64_t kFoldingAllowance = int64_t{1} << 24;
constexpr int64_t kFoldingAllowanceOfAnElement = 16;

// Evenly spaced positions along one axis. The step of a single position is 0.
struct Stretch {
  int64_t first = 0;
  int64_t step = 0;
  int64_t count = 1;

  int64_t last() const { return first + (step * (count - 1)); }
  bool operator==(const Stretch&) const = default;
};
using Box = std::vector<Stretch>;  // Has no axes for what is not a tensor of static shape.

// The fewest ascending positions that include those of both.
Stretch hull(const Stretch& a, const Stretch& b) {
  const auto [first, last] = std::minmax({a.first, a.last(), b.first, b.last()});
  const int64_t step = std::gcd(std::gcd(a.step, b.step), a.first - b.first);
  return {first, step, step == 0 ? 1 : ((last - first) / step) + 1};
}

Box whole(const Primitive& primitive) {
  Box box;
  if (primitive.op() == Op::LibraryCall || !primitive.type.is_static()) return box;
  for (const int64_t extent : primitive.type.extents())
    box.push_back({0, extent > 1 ? 1 : 0, extent});
  return box;
}

Extents extents_of(const Box& box) {
  Extents extents;
  for (const Stretch& stretch : box) extents.push_back(stretch.count);
  return extents;
}

bool is_empty(const Box& box) {
  return std::any_of(box.begin(), box.end(), [](const Stretch& axis) { return axis.count == 0; });
}

// Whether a box of the primitive follows from boxes of its operands.
bool computes_parts(const Graph& graph, const Primitive& primitive) {
  if (!primitive.type.is_static() || is_empty(whole(primitive))) return false;
  if (primitive.operands.empty()) return primitive.op() == Op::Iota;
  return std::ranges::all_of(primitive.operands, [&](ValueId id) {
    const Type& operand = graph.at(id).type;
    return operand.is_static() &&
           (primitive.op() == Op::Slice || axes_along(primitive, operand.shape));
  });
}

Box sliced_box(const Slice& slice, Box box) {
  for (size_t axis = 0; axis < box.size(); ++axis) {
    const int64_t step = slice.steps[axis].constant();
    box[axis].first = slice.starts[axis].constant() + (box[axis].first * step);
    box[axis].step *= step;
  }
  return box;
}

// What `box` of a primitive that computes parts reads of an operand, in the order of reading.
Box box_read(const Primitive& primitive, const Box& box, const Shape& operand) {
  if (const auto* slice = std::get_if<Slice>(&primitive.operation)) return sliced_box(*slice, box);
  Box read;
  for (const int axis : axes_along(primitive, operand).value_or(Axes()))
    read.push_back(axis < 0 ? Stretch() : box[axis]);
  return read;
}

// The terms that go into one element, where the sizes of the operands do not bound their total.
int64_t terms_of(const Graph& graph, const Primitive& primitive) {
  Shape factors;
  if (primitive.op() == Op::MatMul) factors = {graph.at(primitive.operands[0]).type.shape.back()};
  if (const auto* pool = std::get_if<WindowReduce>(&primitive.operation))
    factors = pool->window.sizes;
  if (primitive.op() == Op::Convolution) {
    const Shape& weights = graph.at(primitive.operands[1]).type.shape;
    factors.assign(weights.begin() + 1, weights.end());
  }
  for (Dim& factor : factors) factor = max(factor, 1);
  return product(factors).constant();
}

class ConstantEvaluation {
 public:
  ConstantEvaluation(const Graph& graph, ValueId result, const Box& box) : graph_(graph) {
    request(result, box);
    // Operands have lower ids, so all requests for a value come before its own turn.
    for (auto part = parts_.end(); part != parts_.begin();) {
      --part;
      request_operands(graph.at(part->first), part->second);
    }
  }

  bool computes_more_than(int64_t elements) const {
    return std::any_of(parts_.begin(), parts_.end(), [&](const auto& entry) {
      return graph_.at(entry.first).op() != Op::Constant &&
             element_count(extents_of(entry.second.box)) > elements;
    });
  }

  bool is_within_folding_limit() const {
    int64_t allowance = kFoldingAllowance;
    int64_t work = 0;
    for (const auto& [id, part] : parts_) {
      const Primitive& primitive = graph_.at(id);
      const int64_t elements = element_count(extents_of(part.box));
      if (primitive.op() == Op::Constant) {
        allowance += kFoldingAllowanceOfAnElement * elements;
      } else {
        work = saturating_add(work, saturating_multiply(elements, terms_of(graph_, primitive)));
      }
    }
    return work <= allowance;
  }

  Tensor run() {
    for (auto& entry : parts_) {
      eval::run_blaming(graph_, entry.first, [&] {
        entry.second.value = compute(graph_.at(entry.first), entry.second);
      });
    }
    return parts_.rbegin()->second.value.tensor();
  }

 private:
  struct Part {
    Box box;
    std::vector<Box> reads;  // One for each operand.
    int readers = 0;
    RuntimeValue value;
  };

  void request(ValueId id, const Box& box) {
    Part& part = parts_[id];
    if (part.readers++ == 0) part.box = box;
    if (is_empty(box)) return;
    for (size_t axis = 0; axis < box.size(); ++axis)
      part.box[axis] = hull(part.box[axis], box[axis]);
  }

  void request_operands(const Primitive& primitive, Part& part) {
    const bool partial = computes_parts(graph_, primitive);
    if (!partial) part.box = whole(primitive);
    if (is_empty(part.box) && primitive.op() == Op::Slice) return;
    for (const ValueId id : primitive.operands) {
      const Primitive& operand = graph_.at(id);
      part.reads.push_back(partial ? box_read(primitive, part.box, operand.type.shape)
                                   : whole(operand));
      request(id, part.reads.back());
    }
  }

  // Drops the value once its last reader has it.
  RuntimeValue read(ValueId id, const Box& box) {
    Part& part = parts_.at(id);
    RuntimeValue value = --part.readers == 0 ? std::exchange(part.value, {}) : part.value;
    if (box == part.box) return value;
    Extents starts;
    Extents steps;
    for (size_t axis = 0; axis < box.size(); ++axis) {
      const int64_t spacing = std::max<int64_t>(part.box[axis].step, 1);
      starts.push_back((box[axis].first - part.box[axis].first) / spacing);
      steps.push_back(box[axis].step / spacing);
    }
    return eval::slice(value.tensor(), starts, steps, extents_of(box));
  }

  RuntimeValue compute(const Primitive& primitive, const Part& part) {
    std::vector<RuntimeValue> operands;
    for (size_t i = 0; i < part.reads.size(); ++i)
      operands.push_back(read(primitive.operands[i], part.reads[i]));
    if (const auto* call = std::get_if<LibraryCall>(&primitive.operation))
      return RuntimeValue::sequence(run_library(*call, operands));
    if (const auto* result = std::get_if<Result>(&primitive.operation))
      return operands[0].items()[result->index];
    ONNXC_CHECK(primitive.type.is_static());
    const Box& box = part.box;
    if (primitive.op() == Op::Iota) return eval::iota(box[0].count, box[0].first, box[0].step);
    if (primitive.op() == Op::Slice && computes_parts(graph_, primitive))
      return operands[0];  // Reading it has sliced it.
    std::vector<Tensor> tensors;
    for (const RuntimeValue& operand : operands) tensors.push_back(operand.tensor());
    DimValues no_symbols(0);
    return eval::compute(primitive, tensors, extents_of(box), no_symbols);
  }

  const Graph& graph_;
  std::map<ValueId, Part> parts_;
};

}  // namespace

Tensor evaluate_constant(const Graph& graph, ValueId id) {
  return ConstantEvaluation(graph, id, whole(graph.at(id))).run();
}

std::optional<Tensor> fold_within_limit(const Graph& graph, ValueId id) {
  ConstantEvaluation evaluation(graph, id, whole(graph.at(id)));
  if (!evaluation.is_within_folding_limit()) return std::nullopt;
  return evaluation.run();
}

void for_each_constant_part(const Graph& graph, ValueId id,
                            const std::function<void(int64_t, const Tensor&)>& take) {
  const Primitive& primitive = graph.at(id);
  const Box all = whole(primitive);
  const int64_t elements = element_count(extents_of(all));
  const auto take_whole = [&] { take(0, evaluate_constant(graph, id)); };
  const int width = bit_width(primitive.type.dtype) / 8;
  if (elements <= kElementsInAPart || width == 0 || !computes_parts(graph, primitive))
    return take_whole();

  size_t axis = 0;
  while (all[axis].count == 1) ++axis;
  const int64_t rows = all[axis].count;
  const int64_t row_elements = elements / rows;
  const int64_t rows_in_a_part = std::max<int64_t>(kElementsInAPart / row_elements, 1);
  const auto rows_from = [&](int64_t first) {
    Box box = all;
    const int64_t count = std::min(rows_in_a_part, rows - first);
    box[axis] = {first, count > 1 ? 1 : 0, count};
    return ConstantEvaluation(graph, id, box);
  };
  if (rows_from(0).computes_more_than(rows_in_a_part * row_elements)) return take_whole();
  for (int64_t first = 0; first < rows; first += rows_in_a_part)
    take(first * row_elements * width, rows_from(first).run());
}

}  // namespace onnxc::inline ir
