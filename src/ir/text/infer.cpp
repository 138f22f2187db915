#include "ir/text/infer.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/builder.h"
#include "ir/text/literals.h"

namespace onnxc::inline ir::text {
namespace {

// A visitor of operations.
class Inference {
 public:
  Inference(Graph& graph, const std::vector<Value>& operands, const Hint& hint)
      : graph_(graph), operands_(operands), hint_(hint) {}

  Value operator()(const Iota&) { return iota(graph_, shape_of_rank(1)[0]); }
  Value operator()(const DimsAsValue& op) { return dims_value(graph_, op.elements); }
  Value operator()(const Unary& op) { return unary(op.op, at(0)); }
  Value operator()(const Binary& op) { return binary(op.op, at(0), at(1)); }
  Value operator()(const Compare& op) { return compare(op.op, at(0), at(1)); }
  Value operator()(const Select&) { return select(at(0), at(1), at(2)); }
  Value operator()(const Cast& op) { return cast(at(0), hint_.dtype, op.narrowing); }
  Value operator()(const Bitcast&) { return bitcast(at(0), hint_.dtype); }
  Value operator()(const Reshape&) { return reshape(at(0), hint_.shape); }
  Value operator()(const Transpose& op) { return transpose(at(0), op.order); }
  Value operator()(const Broadcast&) { return broadcast_to(at(0), hint_.shape); }
  Value operator()(const Slice& op) { return slice(at(0), op.starts, op.steps, hint_.shape); }
  Value operator()(const Pad& op) { return pad(at(0), at(1), op.before, hint_.shape); }
  Value operator()(const Concat& op) { return concat(from(0), op.axis); }
  Value operator()(const Gather& op) { return gather(at(0), op.follows, from(1), hint_.shape); }
  Value operator()(const Scatter& op) {
    return scatter(at(0), op.follows, from(2), at(1), op.combiner);
  }
  Value operator()(const Reduce& op) { return reduce(op.combiner, at(0), op.axes); }
  Value operator()(const ArgReduce& op) { return arg_reduce(op.combiner, at(0), op.axis, op.last); }
  Value operator()(const Scan& op) { return scan(op.combiner, at(0), op.axis); }
  Value operator()(const WindowReduce& op) {
    return window_reduce(op.combiner, at(0), op.window, hint_.shape);
  }
  Value operator()(const MatMul&) { return matmul(at(0), at(1)); }
  Value operator()(const Convolution& op) {
    return convolution(at(0), at(1), op.window, op.groups, hint_.shape);
  }
  template <class Other>
  Value operator()(const Other&) {
    throw Error(Kind::InvalidGraph, "this primitive needs its type");
  }

  std::vector<Value> run(const Operation& operation) {
    std::vector<Value> values;
    if (const auto* branch = std::get_if<If>(&operation)) {
      values = if_else(at(0), branch->then_region, branch->else_region);
    } else if (const auto* repeat = std::get_if<Loop>(&operation)) {
      values = while_loop(at(0), at(1), from(2), repeat->body);
    } else {
      values = {std::visit(*this, operation)};
    }
    if (used_ < operands_.size()) throw Error(Kind::InvalidGraph, "there are too many operands");
    return values;
  }

 private:
  void use(size_t count) {
    if (count > operands_.size()) throw Error(Kind::InvalidGraph, "there are too few operands");
    used_ = std::max(used_, count);
  }

  Value at(size_t index) {
    use(index + 1);
    return operands_[index];
  }

  std::span<const Value> from(size_t first) {
    use(std::max(first, operands_.size()));
    return std::span(operands_).subspan(first);
  }

  const Shape& shape_of_rank(size_t rank) const {
    if (hint_.shape.size() != rank)
      throw Error(Kind::InvalidGraph, fmt::format("expected a shape of rank {}", rank));
    return hint_.shape;
  }

  Graph& graph_;
  const std::vector<Value>& operands_;
  const Hint& hint_;
  size_t used_ = 0;
};

}  // namespace

Hint parse_hint(Op op, Scanner& in, DimParser& dims) {
  if (op == Op::Cast || op == Op::Bitcast) return {.dtype = parse_dtype(in)};
  for (const Op shaped : {Op::Iota, Op::Reshape, Op::Broadcast, Op::Slice, Op::Pad, Op::Gather,
                          Op::WindowReduce, Op::Convolution})
    if (op == shaped) return {.shape = dims.shape()};
  return {};
}

std::vector<Value> infer(Graph& graph, const Operation& operation,
                         const std::vector<Value>& operands, const Hint& hint) {
  return Inference(graph, operands, hint).run(operation);
}

}  // namespace onnxc::inline ir::text
