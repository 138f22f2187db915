// The discrete Fourier transform of any length in O(n log n), computed in double.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "ir/library/families.h"
#include "ir/library/operands.h"

namespace onnxc::inline ir {
namespace {

// Unlike std::complex, this multiplies without a call that looks for infinities.
struct Complex {
  double re = 0;
  double im = 0;

  Complex operator+(Complex b) const { return {re + b.re, im + b.im}; }
  Complex operator-(Complex b) const { return {re - b.re, im - b.im}; }
  Complex operator*(Complex b) const {
    return {(re * b.re) - (im * b.im), (re * b.im) + (im * b.re)};
  }
  Complex conjugate() const { return {re, -im}; }
  Complex turned() const { return {im, -re}; }  // Times -i.
};
using Signal = std::vector<Complex>;

// exp(-2 pi i k / n), exact at each quarter of a turn.
Complex root_of_unity(size_t k, size_t n) {
  const double angle =
      std::numbers::pi / 2 * static_cast<double>(4 * k % n) / static_cast<double>(n);
  Complex root = {std::cos(angle), -std::sin(angle)};
  for (size_t quarters = 4 * k / n; quarters > 0; --quarters) root = root.turned();
  return root;
}

constexpr size_t kLargestRadix = 31;

// The factors of `length` up to kLargestRadix, and what is left of it.
std::pair<std::vector<size_t>, size_t> small_factors(size_t length) {
  std::vector<size_t> factors;
  for (; length % 4 == 0; length /= 4) factors.push_back(4);
  for (size_t factor = 2; factor <= kLargestRadix; ++factor) {
    for (; length % factor == 0; length /= factor) factors.push_back(factor);
  }
  return {factors, length};
}

// Stockham's algorithm, for lengths whose factors are small. Each stage splits every transform
// into `radix` shorter ones, which lie interleaved, so that the result needs no reordering.
class MixedRadix {
 public:
  explicit MixedRadix(size_t length) : radices_(small_factors(length).first), spare_(length) {
    roots_.reserve(length);
    for (size_t k = 0; k < length; ++k) roots_.push_back(root_of_unity(k, length));
  }

  void transform(Signal& x) {
    size_t stride = 1;
    for (const size_t radix : radices_) {
      if (radix == 4) {
        split<4>(x, radix, stride);
      } else if (radix == 2) {
        split<2>(x, radix, stride);
      } else {
        split<0>(x, radix, stride);
      }
      x.swap(spare_);
      stride *= radix;
    }
  }

 private:
  // kRadix is 0 for any odd radix.
  template <size_t kRadix>
  void split(const Signal& x, size_t radix, size_t stride) {
    const size_t gap = x.size() / radix;
    for (size_t start = 0; start < gap; start += stride) {
      for (size_t lane = 0; lane < stride; ++lane) {
        const Complex* in = &x[start + lane];
        Complex* out = &spare_[(start * radix) + lane];
        const auto put = [&](size_t k, Complex sum) { out[k * stride] = sum * roots_[k * start]; };
        if constexpr (kRadix == 4) {
          const Complex even = in[0] + in[2 * gap];
          const Complex odd = in[gap] + in[3 * gap];
          const Complex even_difference = in[0] - in[2 * gap];
          const Complex odd_difference = (in[gap] - in[3 * gap]).turned();
          out[0] = even + odd;
          put(1, even_difference + odd_difference);
          put(2, even - odd);
          put(3, even_difference - odd_difference);
        } else if constexpr (kRadix == 2) {
          out[0] = in[0] + in[gap];
          put(1, in[0] - in[gap]);
        } else {
          odd_butterfly(in, radix, gap, put);
        }
      }
    }
  }

  // Results k and radix - k share their cosines and have opposite sines.
  template <class Put>
  void odd_butterfly(const Complex* in, size_t radix, size_t gap, const Put& put) const {
    Complex total = in[0];
    for (size_t j = 1; j < radix; ++j) total = total + in[j * gap];
    put(0, total);
    for (size_t k = 1; 2 * k < radix; ++k) {
      Complex cosines = in[0];
      Complex sines;
      for (size_t j = 1, power = k; 2 * j < radix; ++j, power += k) {
        if (power >= radix) power -= radix;
        const Complex root = roots_[power * gap];
        const Complex sum = in[j * gap] + in[(radix - j) * gap];
        const Complex difference = in[j * gap] - in[(radix - j) * gap];
        cosines = cosines + Complex{sum.re * root.re, sum.im * root.re};
        sines = sines + Complex{-difference.im * root.im, difference.re * root.im};
      }
      put(k, cosines + sines);
      put(radix - k, cosines - sines);
    }
  }

  std::vector<size_t> radices_;
  Signal roots_;
  Signal spare_;
};

// Bluestein's algorithm, for any length: the transform is a convolution with a chirp, and that is
// done with transforms whose length is a power of two.
class Chirped {
 public:
  explicit Chirped(size_t length)
      : work_(std::bit_ceil(2 * length)), filter_(work_.size()), inner_(work_.size()) {
    const Complex scale = {1 / static_cast<double>(work_.size()), 0};
    for (size_t k = 0, square = 0; k < length; ++k) {
      chirp_.push_back(root_of_unity(square, 2 * length));
      filter_[k] = filter_[(work_.size() - k) % work_.size()] = chirp_[k].conjugate() * scale;
      square = (square + (2 * k) + 1) % (2 * length);
    }
    inner_.transform(filter_);
  }

  void transform(Signal& x) {
    std::fill(work_.begin(), work_.end(), Complex());
    for (size_t k = 0; k < x.size(); ++k) work_[k] = x[k] * chirp_[k];
    inner_.transform(work_);
    for (size_t k = 0; k < work_.size(); ++k) work_[k] = (work_[k] * filter_[k]).conjugate();
    inner_.transform(work_);
    for (size_t k = 0; k < x.size(); ++k) x[k] = work_[k].conjugate() * chirp_[k];
  }

 private:
  Signal work_;
  Signal filter_;
  Signal chirp_;
  MixedRadix inner_;
};

// The inverse is the conjugate of the transform of the conjugate, divided by the length.
template <class Algorithm>
void transform_rows(const Tensor& x, Tensor& result, bool inverse) {
  const int64_t length = x.extents()[x.rank() - 2];
  const int64_t parts = x.extents().back();
  const int64_t bins = result.extents()[x.rank() - 2];
  const double sign = inverse ? -1 : 1;
  const double scale = inverse ? 1 / static_cast<double>(length) : 1;
  Algorithm algorithm(length);
  Signal signal(length);
  std::vector<double> numbers(2 * length);
  for (int64_t row = 0; row * length * parts < x.size(); ++row) {
    read_row(x, row * length * parts, std::span(numbers).first(length * parts));
    for (int64_t i = 0; i < length; ++i)
      signal[i] = {numbers[i * parts], parts == 2 ? sign * numbers[(2 * i) + 1] : 0};
    algorithm.transform(signal);
    for (int64_t i = 0; i < bins; ++i) {
      numbers[2 * i] = scale * signal[i].re;
      // Adding zero turns -0 into 0, which would otherwise flip the phase of a real bin.
      numbers[(2 * i) + 1] = (sign * scale * signal[i].im) + 0.0;
    }
    write_row(result, row * bins * 2, std::span<const double>(numbers).first(bins * 2));
  }
}

std::vector<Type> infer_fourier(std::span<const Type> operands, const Attributes& attributes) {
  Type type = operands[0];
  expect_operand(type, type.is_ranked_tensor() && type.shape.size() >= 2 && is_float(type.dtype),
                 "a signal of floats");
  Dim& length = type.shape[type.shape.size() - 2];
  if (integer_attribute(attributes, "onesided") != 0) length = (length / 2) + 1;
  type.shape.back() = 2;
  return {type};
}

std::vector<RuntimeValue> run_fourier(const LibraryArguments& args) {
  const Tensor& x = args.operands[0].tensor();
  Extents extents = x.extents();
  const int64_t length = extents[x.rank() - 2];
  const int64_t parts = std::exchange(extents.back(), 2);
  if (length == 0 || parts < 1 || parts > 2)
    throw Error(Kind::ShapeMismatch, fmt::format("{} is not a signal", describe(x)));
  if (integer_attribute(args.attributes, "onesided") != 0) extents[x.rank() - 2] = (length / 2) + 1;
  Tensor result = Tensor::uninitialized(x.dtype(), extents);
  if (result.size() == 0) return {result};
  const bool inverse = integer_attribute(args.attributes, "inverse") != 0;
  if (small_factors(length).second == 1) {
    transform_rows<MixedRadix>(x, result, inverse);
  } else {
    transform_rows<Chirped>(x, result, inverse);
  }
  return {result};
}

constexpr LibraryKernel kKernels[] = {
    {"fourier", 1, 1, infer_fourier, run_fourier},
};

}  // namespace

std::span<const LibraryKernel> fourier_kernels() { return kKernels; }

}  // namespace onnxc::inline ir
