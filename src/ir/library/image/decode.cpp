// Hands an image file to the decoder that its first bytes name, and has what the decoders share.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "base/support/diagnostic.h"
#include "ir/library/families.h"
#include "ir/library/image/formats.h"
#include "ir/library/operands.h"

namespace onnxc::inline ir {
namespace {

using namespace std::string_view_literals;

struct Format {
  std::string_view signature;
  Tensor (*decode)(image::Bytes);
};

constexpr Format kFormats[] = {
    {"BM", image::decode_bmp},
    {"\xff\xd8\xff", image::decode_jpeg},
    {"\0\0\0\x0cjP  "sv, image::decode_jpeg2000},
    {"\xff\x4f\xff\x51", image::decode_jpeg2000},
    {"\x89PNG", image::decode_png},
    {"P", image::decode_pnm},
    {"II", image::decode_tiff},
    {"MM", image::decode_tiff},
    {"RIFF", image::decode_webp},
};

std::vector<Type> infer_decode(std::span<const Type> operands, const Attributes&) {
  expect_operand(operands[0], operands[0].is_tensor() && operands[0].dtype == DType::U8,
                 "a tensor of u8");
  return {Type{DType::U8, {kUnknownExtent, kUnknownExtent, 3}}};
}

std::vector<RuntimeValue> run_decode(const LibraryArguments& args) {
  const Tensor& file = args.operands[0].tensor();
  const std::span<const char> text = file.elements<char>();
  for (const Format& format : kFormats) {
    if (std::string_view(text.data(), text.size()).starts_with(format.signature))
      return {format.decode(file.elements<uint8_t>())};
  }
  throw Error({.kind = Kind::InvalidValue,
               .message = "the bytes are no image in a known format",
               .expected = "BMP, JPEG, JPEG 2000, PNG, PNM, TIFF or WebP"});
}

constexpr LibraryKernel kKernels[] = {
    {"decode_image", 1, 1, infer_decode, run_decode},
};

}  // namespace

std::span<const LibraryKernel> image_kernels() { return kKernels; }

namespace image {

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

}  // namespace image
}  // namespace onnxc::inline ir
