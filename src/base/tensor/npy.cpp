#include "base/tensor/npy.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <functional>
#include <numeric>
#include <utility>

#include "base/support/checked.h"
#include "base/support/file.h"
#include "base/support/text.h"
#include "base/tensor/raw.h"

namespace onnxc::inline base {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr int64_t kDataAlignment = 64;

constexpr auto kTypeCodes = std::to_array<std::pair<DType, std::string_view>>({
    {DType::Bool, "b1"},
    {DType::I8, "i1"},
    {DType::I16, "i2"},
    {DType::I32, "i4"},
    {DType::I64, "i8"},
    {DType::U8, "u1"},
    {DType::U16, "u2"},
    {DType::U32, "u4"},
    {DType::U64, "u8"},
    {DType::F16, "f2"},
    {DType::F32, "f4"},
    {DType::F64, "f8"},
    {DType::C64, "c8"},
    {DType::C128, "c16"},
});

struct ElementFormat {
  DType dtype;
  int64_t bytes;
  int64_t word_bytes;  // Of one number or character: what byte order applies to.
  bool big_endian;
};

[[noreturn]] void fail(std::string message) {
  throw Error(Kind::BadTensorFile, std::move(message));
}

std::string_view take(std::string_view& rest, int64_t size, std::string_view what) {
  if (size > std::ssize(rest))
    fail(fmt::format("it is truncated: {} needs {} bytes, and {} are left", what, size,
                     rest.size()));
  const std::string_view taken = rest.substr(0, size);
  rest.remove_prefix(size);
  return taken;
}

std::string_view take_header(std::string_view& rest) {
  rest.remove_prefix(kMagic.size());
  const auto version = static_cast<uint8_t>(take(rest, 2, "the version")[0]);
  if (version < 1 || version > 3) fail(fmt::format("it has the unknown .npy version {}", version));
  const std::string_view length_bytes = take(rest, version == 1 ? 2 : 4, "the header's length");
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  return take(rest, length, "the header");
}

// The header is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
// Gives the words of the value at `key`, which ends at the first of `enders`.
std::vector<std::string_view> header_value(std::string_view header, std::string_view key,
                                           std::string_view enders) {
  const size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) fail(fmt::format("its header has no '{}'", key));
  const std::string_view value = header.substr(colon + 1);
  return split(value.substr(0, value.find_first_of(enders)), " '\"(,");
}

ElementFormat parse_format(std::string_view header) {
  const std::vector<std::string_view> words = header_value(header, "descr", ",}");
  if (words.size() != 1) fail("it holds records, not numbers or strings");
  const bool big_endian = words[0].starts_with('>');
  const std::string_view code = words[0].substr(words[0].find_first_of("<>|=") == 0 ? 1 : 0);
  for (const auto& [dtype, known] : kTypeCodes) {
    const int64_t bytes = byte_size(dtype, 1);
    if (code == known) return {dtype, bytes, code[0] == 'c' ? bytes / 2 : bytes, big_endian};
  }
  if (code.starts_with('S') || code.starts_with('U')) {
    const int64_t character = code[0] == 'U' ? 4 : 1;
    if (const auto length = parse_number<int32_t>(code.substr(1)); length > 0)
      return {DType::String, *length * character, character, big_endian};
  }
  if (code == "O") fail("it holds pickled Python objects, not numbers or strings");
  fail(fmt::format("it has the unsupported element type '{}'", printable(words[0])));
}

Extents parse_shape(std::string_view header) {
  Extents extents;
  for (std::string_view word : header_value(header, "shape", ")")) {
    if (word.ends_with('L')) word.remove_suffix(1);  // Python 2
    const std::optional<int64_t> extent = parse_number<int64_t>(word);
    if (!extent) fail(fmt::format("its shape has the size '{}'", printable(word)));
    extents.push_back(*extent);
  }
  return extents;
}

bool parse_fortran_order(std::string_view header) {
  const std::vector<std::string_view> words = header_value(header, "fortran_order", ",}");
  if (words.size() != 1 || (words[0] != "True" && words[0] != "False"))
    fail("its 'fortran_order' is neither True nor False");
  return words[0] == "True";
}

std::string utf8_from_utf32(std::string_view words) {
  std::u32string codes(words.size() / 4, 0);
  std::memcpy(codes.data(), words.data(), words.size());
  try {
    return std::filesystem::path(codes).native();  // The standard's one conversion with no locale.
  } catch (const std::filesystem::filesystem_error&) {
    fail("a string is not valid Unicode");
  }
}

Tensor parse_elements(std::string_view data, const ElementFormat& format, Extents extents) {
  std::string swapped;
  if (format.big_endian) {
    swapped = data;
    for (auto word = swapped.begin(); word != swapped.end(); word += format.word_bytes)
      std::reverse(word, word + format.word_bytes);
    data = swapped;
  }
  if (format.dtype != DType::String) return from_raw_bytes(format.dtype, std::move(extents), data);
  std::vector<std::string> strings;
  for (; !data.empty(); data.remove_prefix(format.bytes)) {
    const std::string_view padded = data.substr(0, format.bytes);
    std::string text = format.word_bytes == 1 ? std::string(padded) : utf8_from_utf32(padded);
    text.resize(text.find_last_not_of('\0') + 1);
    strings.push_back(std::move(text));
  }
  return Tensor::of_strings(std::move(extents), std::move(strings));
}

Tensor from_column_major(const Tensor& stored) {
  Extents strides(stored.rank());
  std::exclusive_scan(stored.extents().begin(), stored.extents().end(), strides.begin(), int64_t{1},
                      std::multiplies());
  return strided_copy(stored, 0, stored.extents(), strides);
}

Tensor take_array(std::string_view& rest) {
  const std::string_view header = take_header(rest);
  const ElementFormat format = parse_format(header);
  const Extents extents = parse_shape(header);
  const std::string_view data = take(rest, checked_multiply(element_count(extents), format.bytes),
                                     describe(format.dtype, extents));
  const Tensor stored = parse_elements(data, format, extents);
  return parse_fortran_order(header) ? from_column_major(stored) : stored;
}

std::string make_header(std::string_view descr, const Extents& extents) {
  std::string shape;
  for (const int64_t extent : extents)
    shape += fmt::format("{}{}", shape.empty() ? "" : ", ", extent);
  std::string text = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 descr, shape, extents.size() == 1 ? "," : "");
  // Version 2 differs only in having room for a longer header.
  const bool version_1 = std::ssize(text) + kDataAlignment <= UINT16_MAX;
  const int64_t length_bytes = version_1 ? 2 : 4;
  const int64_t prefix = std::ssize(kMagic) + 2 + length_bytes;
  const int64_t length = round_up(prefix + std::ssize(text) + 1, kDataAlignment) - prefix;
  text.resize(length - 1, ' ');
  std::string header(kMagic);
  header += {version_1 ? '\1' : '\2', '\0'};
  header.append(reinterpret_cast<const char*>(&length), length_bytes);
  return header + text + '\n';
}

std::string strings_to_npy(const Tensor& tensor) {
  size_t width = 1;
  for (const std::string& text : tensor.elements<std::string>())
    width = std::max(width, text.size());
  std::string record = make_header(fmt::format("|S{}", width), tensor.extents());
  for (const std::string& text : tensor.elements<std::string>())
    record.append(text).append(width - text.size(), '\0');
  return record;
}

}  // namespace

std::vector<Tensor> parse_npy(std::string_view contents) {
  if (contents.empty()) fail("it is empty");
  if (!contents.starts_with(kMagic)) fail("it is not a .npy file");
  std::vector<Tensor> arrays;
  while (contents.starts_with(kMagic)) arrays.push_back(take_array(contents));
  if (!contents.empty()) fail(fmt::format("{} bytes follow its last array", contents.size()));
  return arrays;
}

std::vector<Tensor> read_npy(const std::string& path) {
  try {
    return parse_npy(MappedFile::open(path)->text());
  } catch (const Error& error) {
    throw reading_error(error, path, Kind::BadTensorFile);
  }
}

bool numpy_has(DType dtype) {
  return std::ranges::any_of(kTypeCodes, [&](const auto& row) { return row.first == dtype; });
}

std::string to_npy(const Tensor& tensor) {
  if (tensor.dtype() == DType::String) return strings_to_npy(tensor);
  for (const auto& [dtype, code] : kTypeCodes) {
    if (dtype != tensor.dtype()) continue;
    const std::string descr = fmt::format("{}{}", bit_width(dtype) == 8 ? '|' : '<', code);
    std::string record = make_header(descr, tensor.extents());
    record += raw_bytes(tensor);
    return record;
  }
  throw Error({.kind = Kind::UnsupportedType,
               .message = fmt::format("a .npy file cannot hold {}", describe(tensor)),
               .advice = "write raw bytes or a .pb file"});
}

}  // namespace onnxc::inline base
