#include "tools/cli/arguments.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "api/session/device.h"
#include "base/support/limits.h"
#include "base/support/text.h"
#include "tools/cli/flags.h"

namespace onnxc::tools::cli {
namespace {

using namespace api::field;
using Scope = api::Option::Scope;

constexpr const char* kCompileGroup = "Compiling";
constexpr const char* kRunGroup = "Running";
constexpr const char* kCompareGroup = "Comparing";

void add_option(CommandFlags& flags, Arguments& a, const api::Option& option) {
  std::string names = option.flag();
  std::string help(option.help);
  api::Field field = option.field(a.options);
  if (names.starts_with("--no-")) {
    help = "Do not " + lower_case(help.substr(0, 1)) + help.substr(1);
    field.parse = [parse = field.parse](const api::Setting& off) {
      parse({off.name, off.flag() ? "0" : "1"});
    };
  }
  if (option.name == "threads") names += ",--task-topology-group-count";  // As IREE has it.
  flags.add(names, field, help).is_option = true;
}

void add_option(CommandFlags& flags, Arguments& a, const char* name) {
  add_option(flags, a, api::option_for({name}));
}

void add_options(CommandFlags& flags, Arguments& a, Scope scope) {
  for (const api::Option& option : api::option_table())
    if (option.scope == scope) add_option(flags, a, option);
}

void add_json(CommandFlags& flags, Arguments& a) {
  flags.add("--json", toggle(a.json), "Print one JSON object");
}

void add_flagfile(CommandFlags& flags) {
  flags.add("--flagfile", each("FILE", [](const api::Setting&) {}),  // See `normalize_words`.
            "Read more flags from FILE, one on each line");
}

// Call it last. It notes each flag that a program, being compiled already, cannot follow.
void add_compiling(CommandFlags& flags, Arguments& a) {
  flags.group = kCompileGroup;
  add_options(flags, a, Scope::Program);
  add_options(flags, a, Scope::Debug);
  const auto set_level = [&a](const api::Setting& level) {
    if (level.index_in({"0", "1", "2", "3"}) == 0) a.options.compile.optimize = false;
  };
  flags.add("-O", {"0|1|2|3", set_level}, "-O0 is --no-optimize; the others are the default");
  for (Flag& flag : flags.flags) {
    if (flag.group != kCompileGroup) continue;
    flag.field.parse = [&a, parse = flag.field.parse](const api::Setting& setting) {
      parse(setting);
      a.compile_flags.insert(setting.name);
    };
  }
}

// onnx-mlir's "0:1x3x224x224,1:1x-1".
void read_numbered_shapes(const api::Setting& setting, Arguments& a) {
  for (const std::string_view entry : split(setting.value, ", ")) {
    const size_t colon = entry.find(':');
    const int64_t input = parse_number<int64_t>(entry.substr(0, colon)).value_or(kEveryInput - 1);
    const auto sizes =
        colon == std::string_view::npos ? std::nullopt : api::parse_sizes(entry.substr(colon + 1));
    if (input < kEveryInput || !sizes) setting.reject("0:1x3x224x224,1:1x-1");
    a.numbered_shapes.emplace_back(input, *sizes);
  }
}

void add_writing(CommandFlags& flags, Arguments& a) {
  add_option(flags, a, "timeout");
  flags.group = "Writing";
  flags.add("-o,--output", text(a.output_path, "OUT"), "The file to write; - is standard output");
  const auto set_form = [&a](const api::Setting& form) {
    const size_t index = form.index_in({"ir", "llvm", "asm", "oxc", "so", "onnx"});
    if (index < 3) a.listing = static_cast<api::Listing>(index);
    a.as_qdq = form.value == "onnx";
    a.options.library.is_wanted = form.value == "so";
  };
  flags.add("--emit", {"oxc|so|onnx|ir|llvm|asm", set_form},
            "A program, a shared library, a QDQ model or a listing; by default as OUT is named");
  add_options(flags, a, Scope::Library);
  flags
      .add("--EmitLib", toggle(a.as_onnx_mlir),
           "As onnx-mlir: write OUT.so, by default beside MODEL")
      .excludes = "--emit";
  flags.group = kCompileGroup;
  flags.add("--shapeInformation",
            each("0:1x3x8x8", [&a](const api::Setting& each) { read_numbered_shapes(each, a); }),
            "As onnx-mlir: fix the shapes of inputs by number");
}

void add_tuning(CommandFlags& flags, Arguments& a) {
  add_option(flags, a, "timeout");
  flags.group = "Tuning";
  TuneArguments& own = a.tune;
  Flag& samples =
      flags.add("--samples", texts(own.sample_paths, "PATH"),
                "Unlabelled inputs: .npy or .npz files, or a folder of them or of test data");
  samples.is_required = true;
  const auto set_loss = [&own](const api::Setting& loss) {
    const bool in_percent = loss.value.ends_with('%');
    const auto number =
        parse_number<double>(loss.value.substr(0, loss.value.size() - (in_percent ? 1 : 0)));
    if (!number) loss.reject("a share such as 1% or 0.01");
    own.max_loss = in_percent ? *number / 100 : *number;
  };
  flags.add("--max-loss", {"SHARE", set_loss, [] { return Words{"1%"}; }},
            "How far the outputs may lie from the float32 model's");
  flags.add("--metric", text(own.metric, "NAME"),
            "top1, divergence, cosine or relative; by default picked for each output");
  flags.add("--judge", texts(own.outputs, "NAME"),
            "Count the loss of this output; by default of all");
  flags.add("-o,--output", text(a.output_path, "OUT"), "The file to write").is_required = true;
  flags.add("--emit", choice(a.as_qdq, {"map", "onnx"}), "A precision map, or a QDQ model");
  flags.add("--report", text(own.report_path, "FILE.html"),
            "Write a page that plots speed against loss");
  add_json(flags, a);
  add_option(flags, a, "threads");
  add_option(flags, a, "device");
}

void add_feeding(CommandFlags& flags, Arguments& a) {
  flags.group = kRunGroup;
  flags.add("--input", texts(a.input_specs, "SPEC"),
            "The next input: 2x2xf32=1 2 3 4, @x.npy, @x.npz, @x.pb, 2x2xf32=@x.bin");
  flags.add("--inputs", texts(a.inputs_folders, "DIR"),
            "Read input_0.pb, input_1.pb, ... from DIR, or the arrays of a .npz file");
}

void add_running(CommandFlags& flags, Arguments& a) {
  add_feeding(flags, a);
  flags.add("--output", texts(a.output_specs, "SPEC"),
            "The next output: - prints, @FILE writes, +FILE appends");
  flags.add("--outputs", text(a.outputs_folder, "DIR"),
            "Write output_0.pb, output_1.pb, ... into DIR");
  flags.add("--output-max-element-count", count(a.printed_elements), "Print at most N elements");
  add_options(flags, a, Scope::Run);
  add_options(flags, a, Scope::Cache);
  flags.add("--function", text(a.function, "NAME"), "Must be the name of the model's graph");
  flags.add("--perf-map", toggle(a.perf_map), "Name the kernels for perf, in /tmp/perf-PID.map");
  if (flags.command == run_command) {
    flags.add("--trace", toggle(a.trace_steps), "Print each step, and flag the first NaN");
    flags.add("--clipping", toggle(a.clipping),
              "Print what the precision map's static ranges clip");
  }

  flags.group = kCompareGroup;
  Thresholds& t = a.thresholds;
  flags.add("--expected-output", texts(a.expected_specs, "SPEC"),
            "What the next output must be, or (ignored)");
  flags.add("--expected-f16-threshold", number(t.f16), "Absolute tolerance");
  flags.add("--expected-bf16-threshold", number(t.bf16), "Absolute tolerance");
  flags.add("--expected-f32-threshold", number(t.f32), "Absolute tolerance");
  flags.add("--expected-f64-threshold", number(t.f64), "Absolute tolerance");
  flags.add("--expected-rtol", number(t.rtol), "Relative tolerance");
  flags.add("--equality-mode", choice(t.exact, {"approximate", "exact"}), "exact compares bytes");
}

void add_timing(CommandFlags& flags, Arguments& a) {
  flags.group = "Timing";
  flags.add("--seconds", number(a.seconds, "S"), "How long to time runs for");
  flags.add("--callers", count(a.callers, 1, kMaxThreads), "Threads that call the program at once");
  flags.add("--trace", text(a.trace_path, "FILE"), "Write a trace of one run, for Perfetto");
  flags.add("--profile", toggle(a.profile), "Time each step, against the roofline");
  flags.add("--keep-on-device", toggle(a.keep_on_device),
            "Leave inputs and outputs on the GPU, and so time no copies of them");
  add_json(flags, a);
  add_running(flags, a);
}

void add_inspecting(CommandFlags& flags, Arguments& a) {
  add_option(flags, a, "timeout");
  flags.group = "Inspecting";
  flags.add("--nodes", toggle(a.nodes), "List each node with its inferred types");
  add_json(flags, a);
}

void add_judging(CommandFlags& flags, Arguments& a) {
  add_feeding(flags, a);
  add_option(flags, a, "threads");
  add_option(flags, a, "device");
  flags.group = kCompareGroup;
  flags.add("--reference", choice(a.debug.against_onnx_runtime, {"evaluator", "onnxruntime"}),
            "What gives the right values");
  flags.add("--python", text(a.debug.python, "FILE"),
            "A Python that has ONNX Runtime ($ONNXC_PYTHON)");
  flags.add("--tolerance", number(a.debug.tolerance),
            "The error allowed, as a share of a tensor's size (0.001 for f32)");
}

void add_bisecting(CommandFlags& flags, Arguments& a) {
  add_option(flags, a, "timeout");
  add_judging(flags, a);
  add_json(flags, a);
}

void add_reducing(CommandFlags& flags, Arguments& a) {
  flags.group = "Reducing";
  flags.add("-o,--output", text(a.output_path, "OUT"), "The .onnx file to write").is_required =
      true;
  flags.add("--command", text(a.debug.command, "TEXT"),
            "A shell command that fails, with {model} and perhaps {inputs} in it");
  flags.add("--match", text(a.debug.match, "TEXT"), "It fails alike if it prints this");
  flags.add("--time-limit", number(a.debug.time_limit, "S"),
            "An attempt that takes longer is a hang");
  add_judging(flags, a);
}

ExitStatus flags_command(const Arguments& arguments);

std::deque<CommandFlags> commands_for(Arguments& a) {
  std::deque<CommandFlags> all;
  const auto add = [&](Command command, const char* name, const char* help) -> CommandFlags& {
    CommandFlags& flags = all.emplace_back(CommandFlags{command, name, help});
    flags.add("--diagnostics", choice(a.diagnostics, {"text", "json"}),
              "json writes errors as records");
    return flags;
  };
  const auto add_for_model = [&](Command command, const char* name, const char* help,
                                 void (*add_own)(CommandFlags&, Arguments&)) {
    CommandFlags& flags = add(command, name, help);
    flags.add("MODEL", text(a.model, ""), "A .onnx model or a .oxc program");
    flags.add("--module", text(a.model, "FILE"), "Another way to give MODEL").excludes = "MODEL";
    add_flagfile(flags);
    add_own(flags, a);
    add_compiling(flags, a);
  };
  add_for_model(compile_command, "compile", "Compile a model ahead of time (AOT), to a file",
                add_writing);
  add_for_model(run_command, "run", "Run a program, or a model that is compiled on the spot (JIT)",
                add_running);
  add_for_model(bench_command, "bench", "Time it, making up inputs if none are given", add_timing);
  add_for_model(inspect_command, "inspect", "Show its inputs, outputs, kernels and memory",
                add_inspecting);
  add_for_model(tune_command, "tune",
                "Pick each layer's precision: the fastest within a stated loss", add_tuning);
  add_flagfile(add(suite_command, "suite", "Run a folder of models, and sort out the failures"));
  add_suite_flags(all.back(), a.suite);
  add_for_model(bisect_command, "bisect", "Name the first node whose values go wrong",
                add_bisecting);
  add_for_model(reduce_command, "reduce", "Shrink a failing model to one that fails alike",
                add_reducing);
  add(operators_command, "operators", "List the operators: domain, name and first opset");
  CommandFlags& peak =
      add(peak_command, "peak", "Measure this machine's FMA peak and memory speed");
  peak.group = "Measuring";
  add_option(peak, a, "threads");
  add_json(peak, a);
  add(flags_command, "flags", "");
  return all;
}

// For scripts/flag_docs.py: a command and a group, names, a form and a help text. For an option,
// the first two are "options" and its scope, and the form of one that may be repeated ends in
// "...".
ExitStatus flags_command(const Arguments& /*arguments*/) {
  constexpr std::array kScopes = {"program", "debug", "cache", "run", "library"};
  Arguments defaults;
  CommandFlags options;
  for (const api::Option& option : api::option_table()) {
    const Flag& flag =
        options.add(option.flag(), option.field(defaults.options), std::string(option.help));
    print(fmt::format("options\t{}\t{},{}\t{}{}\t{}\n",
                      kScopes.at(static_cast<size_t>(option.scope)), option.name, flag.names,
                      flag.field.form, flag.field.arity == api::Field::Arity::Repeated ? "..." : "",
                      flag.help));
  }
  for (const CommandFlags& command : commands_for(defaults)) {
    for (const Flag& flag : command.flags) {
      if (flag.group.empty() || flag.is_option || !flag.names.starts_with('-')) continue;
      const bool is_toggle = flag.field.arity == api::Field::Arity::Toggle;
      print(fmt::format("{}\t{}\t{}\t{}\t{}\n", command.name, flag.group, flag.names,
                        is_toggle ? "" : flag.field.form, flag.help));
    }
  }
  return ExitStatus::Done;
}

}  // namespace

void as_usage_error(const std::function<void()>& check) {
  try {
    check();
  } catch (const Error& error) {
    const Diagnostic& first = error.diagnostics().front();
    throw UsageError(first.message + (first.expected.empty() ? "" : ": give " + first.expected) +
                     (first.advice.empty() ? "" : ". " + first.advice));
  }
}

std::optional<Arguments> parse_arguments(const Words& words) {
  Arguments a;
  const std::deque<CommandFlags> commands = commands_for(a);
  const CommandFlags* chosen = parse_flags(commands, words);
  if (chosen == nullptr) return std::nullopt;
  a.command = chosen->command;
  if (a.command == suite_command) a.suite.options.job.flags = job_flags(*chosen);
  const auto is_model = [](const Flag& flag) { return flag.names == "MODEL"; };
  if (a.model.empty() && std::any_of(chosen->flags.begin(), chosen->flags.end(), is_model))
    throw UsageError(fmt::format("{} needs a MODEL", chosen->name));
  as_usage_error([&] { api::with_implied_target(a.options); });
  if (a.command != bench_command && a.inputs_folders.size() > 1)
    a.inputs_folders = {a.inputs_folders.back()};
  if (a.as_onnx_mlir) {
    if (a.output_path.empty()) a.output_path = std::filesystem::path(a.model).replace_extension();
    a.output_path += ".so";
  }
  return a;
}

}  // namespace onnxc::tools::cli
