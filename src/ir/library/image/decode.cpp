// Tells the format of an image file from its first bytes, and hands it to its decoder.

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

std::vector<RuntimeValue> run_decode(std::span<const RuntimeValue> operands, const Attributes&) {
  const Tensor& file = operands[0].tensor();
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

}  // namespace onnxc::inline ir
