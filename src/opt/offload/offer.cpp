#include "opt/offload/offer.h"

#include <span>

#include "opt/offload/composites.h"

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

std::optional<Offer> offer_primitive(const Primitive& primitive) {
  const Operation& operation = primitive.operation;
  Offer offer = {std::string(keyword_of(operation)), primitive.operands};
  const auto combining = [&](Combiner combiner) { offer.kind.append("_") += keyword_of(combiner); };
  if (const auto* convolution = std::get_if<Convolution>(&operation)) {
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
    if (matmul->compute == ComputeType::AllowInt8) return std::nullopt;
  } else if (const Op op = primitive.op(); op != Op::Unary && op != Op::Binary &&
                                           op != Op::Compare && op != Op::Select &&
                                           op != Op::Reshape) {
    return std::nullopt;
  }
  return offer;
}

// Libraries convert integer sums as they store them.
std::optional<Offer> offer_converted_sum(const Graph& graph, const Roles& roles, ValueId id) {
  const Primitive& cast = graph.at(id);
  if (cast.op() != Op::Cast || cast.type.dtype != DType::F32) return std::nullopt;
  const ValueId source = cast.operands[0];
  const Primitive& sum = graph.at(source);
  if (roles.role[source] != Role::Anchor || sum.op() == Op::WindowReduce ||
      sum.type.dtype != DType::I32 || roles.users[source].size() > 1 || roles.is_result[source] ||
      sum.region != cast.region)
    return std::nullopt;
  std::optional<Offer> offer = offer_primitive(sum);
  if (offer) offer->inside = {source};
  return offer;
}

bool is_generated(Role role) {
  return role == Role::View || role == Role::Fusable || role == Role::Anchor ||
         role == Role::Opaque;
}

}  // namespace

std::vector<std::optional<Offer>> make_offers(const Graph& graph, const Roles& roles) {
  std::vector<std::optional<Offer>> offers(graph.size());
  std::vector<bool> is_inside(graph.size());
  CompositeFinder composites(graph, roles);
  for (ValueId id = graph.size(); id-- > 0;) {
    if (is_inside[id] || roles.is_ready(id) || !is_generated(roles.role[id])) continue;
    std::optional<Offer>& offer = offers[id] = composites.find(id);
    if (!offer) offer = offer_converted_sum(graph, roles, id);
    if (!offer) offer = offer_primitive(graph.at(id));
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

}  // namespace onnxc::opt
