// For passes that change several places at once, which a rule cannot.
#pragma once

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "base/support/interruption.h"
#include "ir/walk.h"

namespace onnxc::opt {

// Copies what has to run into a new graph, exactly. `visit` may put something else in its place.
class Copier {
 public:
  explicit Copier(Graph& old) : source(old), order(run_order(old)), copies(old.size()) {}
  virtual ~Copier() = default;

 protected:
  virtual void visit(ValueId id) = 0;

  std::shared_ptr<Graph> copy_graph() {
    target->set_results(copy_region(kRootRegion));
    return target;
  }

  void copy(ValueId id) {
    const Primitive& primitive = source.at(id);
    Operation operation = primitive.operation;
    replace_regions(operation, [&](RegionId region) {
      return target->add_region([&] { return copy_region(region); });
    });
    target->set_origins(primitive.origins);
    copies[id] = target->add(std::move(operation), copies_of(primitive.operands), primitive.type,
                             primitive.bindings);
  }

  std::vector<Value> copies_of(std::span<const ValueId> ids) const {
    std::vector<Value> values;
    for (const ValueId id : ids) values.push_back(copies[id]);
    return values;
  }

  Graph& source;
  std::shared_ptr<Graph> target = Graph::empty_like(source);
  std::vector<std::vector<ValueId>> order;
  std::vector<Value> copies;

 private:
  std::vector<Value> copy_region(RegionId region) {
    for (const ValueId id : order[region]) {
      check_interruption();
      visit(id);
    }
    // Last, so that they change no type.
    for (const auto& [a, b] : source.merges(region)) target->merge(a, b);
    return copies_of(source.region(region).results);
  }
};

}  // namespace onnxc::opt
