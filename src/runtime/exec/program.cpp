#include "runtime/exec/program.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "base/support/checked.h"
#include "base/support/text.h"
#include "base/support/thread_pool.h"
#include "base/target/amx.h"
#include "base/target/target.h"
#include "runtime/exec/offload_caller.h"
#include "runtime/exec/program_state.h"
#include "runtime/format/oxc_file.h"
#include "runtime/format/plan_codec.h"
#include "runtime/format/steps.h"

namespace onnxc::runtime {
namespace {

using Bytes = std::span<const std::byte>;
using Weights = std::shared_ptr<const std::byte>;

void check_cpu(const plan::Plan& plan) {
  const std::string missing = join(missing_features(plan.cpu_features), ", ");
  if (missing.empty()) return;
  throw Error({.kind = Kind::UnsupportedCpu,
               .message = fmt::format("the program is compiled for {}, and needs CPU features that "
                                      "this machine lacks: {}",
                                      plan.target, missing),
               .advice = "Compile the model on this machine, or with a --target that it runs."});
}

// Without the permission, the first use of a tile would end the process.
void enable_amx(const plan::Plan& plan) {
  if (std::ranges::none_of(plan.cpu_features, is_amx_feature)) return;
  const std::string refusal = request_amx();
  if (refusal.empty()) return;
  throw Error({.kind = Kind::UnsupportedCpu,
               .message = "the program uses AMX, which Linux does not allow here: " + refusal,
               .advice = "Compile the model with --target avx512-bf16."});
}

// A copy runs where the file's own pages may not, as on a noexec mount.
Bytes copy_code(Program::State& state, Bytes code) {
  if (code.empty()) return {};
  Pages& pages = state.code_pages;
  pages.reserve(std::ssize(code));
  std::copy(code.begin(), code.end(), pages.data());
  if (!state.plan.is_for_gpu) pages.make_executable();
  return {pages.data(), code.size()};
}

void find_kernels(Program::State& state) {
  if (state.code.empty() || state.plan.is_for_gpu) return;
  for (const plan::Kernel& kernel : state.plan.kernels) {
    const std::byte* entry = state.code.data() + kernel.code_offset;
    state.kernels.push_back(reinterpret_cast<KernelFunction>(const_cast<std::byte*>(entry)));
  }
}

std::vector<plan::BufferId> locals_of(const plan::Region& region) {
  std::vector<plan::BufferId> locals = region.inputs;
  for (const plan::Step& step : region.steps) {
    const std::span<const plan::BufferId> results = plan::results_of(step);
    locals.insert(locals.end(), results.begin(), results.end());
    locals.insert(locals.end(), step.allocates.begin(), step.allocates.end());
  }
  std::erase(locals, plan::kNone);
  return locals;
}

std::vector<int32_t> arena_symbols_of(const Program::State& state, const plan::Region& region) {
  std::set<int32_t> symbols;
  for (const plan::BufferId id : region.arena)
    symbols.insert(state.schedule.newest_symbol(state.plan.buffers[id].elements));
  symbols.erase(plan::kNone);
  return {symbols.begin(), symbols.end()};
}

StepFunction function_of(const plan::Plan& plan, const plan::Step& step, const Fallback& fallback) {
  const auto* evaluate = std::get_if<plan::Evaluate>(&step.action);
  const auto* call = std::get_if<plan::CallLibrary>(&step.action);
  if (evaluate == nullptr && call == nullptr) return {};
  if (evaluate != nullptr && fallback.evaluate) return fallback.evaluate(*evaluate);
  if (call != nullptr && fallback.call_library) return fallback.call_library(*call);
  throw Error({.kind = Kind::UnsupportedOperator,
               .message = "the program needs the evaluator, which is not linked\n" +
                          (call != nullptr ? "library kernel " + call->name : evaluate->reason),
               .node = plan::source_of(plan, step)});
}

Weights fill_weights(std::vector<LazyConstant> weights, int64_t bytes) {
  const auto pages = std::make_shared<Pages>();
  pages->reserve(bytes);
  ThreadPool pool(static_cast<int>(std::min<int64_t>(std::ssize(weights), available_threads())));
  share_out(pool, weights, [&](LazyConstant& taken) {
    const LazyConstant weight = std::exchange(taken, {});
    weight.fill({pages->data() + weight.offset, static_cast<size_t>(weight.bytes)});
  });
  return {pages, pages->data()};
}

Weights aligned_weights(const ProgramFile& file) {
  const Bytes weights = file.weights;
  if (weights.empty() || reinterpret_cast<uintptr_t>(weights.data()) % kBufferAlignment == 0)
    return {file.contents, weights.data()};
  // The file is small or came through a pipe, and so lies on the heap.
  const auto pages = std::make_shared<Pages>();
  pages->reserve(std::ssize(weights));
  std::copy(weights.begin(), weights.end(), pages->data());
  return {pages, pages->data()};
}

std::string_view contents_of(const Program& program, size_t buffer) {
  const Bytes bytes = program.weights_of(static_cast<plan::BufferId>(buffer));
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Contents, and no key from the compiler, tell equal weights: a program may come from a file.
std::map<std::string_view, Weights> weights_by_contents(
    std::span<const std::shared_ptr<const Program>> programs) {
  std::map<std::string_view, Weights> known;
  for (const std::shared_ptr<const Program>& program : programs) {
    const Program::State& state = program->state();
    for (size_t id = 0; id < state.plan.buffers.size(); ++id) {
      const std::string_view contents = contents_of(*program, id);
      if (!contents.empty())
        known.emplace(contents, state.own_weights_of(static_cast<plan::BufferId>(id)));
    }
  }
  return known;
}

// Weights come last: they are the costly part, and all else may be refused.
std::shared_ptr<const Program> assemble(plan::Plan plan, Bytes code, bool is_executable,
                                        int64_t weights_bytes, const Fallback& fallback,
                                        const std::function<void(Program::State&)>& add_weights) {
  try {
    check_cpu(plan);
    enable_amx(plan);
    auto state = std::make_unique<Program::State>(std::move(plan));
    state->code = is_executable ? code : copy_code(*state, code);
    find_kernels(*state);
    for (const plan::Region& region : state->plan.regions) {
      state->regions.push_back(
          {state->functions.size(), locals_of(region), arena_symbols_of(*state, region)});
      for (const plan::Step& step : region.steps) {
        state->functions.push_back(function_of(state->plan, step, fallback));
        if (!state->backend && std::holds_alternative<plan::Offload>(step.action))
          state->backend = Backend::needed_by(state->plan.backend);
      }
    }
    add_weights(*state);
    state->weights_bytes = weights_bytes;
    prepare_offloaded_subgraphs(*state);
    return std::make_shared<const Program>(std::move(state));
  } catch (Error& error) {
    error.locate(Stage::Load);
    throw;
  }
}

}  // namespace

std::shared_ptr<const Program> Program::load(ProgramFile file, const Fallback& fallback) {
  return assemble(std::move(file.plan), file.code, file.code_is_executable,
                  std::ssize(file.weights), fallback, [&](State& state) {
                    state.weights = aligned_weights(file);
                    if (file.has_unchecked_weights)
                      state.unchecked = {file.contents, file.checksum};
                  });
}

std::shared_ptr<const Program> Program::load(Executable executable, const Fallback& fallback) {
  const int64_t weights_bytes = executable.weights_bytes();
  try {
    plan::validate(executable.plan, std::ssize(executable.code), weights_bytes);
  } catch (const Error& error) {
    throw InternalError(
        error.diagnostics().front().message);  // Only the compiler makes executables.
  }
  return assemble(std::move(executable.plan), executable.code, /*is_executable=*/false,
                  weights_bytes, fallback, [&](State& state) {
                    state.weights = fill_weights(std::move(executable.weights), weights_bytes);
                  });
}

std::shared_ptr<const Program> Program::share_weights(
    std::shared_ptr<const Program> program, std::span<const std::shared_ptr<const Program>> others,
    const Fallback& fallback) {
  const std::map<std::string_view, Weights> known = weights_by_contents(others);
  std::vector<Weights> shared(program->plan().buffers.size());
  std::map<std::string_view, std::vector<size_t>> own;  // With the buffers that hold each.
  for (size_t id = 0; id < shared.size(); ++id) {
    if (program->plan().buffers[id].place != plan::Buffer::Place::Weights) continue;
    const std::string_view contents = contents_of(*program, id);
    const auto found = known.find(contents);
    found == known.end() ? own[contents].push_back(id) : void(shared[id] = found->second);
  }
  if (std::ranges::count(shared, nullptr) == std::ssize(shared)) return program;

  int64_t bytes = 1;  // An empty weight has an address too.
  for (const auto& [contents, ids] : own) bytes += round_up(std::ssize(contents), kBufferAlignment);
  const auto pages = std::make_shared<Pages>();
  pages->reserve(bytes);
  std::byte* next = pages->data();
  for (const auto& [contents, ids] : own) {
    std::copy(contents.begin(), contents.end(), reinterpret_cast<char*>(next));
    for (const size_t id : ids) shared[id] = {pages, next};
    next += round_up(std::ssize(contents), kBufferAlignment);
  }
  return assemble(program->plan(), program->code(), /*is_executable=*/false, 0, fallback,
                  [&](State& state) { state.shared_weights = std::move(shared); });
}

Program::Program(std::unique_ptr<State> state) : state_(std::move(state)) {}

Program::~Program() = default;

const plan::Plan& Program::plan() const { return state_->plan; }

Bytes Program::code() const { return state_->code; }

Bytes Program::weights_of(plan::BufferId buffer) const {
  const plan::Buffer& own = plan().buffers[buffer];
  if (own.place != plan::Buffer::Place::Weights || own.dtype == DType::String) return {};
  const int64_t bytes = byte_size(own.dtype, plan().expressions[own.elements].value);
  return {state_->weights_of(buffer), static_cast<size_t>(bytes)};
}

Bytes Program::weights() const {
  ONNXC_CHECK(state_->shared_weights.empty());
  return {state_->weights.get(), static_cast<size_t>(state_->weights_bytes)};
}

void Program::check_mapped_weights() const {
  const auto& [file, checksum] = state_->unchecked;
  if (!file || program_checksum(file->bytes(), weights()) == checksum) return;
  throw Error({.kind = Kind::DamagedProgram,
               .message = "the mapped program's weights are damaged (the checksum differs)",
               .advice = "Compile the model again."});
}

}  // namespace onnxc::runtime
