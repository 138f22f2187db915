// What a program does when it runs: steps over buffers, sized by expressions over symbols.
//
// Plain data, whose parts refer to one another by index. The numbers of its enums are stored in
// `.oxc` files: add at the end only.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "base/support/diagnostic.h"
#include "base/tensor/runtime_value.h"

namespace onnxc::runtime::plan {

using ExpressionId = int32_t;
using BufferId = int32_t;
using RegionId = int32_t;
using NodeId = int32_t;
inline constexpr int32_t kNone = -1;

// Operands come before their users. Sums and products saturate, and dividing by zero gives zero.
// Symbols are numbered in the order in which a run binds them, so an expression is computed when
// the newest symbol that it mentions is bound.
struct Expression {
  enum class Op : uint8_t { Constant, Symbol, Add, Multiply, FloorDivide, Min, Max, Broadcast };
  Op op = Op::Constant;
  int64_t value = 0;  // The constant, or the symbol's number.
  ExpressionId left = 0;
  ExpressionId right = 0;  // Broadcast gives `right` if `left` is 1, else `left`.
};

struct Buffer {
  enum class Place : uint8_t {
    Arena,    // In the arena of the region that lists it. Only kernels and WriteDims touch it.
    Heap,     // A value of its own: an input, a result, or a tensor that a step allocates.
    Weights,  // A constant: in the program's weights, or in `strings`.
  };
  Place place = Place::Arena;
  DType dtype = DType::F32;
  ExpressionId elements = kNone;  // Unless it is on the heap and no step allocates it.
  int64_t weights_offset = 0;
  // In an arena, it starts where the highest of these ends. They come before it in Region::arena.
  std::vector<BufferId> above;
  std::vector<std::string> strings;  // The elements of a constant of strings.
  // In a GPU's memory, as all that its kernels address must be. An input is never marked, nor is
  // what a Branch or a Loop may hand on from either side: they are wherever a run has them.
  bool on_device = false;
};

// A whole heap or weights buffer, as a RuntimeValue.
struct Operand {
  BufferId buffer = 0;
  bool reshaped = false;  // If so it is a tensor, and is given this shape.
  std::vector<ExpressionId> shape;
};

struct Address {
  BufferId buffer = 0;
  ExpressionId byte_offset = 0;
};

// On a GPU it is a launch, and a task is a block of threads.
struct CallKernel {
  int32_t kernel = 0;
  std::vector<Address> buffers;
  std::vector<ExpressionId> parameters;
  ExpressionId tasks = 0;            // With none, the kernel is not called.
  ExpressionId scratch_bytes = 0;    // For each thread, the header included.
  std::vector<NodeId> index_checks;  // The node that each check in the kernel belongs to, or kNone.
  // For profiles, and to keep small work on one thread.
  ExpressionId operations = 0;
  ExpressionId bytes_moved = 0;
  // It does the work of the step before it, at other sizes. Only one of them has tasks.
  bool is_alternative = false;
};

// Fails where `condition` is negative, with texts[0], values[0], texts[1], ...
struct CheckGuard {
  ExpressionId condition = 0;
  Kind kind = Kind::ShapeMismatch;
  std::vector<std::string> texts;
  std::vector<ExpressionId> values;
};

// Gives a symbol an extent of a heap tensor or, with axis kNone, the value of an i64 scalar.
struct BindSymbol {
  int32_t symbol = 0;
  BufferId buffer = 0;
  int32_t axis = kNone;
};

// Fills a buffer of integers or bools.
struct WriteDims {
  BufferId buffer = 0;
  std::vector<ExpressionId> elements;
};

// Calls one of the library kernels that ir/library/families.h lists.
struct CallLibrary {
  struct Attribute {
    std::string name;
    std::vector<int64_t> integers;  // If there are none, it is `texts`.
    std::vector<std::string> texts;
  };
  std::string name;
  std::vector<Attribute> attributes;
  std::vector<Operand> operands;
  std::vector<BufferId> results;  // On the heap, or kNone where unused. It may give more.
};

// Runs IR text in the evaluator. Its inputs are `scalars`, as i64, and then `operands`.
struct Evaluate {
  std::string graph;
  std::string reason;  // Why no generated code does this.
  std::vector<ExpressionId> scalars;
  std::vector<Operand> operands;
  std::vector<BufferId> results;  // On the heap.
};

struct Branch {
  Operand condition;
  RegionId then_region = 0;
  RegionId else_region = 0;
  std::vector<BufferId> results;  // On the heap, or kNone where unused.
};

// As the IR's Loop.
struct Loop {
  struct Stack {
    DType dtype = DType::F32;
    std::vector<ExpressionId> empty_shape;  // What it has after no iterations.
  };
  Operand max_iterations;
  Operand condition;
  std::vector<Operand> carried;
  RegionId body = 0;
  std::vector<Stack> stacks;
  std::vector<BufferId> results;  // Carried and then stacked; on the heap, or kNone where unused.
};

// A subgraph that the plan's back end computes. See include/onnxc/backend.h.
struct Offload {
  struct Value {
    std::string kind;
    DType dtype = DType::F32;
    std::vector<ExpressionId> shape;
    std::vector<int32_t> operands;  // Earlier values.
    std::vector<ExpressionId> parameters;
    std::vector<NodeId> nodes;
    bool in_memory = false;  // An input, a constant or a result. Only those have the next two.
    Address address;
    std::vector<ExpressionId> strides;
  };
  std::vector<Value> values;
  ExpressionId operations = 0;  // For profiles.
};

// Gives `to` the value of `from`: on the GPU if `to` is marked so, and else on the host. It copies
// nothing if the value is there already. A copy to the host waits for the GPU.
struct Transfer {
  BufferId from = 0;  // On the heap, as `to` is.
  BufferId to = 0;
  std::string reason;  // "an input, for a kernel"
};

using Action = std::variant<CallKernel, CheckGuard, BindSymbol, WriteDims, Evaluate, Branch, Loop,
                            Offload, CallLibrary, Transfer>;

struct Step {
  Action action;
  std::vector<NodeId> nodes;        // Where it came from; the first is the one to blame.
  std::vector<BufferId> allocates;  // Heap buffers that are made before it, of rank 1.
  std::vector<BufferId> releases;   // Heap buffers that are dropped after it.
};

// The model, or the body of a Branch or a Loop. Its steps may use the buffers of those around it.
struct Region {
  std::vector<BufferId> inputs;  // On the heap.
  std::vector<Step> steps;
  std::vector<Operand> results;  // None if it is certain to fail.
  // Laid out before step `arena_step`: what comes before binds its sizes and guards them.
  std::vector<BufferId> arena;
  int32_t arena_step = 0;
};

struct Kernel {
  std::string name;         // The generator and its schedule: "matmul 6x16".
  int64_t code_offset = 0;  // For a GPU, of a PTX module that ends in a zero byte.
  int32_t threads = 0;      // In a block on a GPU.
  int64_t shared_bytes = 0;
};

// A check of one of a GPU's matrix instructions. One block of the kernel, given a buffer with
// `input` and one for its result, must leave `expected` there.
struct KnownAnswer {
  std::string instruction;
  int32_t kernel = 0;
  std::string input;
  std::string expected;
};

struct DeclaredAxis {
  int64_t extent = kNone;
  std::string name;
};

struct Port {
  std::string name;
  std::string declared;  // "f32[batch,3]"
  std::vector<Container> containers;
  DType dtype = DType::F32;
  DType key = DType::I64;
  bool ranked = true;
  Extents extents;        // kNone where any size will do.
  bool optional = false;  // An input that may be left out: `default_value` stands in.
  Operand default_value;
  // The model's own word on each axis, which for an output may be wrong. Empty if it has none.
  std::vector<DeclaredAxis> declared_axes;
};

struct Node {
  SourceNode source;
  std::vector<std::string> output_types;
  std::string why_not_offloaded;  // If the plan has a back end, and onnxc does work for the node.
  std::string why_not_fused;      // If a fusion with the node nearly matched.
};

// What the model says of itself. No run depends on it.
struct About {
  struct Entry {
    std::string key;
    std::string value;
  };
  std::string producer;
  std::string domain;
  int64_t version = 0;
  std::string description;
  std::string graph_description;
  std::vector<Entry> metadata;
};

struct BackendRecord {
  std::string name;  // Empty if there is none.
  int32_t revision = 0;
  std::string folder;  // Where it lay when the program was compiled.
};

struct Plan {
  std::string name;    // The ONNX graph's.
  std::string target;  // Its name; empty if there is no code.
  std::vector<std::string> cpu_features;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<std::string> folded_inputs;   // Inputs whose initializers became constants.
  std::vector<std::string> constant_names;  // The initializers that no run can override.
  std::vector<Node> nodes;
  int32_t symbol_count = 0;
  std::vector<Expression> expressions;
  std::vector<Buffer> buffers;
  std::vector<Kernel> kernels;
  std::vector<Region> regions;  // The first is the model's: it takes `inputs` and gives `outputs`.
  About about;
  BackendRecord backend;
  bool is_for_gpu = false;
  std::vector<KnownAnswer> known_answers;
};

}  // namespace onnxc::runtime::plan

namespace onnxc {
namespace plan = runtime::plan;
}  // namespace onnxc
