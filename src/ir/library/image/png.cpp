// PNG, through libpng. Samples are taken as they are stored, with no correction for gamma.
#include <png.h>

#include <memory>
#include <vector>

#include "base/support/on_demand_library.h"
#include "ir/library/image/formats.h"

namespace onnxc::inline ir::image {
namespace {

// libpng expects a jump out of its frames here, so it holds nothing that unwinding would lose.
[[noreturn]] void on_error(png_structp, png_const_charp message) { reject("PNG", message); }
void on_warning(png_structp, png_const_charp) {}

const OnDemandLibrary& library() {
  static const OnDemandLibrary kLibrary("libpng16.so.16", "libpng16-16", "decoding this image");
  return kLibrary;
}

void on_read(png_structp png, png_bytep to, size_t count) {
  auto* cursor = static_cast<Cursor*>(ONNXC_IMPORT(library(), png_get_io_ptr)(png));
  if (cursor->read(to, count) != count) reject("PNG", "it is cut short");
}

}  // namespace

Tensor decode_png(Bytes file) {
  const auto destroy = ONNXC_IMPORT(library(), png_destroy_read_struct);
  png_infop info = nullptr;
  const auto release = [&](png_structp reader) { destroy(&reader, &info, nullptr); };
  const std::unique_ptr<png_struct, decltype(release)> owner(
      ONNXC_IMPORT(library(), png_create_read_struct)(PNG_LIBPNG_VER_STRING, nullptr, on_error,
                                                      on_warning),
      release);
  png_structp png = owner.get();
  info = ONNXC_IMPORT(library(), png_create_info_struct)(png);
  if (info == nullptr) reject("PNG", "libpng cannot start");
  Cursor cursor = {file};
  ONNXC_IMPORT(library(), png_set_read_fn)(png, &cursor, on_read);
  ONNXC_IMPORT(library(), png_read_info)(png, info);
  const int64_t height = ONNXC_IMPORT(library(), png_get_image_height)(png, info);
  const int64_t width = ONNXC_IMPORT(library(), png_get_image_width)(png, info);
  Tensor image = black_image(height, width);

  ONNXC_IMPORT(library(), png_set_expand)(png);
  ONNXC_IMPORT(library(), png_set_strip_16)(png);
  ONNXC_IMPORT(library(), png_set_strip_alpha)(png);
  ONNXC_IMPORT(library(), png_set_gray_to_rgb)(png);
  ONNXC_IMPORT(library(), png_set_interlace_handling)(png);
  ONNXC_IMPORT(library(), png_read_update_info)(png, info);
  if (ONNXC_IMPORT(library(), png_get_rowbytes)(png, info) != static_cast<size_t>(width) * 3)
    reject("PNG", "its pixels do not convert to RGB");
  std::vector<png_bytep> rows(height);
  for (int64_t y = 0; y < height; ++y) rows[y] = &image.mutable_elements<uint8_t>()[y * width * 3];
  ONNXC_IMPORT(library(), png_read_image)(png, rows.data());
  return image;
}

}  // namespace onnxc::inline ir::image
