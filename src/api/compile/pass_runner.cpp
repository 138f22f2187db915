#include "api/compile/pass_runner.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/support/file.h"
#include "base/support/interruption.h"
#include "ir/verify.h"
#include "opt/fusion/fuse.h"
#include "opt/layout/assign_layouts.h"
#include "opt/memory/plan_memory.h"
#include "opt/memory/plan_text.h"
#include "opt/offload/offload.h"

namespace onnxc::api {
namespace {

void dump(const std::string& stem, Form form, State& state) {
  make_folders(state.options.dump_folder);
  const plan::Plan& plan = state.executable.plan;
  const auto dump_kernels = [&](const char* extension, opt::KernelForm as) {
    if (state.code_generator)
      write_file(stem + extension, state.generator().print_kernels(plan, as));
  };
  switch (form) {
    case Form::Graph:
      return write_file(stem + ".ir", print_graph(*state.graph));
    case Form::Subgraphs:
    case Form::Groups:
    case Form::Layouts:
      return write_file(stem + ".ir", print_fused_graph(state.fused()));
    case Form::Steps:
      dump_kernels(".loop", opt::KernelForm::LoopIr);
      dump_kernels(".ll", opt::KernelForm::Llvm);
      [[fallthrough]];
    case Form::Transfers:
    case Form::Memory:
      return write_file(stem + ".plan", opt::print_plan(plan));
    case Form::Code:
      return dump_kernels(".s", opt::KernelForm::Assembly);
  }
}

// A plan's steps are validated when it is loaded.
void verify(Form form, State& state) {
  if (form == Form::Graph) verify(*state.graph);
  if (form == Form::Subgraphs && state.fused_graph) verify_offload(state.fused());
  if (form == Form::Groups) verify_fusion(state.fused());
  if (form == Form::Layouts) verify_layouts(state.fused(), state.generator());
  if (form == Form::Memory) opt::verify_memory(state.executable.plan);
}

void run_pass(const Pass& pass, int number, State& state) {
  const Hooks& hooks = state.hooks;
  const CompileOptions& options = state.options;
  check_interruption();
  if (options.progress) options.progress(pass.name);
  try {
    pass.run(state);
    if (pass.gives == Form::Graph && hooks.after_rewrite)
      hooks.after_rewrite(pass.name, state.graph);
    if (pass.gives == Form::Steps && hooks.after_lowering && state.code_generator)
      hooks.after_lowering(state.executable.plan, state.generator());
    if (!options.dump_folder.empty())
      dump(fmt::format("{}/{:02}-{}", options.dump_folder, number, pass.name), pass.gives, state);
    if (options.verify) verify(pass.gives, state);
  } catch (Error& error) {
    error.locate(Stage::Compile);
    throw;
  } catch (const InternalError& error) {
    throw InternalError(fmt::format("{}, in stage '{}'", error.what(), pass.name));
  }
}

}  // namespace

void run_passes(std::span<const Pass> passes, std::string_view stop_after, State& state) {
  ONNXC_CHECK(stop_after.empty() || std::ranges::count(passes, stop_after, &Pass::name) == 1);
  int count = 0;
  for (const Pass& pass : passes) {
    if (pass.applies(state)) run_pass(pass, count++, state);
    if (pass.name == stop_after) return;
  }
}

}  // namespace onnxc::api
