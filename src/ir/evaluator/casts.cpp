// Where ONNX leaves the text of a number open, this reads and writes it as ONNX Runtime does.
#include <cerrno>
#include <clocale>
#include <cstdlib>
#include <memory>

#include "ir/evaluator/compute.h"
#include "ir/evaluator/wide.h"

namespace onnxc::inline ir::eval {
namespace {

template <class T>
std::string to_text(T number) {
  if constexpr (std::is_integral_v<T>) {
    return std::to_string(number);
  } else {
    if (std::isnan(number)) return "NaN";
    if (std::isinf(number)) return number < 0 ? "-INF" : "INF";
    return fmt::format("{:.8g}", number);
  }
}

// Whatever follows the number is ignored, so "100.5" is the integer 100.
template <class T>
T from_text(const std::string& text, DType dtype) {
  // The application's own locale may have a decimal comma.
  static const locale_t kPlainLocale = newlocale(LC_ALL_MASK, "C", nullptr);
  char* end = nullptr;
  errno = 0;
  T number;
  if constexpr (std::is_floating_point_v<T>) {
    number = strtod_l(text.c_str(), &end, kPlainLocale);
  } else if constexpr (std::is_signed_v<T>) {
    number = std::strtoll(text.c_str(), &end, 10);
  } else {
    number = std::strtoull(text.c_str(), &end, 10);
  }
  if (end != text.c_str() && (std::is_floating_point_v<T> || errno != ERANGE)) return number;
  constexpr size_t kShown = 60;
  throw Error(Kind::InvalidValue, fmt::format("cannot read the string \"{}{}\" as {}",
                                              printable(text.substr(0, kShown)),
                                              text.size() > kShown ? "..." : "", name_of(dtype)));
}

Tensor cast_to_strings(const Tensor& x) {
  return with_wide_type(x.dtype(), [&]<class T>(T) {
    std::vector<std::string> texts;
    texts.reserve(x.size());
    for (const T number : widened<T>(x)) texts.push_back(to_text(number));
    return Tensor::of_strings(x.extents(), std::move(texts));
  });
}

Tensor cast_from_strings(const Tensor& x, DType dtype, Narrowing narrowing) {
  return with_wide_type(dtype, [&]<class T>(T) {
    std::vector<T> numbers;
    numbers.reserve(x.size());
    for (const std::string& text : x.elements<std::string>())
      numbers.push_back(from_text<T>(text, dtype));
    Tensor result = Tensor::uninitialized(dtype, x.extents());
    write_row(result, 0, std::span<const T>(numbers), narrowing);
    return result;
  });
}

bool is_complex(DType dtype) { return dtype == DType::C64 || dtype == DType::C128; }

}  // namespace

Tensor cast(const Tensor& x, DType dtype, Narrowing narrowing) {
  if (x.dtype() == dtype && (dtype == DType::String || is_complex(dtype))) return x;
  if (is_complex(x.dtype()) || is_complex(dtype)) {
    throw Error(Kind::UnsupportedType,
                fmt::format("cannot cast {} to {}", name_of(x.dtype()), name_of(dtype)));
  }
  if (dtype == DType::String) return cast_to_strings(x);
  if (x.dtype() == DType::String) return cast_from_strings(x, dtype, narrowing);
  return with_wide_type(x.dtype(), [&]<class T>(T) {
    Tensor result = Tensor::uninitialized(dtype, x.extents());
    RowReader<T> reader(x);
    for_each_chunk(x.size(), [&](int64_t first, int64_t count) {
      write_row(result, first, std::span<const T>(reader.next(count)), narrowing);
    });
    return result;
  });
}

Tensor bitcast(const Tensor& x, DType dtype) {
  ONNXC_CHECK(x.dtype() != DType::String && dtype != DType::String &&
              bit_width(x.dtype()) == bit_width(dtype));
  return Tensor::borrow(dtype, x.extents(), x.bytes(), std::make_shared<Tensor>(x));
}

}  // namespace onnxc::inline ir::eval
