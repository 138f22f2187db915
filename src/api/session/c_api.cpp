// Also has the functions of onnxc.h that load and describe programs.
#include "api/session/c_api.h"

#include <fmt/core.h>

#include <utility>

#include "base/support/diagnostic.h"
#include "base/support/random_streams.h"

namespace onnxc::api {
namespace {

// Far above what a model can declare. They keep wild values from being followed.
constexpr size_t kMaxAxes = 1024;
constexpr int kDeepestNesting = 64;

[[noreturn]] void refuse(std::string cause, std::string found = {}) {
  throw Error({.kind = Kind::BadInput, .message = std::move(cause), .found = std::move(found)});
}

Tensor strings_of(Extents extents, const char* const* elements) {
  std::vector<std::string> strings(element_count(extents));
  for (size_t i = 0; i < strings.size(); ++i) {
    if (elements[i] == nullptr) refuse(fmt::format("its string {} is a null pointer", i));
    strings[i] = elements[i];
  }
  return Tensor::of_strings(std::move(extents), std::move(strings));
}

Tensor to_tensor(const onnxc_value& value) {
  const std::optional<DType> dtype = dtype_from_onnx(value.type);
  if (!dtype) refuse(fmt::format("no element type has the number {}", value.type));
  if (value.rank > kMaxAxes) refuse(fmt::format("its rank is {}", value.rank));
  if (value.rank != 0 && value.shape == nullptr) refuse("its shape is a null pointer");
  Extents extents(value.shape, value.shape + value.rank);
  const int64_t count = element_count(extents);
  const bool strings = *dtype == DType::String;
  const int64_t bytes = byte_size(strings ? DType::U64 : *dtype, count);
  static_assert(sizeof(const char*) == sizeof(uint64_t));
  if (count != 0 && value.data == nullptr)
    refuse("its data is a null pointer", describe(*dtype, extents));
  if (std::cmp_not_equal(value.bytes, bytes)) {
    refuse(fmt::format("it has {} bytes, and its shape needs {}", value.bytes, bytes),
           describe(*dtype, extents));
  }
  if (strings) return strings_of(std::move(extents), static_cast<const char* const*>(value.data));
  return Tensor::borrow(*dtype, std::move(extents), value.data, nullptr);
}

RuntimeValue to_map(const std::vector<RuntimeValue>& items) {
  const auto is_list = [](const RuntimeValue& item) {
    return item.is_tensor() && item.tensor().rank() == 1;
  };
  if (items.size() != 2 || !is_list(items[0]) || !is_list(items[1]) ||
      items[0].tensor().size() != items[1].tensor().size())
    refuse("a map has two items, both of rank 1 and of one length");
  return RuntimeValue::map(items[0].tensor(), items[1].tensor());
}

RuntimeValue to_runtime_value(const onnxc_value& value, int depth) {
  if (value.kind == ONNXC_TENSOR) return to_tensor(value);
  if (value.kind < 0 || value.kind > ONNXC_MAP)
    refuse(fmt::format("no kind of value has the number {}", value.kind));
  if (depth == kDeepestNesting) refuse("its containers nest without end");
  if (value.item_count != 0 && value.items == nullptr) refuse("its items are a null pointer");
  std::vector<RuntimeValue> items;
  for (const onnxc_value& item : std::span(value.items, value.item_count))
    items.push_back(to_runtime_value(item, depth + 1));
  if (value.kind == ONNXC_SEQUENCE) return RuntimeValue::sequence(std::move(items));
  if (value.kind == ONNXC_MAP) return to_map(items);
  if (items.size() > 1) refuse("an optional has at most one item");
  return items.empty() ? RuntimeValue::none() : RuntimeValue::some(items.front());
}

std::vector<onnxc_port> views_of(const std::vector<plan::Port>& ports, bool are_inputs) {
  std::vector<onnxc_port> views;
  for (const plan::Port& port : ports) {
    const onnxc_kind kind = kind_of(port.containers);
    views.push_back({port.name.c_str(), port.declared.c_str(), kind,
                     static_cast<onnxc_type>(port.dtype),
                     port.ranked ? std::ssize(port.extents) : -1, port.extents.data(),
                     are_inputs && (port.optional || kind == ONNXC_OPTIONAL) ? 1 : 0});
  }
  return views;
}

}  // namespace

onnxc_kind kind_of(std::span<const Container> containers) {
  if (containers.empty()) return ONNXC_TENSOR;
  switch (containers.front()) {
    case Container::Sequence:
      return ONNXC_SEQUENCE;
    case Container::Optional:
      return ONNXC_OPTIONAL;
    case Container::Map:
      return ONNXC_MAP;
  }
  ONNXC_UNREACHABLE();
}

RuntimeValue to_runtime_value(const onnxc_value& value) { return to_runtime_value(value, 0); }

ValueViews::ValueViews(std::vector<RuntimeValue> data) : data_(std::move(data)) {
  values_ = views_of(data_);
}

std::vector<onnxc_value> ValueViews::views_of(std::span<const RuntimeValue> data) {
  std::vector<onnxc_value> views(data.size());
  for (size_t i = 0; i < data.size(); ++i) {
    onnxc_value& view = views[i];
    if (!data[i].is_tensor()) {
      for (const Container container : {Container::Sequence, Container::Optional, Container::Map})
        if (data[i].is(container)) view.kind = kind_of({&container, 1});
      view.item_count = data[i].items().size();
      view.items = items_.emplace_back(views_of(data[i].items())).data();
      continue;
    }
    const Tensor& tensor = data[i].tensor();
    view = {static_cast<onnxc_type>(tensor.dtype()), tensor.extents().size(),
            tensor.extents().data(), tensor.bytes(), static_cast<size_t>(tensor.byte_size())};
    if (tensor.dtype() != DType::String) continue;
    std::vector<const char*>& strings = strings_.emplace_back();
    for (const std::string& text : tensor.elements<std::string>()) strings.push_back(text.c_str());
    view.data = static_cast<const void*>(strings.data());
    view.bytes = strings.size() * sizeof(const char*);
  }
  return views;
}

Settings settings_of(const char* const* options) {
  Settings settings;
  for (; options != nullptr && *options != nullptr; ++options)
    settings.push_back(Setting::parse(*options));
  return settings;
}

onnxc_program* make_handle(std::shared_ptr<const Session> session) {
  const plan::Plan& plan = session->plan();
  return new onnxc_program{std::move(session), views_of(plan.inputs, true),
                           views_of(plan.outputs, false), run_context};
}

}  // namespace onnxc::api

const char* onnxc_version() { return ONNXC_VERSION; }

onnxc_status* onnxc_load(const char* path, const char* const* options, onnxc_program** program) {
  using namespace onnxc;
  using namespace onnxc::api;
  return status_of([&] {
    prepare_result(program, "program");
    require_argument(path, "path");
    const RunOptions parsed = parse_run_options(settings_of(options));
    *program = make_handle(std::make_shared<const Session>(load_program(path, parsed), parsed));
  });
}

void onnxc_set_seed(int64_t seed) { onnxc::set_seed(seed); }

void onnxc_program_destroy(onnxc_program* program) { delete program; }

size_t onnxc_input_count(const onnxc_program* program) {
  return program == nullptr ? 0 : program->inputs.size();
}

size_t onnxc_output_count(const onnxc_program* program) {
  return program == nullptr ? 0 : program->outputs.size();
}

const onnxc_port* onnxc_input(const onnxc_program* program, size_t index) {
  return index < onnxc_input_count(program) ? &program->inputs[index] : nullptr;
}

const onnxc_port* onnxc_output(const onnxc_program* program, size_t index) {
  return index < onnxc_output_count(program) ? &program->outputs[index] : nullptr;
}

int32_t onnxc_gpu(const onnxc_program* program) {
  static_assert(onnxc::kHostMemory == -1);
  return program == nullptr ? onnxc::kHostMemory : program->session->device();
}

const char* onnxc_metadata(const onnxc_program* program, const char* key) {
  if (program == nullptr || key == nullptr) return nullptr;
  for (const auto& entry : program->session->plan().about.metadata)
    if (entry.key == key) return entry.value.c_str();
  return nullptr;
}
