#include "api/session/options.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <iterator>
#include <utility>

#include "base/support/limits.h"
#include "base/support/text.h"

namespace onnxc::api {
namespace {

using namespace field;
using enum Option::Scope;

// The name may hold anything.
std::pair<std::string, Extents> named_sizes(const Setting& setting, std::string_view form) {
  const size_t equals = setting.value.rfind('=');
  if (equals == std::string::npos || equals == 0) setting.reject(form);
  std::optional<Extents> sizes = parse_sizes(std::string_view(setting.value).substr(equals + 1));
  if (!sizes) setting.reject(form);
  return {setting.value.substr(0, equals), std::move(*sizes)};
}

Field shapes(std::vector<std::pair<std::string, Extents>>& values) {
  static constexpr const char* kForm = "NAME=1x3x224x224";
  const auto parse = [&](const Setting& setting) { values.push_back(named_sizes(setting, kForm)); };
  const auto print = [&] {
    Field::Texts texts;
    for (const auto& [name, sizes] : values) {
      std::string& text = texts.emplace_back(name + "=");
      for (size_t i = 0; i < sizes.size(); ++i)
        text += fmt::format("{}{}", i == 0 ? "" : "x", sizes[i]);
    }
    return texts;
  };
  return {kForm, parse, print, Field::Arity::Repeated};
}

Field dims(std::vector<std::pair<std::string, int64_t>>& values) {
  static constexpr const char* kForm = "NAME=8";
  const auto parse = [&](const Setting& setting) {
    const auto [name, sizes] = named_sizes(setting, kForm);
    if (sizes.size() != 1 || sizes.front() < 0) setting.reject(kForm);
    values.emplace_back(name, sizes.front());
  };
  const auto print = [&] {
    Field::Texts texts;
    for (const auto& [name, size] : values) texts.push_back(fmt::format("{}={}", name, size));
    return texts;
  };
  return {kForm, parse, print, Field::Arity::Repeated};
}

Field target(std::optional<Target>& value) {
  std::vector<std::string> names = target_names();
  names.insert(names.begin(), "host");
  std::ranges::copy(gpu_target_names(), std::back_inserter(names));
  return {
      join(names, "|"),
      [&value, names](const Setting& each) { value = named_target(names[each.index_in(names)]); },
      [&value] { return Field::Texts{value ? value->name : "host"}; }};
}

// Takes the names of iree-run-module's devices, and PyTorch's "cuda:1".
Field device(RunOptions& options) {
  const auto parse = [&options](const Setting& setting) {
    const std::string_view name = setting.value;
    options.gpu.reset();
    options.on_cpu = name == "cpu" || name == "local-task" || name == "local-sync";
    if (name == "local-sync") options.threads = 1;
    if (options.on_cpu) return;
    if (name == "cuda") options.gpu = 0;
    for (const std::string_view prefix : {"cuda:", "cuda://"})
      if (name.starts_with(prefix)) options.gpu = parse_number<int>(name.substr(prefix.size()));
    if (options.gpu.value_or(-1) < 0)
      setting.reject("cpu, cuda, cuda://N, local-task or local-sync");
  };
  const auto print = [&options] {
    if (options.gpu) return Field::Texts{fmt::format("cuda://{}", *options.gpu)};
    return options.on_cpu ? Field::Texts{"cpu"} : Field::Texts();
  };
  return {"cpu|cuda|cuda://N", parse, print};
}

Field shared_memory(int64_t& bytes) {
  static constexpr int64_t kLeast = int64_t{48} << 10;  // Every kernel can make do with it.
  const auto parse = [&bytes](const Setting& setting) {
    bytes = parse_number<int64_t>(setting.value).value_or(-1);
    if (bytes != 0 && bytes < kLeast) setting.reject(fmt::format("0, or from {} up", kLeast));
  };
  return {"BYTES", parse, count(bytes).print};
}

Field precision(CompileOptions& options) {
  const std::vector<std::string> names(std::begin(kPrecisionNames), std::end(kPrecisionNames));
  const auto parse = [&options, names](const Setting& setting) {
    const auto preset = std::ranges::find(names, setting.value);
    const bool is_file = preset == names.end();
    if (std::error_code error; is_file && !std::filesystem::exists(setting.value, error))
      setting.reject(join(names, ", ") + ", or the path of a precision map");
    options.precision = is_file ? Precision::F32 : static_cast<Precision>(preset - names.begin());
    options.precision_file = is_file ? setting.value : "";
  };
  const auto print = [&options] {
    const std::string& file = options.precision_file;
    return Field::Texts{file.empty() ? std::string(name_of(options.precision)) : file};
  };
  return {"FILE|" + join(names, "|"), parse, print};
}

constexpr auto kOptions = std::to_array<Option>({
    {"threads", Run, [](Options& o) { return count(o.run.threads, 0, kMaxThreads); },
     "Threads to run on; 0 takes all that are available"},
    {"device", Run, [](Options& o) { return device(o.run); },
     "The CPU or the GPU to run on; by default, as the target says"},
    {"timeout", Run, [](Options& o) { return number(o.run.timeout, "S"); },
     "Time limit in seconds; 0 sets none"},
    {"map", Run, [](Options& o) { return toggle(o.run.map); },
     "Leave a program's weights in its file, unchecked: it starts at once"},
    {"seed", Run, [](Options& o) { return integer(o.run.seed); },
     "Seed for the random operators that have none"},
    {"flush_denormals", Run, [](Options& o) { return toggle(o.run.flush_denormals); },
     "Take denormal floats as zero, and give zero for them"},
    {"cache", Cache, [](Options& o) { return toggle(o.cache); }, "Use the compile cache"},
    {"shape", Program, [](Options& o) { return shapes(o.compile.import.shapes); },
     "Fix the shape of an input"},
    {"dim", Program, [](Options& o) { return dims(o.compile.import.dims); },
     "Fix every input dimension of a name"},
    {"keep_input", Program, [](Options& o) { return texts(o.compile.import.kept_inputs, "NAME"); },
     "Let a run override this input's initializer"},
    {"target", Program, [](Options& o) { return target(o.compile.target); },
     "The CPU or GPU to compile for"},
    {"shared_memory", Program, [](Options& o) { return shared_memory(o.compile.shared_memory); },
     "The most shared memory for a block on a GPU; 0 takes what the target has"},
    {"precision", Program, [](Options& o) { return precision(o.compile); },
     "Compute in fewer bits: by a preset, or by a precision map from `tune`"},
    {"weight_growth", Program, [](Options& o) { return number(o.compile.weight_growth); },
     "Let Winograd's weights grow to X times the model's size"},
    {"offload", Program, [](Options& o) { return text(o.compile.offload, "NAME"); },
     "Hand a back end, such as onednn, the subgraphs that it takes"},
    {"offload_threshold", Program, [](Options& o) { return number(o.compile.offload_threshold); },
     "Least arithmetic intensity of an offloaded subgraph; 0 keeps all"},
    {"optimize", Program, [](Options& o) { return toggle(o.compile.optimize); },
     "Generate code; without it, the evaluator runs the model"},
    {"dump_ir", Debug, [](Options& o) { return text(o.compile.dump_folder, "DIR"); },
     "Write the IR after each pass into DIR"},
    {"verify_ir", Debug, [](Options& o) { return toggle(o.compile.verify); },
     "Check the IR after each pass"},
    {"tag", Library, [](Options& o) { return text(o.library.tag, "TAG"); },
     "Suffix for a shared library's exported symbols"},
    {"shell", Library, [](Options& o) { return text(o.library.stub_path, "FILE"); },
     "The runtime stub for a shared library of another architecture"},
});

}  // namespace

std::span<const Option> option_table() { return kOptions; }

std::string Option::flag() const {
  Options defaults;
  const Field own = field(defaults);
  const bool is_on = own.arity == Field::Arity::Toggle && own.print().front() == "1";
  std::string text = fmt::format("--{}{}", is_on ? "no-" : "", name);
  std::replace(text.begin(), text.end(), '_', '-');
  return text;
}

const Option& option_for(const Setting& setting, std::optional<Option::Scope> scope) {
  std::vector<std::string> names;
  for (const Option& option : kOptions) {
    if (scope && option.scope != scope) continue;
    if (setting.is(option.name)) return option;
    names.emplace_back(option.name);
  }
  const char* lack = scope == Run ? "a program that is compiled already has" : "there is";
  throw Error({.kind = Kind::BadArgument,
               .message = fmt::format("{} no option '{}'", lack, setting.name),
               .expected = join(names, ", ")});
}

Options parse_options(const Settings& settings, std::optional<Option::Scope> scope) {
  Options options;
  for (const Setting& setting : settings) option_for(setting, scope).field(options).parse(setting);
  return options;
}

RunOptions parse_run_options(const Settings& settings) { return parse_options(settings, Run).run; }

std::vector<std::string> flags_of(Options options) {
  std::vector<std::string> flags;
  for (const Option& option : kOptions)
    if (option.is_set_in(options)) option.field(options).print_as_flag(option.flag(), flags);
  return flags;
}

std::optional<Extents> parse_sizes(std::string_view text) {
  Extents sizes;
  for (const std::string_view digits : split(text, "x")) {
    const std::optional<int64_t> size = parse_number<int64_t>(digits);
    if (!size || *size < kUnknownExtent) return std::nullopt;
    sizes.push_back(*size);
  }
  const bool complete =
      text.empty() || std::count(text.begin(), text.end(), 'x') < std::ssize(sizes);
  return complete ? std::optional(sizes) : std::nullopt;
}

}  // namespace onnxc::api
