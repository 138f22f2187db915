// Walks ensembles of decision trees.
#include "kernels/trees.h"

#include <algorithm>
#include <cmath>

#include "kernels/families.h"
#include "kernels/operands.h"
#include "kernels/tables.h"

namespace onnxc {
namespace {

// This many rows walk a tree together: it stays in cache, and their loads overlap.
constexpr int64_t kRowsPerBlock = 32;

template <class Real>
class TreeWalker {
 public:
  TreeWalker(std::span<const Datum> operands, const Attributes& attributes, DType dtype)
      : x_(checked_tensor(operands[0], dtype, 2)),
        roots_(checked_tensor(operands[1], DType::I32, 1)),
        branches_(checked_tensor(operands[2], DType::I32, 2)),
        thresholds_(checked_tensor(operands[3], dtype, 1)),
        leaves_(checked_tensor(operands[4], DType::I32, 1)),
        targets_(checked_tensor(operands[5], DType::I32, 1)),
        weights_(checked_tensor(operands[6], dtype, 1)),
        combiner_(static_cast<Combiner>(integer_attribute(attributes, "combiner"))),
        width_(integer_attribute(attributes, "targets")),
        scores_(Tensor::zeros(dtype, {x_.extents()[0], width_})),
        voted_(Tensor::zeros(DType::Bool, scores_.extents())) {
    check_tables(branches_.extents() == Extents{thresholds_.size(), kTreeBranchFields} &&
                 targets_.size() == weights_.size());
  }

  std::vector<Datum> run() {
    const int64_t rows = x_.extents()[0];
    std::array<int32_t, kRowsPerBlock> block;
    for (int64_t first = 0; first < rows; first += kRowsPerBlock) {
      const std::span<int32_t> links(block.data(), std::min(kRowsPerBlock, rows - first));
      for (const int32_t root : roots_.elements<int32_t>()) {
        std::fill(links.begin(), links.end(), root);
        descend(first, links);
        for (int64_t i = 0; i < std::ssize(links); ++i) vote(first + i, ~links[i]);
      }
    }
    return {scores_, voted_};
  }

 private:
  static int32_t outcome(Real feature, Real threshold) {
    return ((feature < threshold) * kBelow) | ((feature == threshold) * kEqual) |
           ((feature > threshold) * kAbove) | (std::isnan(feature) * kMissing);
  }

  // Moves the links of the rows from `first` on, a level at a time, until all are at leaves.
  void descend(int64_t first, std::span<int32_t> links) const {
    const auto* branches = reinterpret_cast<const TreeBranch*>(branches_.bytes());
    const std::span<const Real> thresholds = thresholds_.elements<Real>();
    const auto features = static_cast<size_t>(x_.extents()[1]);
    const Real* block = x_.elements<Real>().data() + (first * features);
    std::array<uint8_t, kRowsPerBlock> walking;
    size_t count = 0;
    for (size_t row = 0; row < links.size() && links[row] >= 0; ++row) walking[count++] = row;
    while (count > 0) {
      size_t kept = 0;
      for (const uint8_t row : std::span(walking).first(count)) {
        const auto at = static_cast<uint32_t>(links[row]);
        check_tables(at < thresholds.size());
        const TreeBranch& branch = branches[at];
        check_tables(static_cast<size_t>(branch.feature) < features);
        const Real feature = block[(row * features) + branch.feature];
        links[row] = branch.links[(outcome(feature, thresholds[at]) & branch.true_outcomes) != 0];
        check_tables(static_cast<uint32_t>(links[row]) > at);  // As unsigned, leaves come last.
        walking[kept] = row;
        kept += links[row] >= 0;
      }
      count = kept;
    }
  }

  // Sums are taken in the trees' order and type, as in ONNX Runtime, so that ties fall alike.
  void vote(int64_t row, int64_t leaf) {
    check_tables(leaf + 1 < leaves_.size());
    const int32_t begin = leaves_.elements<int32_t>()[leaf];
    const int32_t end = leaves_.elements<int32_t>()[leaf + 1];
    check_tables(begin >= 0 && end <= targets_.size());
    Real* scores = scores_.mutable_elements<Real>().data() + (row * width_);
    bool* voted = voted_.mutable_elements<bool>().data() + (row * width_);
    for (int32_t i = begin; i < end; ++i) {
      const int32_t target = targets_.elements<int32_t>()[i];
      check_tables(target >= 0 && target < width_);
      const Real weight = weights_.elements<Real>()[i];
      Real& score = scores[target];
      if (combiner_ == Combiner::Add) {
        score += weight;
      } else if (!voted[target] || (combiner_ == Combiner::Min ? weight < score : weight > score)) {
        score = weight;
      }
      voted[target] = true;
    }
  }

  Tensor x_;
  Tensor roots_;
  Tensor branches_;
  Tensor thresholds_;
  Tensor leaves_;
  Tensor targets_;
  Tensor weights_;
  Combiner combiner_;
  int64_t width_;
  Tensor scores_;
  Tensor voted_;
};

std::vector<Type> infer_walk(std::span<const Type> operands, const Attributes& attributes) {
  const Type& x = operands[0];
  expect_tensor(x, x.dtype == DType::F64 ? DType::F64 : DType::F32, 2);
  const Shape shape = {x.shape[0], integer_attribute(attributes, "targets")};
  return {Type{x.dtype, shape}, Type{DType::Bool, shape}};
}

std::vector<Datum> run_walk(std::span<const Datum> operands, const Attributes& attributes) {
  if (operands[0].tensor().dtype() == DType::F64)
    return TreeWalker<double>(operands, attributes, DType::F64).run();
  return TreeWalker<float>(operands, attributes, DType::F32).run();
}

constexpr LibraryKernel kKernels[] = {
    {"walk_trees", 7, 7, infer_walk, run_walk},
};

}  // namespace

std::span<const LibraryKernel> tree_kernels() { return kKernels; }

}  // namespace onnxc
