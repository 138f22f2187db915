// JPEG 2000, as a JP2 file or a bare code stream, through OpenJPEG.
#include <openjpeg.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "base/support/on_demand_library.h"
#include "ir/library/image/formats.h"

namespace onnxc::inline ir::image {
namespace {

constexpr std::string_view kFormat = "JPEG 2000";

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

OPJ_SIZE_T on_read(void* to, OPJ_SIZE_T count, void* cursor) {
  const size_t read = static_cast<Cursor*>(cursor)->read(to, count);
  return read > 0 ? read : static_cast<OPJ_SIZE_T>(-1);
}

OPJ_OFF_T on_skip(OPJ_OFF_T count, void* cursor) {
  static_cast<Cursor*>(cursor)->position += count;
  return count;
}

OPJ_BOOL on_seek(OPJ_OFF_T position, void* cursor) {
  static_cast<Cursor*>(cursor)->position = position;
  return OPJ_TRUE;
}

Owned<opj_stream_t> stream_of(const OnDemandLibrary& library, Cursor& cursor) {
  const auto destroy = ONNXC_IMPORT(library, opj_stream_destroy);
  Owned<opj_stream_t> stream(ONNXC_IMPORT(library, opj_stream_default_create)(OPJ_TRUE), destroy);
  if (!stream) reject(kFormat, "OpenJPEG cannot start");
  ONNXC_IMPORT(library, opj_stream_set_user_data)(stream.get(), &cursor, nullptr);
  ONNXC_IMPORT(library, opj_stream_set_user_data_length)(stream.get(), cursor.file.size());
  ONNXC_IMPORT(library, opj_stream_set_read_function)(stream.get(), on_read);
  ONNXC_IMPORT(library, opj_stream_set_skip_function)(stream.get(), on_skip);
  ONNXC_IMPORT(library, opj_stream_set_seek_function)(stream.get(), on_seek);
  return stream;
}

// A component may have fewer samples than the image has pixels.
uint8_t sample_at(const opj_image_comp_t& plane, int64_t y, int64_t x) {
  const int64_t row = std::min<int64_t>(y / plane.dy, plane.h - 1);
  const int64_t column = std::min<int64_t>(x / plane.dx, plane.w - 1);
  const int64_t levels = int64_t{1} << plane.prec;
  return to_eight_bits(plane.data[(row * plane.w) + column] + (plane.sgnd != 0 ? levels / 2 : 0),
                       levels - 1);
}

void ycc_to_rgb(uint8_t* pixel) {
  const double luma = pixel[0];
  const double blue = pixel[1] - 128;
  const double red = pixel[2] - 128;
  for (const double shift : {1.402 * red, (-0.344136 * blue) - (0.714136 * red), 1.772 * blue})
    *pixel++ = to_eight_bits(std::lround(luma + shift), 255);
}

Tensor to_rgb(const opj_image_t& decoded, int64_t height, int64_t width) {
  const std::span<const opj_image_comp_t> planes(decoded.comps, decoded.numcomps);
  const bool usable = std::all_of(planes.begin(), planes.end(), [](const opj_image_comp_t& plane) {
    return plane.data != nullptr && plane.prec <= 32 &&
           std::min({plane.w, plane.h, plane.dx, plane.dy}) > 0;
  });
  if (planes.empty() || !usable || decoded.color_space == OPJ_CLRSPC_CMYK)
    reject(kFormat, "its components do not convert to RGB");
  const bool has_colour = planes.size() >= 3;
  Tensor image = black_image(height, width);
  uint8_t* pixel = image.mutable_elements<uint8_t>().data();
  for (int64_t i = 0; i < height * width; ++i, pixel += 3) {
    for (int c = 0; c < 3; ++c)
      pixel[c] = sample_at(planes[has_colour ? c : 0], i / width, i % width);
    if (has_colour && decoded.color_space == OPJ_CLRSPC_SYCC) ycc_to_rgb(pixel);
  }
  return image;
}

}  // namespace

Tensor decode_jpeg2000(Bytes file) {
  static const OnDemandLibrary kLibrary("libopenjp2.so.7", "libopenjp2-7", "decoding this image");
  Cursor cursor = {file};
  const Owned<opj_stream_t> stream = stream_of(kLibrary, cursor);
  const Owned<opj_codec_t> codec(
      ONNXC_IMPORT(kLibrary, opj_create_decompress)(file[0] == 0 ? OPJ_CODEC_JP2 : OPJ_CODEC_J2K),
      ONNXC_IMPORT(kLibrary, opj_destroy_codec));
  opj_dparameters_t parameters;
  ONNXC_IMPORT(kLibrary, opj_set_default_decoder_parameters)(&parameters);
  opj_image_t* header = nullptr;
  const bool has_header =
      ONNXC_IMPORT(kLibrary, opj_setup_decoder)(codec.get(), &parameters) != 0 &&
      ONNXC_IMPORT(kLibrary, opj_read_header)(stream.get(), codec.get(), &header) != 0;
  const Owned<opj_image_t> decoded(header, ONNXC_IMPORT(kLibrary, opj_image_destroy));
  if (!has_header || !decoded) reject(kFormat, "its header is damaged");
  const int64_t height = int64_t{decoded->y1} - decoded->y0;
  const int64_t width = int64_t{decoded->x1} - decoded->x0;
  check_size(height, width);
  if (decoded->numcomps > 4) reject(kFormat, "it has more than 4 components");
  if (ONNXC_IMPORT(kLibrary, opj_decode)(codec.get(), stream.get(), decoded.get()) == 0)
    reject(kFormat, "it is damaged");
  return to_rgb(*decoded, height, width);
}

}  // namespace onnxc::inline ir::image
