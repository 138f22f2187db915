// Windows bitmaps: with a palette, with or without run lengths, or with 16 to 32 bits of colour.
#include <array>
#include <bit>
#include <cstdlib>

#include "ir/library/image/formats.h"

namespace onnxc::inline ir::image {
namespace {

// The header's field "compression".
constexpr int64_t kPlain = 0;
constexpr int64_t kRunsOfBytes = 1;
constexpr int64_t kRunsOfNibbles = 2;
constexpr int64_t kBitFields = 3;

class Bitmap {
 public:
  explicit Bitmap(Bytes file) : file_(file), pixels_(field(10, 4)), palette_(14 + field(14, 4)) {
    const bool is_os2 = field(14, 4) == 12;
    const int64_t height = is_os2 ? field(20, 2) : static_cast<int32_t>(field(22, 4));
    width_ = is_os2 ? field(18, 2) : static_cast<int32_t>(field(18, 4));
    height_ = std::abs(height);
    bottom_up_ = height > 0;
    bits_ = field(is_os2 ? 24 : 28, 2);
    compression_ = is_os2 ? kPlain : field(30, 4);
    entry_bytes_ = is_os2 ? 3 : 4;
    if (bits_ == 16) masks_ = {0x7c00, 0x3e0, 0x1f};
    if (compression_ == kBitFields) masks_ = {field(54, 4), field(58, 4), field(62, 4)};
    if (!is_supported()) reject("BMP", "its depth and compression are of no known kind");
    check_size(height_, width_);
  }

  Tensor decode() {
    if (compression_ == kRunsOfBytes || compression_ == kRunsOfNibbles) {
      decode_runs();
    } else {
      decode_rows();
    }
    return image_;
  }

 private:
  bool is_supported() const {
    if (compression_ == kRunsOfBytes) return bits_ == 8;
    if (compression_ == kRunsOfNibbles) return bits_ == 4;
    if (compression_ != kPlain && compression_ != kBitFields) return false;
    return bits_ == 1 || bits_ == 4 || bits_ == 8 || bits_ == 16 || bits_ == 24 || bits_ == 32;
  }

  void expect_bytes(int64_t end) const {
    if (end > std::ssize(file_)) reject("BMP", "it is cut short");
  }

  // An unsigned little-endian number.
  int64_t field(int64_t offset, int64_t bytes) const {
    expect_bytes(offset + bytes);
    int64_t value = 0;
    while (bytes-- > 0) value = (value << 8) | file_[offset + bytes];
    return value;
  }

  // Pixel `x` of those that are packed from `offset` on, high bits first.
  int64_t packed(int64_t offset, int64_t x) const {
    const int64_t bit = x * bits_;
    if (bits_ >= 8) return field(offset + (bit / 8), bits_ / 8);
    return (field(offset + (bit / 8), 1) >> (8 - bits_ - (bit % 8))) & ((1 << bits_) - 1);
  }

  void put(int64_t x, int64_t y, int64_t value) {
    if (x >= width_ || y >= height_) return;
    if (bits_ <= 8) value = field(palette_ + (value * entry_bytes_), 3);
    const int64_t row = bottom_up_ ? height_ - 1 - y : y;
    uint8_t* next = &image_.mutable_elements<uint8_t>()[((row * width_) + x) * 3];
    for (const int64_t mask : masks_) {
      const int shift = mask == 0 ? 0 : std::countr_zero(static_cast<uint64_t>(mask));
      *next++ = to_eight_bits((value & mask) >> shift, mask >> shift);
    }
  }

  void decode_rows() {
    const int64_t stride = ((width_ * bits_) + 31) / 32 * 4;
    expect_bytes(pixels_ + (stride * (height_ - 1)));
    image_ = black_image(height_, width_);
    for (int64_t y = 0; y < height_; ++y) {
      for (int64_t x = 0; x < width_; ++x) put(x, y, packed(pixels_ + (y * stride), x));
    }
  }

  // Pairs of a count and a byte to repeat. After a count of 0, the byte ends the row (0) or the
  // image (1), moves on by the next pair (2), or counts the pixels that follow as they are.
  void decode_runs() {
    image_ = black_image(height_, width_);
    int64_t x = 0;
    int64_t y = 0;
    for (int64_t at = pixels_; y < height_; at += 2) {
      const int64_t count = field(at, 1);
      const int64_t code = field(at + 1, 1);
      if (count > 0) {
        for (int64_t i = 0; i < count; ++i) put(x++, y, packed(at + 1, i % (8 / bits_)));
      } else if (code < 2) {
        x = 0;
        y = code == 0 ? y + 1 : height_;
      } else if (code == 2) {
        at += 2;
        x += field(at, 1);
        y += field(at + 1, 1);
      } else {
        for (int64_t i = 0; i < code; ++i) put(x++, y, packed(at + 2, i));
        at += ((code * bits_) + 15) / 16 * 2;
      }
    }
  }

  Bytes file_;
  int64_t pixels_;  // Offsets in the file.
  int64_t palette_;
  int64_t width_;
  int64_t height_;
  bool bottom_up_;
  int64_t bits_;
  int64_t compression_;
  int64_t entry_bytes_;
  std::array<int64_t, 3> masks_ = {0xff0000, 0xff00, 0xff};
  Tensor image_;
};

}  // namespace

Tensor decode_bmp(Bytes file) { return Bitmap(file).decode(); }

}  // namespace onnxc::inline ir::image
