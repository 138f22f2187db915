// A fusion group as a generator gets it: what one kernel computes, apart from how. It is terms over
// a space of points, and where they are stored.
//
//   y = relu(conv(x, w) + bias)   ->   t0 = anchor; t1 = load bias [0,0,0,1]; t2 = add t0 t1;
//                                      t3 = literal 0; t4 = max t2 t3; store y t4
//
// Views are gone by now: each access is a buffer and a stride for every axis of the space.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "codegen/loop/function.h"
#include "ir/graph.h"

namespace onnxc::codegen {

using TermId = int;

// An axis of a buffer whose position is a term: wrapped if negative, and checked.
struct IndexedAxis {
  TermId index;
  Dim extent;
  Dim stride;
};

struct Access {
  int buffer = 0;
  Shape strides;  // In elements; 0 along an axis on which it does not depend.
  std::vector<IndexedAxis> indexed;
  int check = 0;  // The number under which the kernel reports a bad index.
  Dim offset;     // The elements by which its buffer starts after an aligned address.
};

struct Term {
  enum class Kind : uint8_t {
    Load,       // access
    Literal,    // literal
    Position,   // start plus the offset that access.strides give
    Compute,    // operation, which is element-wise, on operands
    Reduction,  // operation, a Reduce, of operands[0] over the reduced axes
    Anchor,     // what the generator itself computes: a sum of products, a window's maximum
  };
  // How a Compute is carried out.
  enum class Method : uint8_t {
    AsWritten,
    OnePlusErf,    // An Add of an Erf and 1, by `loop::one_plus_erf`.
    FlushingCast,  // A Cast of an f32 to bf16 that may make zero of a denormal.
  };
  Kind kind = Kind::Load;
  Method method = Method::AsWritten;
  DType dtype = DType::F32;
  Access access;
  Tensor literal;
  Dim start;
  Operation operation;
  std::vector<TermId> operands;  // Earlier terms.
};

struct Store {
  Access access;
  TermId term = 0;
  Combiner combiner = Combiner::Replace;
};

struct Fusion {
  Shape extents;  // Outermost first. Vectors run along the last.
  Axes reduced;
  std::vector<Term> terms;
  std::vector<Store> stores;
  bool is_for_gpu = false;
};

// A buffer of a kernel, and how far it moves along each axis, in bytes.
struct StridedBuffer {
  int number = 0;
  Shape strides;
};

struct GeneratedKernel {
  std::string name;
  loop::Function function;
  std::vector<Dim> parameters;
  Dim tasks;          // On a GPU, blocks.
  Dim scratch_bytes;  // The header included.
  Dim operations;
};

// Whether generated code handles tensors of this type, and this operation on it.
bool can_generate(DType dtype);
bool can_generate(const Operation& operation, DType operand, DType result);
bool can_generate(const Graph& graph, const Primitive& primitive);

Dim extent_of(const Fusion& fusion, std::span<const int> axes);

// The axes that are not reduced.
Axes kept_axes(const Fusion& fusion);

// Whether the access's offset, and its strides but for those along `run`, are multiples of `lanes`.
bool is_aligned(const Access& access, const Shape& extents, const Axes& run, int lanes);

// Whether the term may differ from one position along the axis to the next.
bool changes_along(const Fusion& fusion, TermId term, int axis);

// Whether a step past the end of axis `inner` is the next step along `outer`.
bool continues(const Shape& extents, const Shape& strides, int outer, int inner);

// `axes` without those of size 1, cut into the part that the loop around the vectors takes and the
// longest end that every access walks as one axis.
struct SplitAxes {
  Axes outer;
  Axes inner;
};
SplitAxes split_inner_run(const Fusion& fusion, const Axes& axes);

// Roughly, instructions for each vector.
int cost_of(const Term& term);
int cost_of(const Fusion& fusion);
// Whether one vector at a time would leave the CPU waiting for results, as in an exponential.
bool has_long_chain(const Fusion& fusion);

}  // namespace onnxc::codegen
