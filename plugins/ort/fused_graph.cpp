#include "ort/fused_graph.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "api/compile/driver.h"
#include "frontend/onnx/weights.h"
#include "ort/values.h"

namespace onnxc::ort {
namespace {

std::shared_ptr<const runtime::Program> compile_graph(
    onnx::Model model, const api::Options& options,
    const std::function<void(std::string_view)>& warn) {
  const onnx::ModelFiles source = onnx::as_files(std::move(model));
  std::shared_ptr<const runtime::Program> program = api::compile_and_load(source, options, warn);

  // ONNX Runtime sizes each output's memory by the type that it has inferred.
  for (size_t i = 0; i < program->plan().outputs.size(); ++i) {
    const plan::Port& port = program->plan().outputs[i];
    if (port.containers.empty() && port.dtype == source.model.graph.outputs[i].type.dtype) continue;
    throw Error(Kind::TypeMismatch,
                fmt::format("'{}' has elements of {}, and ONNX Runtime expects {}", port.name,
                            name_of(port.dtype), port.declared));
  }
  return program;
}

class KernelOutputs final : public runtime::OutputMemory {
 public:
  KernelOutputs(Api api, OrtKernelContext* context) : api_(api), context_(context) {}

  OrtValue* make(size_t output, std::span<const int64_t> extents) const {
    return api_.get<OrtValue*>(api_->KernelContext_GetOutput, context_, output, extents.data(),
                               extents.size());
  }

  std::byte* for_output(size_t output, DType, std::span<const int64_t> extents) override {
    return static_cast<std::byte*>(
        api_.get<void*>(api_->GetTensorMutableData, make(output, extents)));
  }

 private:
  Api api_;
  OrtKernelContext* context_;
};

// None if the items of a sequence differ in it.
std::optional<int> rank_of(const RuntimeValue& input, int declared) {
  if (input.is_tensor()) {
    const Tensor& tensor = input.tensor();
    return declared == 0 && tensor.extents() == Extents{1} ? 0 : tensor.rank();
  }
  const std::span<const RuntimeValue> items = input.items();
  if (!input.is(Container::Sequence) || items.empty() || !items.front().is_tensor())
    return declared;
  const int rank = items.front().tensor().rank();
  const auto agrees = [&](const RuntimeValue& item) { return item.tensor().rank() == rank; };
  return std::all_of(items.begin(), items.end(), agrees) ? std::optional(rank) : std::nullopt;
}

}  // namespace

FusedGraph::FusedGraph(Api api, onnx::Model model, const api::Options& options, const Place& place,
                       const std::function<void(std::string_view)>& warn)
    : OrtNodeComputeInfo{.ort_version_supported = ORT_API_VERSION},
      api_(api),
      options_(options),
      streams_(place.streams) {
  std::unordered_map<std::string_view, size_t> constants;
  for (size_t i = 0; i < model.graph.initializers.size(); ++i)
    constants[model.graph.initializers[i].name] = i;
  for (size_t position = 0; position < model.graph.inputs.size(); ++position) {
    const auto& [name, type] = model.graph.inputs[position];
    if (const auto found = constants.find(name); found != constants.end()) {
      late_constants_.emplace_back(found->second, position);
      model.graph.initializers[found->second].tensor = {};
      continue;
    }
    positions_.push_back(position);
    declared_.push_back(type.shape ? std::optional<int>(type.shape->size()) : std::nullopt);
  }
  if (!late_constants_.empty() || !place.ranks_are_checked) model_ = onnx::with_own_weights(model);
  try {
    if (late_constants_.empty())
      usual_.emplace(compile_graph(std::move(model), options, warn), options.run, streams_);
  } catch (const Error& error) {
    if (!place.in_body) throw;
    faults_ = error.diagnostics();
  }
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    const auto& fused = *static_cast<FusedGraph*>(self);
    return fused.api_.status_of([&] { fused.compute(context); });
  };
}

const OrtValue* FusedGraph::operand(OrtKernelContext* context, size_t position) const {
  return api_.get<const OrtValue*>(api_->KernelContext_GetInput, context, position);
}

onnx::Model FusedGraph::model_for(const Ranks& ranks, OrtKernelContext* context) const {
  onnx::Model model = model_.value();
  for (const auto& [initializer, position] : late_constants_)
    model.graph.initializers[initializer].tensor = read_tensor(api_, operand(context, position));
  for (size_t i = 0; i < ranks.size(); ++i) {
    if (ranks[i] == declared_[i]) continue;
    auto& shape = model.graph.inputs[positions_[i]].type.shape;
    shape.reset();
    if (const std::optional<int> rank = ranks[i]) shape.emplace(*rank);
  }
  return model;
}

const api::Session& FusedGraph::session_for(const Inputs& inputs, OrtKernelContext* context) const {
  Ranks ranks = declared_;
  for (size_t i = 0; model_ && i < ranks.size(); ++i)
    if (inputs[i] && ranks[i]) ranks[i] = rank_of(*inputs[i], *ranks[i]);
  if (ranks == declared_ && usual_) return *usual_;
  if (ranks == declared_ && !faults_.empty()) throw Error(faults_);

  const std::lock_guard lock(mutex_);
  if (const auto found = others_.find(ranks); found != others_.end()) return found->second;
  std::shared_ptr<const runtime::Program> program =
      compile_graph(model_for(ranks, context), options_, {});
  return others_.try_emplace(ranks, std::move(program), options_.run, streams_).first->second;
}

void FusedGraph::compute(OrtKernelContext* context) const {
  Inputs inputs;
  inputs.reserve(positions_.size());
  for (const size_t position : positions_)
    inputs.push_back(read_input(api_, operand(context, position)));
  const api::Session& session = session_for(inputs, context);
  for (size_t i = 0; i < inputs.size(); ++i)
    api::let_one_element_be_a_scalar(session.plan().inputs[i], inputs[i]);
  KernelOutputs memory(api_, context);
  const std::vector<RuntimeValue> outputs = session.run(inputs, &memory);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& tensor = outputs[i].tensor();
    if (tensor.dtype() == DType::String)
      write_strings(api_, tensor, memory.make(i, tensor.extents()));
  }
}

}  // namespace onnxc::ort
