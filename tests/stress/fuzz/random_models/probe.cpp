// The Python module onnxc_probe: a compile that shows the tester more than `onnxc.compile` does.
//
// It schedules for any target and emits code for this machine, verifies the IR after each pass,
// shares even the smallest kernel among the threads, and can mutate one. Or it evaluates a model
// with other roundings. It is never installed.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "api/compile/pipeline.h"
#include "api/session/session.h"
#include "codegen/cpu/lower/lowering.h"
#include "frontend/deferred/fallback.h"
#include "frontend/onnx/model_files.h"
#include "harness/shared_kernels.h"
#include "random_precisions.h"
#include "rounding.h"

namespace onnxc::fuzz {
namespace {

namespace nb = nanobind;
using codegen::loop::Opcode;
using Names = std::vector<std::string>;

enum class Mutation : uint8_t {
  LostStore,  // The kernel's last store, which is often that of a tail, is left out.
  LostTerm,   // Its last sum or maximum of floats takes one operand twice.
};

void lose_store(codegen::loop::Function& function) {
  for (auto id = static_cast<codegen::loop::InstructionId>(function.instructions.size());
       id-- > 0;) {
    if (function.instructions[id].opcode != Opcode::Store) continue;
    for (std::vector<codegen::loop::InstructionId>& block : function.blocks) std::erase(block, id);
    return;
  }
}

void lose_term(codegen::loop::Function& function) {
  const auto combines = [](const codegen::loop::Instruction& each) {
    return is_float(each.type.scalar) &&
           (each.opcode == Opcode::Add || each.opcode == Opcode::Max ||
            each.opcode == Opcode::MultiplyAdd);
  };
  auto& instructions = function.instructions;
  const auto last = std::find_if(instructions.rbegin(), instructions.rend(), combines);
  if (last != instructions.rend()) last->operands[1] = last->operands[0];
}

// `mutation_in` gets each kernel's name, and gives a Mutation or None.
void plant(const nb::callable& mutation_in, plan::Plan& plan, opt::CodeGenerator& generator) {
  for (size_t i = 0; i < plan.kernels.size(); ++i) {
    const nb::object mutation = mutation_in(plan.kernels[i].name);
    if (mutation.is_none()) continue;
    (nb::cast<Mutation>(mutation) == Mutation::LostStore ? lose_store : lose_term)(
        codegen::cpu::kernels_of(generator)[i]);
  }
}

using Seed = std::optional<uint32_t>;  // Of a precision map, if there is to be one.

api::CompileOptions with_map(api::CompileOptions options, const onnx::ModelFiles& source,
                             Seed seed) {
  if (seed)
    options.precision_map =
        std::make_shared<const opt::PrecisionMap>(random_precisions(source.model, options, *seed));
  return options;
}

Names precisions_in(const onnx::ModelFiles& source, const std::string& target, uint32_t seed) {
  Names names;
  for (const opt::LayerPrecision& layer :
       random_precisions(source.model, {.target = named_target(target)}, seed).layers)
    names.emplace_back(name_of(layer.precision));
  return names;
}

std::pair<api::Session*, Names> compile_model(const onnx::ModelFiles& source,
                                              const std::string& target, bool is_small, int threads,
                                              double weight_growth, Seed precisions,
                                              const nb::callable& mutation_in) {
  Target description = named_target(target).value();
  if (is_small) {  // Small models then take the paths of large ones.
    description.gpu->multiprocessors = 1;
    description.gpu->shared_bytes_per_block = 48 << 10;
  }
  const api::CompileOptions options = {.target = description,
                                       .code_target = host_target(),
                                       .weight_growth = weight_growth,
                                       .verify = true};
  const api::Hooks hooks = {.after_lowering = [&](plan::Plan& plan, opt::CodeGenerator& generator) {
    plant(mutation_in, plan, generator);
  }};
  runtime::Executable executable =
      api::compile(source.model, with_map(options, source, precisions), hooks).executable;
  share_every_kernel(executable.plan);
  Names kernels;
  for (const plan::Kernel& kernel : executable.plan.kernels) kernels.push_back(kernel.name);
  return {new api::Session(
              runtime::Program::load(std::move(executable), frontend::evaluator_fallback()),
              {.threads = threads}),
          kernels};
}

api::Session* evaluate(const onnx::ModelFiles& source, const std::string& target, Seed precisions,
                       bool at_random) {
  const api::CompileOptions options = {.optimize = false, .target = named_target(target)};
  return new api::Session(
      runtime::Program::load(
          api::compile(source.model, with_map(options, source, precisions)).executable,
          at_random ? rounding_at_random() : frontend::evaluator_fallback()),
      {.threads = 1});
}

}  // namespace
}  // namespace onnxc::fuzz

NB_MODULE(onnxc_probe, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace onnxc::fuzz;
  nb::module_::import_("onnxc");  // It binds models and sessions, and translates errors.
  nb::enum_<Mutation>(module, "Mutation")
      .value("LOST_STORE", Mutation::LostStore)
      .value("LOST_TERM", Mutation::LostTerm);
  module.def("target_names", onnxc::target_names);
  module.def("compile", compile_model, nb::rv_policy::take_ownership);
  module.def("evaluate", evaluate, nb::rv_policy::take_ownership);
  module.def("precisions_in", precisions_in);
}
