#include "tools/cli/arguments.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <string_view>

#include "base/support/limits.h"
#include "base/support/text.h"
#include "onnxc/onnxc.h"
#include "tools/cli/console.h"
#include "tools/cli/suite_flags.h"
#include "tools/cli/words.h"

namespace onnxc::tools::cli {
namespace {

using Words = std::vector<std::string>;

constexpr const char* kCompileGroup = "Compiling";
constexpr const char* kRunGroup = "Running";
constexpr const char* kCompareGroup = "Comparing";

template <class T>
T required(std::optional<T> parsed, std::string_view flag, std::string_view form,
           std::string_view text) {
  if (!parsed) throw UsageError(fmt::format("{} takes the form {}, not '{}'", flag, form, text));
  return std::move(*parsed);
}

CLI::Validator finite_and_not_negative() {
  const auto check = [](const std::string& text) {
    const double value = parse_number<double>(text).value_or(-1);
    const bool good = std::isfinite(value) && value >= 0;
    return good ? std::string() : fmt::format("'{}' is not a number from 0 up", text);
  };
  return {check, ""};
}

void add_diagnostics_flag(CLI::App& app, DiagnosticsForm& form) {
  const auto take = [&form](const std::string& name) {
    form = name == "json" ? DiagnosticsForm::Json : DiagnosticsForm::Text;
  };
  app.add_option_function<std::string>("--diagnostics", take, "json writes errors as records")
      ->check(CLI::IsMember({"text", "json"}).description(""))
      ->type_name("text|json")
      ->take_last();
}

CLI::Option* add_threads_flag(CLI::App& app, int& threads) {
  return app
      .add_option("--threads,--task-topology-group-count", threads, "Threads (all available)")
      ->check(CLI::Range(0, kMaxThreads).description(""))
      ->type_name("N")
      ->take_last();
}

void add_peak_command(CLI::App& app, Arguments& arguments) {
  CLI::App& peak = *app.add_subcommand("peak", "Measure this machine's FMA peak and memory speed");
  peak.callback([&arguments] { arguments.command = Command::Peak; });
  add_threads_flag(peak, arguments.threads);
  peak.add_flag("--json", arguments.json, "Print one JSON object");
}

// Adds the flags of one command.
class Flags {
 public:
  Flags(CLI::App& app, Arguments& arguments, Command command, const char* name, const char* help)
      : app_(*app.add_subcommand(name, help)), arguments_(arguments) {
    app_.callback([&app = app_, &arguments, command] { finish(app, arguments, command); });
    CLI::Option* model = value("MODEL", arguments.model, "", "A .onnx model or a .oxc program");
    value("--module", arguments.model, "FILE", "Another way to give MODEL")->excludes(model);
    app_.add_option("--flagfile", "Read more flags from FILE, one on each line")->type_name("FILE");
  }

  Flags& limited() {
    value("--timeout", arguments_.timeout, "S", "Stop, with status 1, after this many seconds")
        ->check(finite_and_not_negative());
    return *this;
  }

  Flags& compiling() {
    group_ = kCompileGroup;
    api::CompileOptions& options = arguments_.compile;
    std::vector<std::string> targets = target_names();
    targets.insert(targets.begin(), "host");
    choice("--precision", {"f32", "bf16"},
           "Let matmuls and convolutions round to bf16, where the CPU gains by it (f32)",
           [&options](const std::string& name) {
             options.precision = name == "bf16" ? api::Precision::Bf16 : api::Precision::F32;
           });
    value("--weight-growth", options.weight_growth, "X",
          "Let weights grow to X times the model's size, to save arithmetic (3)")
        ->check(finite_and_not_negative());
    value("--offload", options.offload, "NAME", "Hand a back end, such as onednn, what it takes");
    value("--offload-threshold", options.offload_threshold, "X",
          "The least work for each element on a region's border (2); 0 keeps all")
        ->check(finite_and_not_negative());
    choice("--target", targets, "The CPU to compile for (host)",
           [&options](const std::string& name) { options.target = named_target(name); });
    repeated("--shape", "NAME=1x3x224x224", "Fix the shape of an input",
             [&options](const std::string& text) {
               options.import.shapes.push_back(
                   required(api::parse_shape(text), "--shape", "NAME=1x3x224x224", text));
             });
    repeated(
        "--dim", "NAME=8", "Fix every input dimension of a name",
        [&options](const std::string& text) {
          options.import.dims.push_back(required(api::parse_dim(text), "--dim", "NAME=8", text));
        });
    repeated("--keep-input", "NAME", "Let a run override this input's initializer",
             append_to(options.import.kept_inputs));
    choice("-O", {"0", "1", "2", "3"}, "-O0 generates no code, and runs all in the evaluator",
           [&options](const std::string& level) { options.optimize = level != "0"; });
    value("--dump-ir", options.dump_folder, "DIR", "Write the IR after each pass into DIR");
    app_.add_flag("--verify-ir", options.verify)->group("");
    return *this;
  }

  Flags& writing() {
    group_ = "Writing";
    value("-o,--output", arguments_.output_path, "OUT", "The file to write; - is standard output");
    Arguments& a = arguments_;
    choice("--emit", {"oxc", "so", "ir", "llvm", "asm"},
           "A program (oxc), a shared library (so), or a listing", [&a](const std::string& form) {
             a.writes_library = form == "so";
             if (form == "ir") a.listing = api::Listing::Ir;
             if (form == "llvm") a.listing = api::Listing::Llvm;
             if (form == "asm") a.listing = api::Listing::Assembly;
           });
    value("--tag", a.library.tag, "TAG", "Ends the second names of a library's functions");
    value("--shell", a.library.stub_path, "FILE",
          "The runtime for a library of another architecture");
    app_.add_flag("--EmitLib", a.as_onnx_mlir,
                  "As onnx-mlir: write OUT.so, by default beside MODEL")
        ->group(group_)
        ->excludes("--emit");
    group_ = kCompileGroup;
    repeated("--shapeInformation", "0:1x3x8x8", "As onnx-mlir: fix the shapes of inputs by number",
             [&a](const std::string& text) {
               for (auto& shape : parse_shape_information(text)) a.numbered_shapes.push_back(shape);
             });
    return *this;
  }

  Flags& feeding() {
    group_ = kRunGroup;
    Arguments& a = arguments_;
    repeated("--input", "SPEC",
             "The next input: 2x2xf32=1 2 3 4, @x.npy, @x.npz, @x.pb, 2x2xf32=@x.bin",
             append_to(a.input_specs));
    repeated("--inputs", "DIR",
             "Read input_0.pb, input_1.pb, ... from DIR, or the arrays of a .npz file",
             append_to(a.inputs_folders));
    add_threads_flag(app_, a.threads)->group(group_);
    return *this;
  }

  Flags& running() {
    feeding();
    Arguments& a = arguments_;
    repeated("--output", "SPEC", "The next output: - prints, @FILE writes, +FILE appends",
             append_to(a.output_specs));
    value("--outputs", a.outputs_folder, "DIR", "Write output_0.pb, output_1.pb, ... into DIR");
    value("--output-max-element-count", a.printed_elements, "N", "Print at most N elements (1024)")
        ->check(finite_and_not_negative());
    choice("--device", {"local-task", "local-sync"}, "local-sync runs on one thread",
           [&a](const std::string& device) {
             if (device == "local-sync") a.threads = 1;
           });
    value("--function", a.function, "NAME", "Must be the name of the model's graph");
    toggle("--no-cache", a.no_cache, "Neither read nor write the compile cache");
    toggle("--map", a.map, "Leave a program's weights in its file, unchecked: it starts at once");
    value("--seed", a.seed, "N", "For random operators that have no seed");
    toggle("--perf-map", a.perf_map, "Name the kernels for perf, in /tmp/perf-PID.map");
    return comparing();
  }

  Flags& timing() {
    group_ = "Timing";
    value("--seconds", arguments_.seconds, "S", "How long to time runs for (2)")
        ->check(finite_and_not_negative());
    value("--callers", arguments_.callers, "N", "Threads that call the program at once (1)")
        ->check(CLI::Range(1, kMaxThreads).description(""));
    value("--trace", arguments_.trace_path, "FILE", "Write a trace of one run, for Perfetto");
    return toggle("--profile", arguments_.profile, "Time each step, against the roofline").json();
  }

  Flags& inspecting() {
    group_ = "Inspecting";
    return toggle("--nodes", arguments_.nodes, "List each node with its inferred types").json();
  }

  Flags& tracing() {
    group_ = kRunGroup;
    return toggle("--trace", arguments_.trace_steps, "Print each step, and flag the first NaN");
  }

  Flags& bisecting() { return judging().json(); }

  Flags& reducing() {
    group_ = "Reducing";
    DebugArguments& debug = arguments_.debug;
    value("-o,--output", arguments_.output_path, "OUT", "The .onnx file to write")->required();
    value("--command", debug.command, "TEXT",
          "A shell command that fails, with {model} and perhaps {inputs} in it");
    value("--match", debug.match, "TEXT", "It fails alike if it prints this");
    value("--time-limit", debug.time_limit, "S", "A try that takes longer is a hang (60)")
        ->check(finite_and_not_negative());
    return judging();
  }

 private:
  using Take = std::function<void(const std::string&)>;

  static Take append_to(Words& words) {
    return [&words](const std::string& word) { words.push_back(word); };
  }

  static void finish(const CLI::App& app, Arguments& arguments, Command command) {
    if (arguments.model.empty()) throw UsageError(fmt::format("{} needs a MODEL", app.get_name()));
    arguments.command = command;
    Words& folders = arguments.inputs_folders;
    if (command != Command::Bench && folders.size() > 1) folders = {folders.back()};
    for (const CLI::Option* option : app.get_options()) {
      if (option->get_group() == kCompileGroup && !option->empty())
        arguments.compile_flags.push_back(option->get_name());
    }
  }

  Flags& comparing() {
    group_ = kCompareGroup;
    Thresholds& thresholds = arguments_.thresholds;
    repeated("--expected-output", "SPEC", "What the next output must be, or (ignored)",
             append_to(arguments_.expected_specs));
    threshold("--expected-f16-threshold", thresholds.f16, "Absolute");
    threshold("--expected-bf16-threshold", thresholds.bf16, "Absolute");
    threshold("--expected-f32-threshold", thresholds.f32, "Absolute");
    threshold("--expected-f64-threshold", thresholds.f64, "Absolute");
    threshold("--expected-rtol", thresholds.rtol, "Relative");
    choice("--equality-mode", {"approximate", "exact"}, "exact compares bytes",
           [&thresholds](const std::string& mode) { thresholds.exact = mode == "exact"; });
    return *this;
  }

  Flags& judging() {
    group_ = kCompareGroup;
    DebugArguments& debug = arguments_.debug;
    choice("--reference", {"evaluator", "onnxruntime"}, "What gives the right values (evaluator)",
           [&debug](const std::string& name) { debug.against_onnx_runtime = name != "evaluator"; });
    value("--python", debug.python, "FILE", "A Python that has ONNX Runtime ($ONNXC_PYTHON)");
    value("--tolerance", debug.tolerance, "X",
          "The error allowed, as a share of a tensor's size (0.001 for f32)")
        ->check(finite_and_not_negative());
    return *this;
  }

  Flags& json() { return toggle("--json", arguments_.json, "Print one JSON object"); }

  Flags& toggle(const char* name, bool& on, const char* help) {
    app_.add_flag(name, on, help)->group(group_);
    return *this;
  }

  // The last one given counts, so that a flag can override a flag file.
  template <class T>
  CLI::Option* value(const char* name, T& to, const char* form, const std::string& help) {
    return app_.add_option(name, to, help)->type_name(form)->group(group_)->take_last();
  }

  void threshold(const char* name, double& to, std::string_view kind) {
    value(name, to, "X", fmt::format("{} tolerance ({:g})", kind, to))
        ->check(finite_and_not_negative());
  }

  void choice(const char* name, const Words& choices, const char* help, const Take& take) {
    app_.add_option_function<std::string>(name, take, help)
        ->check(CLI::IsMember(choices).description(""))
        ->type_name(join(choices, "|"))
        ->group(group_)
        ->take_last();
  }

  void repeated(const char* name, const char* form, const char* help, const Take& take) {
    const auto take_all = [take](const CLI::results_t& words) {
      for (const std::string& word : words) take(word);
      return true;
    };
    app_.add_option(name, CLI::callback_t(take_all), help)
        ->type_name(form)
        ->group(group_)
        ->take_all();
  }

  CLI::App& app_;
  Arguments& arguments_;
  const char* group_ = "Options";
};

}  // namespace

std::optional<Arguments> parse_arguments(const Words& words) {
  Arguments arguments;
  CLI::App app("Compiles ONNX models to machine code, and runs them.", "onnxc");
  app.set_version_flag("--version", std::string("onnxc ") + onnxc_version());
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(34);
  Flags(app, arguments, Command::Compile, "compile", "Write a model's program")
      .limited()
      .writing()
      .compiling();
  Flags(app, arguments, Command::Run, "run", "Run a model or a program")
      .limited()
      .running()
      .tracing()
      .compiling();
  Flags(app, arguments, Command::Bench, "bench", "Time it, making up inputs if none are given")
      .limited()
      .timing()
      .running()
      .compiling();
  Flags(app, arguments, Command::Inspect, "inspect", "Show its inputs, outputs, kernels and memory")
      .limited()
      .inspecting()
      .compiling();
  add_suite_command(app, arguments);
  Flags(app, arguments, Command::Bisect, "bisect", "Name the first node whose values go wrong")
      .limited()
      .bisecting()
      .feeding()
      .compiling();
  Flags(app, arguments, Command::Reduce, "reduce", "Shrink a failing model to one that fails alike")
      .reducing()
      .feeding()
      .compiling();
  app.add_subcommand("operators", "List the operators: domain, name and first opset")
      ->callback([&arguments] { arguments.command = Command::Operators; });
  add_peak_command(app, arguments);
  for (CLI::App* command : app.get_subcommands({}))
    add_diagnostics_flag(*command, arguments.diagnostics);

  Words reversed = normalize_words(words);
  std::reverse(reversed.begin(), reversed.end());
  try {
    app.parse(reversed);
  } catch (const CLI::CallForHelp&) {
    print(app.help());
    return std::nullopt;
  } catch (const CLI::CallForVersion& call) {
    print(fmt::format("{}\n", call.what()));
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    if (!app.get_subcommands().empty()) throw UsageError(error.what());
  }
  if (app.get_subcommands().empty())
    throw UsageError(
        "start with a command: compile, run, bench, inspect, suite, bisect, reduce, operators or "
        "peak");
  return arguments;
}

}  // namespace onnxc::tools::cli
