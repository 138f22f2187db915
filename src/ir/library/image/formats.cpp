#include "ir/library/image/formats.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "base/support/diagnostic.h"

namespace onnxc::inline ir::image {

void check_size(int64_t height, int64_t width) {
  if (height < 1 || width < 1) {
    throw Error(Kind::InvalidValue,
                fmt::format("an image cannot be {} pixels wide and {} high", width, height));
  }
  if (height > kMaxPixels / width) {
    throw Error(Kind::LimitExceeded, fmt::format("the image has {}x{} pixels, and the limit is {}",
                                                 width, height, kMaxPixels));
  }
}

Tensor black_image(int64_t height, int64_t width) {
  check_size(height, width);
  return Tensor::zeros(DType::U8, {height, width, 3});
}

uint8_t to_eight_bits(int64_t sample, int64_t most) {
  if (most == 0) return 0;
  return static_cast<uint8_t>(((std::clamp<int64_t>(sample, 0, most) * 255) + (most / 2)) / most);
}

void reject(std::string_view format, std::string_view problem) {
  throw Error(Kind::InvalidValue,
              fmt::format("cannot decode the {} image: {}", format, printable(problem)));
}

size_t Cursor::read(void* to, size_t count) {
  if (position >= file.size()) return 0;
  count = std::min<size_t>(count, file.size() - position);
  std::memcpy(to, file.data() + position, count);
  position += count;
  return count;
}

}  // namespace onnxc::inline ir::image
