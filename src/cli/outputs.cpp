#include "cli/outputs.h"

#include <fmt/core.h>

#include <filesystem>
#include <utility>

#include "cli/formatting.h"
#include "cli/value_reader.h"
#include "onnx/datum_file.h"
#include "support/file.h"
#include "support/paths.h"
#include "tensor/compare.h"
#include "tensor/npy.h"
#include "tensor/spec.h"

namespace onnxc::cli {
namespace {

// A container is a line that describes it, and then its items, indented.
std::string format_value(const Datum& value, int64_t max_elements, const std::string& indent = "") {
  if (value.is_tensor()) return indent + to_spec(value.tensor(), max_elements) + '\n';
  std::string text = indent + describe(value) + '\n';
  for (const Datum& item : value.items()) text += format_value(item, max_elements, indent + "  ");
  return text;
}

std::string format_result(const Datum& result, int64_t max_elements) {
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

// Written anew, so that a failure leaves the file as it was.
void append_file(const std::string& path, std::string_view contents) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(path, absent)) return write_file(path, contents);
  const auto old = MappedFile::open(path);
  AtomicFile file(path);
  file.write(old->bytes());
  file.write(std::as_bytes(std::span(contents)));
  file.commit();
}

void write_output(const std::string& spec, const plan::Port& port, const Datum& result) {
  const std::string path = spec.substr(1);
  const auto write = spec.front() == '+' ? append_file : write_file;
  if (path.ends_with(".pb")) {
    onnx::write_datum_file(path, port.name, result, port.containers);
  } else if (path.ends_with(".npy")) {
    write(path, to_npy(result.tensor()));
  } else {
    const Tensor& tensor = result.tensor();
    write(path,
          std::string_view(reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size()));
  }
}

Tolerance tolerance_for(DType dtype, const Thresholds& thresholds) {
  Tolerance tolerance{thresholds.f32, thresholds.rtol, thresholds.exact};
  if (dtype == DType::F16) tolerance.absolute = thresholds.f16;
  if (dtype == DType::BF16) tolerance.absolute = thresholds.bf16;
  if (dtype == DType::F64 || dtype == DType::C128) tolerance.absolute = thresholds.f64;
  return tolerance;
}

}  // namespace

std::string format_results(std::span<const Datum> results, int64_t max_elements) {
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

bool OutputRequests::fulfil(std::span<const Datum> results, Print print) const {
  for (size_t i = 0; i < arguments_.output_specs.size(); ++i) {
    const std::string& spec = arguments_.output_specs[i];
    if (spec == "-") {
      print(format_result(results[i], arguments_.printed_elements));
    } else if (!spec.empty()) {
      write_output(spec, ports_[i], results[i]);
    }
  }
  if (!arguments_.outputs_folder.empty()) write_folder(results);
  return expected_.empty() || compare(results, print);
}

void OutputRequests::read_expected() {
  ValueReader reader;
  const plan::Port surplus;
  for (const std::string& spec : arguments_.expected_specs) {
    const plan::Port& port = expected_.size() < ports_.size() ? ports_[expected_.size()] : surplus;
    for (std::optional<Datum>& value : reader.read(spec, port.containers, port.dtype))
      expected_.push_back(std::move(value));
  }
  reader.finish();
  check_count("--expected_output", expected_.size(), ports_.size());
}

void OutputRequests::write_folder(std::span<const Datum> results) const {
  const std::string& folder = arguments_.outputs_folder;
  make_folders(folder);
  for (size_t i = 0; i < results.size(); ++i) {
    onnx::write_datum_file(fmt::format("{}/output_{}.pb", folder, i), ports_[i].name, results[i],
                           ports_[i].containers);
  }
}

bool OutputRequests::compare(std::span<const Datum> results, Print print) const {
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

}  // namespace onnxc::cli
