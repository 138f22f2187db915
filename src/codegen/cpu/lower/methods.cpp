#include "codegen/cpu/lower/methods.h"

#include <algorithm>
#include <vector>

namespace onnxc::codegen::cpu {
namespace {

bool is_one_plus_erf(const Fusion& fusion, const Term& term) {
  const auto* binary = std::get_if<Binary>(&term.operation);
  if (binary == nullptr || binary->op != BinaryOp::Add || term.dtype != DType::F32) return false;
  const auto* unary = std::get_if<Unary>(&fusion.terms[term.operands[0]].operation);
  const Term& one = fusion.terms[term.operands[1]];
  return unary != nullptr && unary->op == UnaryOp::Erf && one.kind == Term::Kind::Literal &&
         one.literal.to_floats().front() == 1;
}

// Their dot products take denormals for zero anyway.
bool only_contractions_read(const opt::FusedGraph& fused, ValueId id) {
  for (std::vector<ValueId> work = {id}; !work.empty();) {
    id = work.back();
    work.pop_back();
    if (fused.roles.is_result[id]) return false;
    for (const ValueId user : fused.roles.users[id]) {
      const Primitive& primitive = fused.graph->at(user);
      if (is_view(primitive.op())) {
        work.push_back(user);
      } else if (compute_type(primitive.operation) != ComputeType::Bf16) {
        return false;
      }
    }
  }
  return true;
}

}  // namespace

void choose_methods(const Lowering& context, const opt::FusionGroup& group, KernelCall& call) {
  const Graph& graph = context.graph;
  const Fusion& fusion = call.fusion();
  const bool follows_narrow_products =
      group.anchor && is_contraction(graph.at(*group.anchor).op()) &&
      bit_width(graph.at(graph.at(*group.anchor).operands[0]).type.dtype) < 32;
  if (follows_narrow_products && context.target.vector_bytes == loop::kTableLanes * sizeof(float)) {
    for (TermId id = 0; id < std::ssize(fusion.terms); ++id)
      if (is_one_plus_erf(fusion, fusion.terms[id])) call.set_method(id, Term::Method::OnePlusErf);
  }
  for (size_t i = 0; i < group.outputs.size(); ++i) {
    const Primitive& output = graph.at(group.outputs[i]);
    if (output.op() == Op::Cast && output.type.dtype == DType::BF16 &&
        graph.at(output.operands[0]).type.dtype == DType::F32 &&
        only_contractions_read(context.storage.fused(), group.outputs[i]))
      call.set_method(fusion.stores[i].term, Term::Method::FlushingCast);
  }
}

}  // namespace onnxc::codegen::cpu
