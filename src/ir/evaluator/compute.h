// Computes one primitive from the values of its operands, as ir/primitive.h defines it.
//
// `extents` are always the result's. What the graph's guards secure is checked again, but only as
// a bug in onnxc. Results may share elements with operands.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <new>
#include <span>
#include <stdexcept>
#include <vector>

#include "ir/dim.h"
#include "ir/graph.h"

namespace onnxc::inline ir::eval {

std::vector<int64_t> evaluate_all(std::span<const Dim> dims, DimValues& symbols);

// For a primitive that makes a tensor from tensors: from Constant to Convolution.
Tensor compute(const Primitive& primitive, std::span<const Tensor> operands, const Extents& extents,
               DimValues& symbols);

// Calls `work`, and blames the primitive's node for whatever goes wrong.
template <class Work>
void run_blaming(const Graph& graph, ValueId id, const Work& work) {
  const auto out_of_memory = [&] {
    return Error({.kind = Kind::OutOfMemory,
                  .message = fmt::format("out of memory in {}", name_of(graph.at(id).op())),
                  .stage = Stage::Run,
                  .node = graph.source_of(id)});
  };
  try {
    work();
  } catch (Error& error) {
    error.locate(Stage::Run, graph.source_of(id));
    throw;
  } catch (const std::bad_alloc&) {
    throw out_of_memory();
  } catch (const std::length_error&) {
    throw out_of_memory();
  }
}

// ---- elementwise.cpp

Tensor unary(UnaryOp op, const Tensor& x);
Tensor binary(BinaryOp op, const Tensor& a, const Tensor& b, const Extents& extents);
Tensor compare(CompareOp op, const Tensor& a, const Tensor& b, const Extents& extents);
Tensor select(const Tensor& condition, const Tensor& if_true, const Tensor& if_false,
              const Extents& extents);

// ---- casts.cpp

Tensor cast(const Tensor& x, DType dtype, Narrowing narrowing);
Tensor bitcast(const Tensor& x, DType dtype);

// ---- quantize.cpp

// Nothing unless it is from f32 to bytes, with a scale.
std::optional<Tensor> quantize_to_bytes(std::span<const Tensor> operands, DType dtype,
                                        const Extents& extents);

// ---- movement.cpp

Tensor iota(int64_t count, int64_t first = 0, int64_t step = 1);
Tensor transpose(const Tensor& x, const Axes& order);
Tensor broadcast(const Tensor& x, const Extents& extents);
Tensor slice(const Tensor& x, const Extents& starts, const Extents& steps, const Extents& extents);
Tensor pad(const Tensor& x, const Tensor& fill, const Extents& before, const Extents& extents);
Tensor gather(const Tensor& data, const Axes& follows, std::span<const Tensor> indices,
              const Extents& extents);
Tensor scatter(const Scatter& how, const Tensor& data, const Tensor& updates,
               std::span<const Tensor> indices);

// ---- reductions.cpp

// A Window, one spatial axis at a time, with the values that its dimensions have.
struct WindowAxis {
  int64_t size;
  int64_t stride;
  int64_t dilation;
  int64_t before;
  int64_t operand_extent;
  int64_t result_extent;

  int64_t start(int64_t result_position) const;  // Where the first tap lies; maybe outside.
};

Tensor reduce(Combiner combiner, const Tensor& x, const Extents& extents);
Tensor arg_reduce(const ArgReduce& how, const Tensor& x, const Extents& extents);
Tensor scan(const Scan& how, const Tensor& x);
Tensor window_reduce(Combiner combiner, const Tensor& x, std::span<const WindowAxis> window,
                     const Extents& extents);

// ---- contractions.cpp

Tensor matmul(const Tensor& a, const Tensor& b, ComputeType compute, DType dtype,
              const Extents& extents);
// Positions outside `x` count as `fill`, so an infinite weight over a zero there gives NaN.
Tensor convolution(const Tensor& x, const Tensor& weights, std::span<const WindowAxis> window,
                   int64_t groups, ComputeType compute, DType dtype, const Extents& extents,
                   int64_t fill = 0);

}  // namespace onnxc::inline ir::eval
