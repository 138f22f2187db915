#include "codegen/cpu/generators/row_blocks.h"

#include <vector>

namespace onnxc::codegen::cpu {
namespace {

using loop::Expr;
using loop::Opcode;
using loop::Variable;

constexpr int64_t kLine = runtime::kBufferAlignment;
constexpr int64_t kTermsPerBlock = 256;

Dim whole_chains(Dim length, int lanes) { return length / (kChains * lanes) * (kChains * lanes); }

void walk_rest(loop::Builder& b, Dim length, int lanes,
               const std::function<void(Expr, Lanes)>& body) {
  if (length % (kChains * lanes) != 0)
    for_each_vector(b.index(whole_chains(length, lanes)), b.index(length), length, lanes, body);
}

}  // namespace

// An odd number of cache lines keeps the rows of a tile in different sets.
RowBlock::RowBlock(KernelBuilder& b, int rows, Dim words)
    : rows_(rows),
      stride_((ceil_divide(words, Dim(kLine / kWordBytes)) / 2 * 2 + 1) * kLine),
      start_(b.reserve_scratch(stride_ * rows)) {}

Expr RowBlock::at(Expr row, Expr element, int64_t element_bytes) const {
  return advance(advance(start_, row * row.builder().index(stride_), 1), element, element_bytes);
}

void RowBlock::clear(int lanes) const {
  loop::Builder& b = start_.builder();
  b.loop(b.index(0), b.index(stride_ * rows_), lanes * kWordBytes, [&](Expr offset) {
    b.store(advance(start_, offset, 1), b.integer({loop::Scalar::I32, lanes}, 0));
  });
}

Expr RowWords::get(loop::Type type, Expr row) const {
  return row.builder().load(type, advance(start_, row, kWordBytes));
}

void RowWords::set(Expr row, Expr value) const {
  row.builder().store(advance(start_, row, kWordBytes), value);
}

void RowVectors::set(Expr row, Expr vector) const {
  row.builder().store(advance(start_, row, type_.lanes * kWordBytes), vector);
}

// A transposition that keeps only the combination of each pair that it would exchange.
Expr RowVectors::fold(Expr first, const Combine& combine) const {
  loop::Builder& b = first.builder();
  std::vector<Expr> vectors(type_.lanes);
  for (int i = 0; i < type_.lanes; ++i)
    vectors[i] = b.load(type_, advance(start_, first + i, type_.lanes * kWordBytes));
  for (int half = type_.lanes / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) {
      vectors[i] = combine(b.pure(Opcode::ZipEven, type_, {vectors[i], vectors[i + half]}, half),
                           b.pure(Opcode::ZipOdd, type_, {vectors[i], vectors[i + half]}, half));
    }
  }
  return vectors.front();
}

void walk_row(loop::Builder& b, Dim length, int lanes,
              const std::function<void(Expr, Lanes)>& body) {
  const int wide = kChains * lanes;
  b.loop(b.index(0), b.index(whole_chains(length, lanes)), wide,
         [&](Expr first) { body(first, {wide}); });
  walk_rest(b, length, lanes, body);
}

Expr reduce_row(Dim length, Expr identity, const Combine& combine,
                const std::function<Expr(Expr, Lanes)>& term) {
  loop::Builder& b = identity.builder();
  const int lanes = identity.lanes();
  const int wide = kChains * lanes;
  const Variable total(identity);
  const auto add = [&](const Variable& to, Expr first, Lanes part) {
    const Expr next = fold_lanes(splat(term(first, part), part.count), combine, lanes);
    to.set(combine(to.get(), next));
  };
  const Expr end = b.index(whole_chains(length, lanes));
  const int64_t block_length = kTermsPerBlock * wide;
  if (length.range().max <= block_length) {
    b.loop(b.index(0), end, wide, [&](Expr first) { add(total, first, {wide}); });
  } else {
    b.loop(b.index(0), end, block_length, [&](Expr begin) {
      const Variable block(identity);
      b.loop(begin, min(begin + block_length, end), wide,
             [&](Expr first) { add(block, first, {wide}); });
      total.set(combine(total.get(), block.get()));
    });
  }
  walk_rest(b, length, lanes, [&](Expr first, Lanes part) { add(total, first, part); });
  return total.get();
}

Expr filled(Expr x, const Lanes& lanes, Expr fill) {
  return lanes.active ? select(lanes.mask(), x, fill) : splat(x, lanes.count);
}

}  // namespace onnxc::codegen::cpu
