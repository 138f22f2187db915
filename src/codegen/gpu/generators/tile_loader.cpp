#include "codegen/gpu/generators/tile_loader.h"

#include <algorithm>

#include "codegen/fusion/elementwise.h"

namespace onnxc::codegen::gpu {
namespace {

using loop::Expr;
using loop::Scalar;
using loop::Variable;

constexpr int kLeastAsyncBytes = 4;

int bytes_of(DType dtype) { return static_cast<int>(element_bytes(dtype)); }

Dim count_of(const OperandAxes& axes) {
  Dim count = 1;
  for (const OperandAxis& axis : axes) count = count * axis.extent;
  return count;
}

// Whether each `length` neighbours along the last of these axes can be one access.
bool has_runs(const Operand& operand, const OperandAxes& along, int length) {
  const OperandAxis& inner = along.back();
  if (inner.stride != 1 || inner.extent % length != 0 ||
      (operand.offset + operand.start) % length != 0)
    return false;
  for (const OperandAxes* axes : {&operand.matrices, &operand.lines, &operand.depth})
    for (const OperandAxis& axis : *axes)
      if (&axis != &inner && axis.stride % length != 0) return false;
  return std::ranges::none_of(operand.bounds, [&](const TapBound& bound) {
    return &operand.depth[bound.depth_axis] == &inner || &operand.lines[bound.line_axis] == &inner;
  });
}

Scalar bound_type(const Operand& operand, const TapBound& bound) {
  return index_type((operand.lines[bound.line_axis].extent * bound.stride) +
                    (operand.depth[bound.depth_axis].extent * bound.dilation) +
                    max(bound.before, -bound.before) + bound.limit);
}

// None for the outermost axis, which needs no divisor.
std::vector<Expr> divisors_of(KernelBuilder& b, const OperandAxes& axes, Scalar type) {
  std::vector<Expr> divisors(axes.size());
  for (size_t axis = 1; axis < axes.size(); ++axis)
    divisors[axis] = b.parameter_as(type, max(axes[axis].extent, 1));
  return divisors;
}

std::vector<Expr> strides_of(KernelBuilder& b, const OperandAxes& axes) {
  std::vector<Expr> strides;
  for (const OperandAxis& axis : axes) {
    const bool is_plain = axis.stride == 0 || axis.stride == 1;
    strides.push_back(is_plain ? b.index(axis.stride) : b.parameter(axis.stride));
  }
  return strides;
}

std::vector<Expr> digits_of(Expr number, const std::vector<Expr>& divisors) {
  std::vector<Expr> digits(divisors.size());
  for (size_t axis = divisors.size() - 1; axis > 0; --axis) {
    digits[axis] = remainder(number, divisors[axis]);
    number = quotient(number, divisors[axis]);
  }
  digits.front() = number;
  return digits;
}

Expr offset_at(const std::vector<Expr>& digits, const std::vector<Expr>& strides) {
  Expr offset = like(strides.front(), 0);
  for (size_t axis = 0; axis < digits.size(); ++axis)
    offset = offset + (as_index(digits[axis]) * strides[axis]);
  return offset;
}

// How the threads cover a tile: neighbours take the chunks of one of its rows.
struct Coverage {
  Coverage(const OperandRuns& runs, const Tiling& tiling, int lines, int element_bytes)
      : across((runs.is_transposed ? lines * element_bytes : tiling.step_bytes) / kChunkBytes),
        passes(lines * tiling.step_bytes / kChunkBytes / tiling.threads()),
        lines_each(runs.is_transposed ? 1 : passes),
        cursors(runs.is_transposed ? passes : kChunkBytes / element_bytes / runs.length) {}

  int across;
  int passes;
  int lines_each;
  int cursors;
};

}  // namespace

OperandRuns::OperandRuns(const Operand& operand) {
  const int chunk = kChunkBytes / bytes_of(operand.dtype);
  const bool is_plain = operand.stored == operand.dtype && !operand.quantised;
  length = chunk;
  while (length > 1 && !operand.quantised && !has_runs(operand, operand.depth, length)) length /= 2;
  is_transposed = length == 1 && is_plain && operand.bounds.empty() &&
                  (operand.dtype == DType::F16 || operand.dtype == DType::BF16) &&
                  has_runs(operand, operand.lines, chunk);
  if (is_transposed) length = chunk;
  is_async = is_plain && length * bytes_of(operand.dtype) >= kLeastAsyncBytes;
  are_chunks = length == chunk;
}

SharedTile tile_of(const Operand& operand, const Tiling& tiling, int lines, Expr start) {
  if (!OperandRuns(operand).is_transposed) return {start, tiling.step_bytes};
  return {start, lines * bytes_of(operand.dtype), /*is_transposed=*/true};
}

int loader_registers(const Operand& operand, const Tiling& tiling, int lines) {
  const OperandRuns runs(operand);
  const Coverage coverage(runs, tiling, lines, bytes_of(operand.dtype));
  const auto words = [](Scalar scalar) { return bit_width(scalar) / 32; };
  int for_a_line = words(Scalar::Pointer);
  for (const TapBound& bound : operand.bounds) for_a_line += words(bound_type(operand, bound));
  if (!runs.is_async)
    for_a_line += coverage.cursors * std::max(runs.length * bytes_of(operand.stored) / 4, 1);
  const int digits = operand.depth.size() > 1 ? static_cast<int>(operand.depth.size()) : 0;
  const int for_a_cursor = (1 + digits) * words(index_type(count_of(operand.depth)));
  return (coverage.lines_each * for_a_line) + (coverage.cursors * (for_a_cursor + 1));
}

TileLoader::TileLoader(KernelBuilder& b, const Operand& operand, const Tiling& tiling,
                       const OperandPart& part)
    : b_(b),
      operand_(operand),
      tiling_(tiling),
      part_(part),
      runs_(operand),
      element_bytes_(bytes_of(operand.dtype)),
      step_(tiling.step_bytes / element_bytes_) {
  take_parameters();
  find_lines();
  start_cursors();
  if (runs_.is_async) return;
  for (const Run& run : next_runs()) {
    const std::vector<Expr> values = fetch(run);
    fetched_.emplace_back(values.begin(), values.end());
  }
}

void TileLoader::take_parameters() {
  const Scalar type = part_.begin.scalar();
  extents_ = divisors_of(b_, operand_.depth, type);
  strides_ = strides_of(b_, operand_.depth);
  if (const size_t axes = operand_.depth.size(); axes > 1) {
    step_digits_.resize(axes);
    Dim rest = step_;
    for (size_t axis = axes; axis-- > 0;) {
      const Dim extent = max(operand_.depth[axis].extent, 1);
      step_digits_[axis] = b_.parameter_as(type, axis == 0 ? rest : rest % extent);
      rest = rest / extent;
    }
  }
  for (const TapBound& bound : operand_.bounds) {
    dilations_.push_back(b_.parameter_as(bound_type(operand_, bound), bound.dilation));
    limits_.push_back(b_.parameter_as(bound_type(operand_, bound), bound.limit));
  }
}

// Its place is an offset within the matrix.
TileLoader::Line TileLoader::line_at(Expr number) {
  const Scalar type = number.scalar();
  const int reach = runs_.is_transposed ? runs_.length : 1;
  number = min(number, b_.parameter_as(type, count_of(operand_.lines) - reach));
  if (operand_.quantised) return {number};
  const std::vector<Expr> digits = digits_of(number, divisors_of(b_, operand_.lines, type));
  Line line = {offset_at(digits, strides_of(b_, operand_.lines))};
  for (const TapBound& bound : operand_.bounds) {
    const Scalar scalar = bound_type(operand_, bound);
    const Expr position = convert(digits[bound.line_axis], scalar);
    const Expr stride = b_.parameter_as(scalar, bound.stride);
    line.first_taps.push_back((position * stride) - b_.parameter_as(scalar, bound.before));
  }
  return line;
}

void TileLoader::find_lines() {
  const Coverage coverage(runs_, tiling_, part_.lines, element_bytes_);
  const auto in_tile = [&](Expr line) {
    return line_at(part_.first_line + convert(line, part_.first_line.scalar()));
  };
  if (runs_.is_transposed) {
    lines_.push_back(in_tile((b_.thread() & (coverage.across - 1)) * runs_.length));
  } else {
    // A line costs divisions, so each lane finds one of the warp's and hands it to the others.
    const int in_a_pass = kWarpSize / coverage.across;
    const int in_a_warp = in_a_pass * coverage.passes;
    ONNXC_CHECK(in_a_warp <= kWarpSize);
    const Line found = in_tile((b_.warp() * in_a_warp) + (b_.lane() & (in_a_warp - 1)));
    for (int pass = 0; pass < coverage.passes; ++pass) {
      const Expr finder = quotient(b_.lane(), coverage.across) + (pass * in_a_pass);
      Line& line = lines_.emplace_back(Line{shuffle(loop::ShuffleMode::From, found.place, finder)});
      for (const Expr tap : found.first_taps)
        line.first_taps.push_back(shuffle(loop::ShuffleMode::From, tap, finder));
    }
  }
  if (operand_.quantised) return;
  const std::vector<Expr> digits =
      digits_of(part_.matrix, divisors_of(b_, operand_.matrices, part_.matrix.scalar()));
  Expr first = offset_at(digits, strides_of(b_, operand_.matrices));
  if (operand_.start != 0) first = first + b_.parameter(operand_.start);
  for (Line& line : lines_)
    line.place = advance(b_.buffer(operand_.buffer), first + line.place, bytes_of(operand_.stored));
}

void TileLoader::start_cursors() {
  const Coverage coverage(runs_, tiling_, part_.lines, element_bytes_);
  const Expr first = runs_.is_transposed ? quotient(b_.thread(), coverage.across)
                                         : (b_.thread() & (coverage.across - 1)) * runs_.length;
  for (int number = 0; number < coverage.cursors; ++number) {
    const Expr position =
        part_.begin + convert(first, part_.begin.scalar()) + (number * step_ / coverage.cursors);
    Cursor& cursor = cursors_.emplace_back(Cursor{Variable(position)});
    if (operand_.depth.size() == 1) continue;
    for (const Expr digit : digits_of(position, extents_)) cursor.digits.emplace_back(digit);
  }
}

// Adds digit by digit, so that a step divides nothing.
void TileLoader::move_on(const Cursor& cursor) const {
  const Expr position = cursor.position.get();
  cursor.position.set(position + step_);
  Expr carry = like(position, 0);
  for (size_t axis = cursor.digits.size(); axis-- > 0;) {
    Expr digit = cursor.digits[axis].get() + step_digits_[axis] + carry;
    if (axis > 0) {
      const Expr wraps = extents_[axis] <= digit;
      carry = select(wraps, like(digit, 1), like(digit, 0));
      digit = select(wraps, digit - extents_[axis], digit);
    }
    cursor.digits[axis].set(digit);
  }
}

std::vector<TileLoader::Run> TileLoader::next_runs() {
  std::vector<Run> runs;
  for (const Cursor& cursor : cursors_) {
    const Expr position = cursor.position.get();
    std::vector<Expr> digits;
    for (const Variable& digit : cursor.digits) digits.push_back(digit.get());
    if (digits.empty()) digits.push_back(position);
    for (const Line& line : lines_) {
      Run run = {line.place, position, position < part_.end};
      if (!operand_.quantised)
        run.place = advance(line.place, offset_at(digits, strides_), bytes_of(operand_.stored));
      for (size_t i = 0; i < operand_.bounds.size(); ++i) {
        const Expr tap = convert(digits[operand_.bounds[i].depth_axis], limits_[i].scalar());
        run.is_wanted =
            run.is_wanted & is_within(line.first_taps[i] + (tap * dilations_[i]), limits_[i]);
      }
      runs.push_back(run);
    }
    move_on(cursor);
  }
  return runs;
}

Expr TileLoader::destination(const SharedTile& to, int run) const {
  const Coverage coverage(runs_, tiling_, part_.lines, element_bytes_);
  const int cursor = run / coverage.lines_each;
  const Expr byte = (b_.thread() & (coverage.across - 1)) * (runs_.length * element_bytes_);
  if (runs_.is_transposed)
    return to.at(quotient(b_.thread(), coverage.across), byte, cursor * step_ / coverage.cursors);
  const int in_a_pass = kWarpSize / coverage.across;
  const Expr row =
      (b_.warp() * (in_a_pass * coverage.passes)) + quotient(b_.lane(), coverage.across);
  return to.at(row, byte, run % coverage.lines_each * in_a_pass,
               cursor * tiling_.step_bytes / coverage.cursors);
}

// Only loads, so that nothing waits for them before the next step.
std::vector<Expr> TileLoader::fetch(const Run& run) {
  if (operand_.quantised) {
    // `converted` makes zeros of what is not wanted.
    const Expr step = select(run.is_wanted, run.position, like(run.position, 0));
    const QuantisedRun loaded = load_run(*operand_.quantised, run.place, step, runs_.length);
    return {loaded.words, loaded.scale, loaded.zero_point, run.is_wanted};
  }
  const loop::Type type = {memory_scalar(operand_.stored), runs_.length};
  return {only_where(run.is_wanted, b_.number(type, 0), [&] { return b_.load(type, run.place); })};
}

Expr TileLoader::converted(const std::vector<Expr>& fetched) const {
  if (operand_.quantised) {
    const Expr values =
        dequantise(*operand_.quantised, {fetched[0], fetched[1], fetched[2], runs_.length});
    return to_memory(select(fetched[3], values, like(values, 0)), operand_.dtype);
  }
  if (operand_.stored == operand_.dtype) return fetched.front();
  const Expr value = from_memory(fetched.front(), operand_.stored);
  if (is_float(operand_.dtype)) return to_memory(value, operand_.dtype);
  return emit_cast(value, operand_.stored, operand_.dtype);
}

void TileLoader::copy_step(const SharedTile& to) {
  const std::vector<Run> runs = next_runs();
  for (int i = 0; i < std::ssize(runs); ++i) {
    if (runs_.is_async) {
      copy_async(destination(to, i), runs[i].place, runs_.length * element_bytes_,
                 runs[i].is_wanted);
      continue;
    }
    std::vector<Expr> values;
    for (const Variable& value : fetched_[i]) values.push_back(value.get());
    b_.store(destination(to, i), converted(values));
  }
  for (size_t i = 0; i < fetched_.size(); ++i) {
    const std::vector<Expr> values = fetch(runs[i]);
    for (size_t part = 0; part < values.size(); ++part) fetched_[i][part].set(values[part]);
  }
}

}  // namespace onnxc::codegen::gpu
