// Reductions, scans and ArgReduce.
#include <algorithm>
#include <functional>
#include <limits>
#include <utility>

#include "codegen/gpu/generators/reduce.h"
#include "codegen/gpu/lower/lowering.h"

namespace onnxc::codegen::gpu {
namespace {

using Generate = std::function<std::vector<GeneratedKernel>(const Teams&, int partials_buffer)>;

// `partial_stages` of the launches leave partial results.
void add_launches(const Lowering& context, KernelCall& call, const Fusion& fusion,
                  int64_t partial_stages, const Nodes& nodes, const Generate& generate) {
  const Teams teams = form_teams(fusion, context.gpu);
  const std::optional<ShortRows> short_rows = teams_for_short_rows(teams);
  if (short_rows && short_rows->condition.proved())
    return call.add_step(generate(short_rows->teams, 0).front(), nodes);

  int partials = 0;
  if (teams.segments != 1)
    partials =
        call.fill(context.plan.allocate(DType::I64, {teams.partial_words() * partial_stages}, {0}));
  const std::vector<GeneratedKernel> stages = generate(teams, partials);
  // Short rows have one segment, and so these have no blocks for them.
  for (size_t stage = 0; stage + 1 < stages.size(); ++stage) call.add_step(stages[stage], nodes);
  if (!short_rows) return call.add_step(stages.back(), nodes);
  call.add_alternative(stages.back(), !short_rows->condition, nodes);
  call.add_alternative(generate(short_rows->teams, partials).front(), short_rows->condition, nodes);
}

void add_reduction(const Lowering& context, KernelCall& call, const Fusion& fusion,
                   const Nodes& nodes) {
  const int64_t reductions = std::ranges::count(fusion.terms, Term::Kind::Reduction, &Term::kind);
  add_launches(context, call, fusion, reductions, nodes, [&](const Teams& teams, int partials) {
    return generate_reduce(fusion, teams, partials, context.gpu);
  });
}

// The extreme, which is NaN if any element is, and then the least or greatest position that has it.
Fusion as_two_reductions(Fusion fusion, const ArgReduce& arg) {
  constexpr TermId kOperand = 0;
  fusion.terms.resize(1);
  const auto add = [&](Term term) {
    fusion.terms.push_back(std::move(term));
    return static_cast<TermId>(fusion.terms.size()) - 1;
  };
  const auto compute = [&](DType dtype, Operation operation, std::vector<TermId> operands) {
    const bool reduces = std::holds_alternative<Reduce>(operation);
    return add({.kind = reduces ? Term::Kind::Reduction : Term::Kind::Compute,
                .dtype = dtype,
                .operation = std::move(operation),
                .operands = std::move(operands)});
  };
  const int axis = fusion.reduced.front();
  const bool is_narrow = index_type(fusion.extents[axis]) == loop::Scalar::I32;
  const DType type = is_narrow ? DType::I32 : DType::I64;
  const auto literal = [&](int64_t value) {
    return add({.kind = Term::Kind::Literal,
                .dtype = type,
                .literal = Tensor::of_integers(type, {}, {value})});
  };

  const DType dtype = fusion.terms[kOperand].dtype;
  const TermId extreme = compute(dtype, Reduce{arg.combiner}, {kOperand});
  TermId has_it = compute(DType::Bool, Compare{CompareOp::Equal}, {kOperand, extreme});
  if (is_float(dtype)) {
    const TermId is_nan = compute(DType::Bool, Compare{CompareOp::NotEqual}, {kOperand, kOperand});
    has_it = compute(DType::Bool, Binary{BinaryOp::Or}, {has_it, is_nan});
  }
  Shape strides(fusion.extents.size());
  strides[axis] = 1;
  const TermId position =
      add({.kind = Term::Kind::Position, .dtype = type, .access = {.strides = strides}});
  const int64_t largest = std::numeric_limits<int64_t>::max() >> (64 - bit_width(type));
  const TermId none = literal(arg.last ? ~largest : largest);
  const TermId found = compute(type, Reduce{arg.last ? Combiner::Max : Combiner::Min},
                               {compute(type, Select{}, {has_it, position, none})});
  const TermId is_empty = compute(DType::Bool, Compare{CompareOp::Equal}, {found, none});
  const TermId result = compute(type, Select{}, {is_empty, literal(0), found});
  fusion.stores.front().term = compute(DType::I64, Cast{}, {result});
  return fusion;
}

}  // namespace

void lower_reduction(const Lowering& context, KernelCall& call, const Nodes& nodes) {
  add_reduction(context, call, call.fusion(), nodes);
}

void lower_lines(const Lowering& context, ValueId id) {
  const Primitive& primitive = context.graph.at(id);
  KernelCall call = describe_lines(context, id);
  if (const auto* arg = std::get_if<ArgReduce>(&primitive.operation))
    return add_reduction(context, call, as_two_reductions(call.fusion(), *arg), primitive.origins);
  const Combiner combiner = std::get<Scan>(primitive.operation).combiner;
  add_launches(context, call, call.fusion(), 1, primitive.origins,
               [&](const Teams& teams, int partials) {
                 return generate_scan(call.fusion(), combiner, teams, partials, context.gpu);
               });
}

}  // namespace onnxc::codegen::gpu
