// WebP, through libwebp.
#include <webp/decode.h>

#include "base/support/on_demand_library.h"
#include "ir/library/image/formats.h"

namespace onnxc::inline ir::image {

Tensor decode_webp(Bytes file) {
  static const OnDemandLibrary kLibrary("libwebp.so.7", "libwebp7", "decoding this image");
  int width = 0;
  int height = 0;
  if (ONNXC_IMPORT(kLibrary, WebPGetInfo)(file.data(), file.size(), &width, &height) == 0)
    reject("WebP", "its header is damaged");
  Tensor image = black_image(height, width);
  const std::span<uint8_t> pixels = image.mutable_elements<uint8_t>();
  if (ONNXC_IMPORT(kLibrary, WebPDecodeRGBInto)(file.data(), file.size(), pixels.data(),
                                                pixels.size(), width * 3) == nullptr)
    reject("WebP", "it is damaged, or an animation");
  return image;
}

}  // namespace onnxc::inline ir::image
