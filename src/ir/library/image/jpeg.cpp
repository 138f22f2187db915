// JPEG, through libjpeg-turbo, whose way of upsampling colour is the one that ONNX prescribes.
#include <turbojpeg.h>

#include <memory>

#include "base/support/on_demand_library.h"
#include "ir/library/image/formats.h"

namespace onnxc::inline ir::image {

Tensor decode_jpeg(Bytes file) {
  static const OnDemandLibrary kLibrary("libturbojpeg.so.0", "libturbojpeg0",
                                        "decoding this image");
  const auto destroy = ONNXC_IMPORT(kLibrary, tjDestroy);
  const std::unique_ptr<void, decltype(destroy)> decoder(ONNXC_IMPORT(kLibrary, tjInitDecompress)(),
                                                         destroy);
  const auto check = [&](int status) {
    if (status != 0) reject("JPEG", ONNXC_IMPORT(kLibrary, tjGetErrorStr2)(decoder.get()));
  };
  int width = 0;
  int height = 0;
  int subsampling = 0;
  int colour_space = 0;
  check(ONNXC_IMPORT(kLibrary, tjDecompressHeader3)(decoder.get(), file.data(), file.size(), &width,
                                                    &height, &subsampling, &colour_space));
  if (width == 0) reject("JPEG", "it ends before its first frame");
  Tensor image = black_image(height, width);
  check(ONNXC_IMPORT(kLibrary, tjDecompress2)(
      decoder.get(), file.data(), file.size(), image.mutable_elements<uint8_t>().data(), width, 0,
      height, TJPF_RGB, TJFLAG_ACCURATEDCT | TJFLAG_STOPONWARNING | TJFLAG_LIMITSCANS));
  return image;
}

}  // namespace onnxc::inline ir::image
