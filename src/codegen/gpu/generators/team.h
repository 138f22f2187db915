// Threads of a block that share results, each of them taking some of the terms.
//
//   thread = (number * members + member) * across + position
//
// Neighbouring positions have different results, whose terms are neighbours in memory.
#pragma once

#include <algorithm>
#include <functional>

#include "codegen/gpu/generators/kernel_builder.h"

namespace onnxc::codegen::gpu {

struct Team {
  // The threads of a block of teams, and of a multiprocessor, which leaves each 128 registers.
  static constexpr int kSmallestBlock = 128;
  static constexpr int kLargestBlock = 256;
  static constexpr int kResidentThreads = 512;

  int across = 1;  // Both are powers of two, and this one is at most a warp.
  int members = 1;

  int threads() const { return across * members; }
  int warps() const { return std::max(threads() / kWarpSize, 1); }

  loop::Expr position(KernelBuilder& b) const { return b.thread() & (across - 1); }
  loop::Expr member(KernelBuilder& b) const { return quotient(b.thread(), across) & (members - 1); }
  loop::Expr number(KernelBuilder& b) const { return quotient(b.thread(), threads()); }
  loop::Expr warp(KernelBuilder& b) const { return b.warp() & (warps() - 1); }
  // Whether the thread is the first of the members that its warp has.
  loop::Expr leads_warp(KernelBuilder& b) const {
    return is_equal(member(b) & ((kWarpSize / across) - 1), 0);
  }

  // Over the members in the thread's warp, all of which must come here.
  loop::Expr combine_in_warp(
      loop::Expr value, const std::function<loop::Expr(loop::Expr, loop::Expr)>& combine) const {
    for (int distance = std::min(threads(), kWarpSize) / 2; distance >= across; distance /= 2)
      value = combine(value, shuffle(loop::ShuffleMode::Xor, value,
                                     value.builder().integer({loop::Scalar::I32}, distance)));
    return value;
  }
};

}  // namespace onnxc::codegen::gpu
