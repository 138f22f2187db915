// The first page of a TIFF file, through libtiff.
#include <tiffio.h>

#include <array>
#include <cstdio>
#include <memory>

#include "base/support/on_demand_library.h"
#include "ir/library/image/formats.h"

namespace onnxc::inline ir::image {
namespace {

using Message = std::array<char, 256>;

// Both return 1, so that libtiff prints nothing.
int on_error(TIFF*, void* state, const char*, const char* format, va_list arguments) {
  Message& message = *static_cast<Message*>(state);
  if (message[0] == '\0') std::vsnprintf(message.data(), message.size(), format, arguments);
  return 1;
}
int on_warning(TIFF*, void*, const char*, const char*, va_list) { return 1; }

tmsize_t on_read(thandle_t cursor, void* to, tmsize_t count) {
  return static_cast<tmsize_t>(static_cast<Cursor*>(cursor)->read(to, count));
}
tmsize_t on_write(thandle_t, void*, tmsize_t) { return 0; }
int on_close(thandle_t) { return 0; }
toff_t on_size(thandle_t cursor) { return static_cast<Cursor*>(cursor)->file.size(); }

toff_t on_seek(thandle_t state, toff_t offset, int origin) {
  Cursor& cursor = *static_cast<Cursor*>(state);
  if (origin == SEEK_CUR) offset += cursor.position;
  if (origin == SEEK_END) offset += cursor.file.size();
  cursor.position = offset;
  return offset;
}

TIFF* open(const OnDemandLibrary& library, Cursor& cursor, Message& message) {
  const auto release = ONNXC_IMPORT(library, TIFFOpenOptionsFree);
  const std::unique_ptr<TIFFOpenOptions, decltype(release)> options(
      ONNXC_IMPORT(library, TIFFOpenOptionsAlloc)(), release);
  if (!options) reject("TIFF", "libtiff cannot start");
  ONNXC_IMPORT(library, TIFFOpenOptionsSetErrorHandlerExtR)(options.get(), on_error, &message);
  ONNXC_IMPORT(library, TIFFOpenOptionsSetWarningHandlerExtR)(options.get(), on_warning, nullptr);
  ONNXC_IMPORT(library, TIFFOpenOptionsSetMaxSingleMemAlloc)(options.get(), 4 * kMaxPixels);
  return ONNXC_IMPORT(library, TIFFClientOpenExt)("input", "rm", &cursor, on_read, on_write,
                                                  on_seek, on_close, on_size, nullptr, nullptr,
                                                  options.get());
}

}  // namespace

Tensor decode_tiff(Bytes file) {
  static const OnDemandLibrary kLibrary("libtiff.so.6", "libtiff6", "decoding this image");
  Cursor cursor = {file};
  Message message = {};
  const auto close = ONNXC_IMPORT(kLibrary, TIFFClose);
  const std::unique_ptr<TIFF, decltype(close)> tiff(open(kLibrary, cursor, message), close);
  if (!tiff) reject("TIFF", message.data());
  uint32_t width = 0;
  uint32_t height = 0;
  ONNXC_IMPORT(kLibrary, TIFFGetField)(tiff.get(), TIFFTAG_IMAGEWIDTH, &width);
  ONNXC_IMPORT(kLibrary, TIFFGetField)(tiff.get(), TIFFTAG_IMAGELENGTH, &height);
  check_size(height, width);
  Tensor raster = Tensor::zeros(DType::U32, {height, width});
  if (ONNXC_IMPORT(kLibrary, TIFFReadRGBAImageOriented)(tiff.get(), width, height,
                                                        raster.mutable_elements<uint32_t>().data(),
                                                        ORIENTATION_TOPLEFT, 1) == 0)
    reject("TIFF", message.data());
  Tensor image = black_image(height, width);
  uint8_t* next = image.mutable_elements<uint8_t>().data();
  for (const uint32_t pixel : raster.elements<uint32_t>()) {
    *next++ = TIFFGetR(pixel);
    *next++ = TIFFGetG(pixel);
    *next++ = TIFFGetB(pixel);
  }
  return image;
}

}  // namespace onnxc::inline ir::image
