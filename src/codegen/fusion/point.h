// Computes a fusion's terms at one point of its space, or at a vector of points. This is the body
// of every map and reduction, and the epilogue of every other generator.
#pragma once

#include <vector>

#include "codegen/fusion/fusion.h"
#include "codegen/fusion/lanes.h"
#include "codegen/loop/builder.h"

namespace onnxc::codegen {

// A row-major position within some of the axes: an i64, or an i32 if all of them fit in one.
struct Coordinate {
  Axes axes;
  loop::Expr index;
};

// Divides only between axes that the strides do not walk as one.
loop::Expr offset_of(const Coordinate& coordinate, const Shape& extents, const Shape& strides);
// `given` counted from the start. Reports it under the number `check` if it is out of range: on a
// CPU the kernel then ends.
struct CheckedIndex {
  loop::Expr index;
  loop::Expr is_valid;
};
CheckedIndex check_index(const Fusion& fusion, loop::Expr given, Dim extent, int check);
// The position along one of the coordinate's axes.
loop::Expr position_along(const Coordinate& coordinate, const Shape& extents, int axis);

class Point {
 public:
  // The lanes run along the last coordinate, whose axes every access must walk as one. Axes that no
  // coordinate has are at 0. On a GPU, that coordinate must be a multiple of the lanes.
  Point(const Fusion& fusion, std::vector<Coordinate> coordinates, Lanes lanes);

  // For what the generator has computed itself.
  void define(TermId term, loop::Expr value) { values_[term] = value; }
  void define_anchor(loop::Expr value);

  // It has one lane if it is the same in all.
  loop::Expr value(TermId term);
  void store(const Store& store);
  void store_all();
  // Asks for the lines that these lanes will load and store, but for those that all rows share.
  void prefetch(const Axes& rows);

 private:
  struct Address {
    loop::Expr pointer;
    loop::Expr is_valid;  // On a GPU, a thread that meets a bad index goes on without the access.
  };

  loop::Builder& builder() const { return coordinates_.back().index.builder(); }
  loop::Expr compute(const Term& term);
  loop::Expr offset(const Shape& strides) const;
  Dim lane_stride(const Shape& strides) const;
  Lanes lanes_of(const Access& access, DType dtype) const;
  Address address(const Access& access, DType dtype, int lane);
  bool indices_vary(const Access& access);
  loop::Expr load(const Access& access, DType dtype);

  const Fusion& fusion_;
  std::vector<Coordinate> coordinates_;
  Lanes lanes_;
  std::vector<loop::Expr> values_;
};

}  // namespace onnxc::codegen
