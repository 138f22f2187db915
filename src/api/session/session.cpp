#include "api/session/session.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "api/session/device.h"
#include "base/support/diagnostic.h"
#include "base/support/fp_mode_and_stack.h"
#include "base/support/memory.h"
#include "base/support/random_streams.h"
#include "base/support/text.h"
#include "runtime/exec/executor.h"
#include "runtime/format/oxc_file.h"
#ifdef ONNXC_EVALUATOR
#include "frontend/deferred/fallback.h"
#endif

namespace onnxc::api {
namespace {

constexpr int64_t kBytesWorthReturning = int64_t{1} << 20;

runtime::Fallback linked_fallback() {
#ifdef ONNXC_EVALUATOR
  return frontend::evaluator_fallback();
#else
  return {};
#endif
}

[[noreturn]] void refuse_name(std::string_view what, std::string_view name,
                              std::span<const plan::Port> ports) {
  std::vector<std::string> names;
  for (const plan::Port& port : ports) names.push_back(port.name);
  throw Error({.kind = Kind::BadInput,
               .message = fmt::format("the model has no {} named '{}'", what, name),
               .expected = name_list(names),
               .stage = Stage::Run});
}

}  // namespace

bool is_named_onnx(const std::string& path) { return lower_case(path).ends_with(".onnx"); }

std::shared_ptr<const runtime::Program> load_program(runtime::Executable executable) {
  return runtime::Program::load(std::move(executable), linked_fallback());
}

std::shared_ptr<const runtime::Program> load_program(runtime::ProgramFile file) {
  return runtime::Program::load(std::move(file), linked_fallback());
}

std::shared_ptr<const runtime::Program> load_program(const std::string& path,
                                                     const RunOptions& options) {
  if (is_named_onnx(path)) {
    throw Error({.kind = Kind::BadArgument,
                 .message = fmt::format("'{}' is named as a model, and so is never loaded as a "
                                        "program",
                                        path),
                 .advice = "Compile it.",
                 .stage = Stage::Load});
  }
  const runtime::Loading loading =
      options.map ? runtime::Loading::Mapped : runtime::Loading::Checked;
  return with_fp_mode_and_stack([&] { return load_program(runtime::read_program(path, loading)); });
}

std::shared_ptr<const runtime::Program> load_program(std::span<const std::byte> lasting_bytes,
                                                     const std::byte* code,
                                                     const RunOptions& options) {
  return with_fp_mode_and_stack([&] {
    runtime::ProgramFile file = runtime::read_program(
        MappedFile::borrow(lasting_bytes, nullptr),
        options.map ? runtime::Loading::Mapped : runtime::Loading::CheckedInPlace);
    if (!std::equal(file.code.begin(), file.code.end(), code))
      throw Error(Kind::DamagedProgram, "its code is damaged (its two copies differ)");
    file.code = {code, file.code.size()};
    file.code_is_executable = true;
    return load_program(std::move(file));
  });
}

void let_one_element_be_a_scalar(const plan::Port& port, std::optional<RuntimeValue>& input) {
  if (port.ranked && port.extents.empty() && port.containers.empty() && input &&
      input->is_tensor() && input->tensor().rank() == 1 && input->tensor().size() == 1)
    input = input->tensor().reshaped({});
}

struct Session::PooledContext {
  explicit PooledContext(const Session& session)
      : context(session.program_, session.pool_, session.streams_, session.device_) {}

  runtime::Executor context;
  uint64_t runs = 0;
  bool was_idle = false;  // At the last review, and ever since.
};

Session::Session(std::shared_ptr<const runtime::Program> program, const RunOptions& options,
                 std::shared_ptr<RandomStreams> streams, std::shared_ptr<ThreadPool> pool)
    : program_(std::move(program)),
      plan_(program_->plan()),
      pool_(pool ? std::move(pool)
                 : std::make_shared<ThreadPool>(
                       options.threads > 0 ? options.threads : available_threads(),
                       options.flush_denormals)),
      streams_(streams ? std::move(streams) : std::make_shared<RandomStreams>(options.seed)),
      device_(plan_.is_for_gpu ? options.gpu.value_or(0) : kHostMemory),
      timeout_(options.timeout),
      flushes_denormals_(options.flush_denormals) {
  check_device(plan_, options);
  for (size_t i = 0; i < plan_.inputs.size(); ++i) input_indices_.emplace(plan_.inputs[i].name, i);
  for (size_t i = 0; i < plan_.outputs.size(); ++i)
    output_indices_.emplace(plan_.outputs[i].name, i);
  if (plan_.is_for_gpu) put_back(with_fp_mode_and_stack([&] { return take_context(); }));
}

Session::~Session() {
  for (std::atomic<PooledContext*>& slot : idle_) delete slot.load();
}

size_t Session::input_index(std::string_view name) const {
  if (const auto found = input_indices_.find(name); found != input_indices_.end())
    return found->second;
  if (std::count(plan_.folded_inputs.begin(), plan_.folded_inputs.end(), name) == 0)
    refuse_name("input", name, plan_.inputs);
  throw Error({.kind = Kind::BadInput,
               .message = fmt::format("input '{}' cannot be given: the program holds its "
                                      "initializer as a constant",
                                      name),
               .advice = fmt::format("Compile the model with keep_input={}.", name),
               .stage = Stage::Run});
}

size_t Session::output_index(std::string_view name) const {
  const auto found = output_indices_.find(name);
  if (found == output_indices_.end()) refuse_name("output", name, plan_.outputs);
  return found->second;
}

std::vector<RuntimeValue> Session::run(std::span<const std::optional<RuntimeValue>> inputs,
                                       runtime::OutputMemory* memory,
                                       runtime::StepObserver* observer,
                                       std::optional<runtime::cuda::Stream> stream) const {
  std::optional<Deadline> deadline;
  if (timeout_ > 0) deadline.emplace(timeout_);
  // A run that fails takes its context with it, and so gives back what it had allocated.
  std::unique_ptr<PooledContext> pooled = take_context();
  std::vector<RuntimeValue> outputs = with_fp_mode_and_stack([&] {
    if (flushes_denormals_) flush_denormals();
    return pooled->context.run(inputs, memory, observer, stream);
  });
  pooled->was_idle = false;
  if (++pooled->runs % runtime::kRunsBetweenReviews == 0) drop_unused_contexts();
  put_back(std::move(pooled));
  return outputs;
}

Session::MemoryUse Session::memory_use() const {
  std::unique_ptr<PooledContext> pooled = take_context();
  const MemoryUse use = {pooled->context.arena_bytes(), pooled->context.activation_bytes()};
  put_back(std::move(pooled));
  return use;
}

std::unique_ptr<Session::PooledContext> Session::take_context() const {
  for (std::atomic<PooledContext*>& slot : idle_) {
    if (slot.load(std::memory_order_relaxed) == nullptr) continue;
    if (PooledContext* pooled = slot.exchange(nullptr))
      return std::unique_ptr<PooledContext>(pooled);
  }
  return std::make_unique<PooledContext>(*this);
}

void Session::put_back(std::unique_ptr<PooledContext> pooled) const {
  for (std::atomic<PooledContext*>& slot : idle_) {
    PooledContext* empty = nullptr;
    if (slot.load(std::memory_order_relaxed) == nullptr &&
        slot.compare_exchange_strong(empty, pooled.get())) {
      std::ignore = pooled.release();
      return;
    }
  }
}

// After a burst of callers, the first slots serve all runs, and the others would keep their memory.
void Session::drop_unused_contexts() const {
  std::vector<std::unique_ptr<PooledContext>> contexts;
  for (std::atomic<PooledContext*>& slot : idle_) {
    if (slot.load(std::memory_order_relaxed) == nullptr) continue;
    if (PooledContext* pooled = slot.exchange(nullptr)) contexts.emplace_back(pooled);
  }
  bool held_much = false;
  for (std::unique_ptr<PooledContext>& pooled : contexts) {
    if (std::exchange(pooled->was_idle, true)) {
      held_much |= pooled->context.activation_bytes() > kBytesWorthReturning;
    } else {
      put_back(std::move(pooled));
    }
  }
  contexts.clear();
  if (held_much) return_free_memory();
}

}  // namespace onnxc::api
