#include "api/tune/groups.h"

#include <map>
#include <tuple>

#include "ir/walk.h"
#include "opt/passes/rewrite.h"

namespace onnxc::api::tuning {

std::vector<Group> find_groups(Graph& graph, std::span<const Layer> layers) {
  std::vector<Group> groups;
  std::map<std::tuple<ValueId, Layer::Kind, bool>, size_t> by_input;
  for (size_t i = 0; i < layers.size(); ++i) {
    const Layer& layer = layers[i];
    size_t place = groups.size();
    if (layer.has_weights()) {
      const std::tuple key(layer.input().id(), layer.kind, layer.has_quantised_weights);
      place = by_input.try_emplace(key, place).first->second;
    }
    if (place == groups.size()) {
      const bool follows_scores =
          !groups.empty() && groups.back().kind == layer.kind && !groups.back().ends_attention;
      groups.push_back({.kind = layer.kind,
                        .ends_attention = layer.kind == Layer::Kind::Attention && follows_scores});
    }
    groups[place].layers.push_back(i);
  }
  const std::vector<int> uses = opt::count_uses(graph, run_order(graph));
  for (Group& group : groups)
    group.has_other_readers = uses[layers[group.layers[0]].input().id()] > std::ssize(group.layers);
  return groups;
}

std::vector<opt::LayerPrecision> precisions_of(const Choice& choice, std::span<const Group> groups,
                                               std::span<const Layer> layers) {
  std::vector<opt::LayerPrecision> precisions(layers.size());
  for (size_t i = 0; i < groups.size(); ++i) {
    const auto [precision, is_shared] = choice[i];
    std::shared_ptr<const opt::Calibration> input;
    if (has_integer_weights(precision)) input = groups[i].calibration;
    if (is_shared) {
      const auto shared = std::make_shared<opt::Calibration>(*input);
      shared->is_shared = true;
      input = shared;
    }
    for (const size_t layer : groups[i].layers)
      precisions[layer] = {layers[layer].name, precision, input};
  }
  return precisions;
}

}  // namespace onnxc::api::tuning
