#include "tuning.h"

#include <fmt/core.h>

#include <algorithm>

#include "api/compile/precision_file.h"
#include "api/compile/save.h"
#include "api/tune/report.h"
#include "conversions.h"
#include "frontend/onnx/value_file.h"
#include "values.h"
#include "without_gil.h"

namespace onnxc::python {
namespace {

namespace tuning = api::tuning;

struct Tuned {
  tuning::Result result;
  onnx::ModelFiles paths;  // Only the names of the model's files, which are not to be overwritten.
};

// Turns a feed's pairs of a name and a value into inputs. A value with no name is the next input's,
// and a path is that of a .pb file, which may hold a name.
class FeedReader {
 public:
  // Unless it `borrows`, it copies each array, which its maker may then use again.
  FeedReader(const onnx::Graph& graph, bool borrows) : graph_(graph), borrows_(borrows) {}

  tuning::Feed read(nb::handle source, nb::handle pairs) {
    tuning::Feed feed = {to_text(source)};
    for (const nb::handle pair : pairs) {
      const nb::object value = pair[1];
      std::string name = pair[0].is_none() ? next_input(feed) : to_text(pair[0]);
      const onnx::ValueType type = type_of(name);
      if (nb::hasattr(value, "__fspath__")) {
        auto [own_name, contents] = onnx::read_value_file(to_path(value), type.containers);
        if (type_of(own_name).dtype) name = own_name;
        feed.inputs[name] = std::move(contents);
      } else if (!value.is_none()) {
        feed.inputs[name] = convert(value, name, type, feed.source);
      }
    }
    return feed;
  }

 private:
  onnx::ValueType type_of(const std::string& name) const {
    const auto found = std::ranges::find(graph_.inputs, name, &onnx::ValueInfo::name);
    return found == graph_.inputs.end() ? onnx::ValueType() : found->type;
  }

  std::string next_input(const tuning::Feed& feed) const {
    for (const onnx::ValueInfo& input : graph_.inputs) {
      if (!feed.inputs.contains(input.name) &&
          std::ranges::count(graph_.initializers, input.name, &onnx::NamedTensor::name) == 0)
        return input.name;
    }
    throw Error(
        {.kind = Kind::BadInput,
         .message = fmt::format("{} has more values than the model has inputs", feed.source),
         .advice = "Leave out any labels: tuning needs none."});
  }

  RuntimeValue convert(nb::handle value, const std::string& name, const onnx::ValueType& type,
                       const std::string& source) {
    const plan::Port port = {
        .containers = type.containers, .dtype = type.dtype.value_or(DType::F32), .key = type.key};
    try {
      if (!port.containers.empty()) return to_runtime_value(value, port, {}, kept_);
      std::vector<nb::object> dropped;
      const Tensor tensor = to_tensor(value, port.dtype, borrows_ ? kept_ : dropped);
      return borrows_ ? tensor : tensor.copy();
    } catch (const Error& error) {
      throw Error(Kind::BadInput, fmt::format("in {}, input '{}' cannot be read: {}", source, name,
                                              error.diagnostics().front().message));
    }
  }

  const onnx::Graph& graph_;
  bool borrows_;
  std::vector<nb::object> kept_;
};

nb::dict by_name(std::span<const std::string> names, std::span<const RuntimeValue> values) {
  nb::dict named;
  for (size_t i = 0; i < names.size(); ++i) named[to_str(names[i])] = to_python(values[i]);
  return named;
}

tuning::Request request_of(double max_loss, nb::handle metric, nb::handle outputs,
                           nb::handle progress) {
  tuning::Request request = {.max_loss = max_loss, .outputs = to_texts(outputs)};
  if (nb::isinstance<nb::str>(metric)) {
    request.metric = tuning::metric_named(to_text(metric));
  } else if (!metric.is_none()) {
    request.function = [metric](auto names, auto reference, auto tuned) {
      const nb::gil_scoped_acquire gil;
      return nb::cast<double>(metric(by_name(names, reference), by_name(names, tuned)));
    };
  }
  request.progress = [progress](std::string_view line) {
    const nb::gil_scoped_acquire gil;
    progress(to_str(line));
  };
  return request;
}

Tuned tune(const onnx::ModelFiles& source, nb::handle settings, nb::handle samples, bool borrows,
           double max_loss, nb::handle metric, nb::handle outputs, nb::handle progress) {
  const api::Options options = api::parse_options(to_settings(settings));
  const tuning::Request request = request_of(max_loss, metric, outputs, progress);
  tuning::check_request(request, options);
  FeedReader reader(source.model.graph, borrows);
  std::vector<tuning::Feed> feeds;
  for (const nb::handle sample : samples) feeds.push_back(reader.read(sample[0], sample[1]));
  Tuned tuned = {.paths = {.data_paths = source.data_paths, .path = source.path}};
  without_gil([&] { tuned.result = tuning::tune(source, options, std::move(feeds), request); });
  return tuned;
}

void write(const Tuned& tuned, nb::handle path, const std::string& contents) {
  api::refuse_to_overwrite(tuned.paths, to_path(path));
  if (api::is_named_onnx(to_path(path))) {
    throw Error({.kind = Kind::BadArgument,
                 .message = fmt::format("cannot write '{}': it is named as a model", to_path(path)),
                 .advice = "Save the map as a .json file. With that as its precision, "
                           "onnxc.export_qdq writes a model."});
  }
  write_file(to_path(path), contents);
}

}  // namespace

void define_tuning(nb::module_& module) {
  nb::class_<Tuned>(module, "Tuned")
      .def("text", [](const Tuned& tuned) { return to_str(to_text(tuned.result)); })
      .def("json", [](const Tuned& tuned) { return to_str(to_json(tuned.result)); })
      .def("save",
           [](const Tuned& tuned, nb::handle path) {
             write(tuned, path, api::print_precision_map(tuned.result.map));
           })
      .def("save_report",
           [](const Tuned& tuned, nb::handle path) { write(tuned, path, to_html(tuned.result)); });
  module.def("count_inputs",
             [](const onnx::ModelFiles& source) { return source.model.graph.inputs.size(); });
  module.def("tune", tune, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg(), nb::arg());
}

}  // namespace onnxc::python
