// The list of passes, kPipeline. docs/architecture.md follows a model through it.
#include "api/compile/pipeline.h"

#include <algorithm>

#include "api/compile/declarations.h"
#include "api/compile/pass_runner.h"
#include "api/compile/precision_choice.h"
#include "codegen/cpu/code_generator.h"
#include "codegen/gpu/code_generator.h"
#include "ir/walk.h"
#include "opt/fusion/fuse.h"
#include "opt/layout/assign_layouts.h"
#include "opt/lower/lower.h"
#include "opt/memory/place_transfers.h"
#include "opt/memory/plan_memory.h"
#include "opt/offload/offload.h"
#include "opt/passes/attention_views.h"
#include "opt/passes/composites.h"
#include "opt/passes/dot_products.h"
#include "opt/passes/int8_blocks.h"
#include "opt/passes/merge_matmuls.h"
#include "opt/passes/quantise.h"
#include "opt/passes/rules.h"
#include "opt/passes/simplify.h"
#include "opt/passes/tensor_cores.h"
#include "opt/passes/widen.h"
#include "opt/precision/apply.h"
#include "opt/precision/clipping.h"
#include "opt/precision/rounded_products.h"

namespace onnxc::api {
namespace {

bool always(const State& /*s*/) { return true; }
bool is_onnx(const State& s) { return s.model != nullptr; }
bool has_halves(const State& s) { return is_onnx(s) && opt::has_half_floats(*s.graph); }
bool optimizes(const State& s) { return s.options.optimize; }
bool evaluates(const State& s) { return !s.options.optimize; }
bool offloads(const State& s) { return !s.options.offload.empty(); }
bool is_for_gpu(const State& s) { return s.options.target && s.options.target->gpu; }
bool optimizes_for_gpu(const State& s) { return optimizes(s) && is_for_gpu(s); }
bool has_bf16(const State& s) {
  return optimizes(s) && !is_for_gpu(s) && opt::has_compute_type(*s.graph, ComputeType::Bf16);
}
bool has_half_operands(const State& s) {
  return optimizes_for_gpu(s) && (opt::has_compute_type(*s.graph, ComputeType::F16) ||
                                  opt::has_compute_type(*s.graph, ComputeType::Bf16));
}
bool has_rows_of_bytes_on_gpu(const State& s) {
  return optimizes_for_gpu(s) && (opt::has_compute_type(*s.graph, ComputeType::Int8Rows) ||
                                  opt::has_compute_type(*s.graph, ComputeType::Int7Rows));
}
bool may_attend_on_cpu(const State& s) {
  return optimizes(s) && !is_for_gpu(s) && opt::may_have_attention(*s.graph);
}
bool may_attend_on_gpu(const State& s) {
  return optimizes_for_gpu(s) && opt::may_have_attention(*s.graph);
}
bool is_narrowed(const State& s) {
  return s.options.precision != Precision::F32 || s.options.precision_map != nullptr;
}
bool may_sum_blocks(const State& s) {
  return (optimizes(s) || is_narrowed(s)) && !is_for_gpu(s) &&
         opt::has_compute_type(*s.graph, ComputeType::AllowInt8);
}

void define(State& s) { s.graph = frontend::import_model(*s.model, s.options.import); }
void quantise(State& s) {
  s.graph = opt::quantise(s.graph, s.target().integer_dot, s.target().multiplies_pairs);
}
void expand(State& s) { s.graph = opt::expand_rounded_products(*s.graph); }
void align(State& s) { s.graph = opt::align_attention_batches(*s.graph); }
void simplify(State& s) { s.graph = opt::simplify(*s.graph); }
void merge(State& s) { s.graph = opt::merge_sibling_matmuls(s.graph); }
void raise(State& s) { s.graph = opt::raise_composites(s.graph); }
void blocks(State& s) { s.graph = opt::choose_int8_blocks(*s.graph); }
void fuse(State& s) { opt::fuse(s.fused(), s.generator()); }
void layout(State& s) { opt::assign_layouts(s.fused(), s.generator()); }
void evaluate(State& s) { s.executable = opt::lower_to_evaluator(s.graph); }
void emit(State& s) { s.generator().emit(s.executable); }

void widen(State& s) {
  if (is_for_gpu(s)) s.graph = opt::follow_half_types(*s.graph);
  s.graph = opt::widen_intermediates(*s.graph);
  if (is_for_gpu(s)) s.graph = opt::keep_attention_weights(*s.graph);
}

void precision(State& s) {
  if (s.options.precision_map) opt::guard_input_limits(*s.graph, *s.options.precision_map);
  const std::vector<opt::Layer> layers = opt::find_layers(*s.graph);
  s.graph = opt::apply_precisions(*s.graph, layers, choose_precisions(layers, s.options));
  // A GPU would round them before it knows their sum, which the evaluator cannot follow.
  if (s.options.precision_map && is_for_gpu(s)) s.graph = opt::keep_attention_weights(*s.graph);
}

void to_bf16(State& s) {
  s.graph = opt::simplify(*opt::convert_bf16_operands(*s.graph, s.target().bf16_dot));
}

// The casts of an attention's operands belong to their producers, outside the composite.
void narrow(State& s) {
  s.graph = opt::convert_half_operands(*opt::decompose(s.graph).graph);
  s.graph = opt::raise_composites(opt::simplify(*s.graph));
}

void straighten(State& s) {
  s.graph = opt::raise_composites(opt::straighten_attentions(*opt::decompose(s.graph).graph));
}

void decompose(State& s) {
  opt::DecomposedGraph decomposed = opt::decompose(std::move(s.graph));
  s.graph = std::move(decomposed.graph);
  s.composites = std::move(decomposed.composites);
}

void offload(State& s) {
  const auto backend = runtime::Backend::named(s.options.offload);
  if (optimizes(s)) opt::offload(s.fused(), backend, s.options.offload_threshold);
}

void lower(State& s) {
  s.executable = opt::lower(s.fused(), s.generator(), s.hooks.note_places ? &s.places : nullptr);
}

void transfer(State& s) {
  const std::vector<ValueId>& inputs = s.graph->root().inputs;
  std::vector<plan::BufferId> overwritten;
  for (size_t i = 0; i < inputs.size(); ++i)
    if (is_overwritten_input(*s.graph, inputs[i]))
      overwritten.push_back(s.executable.plan.regions.front().inputs[i]);
  opt::place_transfers(s.executable.plan, overwritten, s.places);
}

void memory(State& s) {
  opt::plan_memory(s.executable.plan, opt::ShapeHints(s.graph->dims()).symbols());
}

// Name, what it gives, when it runs, what it does.
constexpr Pass kPipeline[] = {
    {"define", Form::Graph, is_onnx, define},
    // These two run at -O0 as well: they decide where values are rounded.
    {"widen", Form::Graph, has_halves, widen},
    {"precision", Form::Graph, is_narrowed, precision},
    {"expand", Form::Graph, has_rows_of_bytes_on_gpu, expand},
    {"quantise", Form::Graph, optimizes, quantise},
    {"simplify", Form::Graph, optimizes, simplify},
    {"merge", Form::Graph, optimizes_for_gpu, merge},
    {"align", Form::Graph, may_attend_on_cpu, align},
    // After `simplify`, whose rules do not see across the border of a composite.
    {"raise", Form::Graph, optimizes, raise},
    {"blocks", Form::Graph, may_sum_blocks, blocks},
    {"bf16", Form::Graph, has_bf16, to_bf16},
    {"narrow", Form::Graph, has_half_operands, narrow},
    // After the last `simplify`, which may put views back.
    {"straighten", Form::Graph, may_attend_on_gpu, straighten},
    // Offload and fusion work on primitives, with a list of the composites that they came from.
    {"decompose", Form::Graph, optimizes, decompose},
    // Before fusion, which sees only what the back end leaves.
    {"offload", Form::Subgraphs, offloads, offload},
    {"fuse", Form::Groups, optimizes, fuse},
    // After fusion: only what a kernel stores needs a layout.
    {"layout", Form::Layouts, optimizes, layout},
    {"lower", Form::Steps, optimizes, lower},
    {"evaluate", Form::Steps, evaluates, evaluate},
    // Before `memory`, which keeps what is copied out of the arena.
    {"transfer", Form::Transfers, optimizes_for_gpu, transfer},
    // After lowering, which adds buffers for copies and partial sums.
    {"memory", Form::Memory, always, memory},
    {"emit", Form::Code, optimizes, emit},
};

}  // namespace

Compilation compile(Source source, const CompileOptions& options, const Hooks& hooks) {
  State state = {options, hooks, source.model, std::move(source.graph)};
  std::string_view last = hooks.stop_after;
  if (hooks.listing) last = hooks.listing == Listing::Ir ? kLastRewrite : "lower";
  run_passes(kPipeline, last, state);

  std::string listing;
  if (hooks.listing == Listing::Ir) {
    listing = print_graph(*state.graph);
  } else if (hooks.listing && options.optimize) {
    listing = state.generator().print_kernels(
        state.executable.plan,
        hooks.listing == Listing::Llvm ? opt::KernelForm::Llvm : opt::KernelForm::Assembly);
  }
  if (source.model != nullptr) record_declarations(*source.model, state.executable.plan);
  return {std::move(state.executable), state.graph, std::move(state.places), std::move(listing)};
}

std::shared_ptr<Graph> graph_with_layers(const onnx::Model& model, const CompileOptions& options) {
  const Hooks hooks;
  State state = {options, hooks, &model};
  run_passes(kPipeline, "widen", state);
  return state.graph;
}

const Target& State::target() {
  if (!chosen_target) {
    chosen_target = options.target ? options.target : host_target();
    if (chosen_target && chosen_target->gpu && options.shared_memory != 0) {
      int64_t& most = chosen_target->gpu->shared_bytes_per_block;
      most = std::min(most, options.shared_memory);
    }
  }
  if (chosen_target) return *chosen_target;
  throw Error({.kind = Kind::UnsupportedCpu,
               .message = "onnxc generates no code for this CPU",
               .expected = "x86-64 with AVX2 and FMA, or 64-bit Arm",
               .advice = "use -O0 to run the model in the evaluator, or --target to compile for "
                         "another machine"});
}

opt::CodeGenerator& State::generator() {
  if (code_generator) return *code_generator;
  code_generator = target().gpu ? codegen::gpu::make_code_generator(target())
                                : codegen::cpu::make_code_generator(
                                      target(), options.code_target.value_or(target()),
                                      options.weight_growth, /*is_for_host=*/!options.target);
  return *code_generator;
}

opt::FusedGraph& State::fused() {
  if (!fused_graph) fused_graph.emplace(graph, generator()).composites = std::move(composites);
  return *fused_graph;
}

}  // namespace onnxc::api
