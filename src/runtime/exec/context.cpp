#include <utility>

#include "runtime/exec/executor.h"
#include "runtime/exec/program.h"

namespace onnxc::runtime {

struct Context::State : Executor {
  using Executor::Executor;
};

Context::Context(std::shared_ptr<const Program> program, std::shared_ptr<ThreadPool> pool,
                 std::shared_ptr<RandomStreams> streams)
    : state_(std::make_unique<State>(std::move(program), std::move(pool), std::move(streams))) {}

Context::~Context() = default;

std::vector<RuntimeValue> Context::run(std::span<const std::optional<RuntimeValue>> inputs,
                                       OutputMemory* memory) {
  return state_->run(inputs, memory);
}

void Context::start_profile() { state_->start_profile(); }

std::vector<StepProfile> Context::stop_profile() { return state_->stop_profile(); }

void Context::start_trace() { state_->start_trace(); }

std::vector<TraceEvent> Context::stop_trace() { return state_->stop_trace(); }

int64_t Context::activation_bytes() const { return state_->activation_bytes(); }

int64_t Context::arena_bytes() const { return state_->arena_bytes(); }

}  // namespace onnxc::runtime
