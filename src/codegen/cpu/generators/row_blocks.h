// A few rows of a matrix in scratch memory, and the walks along them.
#pragma once

#include <functional>

#include "codegen/cpu/generators/kernel_builder.h"
#include "codegen/fusion/lanes.h"

namespace onnxc::codegen::cpu {

inline constexpr int64_t kWordBytes = 4;

// Each row has room for whole vectors.
class RowBlock {
 public:
  RowBlock(KernelBuilder& b, int rows, Dim words);

  loop::Expr at(loop::Expr row, loop::Expr element, int64_t element_bytes = kWordBytes) const;
  void clear(int lanes) const;

 private:
  int rows_;
  Dim stride_;  // In bytes.
  loop::Expr start_;
};

// One word for each row of a block. It is written across the rows, and read a row at a time.
class RowWords {
 public:
  RowWords(KernelBuilder& b, int rows) : start_(b.reserve_scratch(rows * kWordBytes)) {}

  loop::Expr get(loop::Type type, loop::Expr row) const;
  void set(loop::Expr row, loop::Expr value) const;

 private:
  loop::Expr start_;
};

using Combine = std::function<loop::Expr(loop::Expr, loop::Expr)>;

// One vector for each row of a block, whose lanes are yet to be combined.
class RowVectors {
 public:
  RowVectors(KernelBuilder& b, int rows, loop::Type type)
      : type_(type), start_(b.reserve_scratch(int64_t{rows} * type.lanes * kWordBytes)) {}

  void set(loop::Expr row, loop::Expr vector) const;
  // Lane i is the result of row `first + i`. Together they take far fewer shuffles than alone.
  loop::Expr fold(loop::Expr first, const Combine& combine) const;

 private:
  loop::Type type_;
  loop::Expr start_;
};

// Calls `body` for the vectors that cover a row: several registers wide while they fit, so that
// long chains of instructions overlap, and then `lanes` wide.
void walk_row(loop::Builder& b, Dim length, int lanes,
              const std::function<void(loop::Expr, Lanes)>& body);

// Combines what `term` gives for those vectors into one like `identity`. A long row goes in blocks.
loop::Expr reduce_row(Dim length, loop::Expr identity, const Combine& combine,
                      const std::function<loop::Expr(loop::Expr, Lanes)>& term);

// `x` in all of these lanes, but `fill` in those that do not exist.
loop::Expr filled(loop::Expr x, const Lanes& lanes, loop::Expr fill);

}  // namespace onnxc::codegen::cpu
