// A tensor file. The first byte chooses the format; what is read must survive being written.
#include <array>
#include <map>
#include <string>
#include <vector>

#include "base/support/diagnostic.h"
#include "base/tensor/npy.h"
#include "base/tensor/raw.h"
#include "base/tensor/spec.h"
#include "frontend/onnx/value_file.h"
#include "fuzzer.h"
#include "tools/suite/pytorch_file.h"

namespace onnxc::fuzz {
namespace {

uint8_t take_byte(std::string_view& input) {
  if (input.empty()) throw Error(Kind::BadTensorFile, "it is empty");
  const auto byte = static_cast<uint8_t>(input.front());
  input.remove_prefix(1);
  return byte;
}

void parse_arrays(std::string_view input) {
  for (const Tensor& array : parse_npy(input))
    ONNXC_CHECK(parse_npy(to_npy(array)) == std::vector{array});
}

// The next byte gives the containers, two bits each and the outermost lowest.
void parse_message(std::string_view input) {
  std::vector<Container> containers;
  for (int bits = take_byte(input); bits % 4 != 0; bits /= 4)
    containers.push_back(static_cast<Container>((bits % 4) - 1));
  const onnx::NamedValue read = onnx::parse_value(input, containers);
  touch(read.value);
  const std::string written = onnx::serialize_value(read.name, read.value, containers);
  const onnx::NamedValue again = onnx::parse_value(written, containers);
  ONNXC_CHECK(onnx::serialize_value(again.name, again.value, containers) == written);
}

// The next byte gives the element type.
void parse_raw(std::string_view input) {
  const std::optional<DType> dtype = dtype_from_onnx(take_byte(input));
  if (!dtype || dtype == DType::String) return;
  const int64_t count = std::ssize(input) * 8 / bit_width(*dtype);
  const Tensor tensor = from_raw_bytes(*dtype, {count}, input.substr(0, byte_size(*dtype, count)));
  ONNXC_CHECK(!to_spec(tensor, count).empty());
}

// The pickle of a file from `torch.save`. The archive around it is libarchive's to read.
void parse_pickle(std::string_view input) {
  std::map<std::string, std::string> files = {{"data.pkl", std::string(input)}};
  for (int i = 0; i < 8; ++i) files["data/" + std::to_string(i)] = std::string(256 >> i, '\2');
  for (const onnx::NamedTensor& named : tools::suite::pytorch_tensors(std::move(files)))
    touch(named.tensor);
}

}  // namespace

void parse(std::string_view input) {
  constexpr std::array kFormats = {parse_arrays, parse_message, parse_raw, parse_pickle};
  const auto parse_format = kFormats[take_byte(input) % kFormats.size()];
  parse_format(input);
}

}  // namespace onnxc::fuzz
