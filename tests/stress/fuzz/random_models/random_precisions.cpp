#include "random_precisions.h"

#include <cmath>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "api/compile/pipeline.h"
#include "opt/precision/layers.h"

namespace onnxc::fuzz {
namespace {

using enum Precision;

std::shared_ptr<const opt::Calibration> calibration_for(const opt::Layer& layer,
                                                        std::mt19937_64& random) {
  const auto chance = [&](double share) { return std::bernoulli_distribution(share)(random); };
  std::normal_distribution<float> normal;
  const Dim size = layer.input().dim(layer.channel_axis());
  const int64_t channels = size.is_constant() ? size.constant() : 0;
  opt::Calibration made = {.factors = std::vector<float>(chance(0.5) ? channels : 0),
                           .means = std::vector<float>(chance(0.5) ? channels : 0)};
  for (float& factor : made.factors) factor = std::exp(normal(random) / 2);
  for (float& mean : made.means) mean = normal(random) / 2;
  if (chance(layer.kind == opt::Layer::Kind::Convolution ? 0.7 : 0.2)) {
    made.range = {chance(0.4) ? 0 : -2 - std::abs(normal(random)), 4.3F};
    made.is_shared = chance(0.5);
  }
  return std::make_shared<const opt::Calibration>(std::move(made));
}

}  // namespace

opt::PrecisionMap random_precisions(const onnx::Model& model, const api::CompileOptions& options,
                                    uint32_t seed) {
  // Few layers can take the last two, and the others then get bytes.
  std::vector<Precision> all = {Bf16,        Bf16,        Int8,        Int7,       Int8Weights,
                                Int8Weights, Int4Weights, Int4Weights, Int4Weights};
  if (options.target.value().gpu) all.insert(all.end(), {Tf32, F16});
  const std::shared_ptr<Graph> graph = api::graph_with_layers(model, options);
  opt::PrecisionMap map;
  std::map<ValueId, std::shared_ptr<const opt::Calibration>> calibrations;  // By input.
  for (const opt::Layer& layer : opt::find_layers(*graph)) {
    std::mt19937_64 random(std::hash<std::string>()(layer.name) + seed);
    Precision precision = all[(random() % 4 == 0 ? random() : seed) % all.size()];
    if (!opt::why_impossible(layer, precision).empty()) precision = random() % 2 == 0 ? Int8 : Int7;
    if (!opt::why_impossible(layer, precision).empty()) continue;
    std::shared_ptr<const opt::Calibration> calibration = calibration_for(layer, random);
    const ValueId key = (layer.input().id() * 2) + (layer.channel_axis() == 1 ? 1 : 0);
    if (random() % 4 != 0) calibration = calibrations.emplace(key, calibration).first->second;
    const bool is_calibrated = layer.has_weights() && random() % 5 != 0;
    map.layers.push_back({layer.name, precision, is_calibrated ? calibration : nullptr});
  }
  return map;
}

}  // namespace onnxc::fuzz
