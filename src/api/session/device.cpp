#include "api/session/device.h"

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

#include "base/support/diagnostic.h"
#include "runtime/cuda/device.h"

namespace onnxc::api {
namespace {

constexpr std::string_view kEveryCard = "cuda";

[[noreturn]] void refuse(std::string message, std::string advice) {
  throw Error(
      {.kind = Kind::BadArgument, .message = std::move(message), .advice = std::move(advice)});
}

void check_run_on_gpu(const RunOptions& options, const std::string& target) {
  if (options.on_cpu) {
    refuse(fmt::format("the device is the CPU, and the target, {}, is a GPU", target),
           "Use the device cuda, or compile the model for the CPU.");
  }
  if (options.flush_denormals)
    refuse("a GPU's kernels keep denormals", "Leave out flush_denormals, or run on the CPU.");
}

void check_for_cpu(const CompileOptions& options) {
  constexpr const char* kAdvice = "Use the device or the target cuda, or leave the option out.";
  if (options.shared_memory != 0) refuse("only a GPU has shared_memory", kAdvice);
  if (needs_gpu(options.precision))
    refuse(fmt::format("only a GPU has the precision {}", name_of(options.precision)), kAdvice);
}

}  // namespace

bool generates_for_gpu(const CompileOptions& options) {
  return options.optimize && options.target && options.target->gpu;
}

Options with_implied_target(Options options) {
  CompileOptions& compile = options.compile;
  if (options.run.gpu) {
    if (!compile.target) compile.target = named_target(kEveryCard);
    if (!compile.target.value().gpu) {
      refuse(fmt::format("the device is a GPU, and the target, {}, is a CPU", compile.target->name),
             "Leave out one of the two.");
    }
    if (!compile.optimize) {
      refuse("without optimising, the evaluator runs the model, on the CPU and on no GPU",
             "Leave out the device. With the target cuda, the evaluator rounds as a GPU does.");
    }
  }
  if (!compile.target || !compile.target->gpu) {
    check_for_cpu(compile);
    return options;
  }
  if (!compile.offload.empty()) {
    refuse(fmt::format("a GPU's program cannot offload to '{}'", compile.offload),
           "Back ends compute on the CPU. Leave out offload, or run on the CPU.");
  }
  if (compile.optimize) check_run_on_gpu(options.run, compile.target->name);
  return options;
}

Options for_this_machine(Options options) {
  options = with_implied_target(std::move(options));
  if (!generates_for_gpu(options.compile)) return options;
  const Target card = runtime::cuda::describe_card(options.run.gpu.value_or(0)).target;
  if (options.compile.target.value().name == kEveryCard) options.compile.target = card;
  return options;
}

void check_device(const plan::Plan& plan, const RunOptions& options) {
  if (plan.is_for_gpu) return check_run_on_gpu(options, plan.target);
  if (!options.gpu) return;
  refuse("the device is a GPU, and the program is compiled for the CPU",
         "Compile the model with the target cuda and without -O0, or leave out the device.");
}

}  // namespace onnxc::api
