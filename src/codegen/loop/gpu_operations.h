// The loop IR's operations between the threads of a GPU.
//
// There a vector is so many registers of one thread. Loads and stores take no mask, and their
// address must be a multiple of their size, up to 16 bytes. A pointer in a Variable stays within
// the buffer of its first value. Nothing returns early.
#pragma once

#include <functional>
#include <vector>

#include "codegen/loop/builder.h"

namespace onnxc::codegen::loop {

// ---- Every thread of the block, or of the warp, must reach these together

void barrier(Builder& b);       // Orders the block's accesses to memory, too.
void warp_barrier(Builder& b);  // Likewise the warp's.

// The `value`, of any type, that another lane of the warp has. `lane` is an i32. ShuffleMode::Up
// leaves the first lanes their own.
Expr shuffle(ShuffleMode mode, Expr value, Expr lane);
// Combines the value over each `lanes` neighbours, a power of two. All of them get the result,
// with the same bits if `combine` commutes.
Expr reduce_lanes(Expr value, int lanes, const std::function<Expr(Expr, Expr)>& combine);

// ldmatrix: 1, 2 or 4 matrices of 8 by 8 halfwords, as an i32 each. Lane 8 * i + r gives the
// address of row r of matrix i.
Expr load_matrices(Expr row, int count, bool transposed = false);
// mma: sum + a * b, in the fragments of the PTX manual. `a` is i32x4, `b` is i32x2, and `sum` is
// f32x4 or i32x4.
Expr matrix_multiply(MatrixType type, Expr a, Expr b, Expr sum);

// ---- A thread does these by itself

Expr vector_of(const std::vector<Expr>& lanes);
Expr part_of(Expr vector, int first, int lanes);

inline constexpr int kTf32Mask = -(1 << 13);  // The bits of an f32 that TF32 keeps.
Expr round_to_tf32(Expr x);                   // An i32 for each lane.
// ex2.approx: 2^x of an f32, within 2 units in the last place. Denormal results are zero.
Expr rough_exp2(Expr x);

// cp.async: 4, 8 or 16 bytes into shared memory, or zeros where `is_wanted` is false. Nothing is
// read then. They arrive by the wait for their group, and other threads see them after a barrier.
void copy_async(Expr to, Expr from, int bytes, Expr is_wanted = {});
void commit_copies(Builder& b);
void wait_for_copies(Builder& b, int groups_left);

// On signed integers of 32 or 64 bits. It gives the earlier value, and orders nothing else.
Expr atomic(AtomicOp op, Expr pointer, Expr value, Expr expected = {});
void fence(Builder& b);  // Orders the thread's accesses for the whole device.

// What `compute` gives, which runs only where the condition holds; elsewhere `otherwise`.
Expr only_where(Expr condition, Expr otherwise, const std::function<Expr()>& compute);

}  // namespace onnxc::codegen::loop
