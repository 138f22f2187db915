// onnxc._core: the classes on which the Python package is built. _core.pyi has their types.
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>

#include <unordered_map>

#include "api/compile/model.h"
#include "api/compile/qdq/qdq.h"
#include "api/compile/save.h"
#include "api/session/failure.h"
#include "base/support/random_streams.h"
#include "base/tensor/compare.h"
#include "call.h"
#include "conversions.h"
#include "device_tensor.h"
#include "dlpack.h"
#include "frontend/onnx/outline.h"
#include "onnxc/onnxc.h"
#include "ort_options.h"
#include "tuning.h"
#include "values.h"
#include "without_gil.h"

namespace onnxc::python {
namespace {

// A model that has not been parsed yet.
struct ModelFile {
  std::shared_ptr<const MappedFile> contents;
  std::string path;  // Empty for one in memory.
};

// `source` keeps alive the Python objects that the model borrows from.
struct OpenModel {
  nb::object source;
  api::Model model;
};

void raise_failure(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (...) {
    const api::Failure failure = api::current_failure();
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

// The arguments of onnxc._compat.outline.Outline.
nb::tuple outline_record(const ModelFile& file) {
  const onnx::Outline outline = onnx::read_outline(file.contents->text());
  const auto axis = [](const onnx::Outline::Axis& each) {
    return nb::make_tuple(to_str(each.size ? "" : each.name), to_str(each.denotation));
  };
  nb::dict inputs;
  for (const auto& [name, axes] : outline.inputs) inputs[to_str(name)] = list_of(axes, axis);
  nb::dict external;
  for (const auto& [name, tensor] : outline.external)
    external[to_str(name)] = nb::bytes(tensor.data(), tensor.size());
  nb::list operators;
  for (const auto& [kind, count] : outline.operators) {
    const auto opset = outline.opsets.find(kind.first);
    operators.append(nb::make_tuple(to_str(kind.first), to_str(kind.second),
                                    opset == outline.opsets.end() ? 1 : opset->second, count));
  }
  return nb::make_tuple(inputs, list_of(outline.constants, to_str), external, operators,
                        outline.plain_strings);
}

// Borrows from `array` if it can, which the caller then keeps alive.
Tensor lasting_tensor(nb::handle array) {
  std::vector<nb::object> kept;
  const Tensor tensor = to_tensor(array, DType::F32, kept);
  return kept.size() == 1 ? tensor : tensor.copy();
}

onnx::ModelFiles parse(const ModelFile& file, nb::handle folder, const nb::dict& data_files,
                       const nb::dict& constants) {
  onnx::Substitutes substitutes = {.data_folder = to_text(folder)};
  for (const auto [name, array] : constants)
    substitutes.constants[to_text(name)] = lasting_tensor(array);
  for (const auto [name, array] : data_files) {
    const auto bytes = std::make_shared<const Tensor>(lasting_tensor(array));
    substitutes.data_files[to_text(name)] =
        MappedFile::borrow({bytes->bytes(), static_cast<size_t>(bytes->byte_size())}, bytes);
  }
  onnx::ModelFiles source;
  without_gil([&] { source = onnx::parse_model_file(file.contents, file.path, substitutes); });
  return source;
}

api::Names to_names(nb::handle items) {
  api::Names names;
  for (const nb::handle item : items) names.insert(to_text(item));
  return names;
}

// Runs `work` without the GIL, and then raises what it warned of.
void with_warnings(const std::function<void(const api::Warn&)>& work, nb::handle stop) {
  std::vector<std::string> warnings;
  const auto warn = [&](std::string_view text) { warnings.push_back(printable(text)); };
  without_gil([&] { work(warn); }, stop);
  for (const std::string& warning : warnings)
    if (PyErr_WarnEx(PyExc_RuntimeWarning, warning.c_str(), 2) != 0) throw nb::python_error();
}

std::shared_ptr<const api::Session> session_of(OpenModel& open, nb::handle given,
                                               nb::handle overwritten, nb::handle stop) {
  const api::Variant variant = {to_names(given), to_names(overwritten)};
  std::shared_ptr<const api::Session> session = open.model.find(variant);
  if (session) return session;
  with_warnings([&](const api::Warn& warn) { session = open.model.session(variant, warn); }, stop);
  return session;
}

nb::tuple about(const api::Session& session) {
  const auto& [producer, domain, version, description, graph_description, metadata] =
      session.plan().about;
  nb::dict entries;
  for (const auto& [key, value] : metadata) entries[to_str(key)] = to_str(value);
  return nb::make_tuple(to_str(producer), to_str(session.plan().name), to_str(domain),
                        to_str(description), to_str(graph_description), version, entries);
}

std::shared_ptr<const MappedFile> borrowed(const nb::bytes& bytes) {
  return MappedFile::borrow({static_cast<const std::byte*>(bytes.data()), bytes.size()}, nullptr);
}

// For the benchmarks. Its last arguments are the keys of a rule in tolerance.json.
nb::object mismatch_of_arrays(nb::handle actual, nb::handle gold, const std::string& rule,
                              double relative_to_max, double relative, double share) {
  Tolerance tolerance = {.rule = tolerance_rule_named(rule), .share = share};
  tolerance.relative = tolerance.rule == Tolerance::Rule::Rms ? relative : relative_to_max;
  std::vector<nb::object> kept;
  const auto text =
      mismatch(to_tensor(actual, DType::F32, kept), to_tensor(gold, DType::F32, kept), tolerance);
  return text ? to_str(*text) : nb::none();
}

void define_model_file(nb::module_& module) {
  nb::class_<ModelFile>(module, "ModelFile")
      .def_static("open",
                  [](nb::handle path) {
                    ModelFile file = {.path = to_path(path)};
                    without_gil([&] { file.contents = onnx::open_model(file.path); });
                    return file;
                  })
      .def_static(
          "holding", [](const nb::bytes& bytes) { return ModelFile{borrowed(bytes)}; },
          nb::keep_alive<0, 1>())
      .def("outline", outline_record)
      .def("parse", parse, nb::keep_alive<0, 1>(), nb::keep_alive<0, 3>(), nb::keep_alive<0, 4>());
}

void define_model(nb::module_& module) {
  nb::class_<onnx::ModelFiles>(module, "Source")
      .def_static(
          "parse", [](const nb::bytes& bytes) { return onnx::parse_model_file(borrowed(bytes)); },
          nb::keep_alive<0, 1>())
      .def("initialized_inputs", initialized_inputs);
  nb::class_<OpenModel>(module, "Model")
      .def("__init__",
           [](OpenModel* place, const nb::object& source, nb::handle settings) {
             api::Options options = api::parse_options(to_settings(settings));
             onnx::ModelFiles files = std::move(nb::cast<onnx::ModelFiles&>(source));
             new (place) OpenModel{source, api::Model(std::move(files), std::move(options))};
           })
      .def("session", session_of, nb::arg(), nb::arg(), nb::arg().none())
      .def("updated_inputs",
           [](const OpenModel& open) { return list_of(open.model.updated_inputs(), to_str); })
      .def("release_source",
           [](OpenModel& open, bool is_lasting) {
             bool is_needed = true;
             without_gil([&] { is_needed = open.model.release_source(is_lasting); });
             if (!is_needed) open.source.reset();
           })
      .def("save_as_qdq",
           [](OpenModel& open, nb::handle path) {
             api::CompileOptions options = open.model.options().compile;
             const auto write = [&, name = to_path(path)](const api::Warn& warn) {
               options.warn = warn;
               api::save_as_qdq(open.model.source(), options, name);
             };
             with_warnings(write, nb::none());
           })
      .def("save", [](OpenModel& open, nb::handle path) {
        const std::string name = to_path(path);
        with_warnings([&](const api::Warn& warn) { open.model.save(name, warn); }, nb::none());
      });
}

void define_session(nb::module_& module) {
  nb::class_<api::Session>(module, "Session")
      .def_static("load",
                  [](nb::handle path, nb::handle settings) {
                    const api::RunOptions options = api::parse_run_options(to_settings(settings));
                    std::unique_ptr<api::Session> session;
                    without_gil([&, name = to_path(path)] {
                      session =
                          std::make_unique<api::Session>(api::load_program(name, options), options);
                    });
                    return session.release();
                  })
      .def_prop_ro("gpu",
                   [](const api::Session& s) {
                     return s.device() == kHostMemory ? nb::none() : nb::cast(s.device());
                   })
      .def("inputs", [](const api::Session& s) { return list_of(s.plan().inputs, port_record); })
      .def("outputs", [](const api::Session& s) { return list_of(s.plan().outputs, port_record); })
      .def("constant_names",
           [](const api::Session& s) { return list_of(s.plan().constant_names, to_str); })
      .def("about", about)
      .def("save",
           [](const api::Session& session, nb::handle path, nb::handle settings) {
             without_gil(
                 [&,
                  options = api::parse_options(to_settings(settings), api::Option::Scope::Library),
                  name = to_path(path)] { api::save(session.program(), name, options.library); });
           })
      .def("run", call, nb::arg().none(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none(),
           nb::arg().none(), nb::arg());
}

}  // namespace
}  // namespace onnxc::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace onnxc::python;
  import_numpy();
  nb::set_leak_warnings(false);  // Sessions may well live until the process ends.
  nb::register_exception_translator(raise_failure);
  module.attr("version") = onnxc_version();
  module.def("set_seed", onnxc::set_seed);
  module.def("mismatch", mismatch_of_arrays, nb::arg("actual"), nb::arg("gold"), nb::arg("rule"),
             nb::arg("relative_to_max") = 0.0, nb::arg("relative") = 0.0, nb::arg("share") = 1.0);
  module.def("share_by_dlpack", share_by_dlpack);
  module.def("view_dlpack", view_dlpack);
  nb::class_<StopFlag>(module, "StopFlag")
      .def(nb::init<>())
      .def("__getstate__", [](const StopFlag& flag) { return nb::make_tuple(flag.set.load()); })
      .def("__setstate__",
           [](StopFlag& flag, const nb::tuple& state) {
             new (&flag) StopFlag{nb::cast<bool>(state[0])};
           })
      .def_prop_rw(
          "set", [](const StopFlag& flag) { return flag.set.load(); },
          [](StopFlag& flag, bool set) { flag.set = set; });
  define_ort_options(module);
  define_device_tensor(module);
  define_model_file(module);
  define_model(module);
  define_session(module);
  define_tuning(module);
}
