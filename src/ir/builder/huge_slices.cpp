// Slices a huge tensor that is expanded from small ones before it is expanded.
//
//   m = less (iota [n,1]) (iota [1,n]); slice m [0,0] [k,k]   ->   less (iota [k,1]) (iota [1,k])
//
// Models hold such masks and tables for the longest input that they could ever take.
#include "ir/builder/emit.h"
#include "ir/formula.h"
#include "ir/walk.h"

namespace onnxc::inline ir::builder {
namespace {

constexpr int64_t kFewestHugeElements = int64_t{1} << 20;
// Counts a shared primitive once for each use, and so bounds the depth and the work of `cut_out`.
constexpr int kMaxHugePrimitives = 64;

bool is_huge(Value x) {
  return x.type().is_static() && product(x.shape()).constant() >= kFewestHugeElements;
}

bool is_expansion(Value root) {
  std::vector<Value> work = {root};
  for (int seen = 0; !work.empty(); ++seen) {
    const Value x = work.back();
    work.pop_back();
    if (seen == kMaxHugePrimitives || (x.operand_count() == 0 && x.op() != Op::Iota)) return false;
    for (const Value operand : x.operands()) {
      if (!axes_along(x.primitive(), operand.shape())) return false;
      if (is_huge(operand)) work.push_back(operand);
    }
  }
  return true;
}

Value cut_out(Value x, const Slice& cut, const Shape& sizes);

Value cut_operand(Value x, Value operand, const Slice& cut, const Shape& sizes) {
  Slice inner;
  Shape inner_sizes;
  for (const int axis : axes_along(x.primitive(), operand.shape()).value_or(Axes())) {
    inner.starts.push_back(axis < 0 ? 0 : cut.starts[axis]);
    inner.steps.push_back(axis < 0 ? 1 : cut.steps[axis]);
    inner_sizes.push_back(axis < 0 ? 1 : sizes[axis]);
  }
  if (is_huge(operand)) return cut_out(operand, inner, inner_sizes);
  return slice(operand, inner.starts, inner.steps, inner_sizes);
}

Value cut_out(Value x, const Slice& cut, const Shape& sizes) {
  Graph& graph = x.graph();
  if (x.op() == Op::Iota)
    return iota(graph, sizes[0]) * dim_value(graph, cut.steps[0]) + dim_value(graph, cut.starts[0]);
  std::vector<Value> operands;
  for (const Value operand : x.operands()) operands.push_back(cut_operand(x, operand, cut, sizes));
  if (x.op() == Op::Reshape) return retyped(operands[0], sizes);
  return emit(graph, x.primitive().operation, operands, {x.dtype(), sizes});
}

}  // namespace

Value slice_before_expanding(Value x, const Slice& cut, const Shape& sizes) {
  return sizes != x.shape() && is_huge(x) && is_expansion(x) ? cut_out(x, cut, sizes) : Value();
}

}  // namespace onnxc::inline ir::builder
