// Describes primitives and composites in the words of the back ends' interface.
#include <algorithm>
#include <span>

#include "opt/offload/offload.h"

namespace onnxc::opt {
namespace {

constexpr int64_t kWorkOfARowFunction = 8;  // For each element of a softmax or a normalisation.

Shape window_parameters(const Window& window) {
  Shape parameters = window.sizes;
  parameters.insert(parameters.end(), window.strides.begin(), window.strides.end());
  parameters.insert(parameters.end(), window.dilations.begin(), window.dilations.end());
  parameters.insert(parameters.end(), window.before.begin(), window.before.end());
  return parameters;
}

std::optional<Offer> offer_primitive(const Graph& graph, const Primitive& primitive) {
  const Operation& operation = primitive.operation;
  Offer offer = {std::string(keyword_of(operation)), primitive.operands};
  const auto combining = [&](Combiner combiner) { offer.kind.append("_") += keyword_of(combiner); };
  if (const auto* convolution = std::get_if<Convolution>(&operation)) {
    if (primitive.operands.size() > 2) return std::nullopt;  // The interface pads with zeros.
    offer.parameters = window_parameters(convolution->window);
    offer.parameters.emplace_back(convolution->groups);
  } else if (const auto* window = std::get_if<WindowReduce>(&operation)) {
    combining(window->combiner);
    offer.parameters = window_parameters(window->window);
  } else if (const auto* reduce = std::get_if<Reduce>(&operation)) {
    combining(reduce->combiner);
    offer.parameters.assign(reduce->axes.begin(), reduce->axes.end());
  } else if (const auto* transpose = std::get_if<Transpose>(&operation)) {
    offer.parameters.assign(transpose->order.begin(), transpose->order.end());
  } else if (const auto* concat = std::get_if<Concat>(&operation)) {
    offer.parameters = {concat->axis};
  } else if (const auto* matmul = std::get_if<MatMul>(&operation)) {
    // Its weights would grow from 4 bits to 32.
    if (matmul->compute == ComputeType::AllowInt8 || matmul->compute == ComputeType::Int8Blocks)
      return std::nullopt;
    // The interface cannot ask for operands to be rounded.
    if (matmul->compute != ComputeType::Full &&
        graph.at(primitive.operands[0]).type.dtype == DType::F32)
      return std::nullopt;
  } else if (const Op op = primitive.op(); op != Op::Unary && op != Op::Binary &&
                                           op != Op::Compare && op != Op::Select &&
                                           op != Op::Reshape) {
    return std::nullopt;
  }
  return offer;
}

// The interface has no bodies, so it knows only some composites. Of others, the parts are offered.
std::optional<Offer> offer_composite(const InlinedComposite& composite) {
  const CompositeKind kind = composite.kind;
  if (kind == CompositeKind::Attention || kind == CompositeKind::RmsNorm) return std::nullopt;
  return Offer{std::string(kind == CompositeKind::LayerNorm ? "normalize" : keyword_of(kind)),
               composite.operands,
               {composite.axes.begin(), composite.axes.end()},
               {composite.parts.begin(), composite.parts.end() - 1}};
}

// Libraries convert integer sums as they store them.
std::optional<Offer> offer_converted_sum(const Graph& graph, const Primitive& cast) {
  if (cast.op() != Op::Cast || cast.type.dtype != DType::F32) return std::nullopt;
  const Primitive& sum = graph.at(cast.operands[0]);
  if (!is_contraction(sum.op()) || sum.type.dtype != DType::I32 || sum.region != cast.region)
    return std::nullopt;
  std::optional<Offer> offer = offer_primitive(graph, sum);
  if (offer) offer->inside = cast.operands;
  return offer;
}

bool is_generated(Role role) {
  return role == Role::View || role == Role::Fusable || role == Role::Anchor ||
         role == Role::Opaque;
}

// Whether nothing else needs what the offer for `id` covers.
bool is_closed(const Offer& offer, ValueId id, const Roles& roles) {
  const auto is_within = [&](ValueId user) {
    return user == id || std::ranges::binary_search(offer.inside, user);
  };
  return std::ranges::all_of(offer.inside, [&](ValueId part) {
    return !roles.is_result[part] && std::ranges::all_of(roles.users[part], is_within);
  });
}

}  // namespace

Offers make_offers(const FusedGraph& fused) {
  const Graph& graph = *fused.graph;
  const Roles& roles = fused.roles;
  Offers offers(graph.size());
  for (const InlinedComposite& composite : fused.composites)
    offers[composite.result] = offer_composite(composite);
  std::vector<bool> is_inside(graph.size());
  for (ValueId id = graph.size(); id-- > 0;) {
    std::optional<Offer>& offer = offers[id];
    if (!offer) offer = offer_converted_sum(graph, graph.at(id));
    if (!offer || !is_closed(*offer, id, roles)) offer = offer_primitive(graph, graph.at(id));
    if (is_inside[id] || roles.is_ready(id) || !is_generated(roles.role[id])) offer.reset();
    if (!offer) continue;
    for (const ValueId part : offer->inside) is_inside[part] = true;
  }
  return offers;
}

Dim work_of(const Graph& graph, ValueId id, const Offer& offer) {
  const Dim elements = product(graph.at(id).type.shape);
  const Shape& first = graph.at(offer.operands.front()).type.shape;
  if (offer.kind == "matmul") return 2 * elements * first.back();
  if (offer.kind == "convolution")
    return 2 * elements * product(std::span(graph.at(offer.operands[1]).type.shape).subspan(1));
  if (offer.kind.starts_with("window_reduce"))
    return elements * product(std::span(offer.parameters).first(first.size() - 2));
  if (offer.kind.starts_with("reduce")) return product(first);
  if (offer.kind == "softmax" || offer.kind == "normalize") return kWorkOfARowFunction * elements;
  return 0;
}

std::vector<int32_t> nodes_of(const Graph& graph, ValueId id, const Offer& offer) {
  std::vector<int32_t> nodes;
  const auto add_origins = [&](ValueId part) {
    for (const int32_t node : graph.at(part).origins)
      if (std::find(nodes.begin(), nodes.end(), node) == nodes.end()) nodes.push_back(node);
  };
  std::for_each(offer.inside.begin(), offer.inside.end(), add_origins);
  add_origins(id);
  return nodes;
}

}  // namespace onnxc::opt
