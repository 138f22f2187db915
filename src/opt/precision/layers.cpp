#include "opt/precision/layers.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "ir/walk.h"
#include "opt/passes/dot_products.h"
#include "opt/passes/rules.h"

namespace onnxc::opt {
namespace {

// No sum of this many products of zero-point adjusted bytes leaves 32 bits.
constexpr int64_t kLongestIntegerSum = (int64_t{1} << 31) / (int64_t{255} * 128);

// Through views, and the Cast, Sub and Mul with which some models dequantise.
bool is_dequantised(Value value) {
  constexpr int kMaxSteps = 12;
  for (int step = 0; step < kMaxSteps; ++step, value = value.operand(0)) {
    if (value.op() == Op::Dequantize) return true;
    if (value.is_constant() && bit_width(value.dtype()) <= 8) return true;
    const bool scales = value.is_constant() && value.op() == Op::Binary;
    if (!is_view(value.op()) && value.op() != Op::Cast && !scales) return false;
  }
  return false;
}

Layer::Kind kind_of(Value contraction) {
  const Value right = contraction.operand(1);
  if (contraction.op() == Op::Convolution)
    return right.is_constant() && right.type().is_static() ? Layer::Kind::Convolution
                                                           : Layer::Kind::Other;
  if (!right.is_constant())
    return contraction.operand(0).is_constant() ? Layer::Kind::Other : Layer::Kind::Attention;
  const bool is_one_matrix =
      std::all_of(right.shape().begin(), right.shape().end() - 2, [](Dim dim) { return dim == 1; });
  return is_one_matrix && right.type().is_static() ? Layer::Kind::MatMul : Layer::Kind::Other;
}

std::vector<bool> find_last_values(const Graph& graph) {
  std::vector<bool> is_last(graph.size());
  for (const ValueId id : graph.root().results) is_last[id] = true;
  for (ValueId id = graph.size(); id-- > 0;) {
    const Primitive& primitive = graph.at(id);
    if (!is_last[id] || is_contraction(primitive.op())) continue;
    for (const ValueId operand : primitive.operands) is_last[operand] = true;
    for (const RegionId region : regions_of(primitive))
      for (const ValueId result : graph.region(region).results) is_last[result] = true;
  }
  return is_last;
}

}  // namespace

Dim Layer::depth() const {
  Dim terms = 1;
  for (const int axis : summed_axes(contraction)) terms = terms * weights().dim(axis);
  return terms;
}

std::vector<Layer> find_layers(Graph& graph) {
  const std::vector<int> uses = count_uses(graph, run_order(graph));
  const std::vector<bool> is_last = find_last_values(graph);
  std::vector<Layer> layers;
  std::map<std::string, int> counts;
  for (ValueId id = 0; id < graph.size(); ++id) {
    const Value value = graph.value(id);
    if (uses[id] == 0 || !is_contraction(value) || value.dtype() != DType::F32 ||
        value.is_constant() || value.operand(0).dtype() != DType::F32)
      continue;
    const std::string node = printable(graph.source_of(id).name);
    std::string name = node;
    while (counts[name]++ != 0) name = fmt::format("{}#{}", node, counts[node]);
    layers.push_back({.name = std::move(name),
                      .contraction = value,
                      .kind = kind_of(value),
                      .has_quantised_weights = is_dequantised(value.operand(1)),
                      .has_quantised_input = is_dequantised(value.operand(0)),
                      .is_last = is_last[id]});
  }
  return layers;
}

std::string why_impossible(const Layer& layer, Precision precision) {
  if (precision == Precision::F32) return {};
  if (layer.has_quantised_weights && layer.has_quantised_input)
    return "the model has quantised it already";
  if (!has_integer_weights(precision))
    return fills_whole_words(layer.contraction) ? "" : "its groups have too few channels";
  if (layer.has_quantised_weights) return "the model has quantised it already";
  if (layer.depth() == 0 || layer.contraction.dim(layer.channel_axis()) == 0) return "it is empty";
  if (layer.kind == Layer::Kind::Attention)
    return multiplies_bytes(precision) ? "" : "it has no weights";
  if (!layer.has_weights()) return "its weights are not one constant on the right";
  if (multiplies_bytes(precision))
    return layer.depth().constant() > kLongestIntegerSum ? "its sums could overflow 32 bits" : "";
  if (layer.kind != Layer::Kind::MatMul) return "only a matmul keeps its weights packed";
  if (precision == Precision::Int4Weights && layer.depth() % kInt8Block != 0)
    return fmt::format("its depth is no multiple of {}", kInt8Block);
  return {};
}

}  // namespace onnxc::opt
