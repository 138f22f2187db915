#include "call.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "runtime/exec/ports.h"
#include "values.h"
#include "without_gil.h"

namespace onnxc::python {
namespace {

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
                                                     std::vector<nb::object>& kept) {
  std::vector<std::optional<RuntimeValue>> inputs(session.plan().inputs.size());
  for (const auto [name, value] : copy_of(given)) {
    if (value.is_none()) continue;
    const size_t index = session.input_index(to_text(name));
    const plan::Port& port = session.plan().inputs[index];
    try {
      inputs[index] = to_runtime_value(value, port, kept);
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
  Destinations(const api::Session& session, nb::handle arrays, nb::handle if_they_fit,
               std::vector<nb::object>& kept)
      : ports_(session.plan().outputs),
        arrays_(ports_.size()),
        tensors_(ports_.size()),
        uses_(ports_.size(), Use::None) {
    for (const auto [name, array] : copy_of(arrays)) {
      const size_t index = session.output_index(to_text(name));
      arrays_[index] = nb::borrow(array);
      uses_[index] = Use::Required;
      tensors_[index] = to_tensor(array, ports_[index].dtype, kept);
      if (!ports_[index].containers.empty() || ports_[index].dtype == DType::String)
        refuse(index, ports_[index].declared);
    }
    for (const nb::handle name : if_they_fit)
      uses_[session.output_index(to_text(name))] = Use::IfItFits;
  }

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

  std::span<const plan::Port> ports_;
  std::vector<nb::object> arrays_;
  std::vector<Tensor> tensors_;
  std::vector<Use> uses_;
};

}  // namespace

nb::list call(const api::Session& session, nb::handle names, nb::handle inputs,
              nb::handle destinations, nb::handle if_they_fit, nb::handle stop) {
  std::vector<nb::object> kept;
  const std::vector<std::optional<RuntimeValue>> data = read_inputs(session, inputs, kept);
  const std::vector<size_t> chosen = chosen_outputs(session, names);
  std::optional<Destinations> memory;
  if (!destinations.is_none()) memory.emplace(session, destinations, if_they_fit, kept);

  std::vector<RuntimeValue> outputs;
  without_gil([&] { outputs = session.run(data, memory ? &*memory : nullptr); }, stop);

  nb::list results;
  for (const size_t index : chosen) {
    const bool placed = memory && memory->array(index).is_valid();
    results.append(placed ? memory->array(index) : to_python(outputs[index]));
  }
  return results;
}

}  // namespace onnxc::python
