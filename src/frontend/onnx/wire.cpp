#include "frontend/onnx/wire.h"

#include <fmt/core.h>

#include <cstring>
#include <limits>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "base/support/diagnostic.h"
#include "frontend/onnx/schema.h"

namespace onnxc::frontend::onnx {
namespace {

[[noreturn]] void fail_damaged(std::string_view cause) {
  throw Error(Kind::DamagedModel, fmt::format("it is damaged: {}", cause));
}

}  // namespace

WireError FieldReader::try_next() {
  try {
    protozero::pbf_reader reader(rest_.data(), rest_.size());
    if (!reader.next()) return WireError::CutShort;
    number_ = reader.tag();
    encoding_ = static_cast<Encoding>(reader.wire_type());
    const char* start = reader.data().data();
    if (encoding_ == Encoding::Bytes) {
      start = reader.get_view().data();
    } else {
      reader.skip();
    }
    rest_.remove_prefix(rest_.size() - reader.length());
    payload_ = {start, rest_.data()};
    return WireError::None;
  } catch (const protozero::end_of_buffer_exception&) {
    return WireError::CutShort;
  } catch (const protozero::exception&) {
    return WireError::Malformed;
  }
}

bool FieldReader::next() {
  if (at_end()) return false;
  const WireError error = try_next();
  if (error == WireError::CutShort) fail_damaged("a field runs past the end of its message");
  if (error == WireError::Malformed) fail_damaged("a field is not valid protobuf");
  return true;
}

void FieldReader::expect(Encoding encoding) const {
  if (encoding_ != encoding) fail_damaged(fmt::format("field {} has the wrong encoding", number_));
}

int64_t FieldReader::integer() const {
  expect(Encoding::Varint);
  std::string_view payload = payload_;
  return take_varint(payload);
}

std::string_view FieldReader::bytes() const {
  expect(Encoding::Bytes);
  return payload_;
}

std::string_view FieldReader::packed(Encoding element) const {
  if (encoding_ != Encoding::Bytes) expect(element);
  const bool whole = element == Encoding::Varint
                         ? payload_.empty() || static_cast<uint8_t>(payload_.back()) < 0x80
                         : payload_.size() % (element == Encoding::Fixed32 ? 4 : 8) == 0;
  if (!whole) fail_damaged("a list of numbers ends inside a number");
  return payload_;
}

void FieldReader::append_to(std::vector<int64_t>& values) const {
  for (std::string_view rest = packed(Encoding::Varint); !rest.empty();)
    values.push_back(take_varint(rest));
}

void FieldReader::append_to(std::vector<float>& values) const {
  const std::string_view run = packed(Encoding::Fixed32);
  for (size_t offset = 0; offset < run.size(); offset += sizeof(float))
    std::memcpy(&values.emplace_back(), run.data() + offset, sizeof(float));
}

std::pair<std::string, std::string> FieldReader::entry() const {
  std::pair<std::string, std::string> result;
  for (FieldReader field(bytes()); field.next();) {
    if (field.number() == EntryField::kKey) result.first = field.bytes();
    if (field.number() == EntryField::kValue) result.second = field.bytes();
  }
  return result;
}

int64_t take_varint(std::string_view& packed) {
  try {
    const char* cursor = packed.data();
    const uint64_t value = protozero::decode_varint(&cursor, packed.data() + packed.size());
    packed.remove_prefix(cursor - packed.data());
    return static_cast<int64_t>(value);
  } catch (const protozero::exception&) {
    fail_damaged("a number is not valid protobuf");
  }
}

void FieldWriter::add_integer(uint32_t number, int64_t value) {
  protozero::pbf_writer(message_).add_int64(number, value);
}

void FieldWriter::add_float(uint32_t number, float value) {
  protozero::pbf_writer(message_).add_float(number, value);
}

void FieldWriter::add_bytes(uint32_t number, std::string_view bytes) {
  if (message_.size() + bytes.size() > std::numeric_limits<int32_t>::max())
    throw Error(Kind::LimitExceeded, "an ONNX file cannot hold more than 2 GB");
  protozero::pbf_writer(message_).add_bytes(number, bytes.data(), bytes.size());
}

void FieldWriter::add_unless_empty(uint32_t number, std::string_view bytes) {
  if (!bytes.empty()) add_bytes(number, bytes);
}

}  // namespace onnxc::frontend::onnx
