// What a warp does with the stages of a contraction: its part of the tile's sums, in registers.
#pragma once

#include <functional>
#include <vector>

#include "codegen/gpu/generators/contraction.h"
#include "codegen/gpu/generators/fragments.h"

namespace onnxc::codegen::gpu {

struct Stage {
  SharedTile left;
  SharedTile right;
};

// The elements from one row to the next, when the sums of a tile lie in shared memory.
int sums_pitch(const Tiling& tiling);

int product_registers(const Contraction& op, const Tiling& tiling);  // Roughly.

class WarpProduct {
 public:
  // Every sum is a vector of four.
  static constexpr int kLanes = 4;

  WarpProduct(KernelBuilder& b, const Contraction& op, const Tiling& tiling);

  const std::vector<loop::Variable>& sums() const { return sums_; }
  void clear() const;

  // Once, when the first stage has arrived.
  void begin(const Stage& first);
  // Adds the products of a stage. `next` waits for the one after it: it is called once, after the
  // last read of this one. Where `is_careful` holds, a split product takes FMA instead.
  void multiply(const Stage& stage, const std::function<Stage()>& next, loop::Expr is_careful);

  void store_sums(loop::Expr to) const;  // As a row-major tile in shared memory.

 private:
  // The left fragments of a slice, and then the right ones.
  std::vector<loop::Expr> load_slice(const Stage& stage, int slice) const;
  void multiply_on_tensor_cores(const Stage& stage, const std::function<Stage()>& next) const;
  void multiply_split(const Stage& stage) const;
  void multiply_carefully(const Stage& stage) const;
  void multiply_by_fma(const Stage& stage) const;

  KernelBuilder& b_;
  const Contraction& op_;
  const Tiling& tiling_;
  int down_;    // How many sums the thread has along the rows,
  int across_;  // and along the columns.
  loop::Expr warp_row_;
  loop::Expr warp_column_;
  loop::Expr row_;  // Of the first lane of the thread's first sum.
  loop::Expr column_;
  std::vector<loop::Variable> sums_;
  std::vector<loop::Variable> fragments_;  // Of the next slice.
};

}  // namespace onnxc::codegen::gpu
