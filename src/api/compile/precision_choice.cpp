#include "api/compile/precision_choice.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "api/compile/precision_file.h"
#include "base/support/file.h"
#include "frontend/onnx/watched_files.h"
#include "opt/precision/apply.h"
#include "opt/precision/presets.h"

namespace onnxc::api {
namespace {

// Only the evaluator runs on a CPU that is no target.
Target target_of(const CompileOptions& options) {
  return options.target.value_or(host_target().value_or(Target{.name = "host"}));
}

void warn(const CompileOptions& options, const std::string& text) {
  if (options.warn) options.warn(text);
}

bool may_lack_layers(std::span<const opt::Layer> layers, const frontend::ImportOptions& options) {
  if (options.shapes.empty() && options.dims.empty()) return false;
  return layers.empty() ||
         std::ranges::any_of(layers.front().contraction.graph().info().nodes,
                             [](const NodeRecord& node) { return node.source.op_type == "If"; });
}

}  // namespace

Options with_precision_map(Options options, const onnx::ModelFiles& source) {
  const std::string& path = options.compile.precision_file;
  if (path.empty()) return options;
  opt::PrecisionMap map = read_precision_map(path);
  const std::string digest = onnx::while_intact(source.files, [&] { return model_digest(source); });
  if (map.model != digest) {
    throw Error({.kind = Kind::BadArgument,
                 .message = fmt::format("the precision map '{}' is for another model", path),
                 .found = "a model with the digest " + digest,
                 .expected = map.model,
                 .advice = "Run `onnxc tune` on this model. As a provider, onnxc must get the "
                           "whole model, with ONNX Runtime's graph optimisations turned off."});
  }
  const bool is_for_gpu = options.run.gpu || target_of(options.compile).gpu;
  for (const opt::LayerPrecision& each : map.layers) {
    if (is_for_gpu || !needs_gpu(each.precision)) continue;
    throw Error(
        {.kind = Kind::BadArgument,
         .message = fmt::format("only a GPU has the precision {}", name_of(each.precision)),
         .advice = fmt::format("Give the layer '{}' another in '{}', or use the device cuda.",
                               each.layer, path)});
  }
  options.compile.precision_map = std::make_shared<const opt::PrecisionMap>(std::move(map));
  return options;
}

void refuse_to_overwrite_map(const CompileOptions& options, const std::string& path) {
  if (!is_same_file(options.precision_file, path)) return;
  throw Error(
      {.kind = Kind::BadArgument,
       .message = fmt::format("cannot write '{}': that would overwrite the precision map", path),
       .stage = Stage::Write});
}

bool warn_of_target(const CompileOptions& options) {
  if (!options.precision_map && options.precision == Precision::F32) return false;
  const Target target = target_of(options);
  if (!options.precision_map) {
    const std::string why = opt::why_no_gain(options.precision, target);
    if (!why.empty())
      warn(options,
           fmt::format("the precision {} changes nothing: {}", name_of(options.precision), why));
    return !why.empty();
  }
  for (const opt::LayerPrecision& layer : options.precision_map->layers) {
    const std::string why = opt::why_no_gain(layer.precision, target);
    if (why.empty()) continue;
    warn(options, fmt::format("the precision map's {} layers are rounded, and no faster: {}",
                              name_of(layer.precision), why));
    return true;
  }
  return false;
}

std::vector<opt::LayerPrecision> choose_precisions(std::span<const opt::Layer> layers,
                                                   const CompileOptions& options) {
  const bool has_warned = warn_of_target(options);
  if (options.precision_map)
    return opt::match_layers(*options.precision_map, layers,
                             may_lack_layers(layers, options.import));
  std::vector<opt::LayerPrecision> chosen =
      opt::preset_map(layers, options.precision, target_of(options)).layers;
  const auto is_spared = [](const auto& layer) { return layer.precision == Precision::F32; };
  if (has_warned || options.precision == Precision::F32 || !std::ranges::all_of(chosen, is_spared))
    return chosen;
  warn(options,
       fmt::format("the precision {} changes nothing: {}", name_of(options.precision),
                   chosen.empty() ? "the model has no matmul or convolution of floats"
                                  : fmt::format("it spares every layer, such as '{}', since {}",
                                                chosen.front().layer, chosen.front().why)));
  return chosen;
}

}  // namespace onnxc::api
