#include "ir/graph.h"

#include <algorithm>
#include <cstdint>
#include <deque>
#include <unordered_map>
#include <vector>

#include "ir/dim/node.h"
#include "ir/dim_walk.h"
#include "ir/fields.h"
#include "ir/walk.h"

namespace onnxc::inline ir {
namespace {

struct RegionState {
  Region region;
  std::vector<std::pair<Dim, Dim>> merges;
  bool open = true;  // The current region, or one that encloses it.
};

struct Scope {
  RegionId region = kRootRegion;
  dims::Equalities equalities;
};

bool is_impure(const Primitive& primitive) {
  const auto* call = std::get_if<LibraryCall>(&primitive.operation);
  return primitive.op() == Op::Input || primitive.op() == Op::Deferred ||
         (call != nullptr && !call->pure) || !regions_of(primitive).empty();
}

Constness constness_of(const Graph& graph, const Primitive& primitive) {
  const Op op = primitive.op();
  Constness constness = op == Op::LibraryCall ? Constness::ThroughLibraryCall : Constness::Constant;
  for (const ValueId id : primitive.operands)
    constness = std::min(constness, graph.at(id).constness);
  const bool varies = constness == Constness::Variable || op == Op::Guard || is_impure(primitive) ||
                      !primitive.bindings.empty() ||
                      !std::ranges::all_of(dims_of(primitive), &Dim::is_constant);
  return varies ? Constness::Variable : constness;
}

constexpr int64_t kLargestComparedBytes = 512;

struct KeyWriter {
  std::string key;

  template <class Scalar>
    requires std::is_scalar_v<Scalar>
  void write(Scalar scalar) {
    key.append(reinterpret_cast<const char*>(&scalar), sizeof scalar);
  }

  template <class Items>
  void write_all(const Items& items) {
    write(items.size());
    for (const auto& item : items) write(item);
  }

  template <class Item>
  void write(const std::vector<Item>& items) {
    write_all(items);
  }

  void write(const std::string& text) {
    write(text.size());
    key += text;
  }

  void write(Body body) { write(body.id); }

  void write(Dim dim) {
    write(dim.is_constant());
    dim.is_constant() ? write(dim.constant()) : write(static_cast<const void*>(dim.node()));
  }

  void write(const Tensor& tensor) {
    write(tensor.dtype());
    write(tensor.extents());
    if (tensor.byte_size() > kLargestComparedBytes) {
      write(static_cast<const void*>(tensor.bytes()));
    } else if (tensor.dtype() == DType::String) {
      write_all(tensor.elements<std::string>());
    } else if (tensor.size() > 0) {
      key.append(reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size());
    }
  }

  void write(const Attributes::value_type& attribute) {
    write(attribute.first);
    write(attribute.second);
  }

  void write(const Type& type) {
    write(type.dtype);
    write(type.shape);
    write(type.ranked);
    write(type.bottom);
    write(type.containers);
    write(type.key);
  }
};

// Bytes that two primitives of one graph share exactly if one can stand for the other, bindings and
// regions aside. Large tensors count as equal only if they are the same memory.
std::string primitive_key(const Operation& operation, std::span<const ValueId> operands,
                          const Type& type) {
  KeyWriter writer;
  writer.write(op_of(operation));
  if (const auto* guard = std::get_if<Guard>(&operation)) {
    writer.write(guard->condition);  // A second guard of it could never be the one that fails.
  } else {
    for_each_field(operation, [&](const auto& field) { writer.write(field); });
    writer.write_all(operands);
    writer.write(type);
  }
  return std::move(writer.key);
}

}  // namespace

struct Graph::State {
  std::shared_ptr<DimTable> dims = std::make_shared<DimTable>();
  std::shared_ptr<ModelInfo> info = std::make_shared<ModelInfo>();
  std::deque<Primitive> primitives;
  std::deque<RegionState> regions = {RegionState()};
  std::vector<Scope> scopes = {Scope()};  // Of the open regions, outermost first.
  std::vector<int32_t> origins;
  std::unordered_map<std::string, ValueId> by_key;
  std::unordered_map<int, ValueId> binders;

  std::optional<ValueId> find_visible(const std::string& key) const {
    const auto entry = by_key.find(key);
    if (entry == by_key.end() || !regions[primitives[entry->second].region].open)
      return std::nullopt;
    return entry->second;
  }

  ValueId append(Primitive primitive) {
    const auto id = static_cast<ValueId>(primitives.size());
    Region& region = regions[primitive.region].region;
    region.primitives.push_back(id);
    if (primitive.op() == Op::Input) region.inputs.push_back(id);
    for (const Binding& binding : primitive.bindings) binders[binding.symbol] = id;
    primitives.push_back(std::move(primitive));
    return id;
  }

  void close_region() {
    regions[scopes.back().region].open = false;
    scopes.pop_back();
  }
};

const Primitive& Value::primitive() const {
  ONNXC_CHECK(graph_ != nullptr);
  return graph_->at(id_);
}

std::vector<Value> Value::operands() const {
  std::vector<Value> values;
  values.reserve(operand_count());
  for (const ValueId id : primitive().operands) values.emplace_back(graph_, id);
  return values;
}

Graph::Graph() : state_(std::make_unique<State>()) {}
Graph::~Graph() = default;

std::unique_ptr<Graph> Graph::empty_like(const Graph& other) {
  auto graph = std::make_unique<Graph>();
  graph->state_->dims = other.state_->dims;
  graph->state_->info = other.state_->info;
  return graph;
}

int Graph::size() const { return static_cast<int>(state_->primitives.size()); }

const Primitive& Graph::at(ValueId id) const {
  ONNXC_CHECK(id >= 0 && id < size());
  return state_->primitives[id];
}

std::vector<ValueId> Graph::ids_of(std::span<const Value> values) const {
  std::vector<ValueId> ids;
  ids.reserve(values.size());
  for (const Value value : values) {
    ONNXC_CHECK(value && &value.graph() == this);
    ids.push_back(value.id());
  }
  return ids;
}

const Region& Graph::region(RegionId id) const {
  ONNXC_CHECK(id >= 0 && id < region_count());
  return state_->regions[id].region;
}

int Graph::region_count() const { return static_cast<int>(state_->regions.size()); }
DimTable& Graph::dims() const { return *state_->dims; }
ModelInfo& Graph::info() const { return *state_->info; }

SourceNode Graph::source_of(ValueId id) const {
  const std::vector<int32_t>& origins = at(id).origins;
  return origins.empty() ? SourceNode() : info().nodes.at(origins.front()).source;
}

void Graph::set_origins(std::vector<int32_t> origins) { state_->origins = std::move(origins); }
const std::vector<int32_t>& Graph::origins() const { return state_->origins; }
RegionId Graph::current_region() const { return state_->scopes.back().region; }

RegionId Graph::add_region(const std::function<std::vector<Value>()>& build) {
  const RegionId id = region_count();
  state_->regions.push_back({.region = {.parent = current_region()}});
  state_->scopes.push_back({id, state_->scopes.back().equalities.inherited()});
  struct Closer {
    State& state;
    ~Closer() { state.close_region(); }
  } const closer{*state_};
  state_->regions[id].region.results = ids_of(build());
  return id;
}

void Graph::set_results(std::span<const Value> results) {
  state_->regions[kRootRegion].region.results = ids_of(results);
}

Value Graph::add(Operation operation, std::span<const Value> operands, Type type,
                 std::vector<Binding> bindings) {
  type.shape = resolve(std::move(type.shape));
  Primitive primitive{std::move(operation), ids_of(operands), std::move(type),
                      std::move(bindings),  state_->origins,  current_region()};
  primitive.constness = constness_of(*this, primitive);
  if (primitive.op() == Op::Result || is_impure(primitive))
    return value(state_->append(std::move(primitive)));

  std::string key = primitive_key(primitive.operation, primitive.operands, primitive.type);
  const std::optional<ValueId> earlier = state_->find_visible(key);
  if (!earlier) {
    state_->by_key[std::move(key)] = size();
  } else if (primitive.bindings.empty() && primitive.op() != Op::LibraryCall) {
    // A call is always added, because the Results that its caller adds next must follow it.
    add_origins(state_->primitives[*earlier].origins, state_->origins);
    return value(*earlier);
  }
  return value(state_->append(std::move(primitive)));
}

Value Graph::find(const Operation& operation, std::span<const Value> operands, const Type& type) {
  const auto id = state_->find_visible(primitive_key(operation, ids_of(operands), type));
  return id ? value(*id) : Value();
}

std::optional<ValueId> Graph::binder_of(int symbol) const {
  const auto entry = state_->binders.find(symbol);
  return entry == state_->binders.end() ? std::nullopt : std::optional(entry->second);
}

Dim Graph::resolve(Dim dim) const { return state_->scopes.back().equalities.resolve(dim); }

Shape Graph::resolve(Shape shape) const {
  for (Dim& dim : shape) dim = resolve(dim);
  return shape;
}

void Graph::merge(Dim a, Dim b) {
  state_->regions[current_region()].merges.emplace_back(a, b);
  state_->scopes.back().equalities.merge(a, b);
}

std::span<const std::pair<Dim, Dim>> Graph::merges(RegionId id) const {
  return state_->regions.at(id).merges;
}

// A value that thousands of nodes share does not name them all: that would take quadratic time.
void add_origins(std::vector<int32_t>& origins, const std::vector<int32_t>& more) {
  constexpr size_t kMaxOrigins = 8;
  for (const int32_t origin : more) {
    if (origins.size() >= kMaxOrigins) return;
    if (std::ranges::find(origins, origin) == origins.end()) origins.push_back(origin);
  }
}

}  // namespace onnxc::inline ir
