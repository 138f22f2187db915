// onnxc._core: the classes on which the Python package is built. _core.pyi has their types.
#include <nanobind/stl/string.h>

#include <atomic>
#include <unordered_map>

#include "api/failure.h"
#include "api/version.h"
#include "call.h"
#include "driver/cache_inputs.h"
#include "driver/driver.h"
#include "values.h"
#include "without_gil.h"

namespace onnxc::python {
namespace {

struct StopFlag {
  std::atomic<bool> set = false;
};

template <class Items, class Convert>
nb::list list_of(const Items& items, const Convert& convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

Settings to_settings(nb::handle pairs) {
  Settings settings;
  for (const nb::handle pair : pairs) settings.push_back({to_text(pair[0]), to_text(pair[1])});
  return settings;
}

std::string to_path(nb::handle path) {
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(path.ptr(), static_cast<void*>(&encoded)) == 0)
    throw nb::python_error();
  return to_text(nb::steal(encoded));
}

void raise_failure(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (...) {
    const Failure failure = current_failure();
    const auto record = [&](const Diagnostic& each) {
      return nb::make_tuple(to_str(failure.kind_of(each)), to_str(name_of(each.stage)),
                            to_str(each.message), to_str(each.found), to_str(each.expected),
                            to_str(each.advice), to_str(each.node.name), to_str(each.node.op_type),
                            each.node.opset);
    };
    const nb::object error =
        nb::module_::import_("onnxc.errors")
            .attr("from_records")(to_str(failure.text), list_of(failure.diagnostics, record));
    PyErr_SetObject(error.type().ptr(), error.ptr());
  }
}

// The arguments of onnxc.Port.
nb::tuple port_record(const plan::Port& port) {
  const auto container = [](Container each) {
    if (each == Container::Map) return "map";
    return each == Container::Sequence ? "sequence" : "optional";
  };
  const auto axis = [](const plan::DeclaredAxis& each) {
    return nb::make_tuple(each.extent, to_str(each.name));
  };
  return nb::make_tuple(
      to_str(port.name), list_of(port.containers, container), to_str(name_of(port.dtype)),
      to_str(name_of(port.key)),
      port.ranked ? nb::object(list_of(port.extents, std::identity())) : nb::none(),
      list_of(port.declared_axes, axis), port.optional);
}

nb::list initialized_inputs(const onnx::ModelFiles& source) {
  std::unordered_map<std::string_view, const Tensor*> tensors;
  for (const auto& [name, tensor] : source.model.graph.initializers) tensors[name] = &tensor;
  nb::list records;
  for (const onnx::ValueInfo& input : source.model.graph.inputs) {
    const auto found = tensors.find(input.name);
    if (found == tensors.end()) continue;
    records.append(port_record({.name = input.name,
                                .dtype = found->second->dtype(),
                                .extents = found->second->extents(),
                                .optional = true}));
  }
  return records;
}

nb::list dimension_names(const onnx::ModelFiles& source) {
  nb::list names;
  for (const onnx::ValueInfo& input : source.model.graph.inputs) {
    for (const auto& [value, name] : input.type.shape.value_or(std::vector<onnx::Dimension>()))
      if (!name.empty()) names.append(to_str(name));
  }
  return names;
}

onnx::ModelFiles read_model(nb::handle path) {
  onnx::ModelFiles source;
  without_gil([&, name = to_path(path)] { source = onnx::read_model_files(name); });
  return source;
}

Session* compile(const onnx::ModelFiles& source, nb::handle settings, nb::handle overwritten) {
  Options options = parse_options(to_settings(settings));
  for (const nb::handle name : overwritten)
    options.compile.define.overwritten_inputs.push_back(to_text(name));
  std::shared_ptr<const Program> program;
  std::vector<std::string> warnings;
  without_gil([&] {
    program = compile_and_load(source, options,
                               [&](std::string_view text) { warnings.push_back(printable(text)); });
  });
  for (const std::string& warning : warnings)
    if (PyErr_WarnEx(PyExc_RuntimeWarning, warning.c_str(), 2) != 0) throw nb::python_error();
  return new Session(std::move(program), options.run);
}

nb::tuple about(const Session& session) {
  const auto& [producer, domain, version, description, graph_description, metadata] =
      session.plan().about;
  nb::dict entries;
  for (const auto& [key, value] : metadata) entries[to_str(key)] = to_str(value);
  return nb::make_tuple(to_str(producer), to_str(session.plan().name), to_str(domain),
                        to_str(description), to_str(graph_description), version, entries);
}

void define_model(nb::module_& module) {
  using Source = onnx::ModelFiles;
  nb::class_<Source>(module, "Model")
      .def_static("read", read_model)
      .def_static(
          "parse",
          [](const nb::bytes& bytes) {
            const std::span contents(static_cast<const std::byte*>(bytes.data()), bytes.size());
            return onnx::parse_model_file(MappedFile::borrow(contents, nullptr));
          },
          nb::keep_alive<0, 1>())
      .def("initialized_inputs", initialized_inputs)
      .def("dimension_names", dimension_names)
      .def("data_paths", [](const Source& source) { return list_of(source.data_paths, to_str); })
      .def("cache_inputs",
           [](const Source& source) { return list_of(cache_inputs(source.model), to_str); })
      .def("compile", compile)
      .def("compile_to_file", [](const Source& source, nb::handle settings, nb::handle path) {
        without_gil([&, options = parse_options(to_settings(settings)), name = to_path(path)] {
          compile_to_file(source, options, name);
        });
      });
}

void define_session(nb::module_& module) {
  nb::class_<Session>(module, "Session")
      .def_static("load",
                  [](nb::handle path, nb::handle settings) {
                    const RunOptions options = parse_run_options(to_settings(settings));
                    return new Session(load_program(to_path(path), options), options);
                  })
      .def("inputs", [](const Session& s) { return list_of(s.plan().inputs, port_record); })
      .def("outputs", [](const Session& s) { return list_of(s.plan().outputs, port_record); })
      .def("about", about)
      .def("save",
           [](const Session& session, nb::handle path, nb::handle settings) {
             without_gil([&, options = parse_options(to_settings(settings)), name = to_path(path)] {
               save(session.program(), name, options.library);
             });
           })
      .def(
          "run",
          [](const Session& session, nb::handle names, nb::handle inputs, nb::handle destinations,
             const StopFlag* stop) {
            return call(session, names, inputs, destinations,
                        stop == nullptr ? nullptr : &stop->set);
          },
          nb::arg().none(), nb::arg(), nb::arg().none(), nb::arg().none());
}

}  // namespace
}  // namespace onnxc::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace onnxc::python;
  import_numpy();
  nb::set_leak_warnings(false);  // Sessions may well live until the process ends.
  nb::register_exception_translator(raise_failure);
  module.attr("version") = onnxc::version();
  module.def("option_names", [] { return list_of(onnxc::option_names(), to_str); });
  module.def("view_dlpack", view_dlpack);
  nb::class_<StopFlag>(module, "StopFlag")
      .def(nb::init<>())
      .def_prop_rw(
          "set", [](const StopFlag& flag) { return flag.set.load(); },
          [](StopFlag& flag, bool set) { flag.set = set; });
  define_model(module);
  define_session(module);
}
