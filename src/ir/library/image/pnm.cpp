// Netpbm's bitmaps, grey maps and pixel maps: P1 to P3 as text, P4 to P6 as bytes.
#include "ir/library/image/formats.h"

namespace onnxc::inline ir::image {
namespace {

class Reader {
 public:
  explicit Reader(Bytes file) : file_(file) {}

  int64_t remaining() const { return static_cast<int64_t>(file_.size() - position_); }

  int byte() {
    if (remaining() == 0) reject("PNM", "it is cut short");
    return file_[position_++];
  }

  // The next one, past white space and comments.
  int digit() {
    bool in_comment = false;
    while (true) {
      const int next = byte();
      in_comment = next == '#' || (in_comment && next != '\n' && next != '\r');
      if (in_comment || next <= ' ') continue;
      if (!is_digit(next)) reject("PNM", "it has text in place of a number");
      return next - '0';
    }
  }

  int64_t number() {
    int64_t value = digit();
    while (remaining() > 0 && is_digit(file_[position_])) {
      value = (value * 10) + (byte() - '0');
      if (value > kMaxPixels) reject("PNM", "it has a number that is too large");
    }
    return value;
  }

 private:
  static bool is_digit(int character) { return character >= '0' && character <= '9'; }

  Bytes file_;
  size_t position_ = 0;
};

}  // namespace

Tensor decode_pnm(Bytes file) {
  Reader reader(file.subspan(1));
  const int kind = reader.byte() - '0';
  if (kind < 1 || kind > 6) reject("PNM", "it begins with none of P1 to P6");
  const bool is_text = kind <= 3;
  const bool is_bitmap = kind % 3 == 1;
  const bool has_colour = kind % 3 == 0;
  const int64_t width = reader.number();
  const int64_t height = reader.number();
  const int64_t most = is_bitmap ? 1 : reader.number();
  if (most < 1 || most > 65535) reject("PNM", "its largest sample is not from 1 to 65535");
  reader.byte();
  if (width * height / 8 > reader.remaining()) reject("PNM", "it is cut short");

  int bits = 0;
  const auto sample = [&](int64_t x) -> int64_t {
    if (is_text) return is_bitmap ? 1 - reader.digit() : reader.number();
    if (!is_bitmap || x % 8 == 0) bits = reader.byte();
    if (is_bitmap) return 1 - ((bits >> (7 - (x % 8))) & 1);
    return most > 255 ? (bits * 256) + reader.byte() : bits;
  };
  Tensor image = black_image(height, width);
  uint8_t* pixel = image.mutable_elements<uint8_t>().data();
  for (int64_t i = 0; i < height * width; ++i, pixel += 3) {
    pixel[0] = to_eight_bits(sample(i % width), most);
    for (const int c : {1, 2}) pixel[c] = has_colour ? to_eight_bits(sample(0), most) : pixel[0];
  }
  return image;
}

}  // namespace onnxc::inline ir::image
