#include "opt/precision/clipping.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "opt/passes/rules.h"
#include "opt/precision/rounded_inputs.h"

namespace onnxc::opt {
namespace {

// 1 for each element outside, or that is NaN, and 0 for the others.
Value ones_outside(Value x, double least, double most) {
  const Value inside =
      make_binary(BinaryOp::And, make_compare(CompareOp::LessOrEqual, make_number(x, least), x),
                  make_compare(CompareOp::LessOrEqual, x, make_number(x, most)));
  return add_inferred(Select{}, {inside, make_number(x, 0), make_number(x, 1)});
}

Value total_of(Value x) { return reshape(reduce(Combiner::Add, x, axes_from(0, x)), {}); }

}  // namespace

void guard_input_limits(Graph& graph, const PrecisionMap& map) {
  const std::vector<Port>& ports = graph.info().inputs;
  graph.set_origins({});
  for (const auto& [name, limits] : map.input_limits) {
    const auto port = std::ranges::find(ports, name, &Port::name);
    const Value x =
        port == ports.end() ? Value() : graph.value(graph.root().inputs[port - ports.begin()]);
    if (!x || !x.type().is_ranked_tensor() || !(is_float(x.dtype()) || is_integer(x.dtype()))) {
      throw Error(Kind::BadArgument,
                  fmt::format("the precision map limits '{}', which is no input of numbers", name));
    }
    const Value outside = total_of(ones_outside(cast(x, DType::F32), limits.least, limits.most));
    const Dim count = as_dims(cast(outside, DType::I64)).front();
    require(graph, at_most(count, 0), Kind::BadInput,
            "input '{}' has {} elements outside {}, far beyond the samples of its precision map\n"
            "They would be clipped. Prepare the input as the samples were, tune with such inputs, "
            "or widen the map's input_limits.",
            {name, count, fmt::format("{} to {}", limits.least, limits.most)});
  }
}

void output_clipped_shares(Graph& graph, std::span<const Layer> layers,
                           std::span<const LayerPrecision> precisions) {
  std::vector<Value> shares;
  std::vector<Port> ports;
  for (size_t i = 0; i < layers.size(); ++i) {
    const Layer& layer = layers[i];
    const Calibration* calibration = precisions[i].input.get();
    if (!multiplies_bytes(precisions[i].precision) || !layer.has_weights() ||
        calibration == nullptr || !calibration->range ||
        layer.contraction.primitive().region != kRootRegion)
      continue;
    graph.set_origins(layer.contraction.primitive().origins);
    const Value x = layer.input();
    const Value steps = make_binary(
        BinaryOp::Divide, x, along_axis(channel_scales(*calibration), x, layer.channel_axis()));
    const int zero_point = grid_for(*calibration->range).zero_point;
    const Value clipped = total_of(ones_outside(steps, -0.5 - zero_point, 255.5 - zero_point));
    const Value all = cast(dim_value(graph, max(product(x.shape()), 1)), DType::F32);
    shares.push_back(make_binary(BinaryOp::Divide, clipped, all));
    ports.push_back({.name = layer.name, .declared = "f32[]"});
  }
  graph.set_results(shares);
  graph.info().outputs = std::move(ports);
}

}  // namespace onnxc::opt
