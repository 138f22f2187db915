#include "codegen/fusion/point.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "codegen/fusion/elementwise.h"
#include "codegen/fusion/requantise.h"
#include "codegen/loop/arithmetic.h"
#include "codegen/loop/gpu_operations.h"
#include "runtime/format/gpu_abi.h"

namespace onnxc::codegen {

using loop::Expr;
using loop::Scalar;

namespace {

Expr divisor_for(Expr index, Dim extent) {
  // It may be hoisted out of a loop of no iterations.
  return convert(index.builder().index(max(extent, 1)), index.scalar());
}

template <class Trap>
void note_index(Expr index, Expr extent) {
  loop::Builder& b = index.builder();
  b.store(advance(b.scratch(), offsetof(Trap, index)), index);
  b.store(advance(b.scratch(), offsetof(Trap, extent)), extent);
}

}  // namespace

CheckedIndex check_index(const Fusion& fusion, Expr given, Dim extent, int check) {
  loop::Builder& b = given.builder();
  given = convert(given, Scalar::I64);
  const Expr limit = b.index(extent);
  const Expr index = given + ((given >> 63) & limit);
  const Expr is_valid = is_within(index, limit);
  b.when(~is_valid, [&] {
    if (!fusion.is_for_gpu) {
      note_index<runtime::KernelTrap>(given, limit);
      b.fail(check + 1);
      return;
    }
    const Expr code = (b.pure(loop::Opcode::StepNumber, {Scalar::I64}, {}) << 32) + (check + 1);
    const Expr earlier = atomic(loop::AtomicOp::CompareAndSwap, b.scratch(), code, like(code, 0));
    b.when(is_equal(earlier, 0), [&] { note_index<runtime::GpuTrap>(given, limit); });
  });
  return {index, fusion.is_for_gpu ? is_valid : b.integer({Scalar::Bit}, 1)};
}

Expr offset_of(const Coordinate& coordinate, const Shape& extents, const Shape& strides) {
  loop::Builder& b = coordinate.index.builder();
  Axes axes = coordinate.axes;
  std::erase_if(axes, [&](int axis) { return extents[axis] == 1; });
  Expr offset = b.index(0);
  Expr rest = coordinate.index;
  while (!axes.empty()) {
    const Dim stride = strides[axes.back()];
    Dim run = 1;
    int inner = 0;
    do {
      inner = axes.back();
      axes.pop_back();
      run = run * extents[inner];
    } while (!axes.empty() && continues(extents, strides, axes.back(), inner));
    if (axes.empty()) return offset + (as_index(rest) * b.index(stride));
    const Expr divisor = divisor_for(rest, run);
    offset = offset + (as_index(remainder(rest, divisor)) * b.index(stride));
    rest = quotient(rest, divisor);
  }
  return offset;
}

Expr position_along(const Coordinate& coordinate, const Shape& extents, int axis) {
  Expr rest = coordinate.index;
  for (auto inner = coordinate.axes.rbegin(); *inner != axis; ++inner)
    rest = quotient(rest, divisor_for(rest, extents[*inner]));
  const bool outermost = std::all_of(
      coordinate.axes.begin(), std::find(coordinate.axes.begin(), coordinate.axes.end(), axis),
      [&](int outer) { return extents[outer] == 1; });
  return outermost ? rest : remainder(rest, divisor_for(rest, extents[axis]));
}

Point::Point(const Fusion& fusion, std::vector<Coordinate> coordinates, Lanes lanes)
    : fusion_(fusion),
      coordinates_(std::move(coordinates)),
      lanes_(lanes),
      values_(fusion.terms.size()) {}

void Point::define_anchor(Expr value) {
  for (size_t term = 0; term < values_.size(); ++term)
    if (fusion_.terms[term].kind == Term::Kind::Anchor) values_[term] = value;
}

// The recursion is as deep as a fusion is large, which the fusion pass bounds.
Expr Point::value(TermId term) {
  if (values_[term]) return values_[term];
  const std::optional<Expr> shortcut =
      emit_shortcut({fusion_, values_, [&](TermId other) { return value(other); }}, term);
  return values_[term] = shortcut ? *shortcut : compute(fusion_.terms[term]);
}

Expr Point::compute(const Term& term) {
  loop::Builder& b = builder();
  const loop::Type type = {register_scalar(term.dtype)};
  switch (term.kind) {
    case Term::Kind::Load:
      return load(term.access, term.dtype);
    case Term::Kind::Literal:
      return is_float(term.dtype) ? b.number(type, term.literal.to_floats().front())
                                  : b.integer(type, term.literal.to_integers().front());
    case Term::Kind::Position: {
      Expr position = b.index(term.start) + offset(term.access.strides);
      if (const Dim stride = lane_stride(term.access.strides); stride != 0)
        position = position + (b.lane_numbers({Scalar::I64, lanes_.count}) * b.index(stride));
      return emit_cast(position, DType::I64, term.dtype);
    }
    case Term::Kind::Compute: {
      if (term.method == Term::Method::OnePlusErf)
        return one_plus_erf(value(fusion_.terms[term.operands[0]].operands[0]));
      if (term.method == Term::Method::FlushingCast) {
        const Expr x = value(term.operands[0]);
        return from_memory(b.pure(loop::Opcode::RoundToBf16, {Scalar::I16, x.lanes()}, {x}),
                           term.dtype);
      }
      std::vector<Expr> operands;
      operands.reserve(term.operands.size());
      for (const TermId operand : term.operands) operands.push_back(value(operand));
      return emit_elementwise(term.operation, operands, fusion_.terms[term.operands.back()].dtype,
                              term.dtype);
    }
    case Term::Kind::Reduction:
    case Term::Kind::Anchor:
      break;  // The generator defines these.
  }
  ONNXC_UNREACHABLE();
}

Expr Point::offset(const Shape& strides) const {
  Expr sum = builder().index(0);
  for (const Coordinate& coordinate : coordinates_)
    sum = sum + offset_of(coordinate, fusion_.extents, strides);
  return sum;
}

Dim Point::lane_stride(const Shape& strides) const {
  const Axes& axes = coordinates_.back().axes;
  return axes.empty() ? 0 : strides[axes.back()];
}

Lanes Point::lanes_of(const Access& access, DType dtype) const {
  Lanes lanes = lanes_;
  if (!fusion_.is_for_gpu) return lanes;
  const auto widest = static_cast<int>(runtime::kGpuAlignment / element_bytes(dtype));
  lanes.one_by_one |= lanes.active || !is_aligned(access, fusion_.extents, coordinates_.back().axes,
                                                  std::min(lanes.count, widest));
  return lanes;
}

// Where the first lane is, with the indices of `lane`.
Point::Address Point::address(const Access& access, DType dtype, int lane) {
  loop::Builder& b = builder();
  Expr pointer = b.buffer(access.buffer);
  Expr is_valid = b.integer({Scalar::Bit}, 1);
  for (const IndexedAxis& axis : access.indexed) {
    Expr indices = value(axis.index);
    if (lanes_.active && indices.lanes() > 1)
      indices = select(lanes_.mask(), indices, extract(indices, 0));
    const CheckedIndex checked =
        check_index(fusion_, extract(indices, lane), axis.extent, access.check);
    pointer = advance(pointer, checked.index * b.index(axis.stride), element_bytes(dtype));
    is_valid = is_valid & checked.is_valid;
  }
  // Outer coordinates first, so that their part leaves the inner loops.
  for (const Coordinate& coordinate : coordinates_)
    pointer = advance(pointer, offset_of(coordinate, fusion_.extents, access.strides),
                      element_bytes(dtype));
  return {pointer, is_valid};
}

bool Point::indices_vary(const Access& access) {
  return std::any_of(access.indexed.begin(), access.indexed.end(),
                     [&](const IndexedAxis& axis) { return value(axis.index).lanes() > 1; });
}

Expr Point::load(const Access& access, DType dtype) {
  loop::Builder& b = builder();
  const Scalar scalar = memory_scalar(dtype);
  const Dim stride = lane_stride(access.strides);
  if (!indices_vary(access)) {
    const Address from = address(access, dtype, 0);
    const auto read = [&] {
      return load_lanes(scalar, from.pointer, stride, lanes_of(access, dtype));
    };
    const Expr zeros = b.number({scalar, stride == 0 ? 1 : lanes_.count}, 0);
    return from_memory(only_where(from.is_valid, zeros, read), dtype);
  }
  Expr gathered = b.number({scalar, lanes_.count}, 0);
  for (int lane = 0; lane < lanes_.count; ++lane) {
    const Expr position = lanes_.active ? min(lane, lanes_.active - 1) : b.index(lane);
    const Address from = address(access, dtype, lane);
    const Expr pointer = advance(from.pointer, position * b.index(stride), element_bytes(dtype));
    const auto read = [&] { return b.load({scalar}, pointer); };
    gathered = insert(gathered, lane, only_where(from.is_valid, b.number({scalar}, 0), read));
  }
  return from_memory(gathered, dtype);
}

void Point::store(const Store& store) {
  ONNXC_CHECK(!indices_vary(store.access));
  const DType dtype = fusion_.terms[store.term].dtype;
  Expr result = value(store.term);
  const Address to = address(store.access, dtype, 0);
  const Dim stride = lane_stride(store.access.strides);
  const Lanes lanes = lanes_of(store.access, dtype);
  builder().when(to.is_valid, [&] {
    if (store.combiner != Combiner::Replace) {
      const Expr earlier =
          from_memory(load_lanes(memory_scalar(dtype), to.pointer, stride, lanes), dtype);
      result = emit_combine(store.combiner, earlier, result, dtype);
    }
    store_lanes(to.pointer, stride, to_memory(result, dtype), lanes);
  });
}

void Point::store_all() {
  for (const Store& each : fusion_.stores) store(each);
}

void Point::prefetch(const Axes& rows) {
  const auto ask = [&](const Access& access, DType dtype) {
    const auto moves = [&](int axis) { return access.strides[axis] != 0; };
    if (!access.indexed.empty() || lane_stride(access.strides) != 1 ||
        std::none_of(rows.begin(), rows.end(), moves))
      return;
    for (int64_t at = 0; at < lanes_.count * element_bytes(dtype); at += runtime::kBufferAlignment)
      builder().prefetch(advance(address(access, dtype, 0).pointer, at));
  };
  for (const Term& term : fusion_.terms)
    if (term.kind == Term::Kind::Load) ask(term.access, term.dtype);
  for (const Store& each : fusion_.stores) ask(each.access, fusion_.terms[each.term].dtype);
}

}  // namespace onnxc::codegen
