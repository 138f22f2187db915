// A model as primitives: one flat array, in an order in which it can run, divided into regions.
//
// Primitives are added through ir/builder.h and never change. A pass builds a new graph.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "ir/primitive.h"

namespace onnxc::inline ir {

class Graph;

// A handle to a primitive. References that it returns stay valid as the graph grows.
class Value {
 public:
  Value() = default;
  Value(Graph* graph, ValueId id) : graph_(graph), id_(id) {}

  explicit operator bool() const { return graph_ != nullptr; }
  Graph& graph() const { return *graph_; }
  ValueId id() const { return id_; }
  const Primitive& primitive() const;

  Op op() const { return primitive().op(); }
  template <class T>
  const T* as() const {
    return std::get_if<T>(&primitive().operation);
  }
  int operand_count() const { return static_cast<int>(primitive().operands.size()); }
  Value operand(int index) const { return {graph_, primitive().operands.at(index)}; }
  std::vector<Value> operands() const;
  bool is_constant() const { return primitive().constness == Constness::Constant; }

  const Type& type() const { return primitive().type; }
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return static_cast<int>(shape().size()); }
  Dim dim(int axis) const { return shape().at(axis < 0 ? axis + rank() : axis); }

  friend bool operator==(Value a, Value b) = default;

 private:
  Graph* graph_ = nullptr;
  ValueId id_ = 0;
};

inline constexpr RegionId kRootRegion = 0;

struct Region {
  RegionId parent = kRootRegion;
  std::vector<ValueId> inputs;
  std::vector<ValueId> primitives;  // Inputs included, in order.
  std::vector<ValueId> results;
};

// What users see of an input or an output of the model.
struct Port {
  std::string name;
  std::string declared;  // The type with the model's own names for dimensions: "f32[batch,3]".
  // An input that may be left out, and what stands in for it then: an initializer that was kept.
  std::optional<Tensor> fallback;
  bool overwritten = false;  // An input whose memory a run may write.
};

// A node of the model, and the types that its outputs were found to have.
struct NodeRecord {
  SourceNode source;
  std::vector<std::string> output_types;
};

// What passes leave alone.
struct ModelInfo {
  std::string name;
  std::vector<Port> inputs;                // One for each input of the root region.
  std::vector<Port> outputs;               // One for each of its results.
  std::vector<std::string> folded_inputs;  // Inputs whose initializers became constants.
  std::vector<NodeRecord> nodes;
};

// Neither copied nor moved, since values point at it.
class Graph {
 public:
  Graph();
  // An empty graph that shares the symbols and the ModelInfo of `other`.
  static std::unique_ptr<Graph> empty_like(const Graph& other);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  int size() const;
  const Primitive& at(ValueId id) const;
  Value value(ValueId id) { return {this, id}; }
  std::vector<ValueId> ids_of(std::span<const Value> values) const;  // They must be its own.
  const Region& region(RegionId id) const;
  const Region& root() const { return region(kRootRegion); }
  int region_count() const;
  DimTable& dims() const;
  ModelInfo& info() const;
  SourceNode source_of(ValueId id) const;  // Its first origin, if it has one.

  // ---- Building. New primitives go to the end of the current region, with the current origins.

  void set_origins(std::vector<int32_t> origins);
  const std::vector<int32_t>& origins() const;
  RegionId current_region() const;
  // Makes a region inside the current one, and calls `build` with it current. `build` adds the
  // inputs first and returns the results. The current region is restored after an exception too.
  // A region that no primitive takes is dead.
  RegionId add_region(const std::function<std::vector<Value>()>& build);
  void set_results(std::span<const Value> results);  // Of the root region.

  // Adds a primitive unchecked, with its type resolved, or finds its equal in this region or an
  // enclosing one. Guards are equal if their conditions are. Inputs, primitives with bindings or
  // regions, and those that give several values and their Results are always added.
  Value add(Operation operation, std::span<const Value> operands, Type type,
            std::vector<Binding> bindings = {});
  // An equal primitive in this region or an enclosing one, whatever its bindings, or no value.
  // It finds pure library calls too.
  Value find(const Operation& operation, std::span<const Value> operands, const Type& type);
  std::optional<ValueId> binder_of(int symbol) const;  // The primitive that binds it, if any yet.

  // `dim` with the guarded equalities of the current and the enclosing regions applied.
  Dim resolve(Dim dim) const;
  Shape resolve(Shape shape) const;
  // Records an equality that a guard of the current region has secured. From here on `resolve`
  // puts one side for the other, if that one is a lone atom and mentions the newest symbol.
  void merge(Dim a, Dim b);
  // What `merge` was given in a region. A pass may replay these at the start of the region that it
  // rebuilds, because guards are checked as soon as their symbols are bound.
  std::span<const std::pair<Dim, Dim>> merges(RegionId id) const;

  struct State;

 private:
  std::unique_ptr<State> state_;
};

// Appends those of `more` that are new, up to a few.
void add_origins(std::vector<int32_t>& origins, const std::vector<int32_t>& more);

}  // namespace onnxc::inline ir
