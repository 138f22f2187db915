// Vectors along an axis of any length and stride. Tails are written here, once, for all generators.
#pragma once

#include <functional>

#include "codegen/loop/builder.h"
#include "ir/dim.h"

namespace onnxc::codegen {

struct Lanes {
  int count = 1;
  loop::Expr active;        // How many of the first lanes exist, at least 1; absent if all do.
  bool one_by_one = false;  // Memory is reached a lane at a time, even by neighbours.

  loop::Expr mask() const;  // Absent likewise.
};

// Calls `body` for the vectors that cover [begin, end). `begin` is a multiple of `lanes`, and `end`
// is one too, or `extent`.
void for_each_vector(loop::Expr begin, loop::Expr end, Dim extent, int lanes,
                     const std::function<void(loop::Expr, Lanes)>& body);

// Up to `widest` lanes, and no more than an axis of this extent fills.
int lanes_for(Dim extent, int widest);

// How many independent chains of instructions keep a CPU busy.
inline constexpr int kChains = 4;
// The lanes of up to that many registers, if an axis of this extent leaves few of them idle.
int chained_lanes(Dim extent, int native);

// `stride` is in elements. With a stride of 0 the result has one lane.
loop::Expr load_lanes(loop::Scalar scalar, loop::Expr pointer, Dim stride, const Lanes& lanes);
void store_lanes(loop::Expr pointer, Dim stride, loop::Expr value, const Lanes& lanes);

// to[row * to_stride + column] = from[column * from_stride + row]
struct Transposition {
  loop::Expr from;
  Dim from_stride;
  loop::Expr to;
  int64_t to_stride;
  loop::Expr rows;
  loop::Expr columns;
};
// Works in squares of `vector`, and fills up the last of each row with copies.
void copy_transposed(const Transposition& copy, loop::Type vector);

}  // namespace onnxc::codegen
