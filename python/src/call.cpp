#include "call.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "runtime/exec/ports.h"
#include "values.h"
#include "without_gil.h"

namespace onnxc::python {
namespace {

using runtime::cuda::Stream;

// Converting a value may run any Python code, which could change the caller's own dict.
nb::dict copy_of(nb::handle mapping) {
  if (PyDict_CheckExact(mapping.ptr()) != 0)
    return nb::borrow<nb::dict>(checked(PyDict_Copy(mapping.ptr())));
  if (!nb::hasattr(mapping, "keys")) throw nb::type_error("the inputs must be in a dict, by name");
  nb::dict copy;
  copy.update(mapping);
  return copy;
}

std::vector<std::optional<RuntimeValue>> read_inputs(const api::Session& session, nb::handle given,
                                                     Stream stream, std::vector<nb::object>& kept) {
  std::vector<std::optional<RuntimeValue>> inputs(session.plan().inputs.size());
  for (const auto [name, value] : copy_of(given)) {
    if (value.is_none()) continue;
    const size_t index = session.input_index(to_text(name));
    const plan::Port& port = session.plan().inputs[index];
    try {
      inputs[index] = to_runtime_value(value, port, stream, kept);
      api::let_one_element_be_a_scalar(port, inputs[index]);
    } catch (const Error& error) {
      throw runtime::unusable_input(port, error);
    }
  }
  return inputs;
}

std::vector<size_t> chosen_outputs(const api::Session& session, nb::handle names) {
  std::vector<size_t> chosen;
  if (nb::isinstance<nb::str>(names)) throw nb::type_error("the outputs' names must be in a list");
  if (!names.is_none())
    for (const nb::handle name : names) chosen.push_back(session.output_index(to_text(name)));
  if (!chosen.empty()) return chosen;
  chosen.resize(session.plan().outputs.size());
  std::iota(chosen.begin(), chosen.end(), 0);
  return chosen;
}

class Destinations final : public runtime::OutputMemory {
 public:
  explicit Destinations(const api::Session& session)
      : session_(session),
        ports_(session.plan().outputs),
        arrays_(ports_.size()),
        tensors_(ports_.size()),
        uses_(ports_.size(), Use::None),
        on_gpu_(ports_.size()) {}

  // `which` is a list of names, or else stands for all.
  void keep_on_gpu(nb::handle which) {
    if (which.is_none() || which.is(Py_True)) return on_gpu_.assign(ports_.size(), true);
    for (const nb::handle name : which) on_gpu_[session_.output_index(to_text(name))] = true;
  }

  // A run computes every output, but need not fetch those that are dropped, nor wait for them.
  void leave_on_gpu_all_but(std::span<const size_t> chosen) {
    std::vector<bool> on_gpu(ports_.size(), true);
    for (const size_t output : chosen) on_gpu[output] = on_gpu_[output];
    on_gpu_ = std::move(on_gpu);
  }

  void bind(nb::handle arrays, nb::handle if_they_fit, Stream stream,
            std::vector<nb::object>& kept) {
    for (const auto [name, array] : copy_of(arrays)) {
      const size_t index = session_.output_index(to_text(name));
      arrays_[index] = nb::borrow(array);
      uses_[index] = Use::Required;
      tensors_[index] = to_tensor_anywhere(array, ports_[index].dtype, stream, kept);
      on_gpu_[index] = tensors_[index].is_on_device();
      if (!ports_[index].containers.empty() || ports_[index].dtype == DType::String)
        refuse(index, ports_[index].declared);
      // A binding may outlive its session's move to another device.
      if (on_gpu_[index] && tensors_[index].device() != session_.device())
        refuse(index, "memory of the host or of the session's device");
    }
    for (const nb::handle name : if_they_fit)
      uses_[session_.output_index(to_text(name))] = Use::IfItFits;
  }

  bool is_on_gpu(size_t output) const override { return on_gpu_[output]; }

  // Not valid unless the output was written into it.
  nb::object array(size_t output) const {
    return uses_[output] == Use::Required ? arrays_[output] : nb::object();
  }

  std::byte* for_output(size_t output, DType dtype, std::span<const int64_t> extents) override {
    if (uses_[output] == Use::None) return nullptr;
    Tensor& tensor = tensors_[output];
    const Extents& given = tensor.extents();
    if (tensor.dtype() != dtype ||
        !std::equal(extents.begin(), extents.end(), given.begin(), given.end())) {
      if (uses_[output] == Use::IfItFits) return nullptr;
      refuse(output, describe(dtype, extents));
    }
    uses_[output] = Use::Required;
    return tensor.mutable_bytes();
  }

 private:
  enum class Use : uint8_t { None, IfItFits, Required };

  [[noreturn]] void refuse(size_t output, std::string expected) const {
    throw Error({.kind = Kind::BadInput,
                 .message = fmt::format("output '{}' does not fit the memory that is bound to it",
                                        ports_[output].name),
                 .found = describe(tensors_[output]),
                 .expected = std::move(expected)});
  }

  const api::Session& session_;
  std::span<const plan::Port> ports_;
  std::vector<nb::object> arrays_;
  std::vector<Tensor> tensors_;
  std::vector<Use> uses_;
  std::vector<bool> on_gpu_;
};

bool is_on_device(const std::optional<RuntimeValue>& input) {
  return input && input->is_tensor() && input->tensor().is_on_device();
}

}  // namespace

nb::list call(const api::Session& session, nb::handle names, nb::handle inputs,
              nb::handle destinations, nb::handle if_they_fit, nb::handle stop,
              nb::handle keep_on_device, uintptr_t stream) {
  const std::optional<Stream> given = stream == 0 ? std::nullopt : std::optional(Stream{stream});
  const Stream first = given.value_or(Stream::Default);
  std::vector<nb::object> kept;
  const std::vector<std::optional<RuntimeValue>> data = read_inputs(session, inputs, first, kept);
  const std::vector<size_t> chosen = chosen_outputs(session, names);
  const bool keeps = keep_on_device.is_none() ? session.device() != kHostMemory &&
                                                    std::ranges::any_of(data, is_on_device)
                                              : !keep_on_device.is(Py_False);
  std::optional<Destinations> memory;
  const bool may_drop = session.device() != kHostMemory && !names.is_none();
  if (keeps || may_drop || !destinations.is_none()) memory.emplace(session);
  if (keeps) memory->keep_on_gpu(keep_on_device);
  if (may_drop) memory->leave_on_gpu_all_but(chosen);
  if (!destinations.is_none()) memory->bind(destinations, if_they_fit, first, kept);

  std::vector<RuntimeValue> outputs;
  without_gil([&] { outputs = session.run(data, memory ? &*memory : nullptr, nullptr, given); },
              stop);

  nb::list results;
  for (const size_t index : chosen) {
    const bool placed = memory && memory->array(index).is_valid();
    results.append(placed ? memory->array(index) : to_python(outputs[index]));
  }
  return results;
}

}  // namespace onnxc::python
