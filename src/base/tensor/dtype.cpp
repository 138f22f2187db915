#include "base/tensor/dtype.h"

#include <array>
#include <string>

#include "base/support/checked.h"

namespace onnxc::inline base {
namespace {

enum class Family : uint8_t { Float, Signed, Unsigned, Other };

struct Facts {
  std::string_view name;
  int bits;
  Family family;
};

// In the order of ONNX's numbers, which start at 1.
constexpr auto kFacts = std::to_array<Facts>({
    {"f32", 32, Family::Float},     {"u8", 8, Family::Unsigned},
    {"i8", 8, Family::Signed},      {"u16", 16, Family::Unsigned},
    {"i16", 16, Family::Signed},    {"i32", 32, Family::Signed},
    {"i64", 64, Family::Signed},    {"string", 8 * sizeof(std::string), Family::Other},
    {"bool", 8, Family::Other},     {"f16", 16, Family::Float},
    {"f64", 64, Family::Float},     {"u32", 32, Family::Unsigned},
    {"u64", 64, Family::Unsigned},  {"c64", 64, Family::Other},
    {"c128", 128, Family::Other},   {"bf16", 16, Family::Float},
    {"f8e4m3fn", 8, Family::Float}, {"f8e4m3fnuz", 8, Family::Float},
    {"f8e5m2", 8, Family::Float},   {"f8e5m2fnuz", 8, Family::Float},
    {"u4", 4, Family::Unsigned},    {"i4", 4, Family::Signed},
    {"f4e2m1", 4, Family::Float},   {"f8e8m0", 8, Family::Float},
    {"u2", 2, Family::Unsigned},    {"i2", 2, Family::Signed},
    {"f6e2m3", 6, Family::Float},   {"f6e3m2", 6, Family::Float},
});
static_assert(kFacts.size() == static_cast<size_t>(DType::F6E3M2));

const Facts& facts_of(DType dtype) {
  const size_t index = static_cast<size_t>(dtype) - 1;
  ONNXC_CHECK(index < kFacts.size());
  return kFacts[index];
}

}  // namespace

std::optional<DType> dtype_from_onnx(int64_t number) {
  if (number < 1 || number > std::ssize(kFacts)) return std::nullopt;
  return static_cast<DType>(number);
}

std::optional<DType> dtype_from_name(std::string_view name) {
  for (size_t i = 0; i < kFacts.size(); ++i)
    if (kFacts[i].name == name) return static_cast<DType>(i + 1);
  return std::nullopt;
}

std::string_view name_of(DType dtype) { return facts_of(dtype).name; }

int bit_width(DType dtype) { return facts_of(dtype).bits; }

bool is_float(DType dtype) { return facts_of(dtype).family == Family::Float; }

bool is_integer(DType dtype) {
  return is_signed_integer(dtype) || facts_of(dtype).family == Family::Unsigned;
}

bool is_signed_integer(DType dtype) { return facts_of(dtype).family == Family::Signed; }

int64_t byte_size(DType dtype, int64_t count) {
  const int bits = bit_width(dtype);
  // Eight elements always fill whole bytes.
  return checked_add(checked_multiply(count / 8, bits), ceil_divide(count % 8 * bits, 8));
}

}  // namespace onnxc::inline base
