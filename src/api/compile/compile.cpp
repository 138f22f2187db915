#include "api/compile/compile.h"

#include <fmt/core.h>

#include <utility>

#include "api/compile/declarations.h"
#include "api/compile/stages.h"
#include "cpu/llvm/emit.h"
#include "cpu/lower/schedule.h"
#include "ir/text.h"
#include "opt/passes/quantise.h"
#include "opt/passes/simplify.h"
#include "opt/passes/widen.h"
#include "runtime/format/backend.h"

namespace onnxc::api {
namespace {

Target schedule_target(const CompileOptions& options) {
  if (std::optional<Target> target = options.target ? options.target : host_target())
    return *target;
  throw Error(
      {.kind = Kind::UnsupportedCpu,
       .message = "onnxc generates no code for this CPU",
       .expected = "x86-64 with AVX2 and FMA, or 64-bit Arm",
       .advice =
           "use -O0 to run the model in the evaluator, or --target to compile for another machine",
       .stage = Stage::Compile});
}

Target code_target(const CompileOptions& options) {
  return options.code_target ? *options.code_target : schedule_target(options);
}

std::string list_kernels(const cpu::Schedule& scheduled, const Target& target, Listing listing) {
  std::string text;
  for (size_t i = 0; i < scheduled.functions.size(); ++i) {
    const std::string name = fmt::format("kernel_{}", i);
    const bool llvm = listing == Listing::Llvm;
    text += fmt::format("{} {}: {}\n", llvm ? ";" : "//", name,
                        scheduled.executable.plan.kernels[i].name);
    text += (llvm ? cpu::emit_llvm_text : cpu::emit_assembly)(scheduled.functions[i], name, target);
  }
  return text;
}

std::shared_ptr<Graph> define(StageRunner& run, const onnx::Model& model,
                              const CompileOptions& options) {
  std::shared_ptr<Graph> graph =
      run("define", [&] { return frontend::import_model(model, options.import); });
  // At -O0 too: it decides where values are rounded.
  if (opt::has_half_floats(*graph))
    graph = run("widen", [&] { return opt::widen_intermediates(*graph); });
  return graph;
}

std::shared_ptr<const Graph> optimize(StageRunner& run, std::shared_ptr<Graph> graph,
                                      const CompileOptions& options) {
  if (!options.optimize) return graph;
  const Target target = schedule_target(options);
  graph = run("quantise", [&] {
    return opt::narrow_integer_contractions(*opt::form_integer_contractions(*graph),
                                            target.integer_dot);
  });
  graph = run("simplify", [&] { return opt::simplify(*graph); });
  if (options.precision == Precision::Bf16 && target.bf16_dot)
    graph = run("bf16", [&] { return opt::simplify(*opt::narrow_float_contractions(*graph)); });
  return graph;
}

cpu::Schedule plan_steps(StageRunner& run, const std::shared_ptr<const Graph>& graph,
                         const CompileOptions& options, bool note_places = false) {
  return run("schedule", [&] {
    const std::optional<runtime::Backend> backend =
        options.offload.empty() ? std::nullopt
                                : std::optional(runtime::Backend::named(options.offload));
    if (!options.optimize) return cpu::schedule_for_evaluator(graph);
    return cpu::schedule(graph, schedule_target(options),
                         {.weight_growth = options.weight_growth,
                          .backend = backend ? &*backend : nullptr,
                          .offload_threshold = options.offload_threshold,
                          .note_places = note_places});
  });
}

runtime::Executable emit(StageRunner& run, cpu::Schedule scheduled, const CompileOptions& options) {
  if (scheduled.functions.empty()) return std::move(scheduled.executable);

  const Target target = code_target(options);
  if (run.dumps()) run.dump("kernels.ll", list_kernels(scheduled, target, Listing::Llvm));
  cpu::MachineCode code = run("emit", [&] { return cpu::emit_code(scheduled.functions, target); });

  runtime::Executable executable = std::move(scheduled.executable);
  executable.plan.target = target.name;
  executable.plan.cpu_features = target.features;
  for (size_t i = 0; i < code.entries.size(); ++i)
    executable.plan.kernels[i].code_offset = code.entries[i];
  executable.code = std::move(code.bytes);
  return executable;
}

runtime::Executable build_executable(StageRunner& run, std::shared_ptr<Graph> graph,
                                     const CompileOptions& options) {
  cpu::Schedule scheduled = plan_steps(run, optimize(run, std::move(graph), options), options);
  return emit(run, std::move(scheduled), options);
}

std::string build_listing(StageRunner& run, std::shared_ptr<Graph> graph,
                          const CompileOptions& options, Listing listing) {
  const std::shared_ptr<const Graph> optimized = optimize(run, std::move(graph), options);
  if (listing == Listing::Ir) return print_graph(*optimized);
  const cpu::Schedule scheduled = plan_steps(run, optimized, options);
  if (scheduled.functions.empty()) return {};
  return run("emit", [&] { return list_kernels(scheduled, code_target(options), listing); });
}

}  // namespace

runtime::Executable compile(const onnx::Model& model, const CompileOptions& options) {
  StageRunner run(options);
  runtime::Executable executable = build_executable(run, define(run, model, options), options);
  record_declarations(model, executable.plan);
  return executable;
}

runtime::Executable compile(std::unique_ptr<Graph> graph, const CompileOptions& options) {
  StageRunner run(options);
  return build_executable(run, std::move(graph), options);
}

std::shared_ptr<const Graph> run_passes(const onnx::Model& model, const CompileOptions& options,
                                        const CompileHooks& hooks) {
  StageRunner run(options, hooks);
  return optimize(run, define(run, model, options), options);
}

OpenProgram compile_openly(const onnx::Model& model, const CompileOptions& options,
                           const CompileHooks& hooks) {
  StageRunner run(options, hooks);
  OpenProgram program = {.graph = optimize(run, define(run, model, options), options)};
  cpu::Schedule scheduled = plan_steps(run, program.graph, options, /*note_places=*/true);
  program.places = std::move(scheduled.places);
  program.executable = emit(run, std::move(scheduled), options);
  record_declarations(model, program.executable.plan);
  return program;
}

std::string compile_to_listing(const onnx::Model& model, const CompileOptions& options,
                               Listing listing) {
  StageRunner run(options);
  return build_listing(run, define(run, model, options), options, listing);
}

std::string compile_to_listing(std::unique_ptr<Graph> graph, const CompileOptions& options,
                               Listing listing) {
  StageRunner run(options);
  return build_listing(run, std::move(graph), options, listing);
}

}  // namespace onnxc::api
