#include "ort/fused_node.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "frontend/onnx/weights.h"
#include "ort/values.h"

namespace onnxc::ort {
namespace {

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

FusedNode::FusedNode(Api api, onnx::Model model, const api::Options& options, const Place& place,
                     const api::Warn& warn)
    : OrtNodeComputeInfo{.ort_version_supported = ORT_API_VERSION},
      api_(api),
      options_(options),
      place_(place) {
  for (const onnx::ValueInfo& output : model.graph.outputs)
    output_types_.push_back(output.type.dtype);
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
  if (late_constants_.empty()) {
    model_ = open(std::move(model));
    try {
      own_ = checked(model_->session({}, warn));
    } catch (const Error& error) {
      if (!place.in_body) throw;
      errors_ = error.diagnostics();
    }
    if (place.ranks_are_checked) model_.reset();
  } else {
    unfinished_ = onnx::with_own_weights(std::move(model));
  }
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    const auto& fused = *static_cast<FusedNode*>(self);
    return fused.api_.status_of([&] { fused.compute(context); });
  };
}

const OrtValue* FusedNode::operand(OrtKernelContext* context, size_t position) const {
  return api_.get<const OrtValue*>(api_->KernelContext_GetInput, context, position);
}

std::unique_ptr<api::Model> FusedNode::open(onnx::Model source) const {
  auto model =
      std::make_unique<api::Model>(onnx::as_files(std::move(source)), options_, place_.streams);
  if (!place_.ranks_are_checked) model->copy_source();
  return model;
}

// ONNX Runtime sizes each output's memory by the type that it has inferred.
FusedNode::SessionPointer FusedNode::checked(SessionPointer session) const {
  for (size_t i = 0; i < output_types_.size(); ++i) {
    const plan::Port& port = session->plan().outputs[i];
    if (port.containers.empty() && port.dtype == output_types_[i]) continue;
    throw Error(Kind::TypeMismatch,
                fmt::format("'{}' has elements of {}, and ONNX Runtime expects {}", port.name,
                            name_of(port.dtype), port.declared));
  }
  return session;
}

FusedNode::SessionPointer FusedNode::session_for(const Inputs& inputs,
                                                 OrtKernelContext* context) const {
  api::Variant variant;
  for (size_t i = 0; !place_.ranks_are_checked && i < inputs.size(); ++i) {
    const std::optional<RuntimeValue>& input = inputs[i];
    const std::optional<int> declared = declared_[i];
    if (!input || !declared) continue;
    if (const auto rank = rank_of(*input, *declared); rank != declared)
      variant.ranks[positions_[i]] = rank;
  }
  if (variant.ranks.empty() && own_) return own_;
  if (variant.ranks.empty() && !errors_.empty()) throw Error(errors_);

  const std::lock_guard lock(mutex_);  // So that callers who come at once compile once.
  if (model_) return checked(model_->session(variant));
  onnx::Model source = unfinished_;
  for (const auto& [initializer, position] : late_constants_)
    source.graph.initializers[initializer].tensor = read_tensor(api_, operand(context, position));
  // It borrows this run's values, so it is kept only once it has no more need of them.
  std::unique_ptr<api::Model> model = open(std::move(source));
  SessionPointer session = checked(model->session(variant));
  model_ = std::move(model);
  unfinished_ = {};
  return session;
}

void FusedNode::compute(OrtKernelContext* context) const {
  Inputs inputs;
  inputs.reserve(positions_.size());
  for (const size_t position : positions_)
    inputs.push_back(read_input(api_, operand(context, position)));
  const SessionPointer session = session_for(inputs, context);
  for (size_t i = 0; i < inputs.size(); ++i)
    api::let_one_element_be_a_scalar(session->plan().inputs[i], inputs[i]);
  KernelOutputs memory(api_, context);
  const std::vector<RuntimeValue> outputs = session->run(inputs, &memory);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& tensor = outputs[i].tensor();
    if (tensor.dtype() == DType::String)
      write_strings(api_, tensor, memory.make(i, tensor.extents()));
  }
}

}  // namespace onnxc::ort
