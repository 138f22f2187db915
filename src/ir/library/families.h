// The library kernels, a family to a file. A new family adds its function here and to
// `find_kernel`.
//
// Attributes stand in braces, with their defaults. Axes and positions may count from the end.
// Tensor operands may be unranked.
#pragma once

#include <span>

#include "ir/library/library.h"

namespace onnxc::inline ir {

// nonzero(x) -> i64[rank, ?]. A scalar counts as a vector of one, and an empty string as zero.
// top_k(x[..., n], k) {largest} -> i64[..., k]: positions, the best first, and of equals the first
// unique_rows(x[n, m]) {sorted} -> i64[2, ?], i64[n]: the first row and the size of each group of
//   equal rows, and each row's group
//
// `k` is a `size_operand`. NaNs are equal, and larger than any number.
std::span<const LibraryKernel> selection_kernels();

// suppress_boxes(boxes, scores, count, iou threshold[, score threshold]) {centred} -> i64[?, 3], as
// NonMaxSuppression.
std::span<const LibraryKernel> nms_kernels();

// determinant(x[..., n, n])
// running_log_sum_exp(x), along the last axis
std::span<const LibraryKernel> numeric_kernels();

// fourier(x[..., n, 1 or 2]) {inverse, onesided} -> [..., n or n / 2 + 1, 2]
std::span<const LibraryKernel> fourier_kernels();

// random_uniform(size) {dtype[, node, seed, shares]} -> [size], in [0, 1): the next numbers of a
// RandomStreams::Drawer. Programs of format 1 add i64 scalars, which have no effect.
std::span<const LibraryKernel> random_kernels();

// decode_blocks(u8[n, bytes]) {format} -> f32[n, elements], for ir/library/tables.h.
std::span<const LibraryKernel> block_kernels();

// decode_image(file) -> u8[?, ?, 3], as RGB.
std::span<const LibraryKernel> image_kernels();

// roi_align(x, boxes, images) {height, width, samples = 0, half_pixel = 0, max = 0}
// roi_max(x, boxes, images) {height, width}
//
// Both give [boxes, channels, height, width]. A box is x1, y1, x2, y2 in pixels, and `images` has
// the place of each in the batch. With 0 `samples`, a bin has about one for each pixel.
std::span<const LibraryKernel> roi_kernels();

// string_concat(a, b), of one shape.
// change_case(strings) {upper}
// match_pattern(strings) {patterns} -> bools: whether the one pattern matches all of each string
// split_strings(strings) {delimiter, max_splits} -> pieces along a new axis, i64 counts. An empty
//   delimiter stands for any run of white space, and a negative maximum for none.
// tokenize(strings) {patterns, separate, min_length, mark, padding} -> tokens along a new axis: the
//   matches, or what lies between them, of one pattern after another. Marks are STX and ETX.
//
// Strings are ranked, and patterns are RE2's.
std::span<const LibraryKernel> text_kernels();

// find_keys(x, sorted keys) {required = 0} -> i64 positions; for one that is missing, their count
// count_ngrams(i64 tokens[n, length], sorted edges, states, columns, f32 weights)
//   {width, max_skip, add} -> f32[n, width]. The tables have an entry for each edge of a trie.
//
// ir/library/tables.h has the order of keys and the form of edges.
std::span<const LibraryKernel> lookup_kernels();

// walk_trees(x[n, features], the tables of ir/library/tables.h...) {targets, combiner, even_votes}
//   -> scores[n, targets], and bools that say which of them got a vote
std::span<const LibraryKernel> tree_kernels();

// decide_pairs(f32 similarities[n, vectors], coefficients[classes - 1, vectors],
//   starts[classes + 1], biases[pairs]) -> scores[n, pairs], i64[n]: who wins the most pairs
// couple_pairs(f32[n, pairs]) {classes} -> f32[n, classes]: probabilities, from those that the
//   first class of each pair wins
//
// Pairs come in the order (0, 1), (0, 2), ..., (1, 2), ...
std::span<const LibraryKernel> svm_kernels();

// sequence_empty() {dtype}
// sequence_construct(tensors...)
// sequence_insert(sequence, tensor[, position]); appending takes amortised constant time
// sequence_at(sequence, position)
// sequence_erase(sequence[, position])
// sequence_length(sequence) -> i64[]
// split_to_sequence(x[, split]) {axis = 0, keepdims = 1}
// concat_from_sequence(sequence) {axis, new_axis = 0}
// with_rank(x) {rank}: x, which must have that rank. Any single element passes for a scalar.
//
// A sequence's type has the dimensions that all of its items share. That of an empty one is
// Type::bottom, which `covering_type` replaces with the other type. So the first insert decides the
// rank, also in a Loop whose carried types are widened until they settle.
std::span<const LibraryKernel> sequence_kernels();

// map_items(map) -> keys, values. Integer keys come in rising order.
// zip_map(f32[n, k], keys[k]) -> a sequence of n maps
// optional_wrap(x)
// optional_none() {dtype, sequence = 0}: of a tensor or of a sequence; its type is bottom
// optional_has(x) -> bool[]
// optional_get(x)
//
// The last two take what is no optional as one that holds it.
std::span<const LibraryKernel> optional_and_map_kernels();

}  // namespace onnxc::inline ir
