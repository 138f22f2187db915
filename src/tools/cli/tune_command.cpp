// `onnxc tune`.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <string_view>
#include <utility>

#include "api/compile/precision_file.h"
#include "api/compile/qdq/qdq.h"
#include "api/compile/save.h"
#include "api/tune/report.h"
#include "base/tensor/npy.h"
#include "tools/cli/invocation.h"
#include "tools/inputs/user_files.h"
#include "tools/suite/data_set.h"

namespace onnxc::tools::cli {
namespace {

namespace fs = std::filesystem;
namespace tuning = api::tuning;

constexpr std::string_view kTensorSuffixes[] = {".pb", ".npy", ".npz", ".bin", ".pt"};

// Also where no file has that name yet.
bool name_one_file(const std::string& a, const std::string& b) {
  const auto resolved = [](const std::string& path) {
    std::error_code error;
    const fs::path real = fs::weakly_canonical(fs::absolute(path, error), error);
    return error ? fs::path(path) : real;
  };
  return resolved(a) == resolved(b) || is_same_file(a, b);
}

class SampleReader {
 public:
  SampleReader(const onnx::Graph& graph, const Arguments& arguments)
      : graph_(graph),
        arguments_(arguments),
        slots_(slots_of(graph, arguments.options.compile.import.kept_inputs)) {}

  std::vector<tuning::Feed> read() {
    for (const std::string& path : arguments_.tune.sample_paths) {
      const size_t before = feeds_.size();
      if (is_folder(path)) {
        read_folder(path);
      } else if (holds_arrays(path)) {
        read_file(path);
      }
      if (feeds_.size() > before) continue;
      if (std::error_code error; !fs::exists(path, error)) MappedFile::open(path);  // Says why.
      throw Error({.kind = Kind::BadInput,
                   .message = fmt::format("there are no samples in '{}'", path),
                   .advice = "Give .npy or .npz files, a folder of them, or a folder of folders of "
                             "test data, such as test_data_set_0."});
    }
    return std::move(feeds_);
  }

 private:
  static bool holds_arrays(const fs::path& path) {
    return (path.extension() == ".npy" || path.extension() == ".npz") && !is_folder(path);
  }

  // In a folder of test data, input_0.npy and input_1.npy are two inputs. For a model with one
  // input, they are two samples.
  void read_folder(const std::string& folder) {
    std::vector<fs::path> files = visible_in(folder);
    std::erase_if(files, [](const fs::path& path) {
      const std::string name = path.filename();
      return !holds_arrays(path) || name.starts_with("output_") || name.starts_with("outputs.");
    });
    const bool has_one_input =
        std::ranges::count(slots_, InputSlot::Need::Required, &InputSlot::need) == 1;
    const bool are_samples =
        !files.empty() && (has_one_input || files.front().extension() == ".npz");
    for (const std::string& set : suite::data_sets_in(folder)) {
      if (set == folder && are_samples) continue;
      for (const fs::path& path : visible_in(set))
        if (std::ranges::count(kTensorSuffixes, path.extension().native()) != 0) protect(path);
      add(set, suite::read_data_set(set, graph_).inputs);
    }
    if (!are_samples && !feeds_.empty()) return;
    for (const fs::path& path : files) read_file(path);
  }

  void protect(const std::string& path) const {
    if (is_same_file(path, arguments_.output_path) ||
        is_same_file(path, arguments_.tune.report_path))
      throw UsageError(fmt::format("cannot write '{}': that would overwrite samples", path));
  }

  void read_file(const std::string& path) {
    protect(path);
    InputBinder binder(slots_);
    if (path.ends_with(".npz")) {
      suite::bind_npz(path, slots_, binder);
    } else {
      for (Tensor& tensor : read_npy(path)) binder.bind(binder.next_slot(path), std::move(tensor));
    }
    add(path, binder.given());
  }

  void add(const std::string& path, const GivenInputs& given) {
    tuning::Feed& feed = feeds_.emplace_back(fmt::format("'{}'", path));
    for (const auto& [name, value] : given)
      if (value) feed.inputs[name] = *value;
  }

  const onnx::Graph& graph_;
  const Arguments& arguments_;
  std::vector<InputSlot> slots_;
  std::vector<tuning::Feed> feeds_;
};

tuning::Request request_of(const Arguments& arguments) {
  const TuneArguments& own = arguments.tune;
  tuning::Request request = {
      .max_loss = own.max_loss, .outputs = own.outputs, .is_for_qdq = arguments.as_qdq};
  if (names_program(arguments))
    throw UsageError(fmt::format("'{}' is compiled already: give the model", arguments.model));
  if (arguments.output_path.empty() || arguments.output_path == "-")
    throw UsageError("the result needs a file to go to: give -o OUT");
  if (own.report_path == "-" || api::is_named_onnx(own.report_path))
    throw UsageError("--report writes a page: name a .html file");
  if (!own.report_path.empty() && name_one_file(arguments.output_path, own.report_path))
    throw UsageError("-o and --report name one file");
  if (!arguments.as_qdq && api::is_named_onnx(arguments.output_path))
    throw UsageError("OUT is named as a model: give --emit onnx, or name a .json file");
  as_usage_error([&] {
    if (!own.metric.empty()) request.metric = tuning::metric_named(own.metric);
    tuning::check_request(request, arguments.options);
  });
  return request;
}

void save_qdq(const api::Model& model, opt::PrecisionMap map, const std::string& path) {
  api::CompileOptions options = model.options().compile;
  options.precision_map = std::make_shared<const opt::PrecisionMap>(std::move(map));
  api::save_as_qdq(model.source(), options, path);
}

// So that a mistake shows before minutes of work.
void check_writing(const api::Model& model, const Arguments& arguments) {
  const std::string& report_path = arguments.tune.report_path;
  as_usage_error([&] { api::refuse_to_overwrite(model.source(), report_path); });
  for (const std::string& path : {arguments.output_path, report_path})
    if (std::error_code error; !path.empty() && !fs::is_other(path, error))
      const AtomicFile dropped(path);
  if (arguments.as_qdq) save_qdq(model, {}, "/dev/null");
}

}  // namespace

ExitStatus tune_command(const Arguments& arguments) {
  tuning::Request request = request_of(arguments);
  const Stopwatch stopwatch;
  const Reporter reporter(arguments.diagnostics);
  request.progress = [&](std::string_view line) {
    reporter.remark(fmt::format("tuning [{:5.1f} s] {}", stopwatch.seconds(), line));
  };
  const api::Model model(read_model(arguments), arguments.options);
  check_writing(model, arguments);
  const tuning::Result result =
      tuning::tune(model.source(), model.options(),
                   SampleReader(model.source().model.graph, arguments).read(), request);

  const std::string& path = arguments.output_path;
  arguments.as_qdq ? save_qdq(model, result.map, path) : api::save_precision_map(result.map, path);
  if (!arguments.tune.report_path.empty()) write_file(arguments.tune.report_path, to_html(result));
  if (arguments.json) {
    print(to_json(result));
  } else {
    print(fmt::format("{}\nWrote {}.{}\n", to_text(result), printable(path),
                      arguments.as_qdq ? "" : " Give it to any command as --precision."));
  }
  return ExitStatus::Done;
}

}  // namespace onnxc::tools::cli
