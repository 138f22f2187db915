#include "tools/cli/values.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <utility>

#include "base/tensor/compare.h"
#include "base/tensor/npy.h"
#include "base/tensor/spec.h"
#include "frontend/onnx/value_file.h"
#include "tools/cli/console.h"
#include "tools/inputs/user_files.h"
#include "tools/suite/data_set.h"

namespace onnxc::tools::cli {
namespace {

// Reads the specs of --input and --expected-output: those of base/tensor/spec.h, and `@x.pb`.
class ValueReader {
 public:
  // `containers` and `dtype` are what the model has in this place. Gives what SpecReader does.
  std::vector<std::optional<RuntimeValue>> read(const std::string& spec,
                                                std::span<const Container> containers,
                                                std::optional<DType> dtype) {
    if (spec.starts_with('@') && spec.ends_with(".pb"))
      return {onnx::read_value_file(spec.substr(1), containers).value};
    const std::vector<std::optional<Tensor>> tensors = specs_.read(spec, dtype);
    return {tensors.begin(), tensors.end()};
  }

  void finish() const { specs_.finish(); }

 private:
  SpecReader specs_;
};

void read_specs(InputBinder& binder, std::span<const InputSlot> slots,
                std::span<const std::string> specs) {
  ValueReader reader;
  for (const std::string& spec : specs) {
    if (spec.find_first_of("@*") == 0 && spec.ends_with(".npz")) {
      suite::bind_npz(spec.substr(1), slots, binder);
      continue;
    }
    const InputSlot& slot = binder.next_slot(spec);
    for (std::optional<RuntimeValue>& value : reader.read(spec, slot.containers, slot.dtype))
      binder.bind(binder.next_slot(spec), std::move(value));
  }
  reader.finish();
}

// A container is a line that describes it, and then its items, indented.
std::string format_value(const RuntimeValue& value, int64_t max_elements,
                         const std::string& indent = "") {
  if (value.is_tensor()) return indent + to_spec(value.tensor(), max_elements) + '\n';
  std::string text = indent + describe(value) + '\n';
  for (const RuntimeValue& item : value.items())
    text += format_value(item, max_elements, indent + "  ");
  return text;
}

std::string format_result(const RuntimeValue& result, int64_t max_elements) {
  return (result.is_tensor() ? "hal.buffer_view\n" : "") + format_value(result, max_elements);
}

void check_count(std::string_view flag, size_t given, size_t results) {
  if (given == results) return;
  throw Error(Kind::BadInput, fmt::format("the model has {}, but {} gives {}",
                                          count_of(results, "output"), flag, given));
}

void check_output_spec(const std::string& spec, const plan::Port& port) {
  if (spec.empty() || spec == "-") return;
  const auto refuse = [&](std::string_view cause, std::string advice) {
    throw Error(
        {.kind = Kind::BadInput,
         .message = fmt::format("cannot write output '{}' to '{}': {}", port.name, spec, cause),
         .advice = std::move(advice)});
  };
  if (spec.size() < 2 || (spec.front() != '@' && spec.front() != '+'))
    refuse("that is not an output spec", "Give @FILE to write, +FILE to append, or - to print.");
  if (spec.ends_with(".pb")) {
    if (spec.front() == '+') refuse("a .pb file holds one value", "Give @FILE.pb.");
  } else if (!port.containers.empty()) {
    refuse("it is not a tensor", "Give @FILE.pb.");
  } else if (port.dtype == DType::String && !spec.ends_with(".npy")) {
    refuse("strings have no raw form", "Give @FILE.npy or @FILE.pb.");
  }
}

// One output on its way to a file.
struct Piece {
  std::string path;
  bool appends = false;
  size_t output = 0;
};

void write_piece(AtomicFile& file, const std::string& path, const plan::Port& port,
                 const RuntimeValue& result) {
  const auto write = [&](std::string_view bytes) { file.write(std::as_bytes(std::span(bytes))); };
  if (path.ends_with(".pb")) {
    write(onnx::serialize_value(port.name, result, port.containers));
  } else if (path.ends_with(".npy")) {
    write(to_npy(result.tensor()));
  } else {
    file.write({result.tensor().bytes(), static_cast<size_t>(result.tensor().byte_size())});
  }
}

// Links are followed even to a file that is still to be made.
std::filesystem::path identity_of(const std::string& path) {
  constexpr int kMaxLinks = 40;
  std::error_code error;
  std::filesystem::path target = std::filesystem::absolute(path, error);
  for (int i = 0; i < kMaxLinks && std::filesystem::is_symlink(target, error); ++i)
    target = target.parent_path() / std::filesystem::read_symlink(target, error);
  const std::filesystem::path real = std::filesystem::weakly_canonical(target, error);
  return error ? target : real;
}

// A piece that appends joins the last file of its name. Each other piece starts a file.
std::vector<std::vector<Piece>> by_file(const std::vector<Piece>& pieces) {
  std::vector<std::vector<Piece>> files;
  std::map<std::filesystem::path, size_t> numbers;
  for (const Piece& piece : pieces) {
    std::error_code absent;
    const auto [entry, is_new] = numbers.try_emplace(identity_of(piece.path), files.size());
    // A pipe or a device takes every piece in turn.
    const bool is_stream = std::filesystem::is_other(piece.path, absent);
    if (is_new || is_stream || !piece.appends) {
      entry->second = files.size();
      files.emplace_back();
    }
    files[entry->second].push_back(piece);
  }
  return files;
}

Tolerance tolerance_for(DType dtype, const Thresholds& thresholds) {
  Tolerance tolerance{thresholds.f32, thresholds.rtol};
  if (thresholds.exact) tolerance.rule = Tolerance::Rule::Exact;
  if (dtype == DType::F16) tolerance.absolute = thresholds.f16;
  if (dtype == DType::BF16) tolerance.absolute = thresholds.bf16;
  if (dtype == DType::F64 || dtype == DType::C128) tolerance.absolute = thresholds.f64;
  return tolerance;
}

}  // namespace

std::vector<GivenInputs> read_inputs(const Arguments& arguments, std::span<const InputSlot> slots) {
  const std::vector<std::string>& folders = arguments.inputs_folders;
  std::vector<GivenInputs> sets;
  for (size_t i = 0; i < std::max<size_t>(folders.size(), 1); ++i) {
    InputBinder binder(slots);
    const std::string source = folders.empty() ? "" : folders[i];
    if (source.ends_with(".npz") && !is_folder(source)) {
      suite::bind_npz(source, slots, binder);
    } else if (!source.empty()) {
      binder.read_folder(source);
    }
    read_specs(binder, slots, arguments.input_specs);
    sets.push_back(binder.given());
  }
  return sets;
}

std::string format_results(std::span<const RuntimeValue> results, int64_t max_elements) {
  std::string text;
  for (size_t i = 0; i < results.size(); ++i)
    text += fmt::format("result[{}]: {}", i, format_result(results[i], max_elements));
  return text;
}

OutputRequests::OutputRequests(const Arguments& arguments, std::span<const plan::Port> ports)
    : arguments_(arguments), ports_(ports) {
  const std::vector<std::string>& specs = arguments.output_specs;
  if (!specs.empty()) check_count("--output", specs.size(), ports.size());
  for (size_t i = 0; i < specs.size(); ++i) check_output_spec(specs[i], ports[i]);
  if (!arguments.expected_specs.empty()) read_expected();
}

bool OutputRequests::empty() const {
  return arguments_.output_specs.empty() && arguments_.outputs_folder.empty() && expected_.empty();
}

bool OutputRequests::fulfil(std::span<const RuntimeValue> results, FileGroup& files,
                            Print print) const {
  std::vector<Piece> pieces;
  for (size_t i = 0; i < arguments_.output_specs.size(); ++i) {
    const std::string& spec = arguments_.output_specs[i];
    if (spec == "-") {
      print(format_result(results[i], arguments_.printed_elements));
    } else if (!spec.empty()) {
      pieces.push_back({spec.substr(1), spec.front() == '+', i});
    }
  }
  if (const std::string& folder = arguments_.outputs_folder; !folder.empty()) {
    make_folders(folder);
    for (size_t i = 0; i < results.size(); ++i)
      pieces.push_back({fmt::format("{}/output_{}.pb", folder, i), false, i});
  }
  for (const std::vector<Piece>& contents : by_file(pieces)) {
    const Piece& first = contents.front();
    AtomicFile& file = files.add(first.path);
    // A file that grows is written anew too, so that a failure leaves it as it was.
    if (std::error_code absent;
        first.appends && std::filesystem::is_regular_file(first.path, absent))
      file.write(MappedFile::open(first.path)->bytes());
    for (const Piece& piece : contents)
      write_piece(file, piece.path, ports_[piece.output], results[piece.output]);
  }
  return expected_.empty() || compare(results, print);
}

void OutputRequests::read_expected() {
  ValueReader reader;
  const plan::Port surplus;
  for (const std::string& spec : arguments_.expected_specs) {
    const plan::Port& port = expected_.size() < ports_.size() ? ports_[expected_.size()] : surplus;
    for (std::optional<RuntimeValue>& value : reader.read(spec, port.containers, port.dtype))
      expected_.push_back(std::move(value));
  }
  reader.finish();
  check_count("--expected_output", expected_.size(), ports_.size());
}

bool OutputRequests::compare(std::span<const RuntimeValue> results, Print print) const {
  const int64_t max_elements = arguments_.printed_elements;
  bool all_match = true;
  for (size_t i = 0; i < results.size(); ++i) {
    if (!expected_[i]) continue;
    const Tolerance tolerance = tolerance_for(ports_[i].dtype, arguments_.thresholds);
    const std::optional<std::string> difference = mismatch(results[i], *expected_[i], tolerance);
    if (!difference) continue;
    all_match = false;
    print(fmt::format("[FAILED] result[{}]: {}\n  expected:\n{}  actual:\n{}", i,
                      printable(*difference), format_value(*expected_[i], max_elements),
                      format_value(results[i], max_elements)));
  }
  if (all_match) print("[SUCCESS] all outputs match their expected values\n");
  return all_match;
}

}  // namespace onnxc::tools::cli
