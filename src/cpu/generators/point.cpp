#include "cpu/generators/point.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "cpu/generators/elementwise.h"
#include "cpu/loop/arithmetic.h"

namespace onnxc::cpu {

using loop::Expr;
using loop::Scalar;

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
    if (axes.empty()) return offset + (rest * b.index(stride));
    const Expr divisor = b.index(max(run, 1));  // It may be hoisted out of a loop of no iterations.
    offset = offset + (remainder(rest, divisor) * b.index(stride));
    rest = quotient(rest, divisor);
  }
  return offset;
}

Expr position_along(const Coordinate& coordinate, const Shape& extents, int axis) {
  loop::Builder& b = coordinate.index.builder();
  Expr rest = coordinate.index;
  for (auto inner = coordinate.axes.rbegin(); *inner != axis; ++inner)
    rest = quotient(rest, b.index(max(extents[*inner], 1)));
  const bool outermost = std::all_of(
      coordinate.axes.begin(), std::find(coordinate.axes.begin(), coordinate.axes.end(), axis),
      [&](int outer) { return extents[outer] == 1; });
  return outermost ? rest : remainder(rest, b.index(max(extents[axis], 1)));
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
  if (!values_[term]) values_[term] = compute(fusion_.terms[term]);
  return values_[term];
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

// Where the first lane is, with the indices of `lane`.
Expr Point::address(const Access& access, DType dtype, int lane) {
  loop::Builder& b = builder();
  Expr pointer = b.buffer(access.buffer);
  for (const IndexedAxis& axis : access.indexed) {
    Expr indices = value(axis.index);
    if (lanes_.active && indices.lanes() > 1)
      indices = select(lanes_.mask(), indices, extract(indices, 0));
    const Expr given = convert(extract(indices, lane), Scalar::I64);
    const Expr extent = b.index(axis.extent);
    const Expr index = given + ((given >> 63) & extent);
    b.when(~is_within(index, extent), [&] {
      b.store(advance(b.scratch(), offsetof(runtime::KernelTrap, index)), given);
      b.store(advance(b.scratch(), offsetof(runtime::KernelTrap, extent)), extent);
      b.fail(access.check + 1);
    });
    pointer = advance(pointer, index * b.index(axis.stride), element_bytes(dtype));
  }
  // Outer coordinates first, so that their part leaves the inner loops.
  for (const Coordinate& coordinate : coordinates_)
    pointer = advance(pointer, offset_of(coordinate, fusion_.extents, access.strides),
                      element_bytes(dtype));
  return pointer;
}

bool Point::indices_vary(const Access& access) {
  return std::any_of(access.indexed.begin(), access.indexed.end(),
                     [&](const IndexedAxis& axis) { return value(axis.index).lanes() > 1; });
}

Expr Point::load(const Access& access, DType dtype) {
  loop::Builder& b = builder();
  const Scalar scalar = memory_scalar(dtype);
  const Dim stride = lane_stride(access.strides);
  if (!indices_vary(access))
    return from_memory(load_lanes(scalar, address(access, dtype, 0), stride, lanes_), dtype);
  Expr gathered = b.number({scalar, lanes_.count}, 0);
  for (int lane = 0; lane < lanes_.count; ++lane) {
    const Expr position = lanes_.active ? min(lane, lanes_.active - 1) : b.index(lane);
    const Expr pointer =
        advance(address(access, dtype, lane), position * b.index(stride), element_bytes(dtype));
    gathered = insert(gathered, lane, b.load({scalar}, pointer));
  }
  return from_memory(gathered, dtype);
}

void Point::store(const Store& store) {
  ONNXC_CHECK(!indices_vary(store.access));
  const DType dtype = fusion_.terms[store.term].dtype;
  Expr result = value(store.term);
  const Expr pointer = address(store.access, dtype, 0);
  const Dim stride = lane_stride(store.access.strides);
  if (store.combiner != Combiner::Replace) {
    const Expr earlier =
        from_memory(load_lanes(memory_scalar(dtype), pointer, stride, lanes_), dtype);
    result = emit_combine(store.combiner, earlier, result, dtype);
  }
  store_lanes(pointer, stride, to_memory(result, dtype), lanes_);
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
      builder().prefetch(advance(address(access, dtype, 0), at));
  };
  for (const Term& term : fusion_.terms)
    if (term.kind == Term::Kind::Load) ask(term.access, term.dtype);
  for (const Store& each : fusion_.stores) ask(each.access, fusion_.terms[each.term].dtype);
}

}  // namespace onnxc::cpu
