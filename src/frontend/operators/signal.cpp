// Fourier transforms, their windows, and the mel scale.
//
// The last axis of a signal holds a real number, or a real and an imaginary part.
#include <initializer_list>
#include <numbers>

#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"
#include "ir/library/library.h"

namespace onnxc::frontend {
namespace {

Dim positive_size(const Node& node, Dim size, std::string_view what) {
  node.require(at_least(size, 1), Kind::InvalidValue, "{} must be positive, but is {}", what, size);
  return size;
}

Dim size_input(const Node& node, int index) {
  return node.dim_of(node.scalar_input(index, kIndices));
}

void require_parts(const Node& node, Value signal) {
  node.require(at_least(signal.dim(-1), 1) && at_most(signal.dim(-1), 2), Kind::ShapeMismatch,
               "the last dimension of {} must be 1 for real numbers or 2 for complex ones", signal);
}

// Along the axis before the last.
Value fourier(Value signal, bool inverse, bool onesided) {
  return call_library(signal.graph(), "fourier", {&signal, 1},
                      {attribute("inverse", inverse), attribute("onesided", onesided)})[0];
}

// The missing half of the spectrum mirrors the given one, so it adds the same real part again.
Value real_signal_of(Value half, Dim length) {
  const int axis = half.rank() - 2;
  const Value spectrum = with_length(with_length(half, axis, (length / 2) + 1), axis, length);
  const Value bin = iota(half.graph(), spectrum.shape(), axis);
  const Value mirrored = (bin > 0) & (bin * 2 < dim_like(bin, length));
  const Value signal =
      fourier(select(mirrored, spectrum * 2, spectrum), /*inverse=*/true, /*onesided=*/false);
  return slice(signal, axis + 1, 0, 1);
}

int signal_axis(const Node& node, int rank) {
  if (node.opset() < 20) return node.axis("axis", rank == 2 ? 0 : 1, rank);
  return node.has_input(2) ? axis_input(node, 2, rank) : rank - 2;
}

Value dft(Node& node) {
  const Value x = node.input(0, kFloats);
  node.expect_rank_at_least(x, 2);
  require_parts(node, x);
  const int axis = signal_axis(node, x.rank());
  const int inner = x.rank() - 2;
  node.require(at_most(axis, inner), Kind::InvalidValue,
               "the last axis of {} holds the parts of numbers, and cannot be transformed", x);
  const bool inverse = node.flag("inverse");
  const bool onesided = node.flag("onesided");
  if (onesided && !inverse)
    node.require(equal(x.dim(-1), 1), Kind::ShapeMismatch,
                 "a one-sided transform takes real numbers, not {}", x);
  const Dim if_missing = inverse && onesided ? 2 * (x.dim(axis) - 1) : x.dim(axis);
  const Dim length = positive_size(node, node.has_input(1) ? size_input(node, 1) : if_missing,
                                   "the length of a transform");
  const Value signal = move_axis(widen(x), axis, inner);
  const Value y = inverse && onesided
                      ? real_signal_of(signal, length)
                      : fourier(with_length(signal, inner, length), inverse, onesided);
  return cast(move_axis(y, inner, axis), x.dtype());
}

Dim frame_length(const Node& node, Value signal) {
  if (node.has_input(3)) return size_input(node, 3);
  return node.has_input(2) ? node.input_of_rank(2, 1).dim(0) : signal.dim(1);
}

// Like ONNX Runtime, this takes a real signal without its last axis too, as PyTorch exports it.
Value stft(Node& node) {
  const Value given = node.input(0, kFloats);
  const Value signal = given.rank() == 2 ? unsqueeze(given, {2}) : given;
  node.expect_rank(signal, 3);
  require_parts(node, signal);
  const Dim step = positive_size(node, size_input(node, 1), "the step between frames");
  const Dim length = positive_size(node, frame_length(node, signal), "the length of a frame");
  node.require(at_most(length, signal.dim(1)), Kind::ShapeMismatch,
               "the signal {} is shorter than a frame of {}", given, length);
  const Shape grid = {((signal.dim(1) - length) / step) + 1, length};
  const Value starts = iota(node.graph(), grid, 0) * dim_value(node.graph(), step);
  Value frames = take(widen(signal), starts + iota(node.graph(), grid, 1), 1);
  if (node.has_input(2)) {
    const Value window = node.input_of_rank(2, 1);
    node.expect_same_dtype(signal, window);
    node.require(equal(window.dim(0), length), Kind::ShapeMismatch,
                 "the window {} does not match frames of {}", window, length);
    frames = frames * reshape(widen(window), {length, 1});
  }
  return cast(fourier(frames, /*inverse=*/false, node.flag("onesided", true)), signal.dtype());
}

Value as_output_type(const Node& node, Value x) {
  const DType dtype = node.dtype("output_datatype", DType::F32);
  if (!kNumbers.contains(dtype)) Node::reject("output_datatype", "must be a type of numbers");
  return cast(x, dtype);
}

// `level` plus the cosines of one, two, ... periods over the window, each with its weight.
Value cosine_window(const Node& node, double level, std::initializer_list<double> weights) {
  const Dim size = size_input(node, 0);
  node.require(at_least(size, 0), Kind::InvalidValue, "a window cannot have {} elements", size);
  const Value places = cast(iota(node.graph(), size), DType::F64);
  const Value turns = places / dim_like(places, node.flag("periodic", true) ? size : size - 1);
  Value window = scalar_like(places, level);
  int periods = 0;
  for (const double weight : weights)
    window = window + (weight * unary(UnaryOp::Cos, turns * (2 * std::numbers::pi * ++periods)));
  return as_output_type(node, window);
}

Value hann_window(Node& node) { return cosine_window(node, 0.5, {-0.5}); }
Value blackman_window(Node& node) { return cosine_window(node, 0.42, {-0.5, 0.08}); }

Value hamming_window(Node& node) {
  if (node.opset() < 29) return cosine_window(node, 25.0 / 46, {-21.0 / 46});
  return cosine_window(node, node.number("alpha", 0.54F), {-node.number("beta", 0.46F)});
}

// The bins of the spectrum at which `count` points lie that are evenly spaced in mels.
Value mel_points(const Node& node, Dim count, Dim dft_length) {
  constexpr double kCornerHertz = 700;
  const auto pitch = [&](int index) {
    return unary(UnaryOp::Log1p,
                 cast(node.scalar_input(index, kFloats), DType::F64) / kCornerHertz);
  };
  const Dim sample_rate = positive_size(node, size_input(node, 2), "the sample rate");
  const Value point = cast(iota(node.graph(), count), DType::F64);
  // The spec's reference and ONNX Runtime both stop a step short of the upper edge.
  const Value step = (pitch(4) - pitch(3)) / dim_like(point, count);
  const Value hertz = kCornerHertz * unary(UnaryOp::Expm1, (point * step) + pitch(3));
  return floor(dim_like(hertz, dft_length + 1) * hertz / dim_like(hertz, sample_rate));
}

Value mel_weight_matrix(Node& node) {
  const Dim bands = size_input(node, 0);
  node.require(at_least(bands, 0), Kind::InvalidValue, "there cannot be {} mel bins", bands);
  const Dim dft_length = positive_size(node, size_input(node, 1), "the length of a transform");
  const Value points = mel_points(node, bands + 2, dft_length);
  const Value left = slice(points, 0, 0, bands);
  const Value peak = slice(points, 0, 1, bands);
  const Value right = slice(points, 0, 2, bands);
  const Value bin = cast(iota(node.graph(), {(dft_length / 2) + 1, bands}, 0), DType::F64);
  const Value slope =
      select(bin < peak, (bin - left) / (peak - left), (right - bin) / (right - peak));
  const Value off_peak = select((left < bin) & (bin < right), slope, scalar_like(bin, 0));
  return as_output_type(node, select(is_equal(bin, peak), scalar_like(bin, 1), off_peak));
}

}  // namespace

constexpr Family kSignalOperators = {
    {"BlackmanWindow", 17, 1, 1, blackman_window},    {"DFT", 17, 1, 3, dft},
    {"HammingWindow", 17, 1, 1, hamming_window},      {"HannWindow", 17, 1, 1, hann_window},
    {"MelWeightMatrix", 17, 5, 5, mel_weight_matrix}, {"STFT", 17, 2, 4, stft},
};

}  // namespace onnxc::frontend
