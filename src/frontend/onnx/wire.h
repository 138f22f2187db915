// Protobuf messages, read in place. Malformed bytes throw Kind::DamagedModel.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace onnxc::frontend::onnx {

enum class Encoding : uint8_t { Varint = 0, Fixed64 = 1, Bytes = 2, Fixed32 = 5 };

enum class WireError : uint8_t { None, CutShort, Malformed };

// Walks over the fields of one message. The accessors check the current field's encoding.
class FieldReader {
 public:
  explicit FieldReader(std::string_view message) : rest_(message) {}

  bool next();  // False at the end.
  bool at_end() const { return rest_.empty(); }
  WireError try_next();

  uint32_t number() const { return number_; }
  Encoding encoding() const { return encoding_; }
  int64_t integer() const;
  std::string_view bytes() const;
  // The values of a repeated field in their packed form, whether the file packs them or not.
  std::string_view packed(Encoding element) const;
  void append_to(std::vector<int64_t>& values) const;
  void append_to(std::vector<float>& values) const;
  std::pair<std::string, std::string> entry() const;  // A StringStringEntryProto.

 private:
  void expect(Encoding encoding) const;

  std::string_view rest_;
  std::string_view payload_;
  uint32_t number_ = 0;
  Encoding encoding_ = Encoding::Varint;
};

int64_t take_varint(std::string_view& packed);  // Removes the first value.

// Builds one message. Throws Kind::LimitExceeded beyond the 2 GB that protobuf allows.
class FieldWriter {
 public:
  void add_integer(uint32_t number, int64_t value);
  void add_float(uint32_t number, float value);
  void add_bytes(uint32_t number, std::string_view bytes);
  void add_unless_empty(uint32_t number, std::string_view bytes);
  std::string finish() { return std::move(message_); }

 private:
  std::string message_;
};

}  // namespace onnxc::frontend::onnx
