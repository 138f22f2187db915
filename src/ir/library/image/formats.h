// Decoders for image files. Each gives u8[height, width, 3], in the order red, green, blue, and
// throws Error for bytes that it cannot decode. Transparency is dropped.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "base/tensor/tensor.h"

namespace onnxc::inline ir::image {

using Bytes = std::span<const uint8_t>;

inline constexpr int64_t kMaxPixels = int64_t{1} << 28;

Tensor decode_bmp(Bytes file);
Tensor decode_jpeg(Bytes file);
Tensor decode_jpeg2000(Bytes file);
Tensor decode_png(Bytes file);
Tensor decode_pnm(Bytes file);
Tensor decode_tiff(Bytes file);
Tensor decode_webp(Bytes file);

// ---- For the decoders

void check_size(int64_t height, int64_t width);
Tensor black_image(int64_t height, int64_t width);  // Checks the size.
uint8_t to_eight_bits(int64_t sample, int64_t most);
[[noreturn]] void reject(std::string_view format, std::string_view problem);

// A position in a file, for libraries that read through callbacks.
struct Cursor {
  Bytes file;
  uint64_t position = 0;  // May lie beyond the end.

  size_t read(void* to, size_t count);  // Gives the number of bytes that there were.
};

}  // namespace onnxc::inline ir::image
