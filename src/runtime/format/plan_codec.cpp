#include "runtime/format/plan_codec.h"

#include <fmt/core.h>

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <type_traits>

#include "runtime/format/plan_fields.h"

namespace onnxc::runtime::plan {
namespace {

using protozero::pbf_wire_type;

template <class T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

class FieldWriter {
 public:
  explicit FieldWriter(protozero::pbf_writer& message) : message_(message) {}

  template <class T>
  void operator()(Field field, const T& value) {
    if constexpr (Number<T>) {
      message_.add_sint64(field.number, static_cast<int64_t>(value));
    } else if constexpr (std::is_same_v<T, std::string>) {
      message_.add_string(field.number, value);
    } else {
      protozero::pbf_writer nested(message_, field.number);
      FieldWriter writer(nested);
      visit_fields(value, writer);
    }
  }

  template <class T>
  void operator()(Field field, const std::vector<T>& values) {
    if constexpr (Number<T>) {
      protozero::packed_field_sint64 packed(message_, field.number);
      for (const T value : values) packed.add_element(static_cast<int64_t>(value));
    } else {
      for (const T& value : values) (*this)(field, value);
    }
  }

  template <class T, class Variant>
  void one_of(Field field, const Variant& variant) {
    if (const T* value = std::get_if<T>(&variant)) (*this)(field, *value);
  }

 private:
  protozero::pbf_writer& message_;
};

[[noreturn]] void fail(std::string_view cause) {
  throw Error(Kind::DamagedProgram, fmt::format("the plan cannot be read: {}", cause));
}

template <Number T>
T narrow(int64_t wide) {
  const auto value = static_cast<T>(wide);
  if (static_cast<int64_t>(value) != wide) fail("a number is too large for its field");
  return value;
}

template <class T>
void read_message(protozero::pbf_reader message, T& value);

// Offered every field of a struct, it fills the one that `message` stands at.
class FieldReader {
 public:
  explicit FieldReader(protozero::pbf_reader& message)
      : message_(message), number_(message.tag()) {}

  bool known() const { return known_; }
  bool chose_alternative() const { return chose_alternative_; }

  template <class T>
  void operator()(Field field, T& value) {
    if (field.number != number_) return;
    known_ = true;
    read(value);
  }

  template <class T, class Variant>
  void one_of(Field field, Variant& variant) {
    if (field.number != number_) return;
    chose_alternative_ = true;
    (*this)(field, variant.template emplace<T>());
  }

 private:
  void expect(pbf_wire_type wire_type) const {
    if (message_.wire_type() != wire_type) fail("a field has the wrong wire type");
  }

  template <class T>
  void read(T& value) {
    expect(Number<T> ? pbf_wire_type::varint : pbf_wire_type::length_delimited);
    if constexpr (Number<T>) {
      value = narrow<T>(message_.get_sint64());
    } else if constexpr (std::is_same_v<T, std::string>) {
      value = message_.get_string();
    } else {
      read_message(message_.get_message(), value);
    }
  }

  template <class T>
  void read(std::vector<T>& values) {
    if constexpr (Number<T>) {
      expect(pbf_wire_type::length_delimited);
      for (const int64_t value : message_.get_packed_sint64()) values.push_back(narrow<T>(value));
    } else {
      read(values.emplace_back());
    }
  }

  protozero::pbf_reader& message_;
  uint32_t number_;
  bool known_ = false;
  bool chose_alternative_ = false;
};

template <class T>
void read_message(protozero::pbf_reader message, T& value) {
  bool chose_alternative = false;
  while (message.next()) {
    FieldReader reader(message);
    visit_fields(value, reader);
    if (!reader.known()) message.skip();
    chose_alternative = chose_alternative || reader.chose_alternative();
  }
  // An unknown field can be skipped, but not the whole of what a step does.
  if (std::is_same_v<T, Step> && !chose_alternative) fail("a step is of an unknown kind");
}

}  // namespace

std::string encode(const Plan& plan) {
  std::string bytes;
  protozero::pbf_writer message(bytes);
  FieldWriter writer(message);
  visit_fields(plan, writer);
  return bytes;
}

Plan decode(std::string_view bytes) {
  Plan plan;
  try {
    read_message(protozero::pbf_reader(bytes.data(), bytes.size()), plan);
  } catch (const protozero::exception&) {
    fail("it is not in the protobuf wire format");
  }
  return plan;
}

}  // namespace onnxc::runtime::plan
