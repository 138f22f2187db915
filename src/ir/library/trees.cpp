// Walks ensembles of decision trees.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "ir/library/families.h"
#include "ir/library/operands.h"
#include "ir/library/tables.h"

namespace onnxc::inline ir {
namespace {

// This many walks, of rows through trees, go down a level at a time. No step then waits for the
// one before it, and no jump depends on the data. Rows come first, so that a tree stays in cache.
constexpr int64_t kWalksPerBlock = 256;
constexpr int64_t kWalksWorthAThread = 1024;

struct Block {
  int64_t first_row;
  int64_t rows;
  std::span<const int32_t> roots;
};

// A walk's place in its block is tree * rows + row.
using Links = std::array<int32_t, kWalksPerBlock>;

template <class Real>
class TreeWalker {
 public:
  TreeWalker(const LibraryArguments& args, DType dtype)
      : x_(checked_tensor(args.operands[0], dtype, 2)),
        roots_(checked_tensor(args.operands[1], DType::I32, 1)),
        branches_(checked_tensor(args.operands[2], DType::I64, 2)),
        outcomes_(checked_tensor(args.operands[3], DType::U8, 1)),
        leaves_(checked_tensor(args.operands[4], DType::I32, 1)),
        targets_(checked_tensor(args.operands[5], DType::I32, 1)),
        weights_(checked_tensor(args.operands[6], dtype, 1)),
        combiner_(static_cast<Combiner>(integer_attribute(args.attributes, "combiner"))),
        width_(integer_attribute(args.attributes, "targets")),
        even_votes_(integer_attribute(args.attributes, "even_votes")),
        scores_(Tensor::zeros(dtype, {x_.extents()[0], width_})),
        voted_(Tensor::zeros(DType::Bool, scores_.extents())) {
    check_tables(branches_.extents() == Extents{outcomes_.size(), kTreeBranchWords<Real>} &&
                 targets_.size() == weights_.size() && even_votes_ <= width_);
  }

  std::vector<RuntimeValue> run(const RunContext& context) {
    const int64_t rows = x_.extents()[0];
    ThreadPool* pool = context.pool;
    const int64_t worthwhile = std::min(rows, rows * roots_.size() / kWalksWorthAThread);
    if (pool == nullptr || pool->threads() == 1 || worthwhile < 2) {
      walk_rows(0, rows, context);
    } else {
      // Few and large, as each part reads all of the trees.
      const int64_t parts =
          std::max(std::min<int64_t>(pool->threads(), worthwhile), rows / kWalksPerBlock);
      const ThreadPool::Caller caller(*pool);
      pool->run(parts, [&](int thread, int64_t begin, int64_t end) {
        walk_rows(begin * rows / parts, end * rows / parts,
                  thread == 0 ? context : RunContext{.cancellation = nullptr});
      });
    }
    return {scores_, voted_};
  }

 private:
  using Branch = TreeBranch<Real>;

  bool votes_evenly() const { return even_votes_ > 0 && combiner_ == Combiner::Add; }

  void walk_rows(int64_t begin, int64_t end, const RunContext& context) {
    Links links;
    for (int64_t first = begin; first < end; first += kWalksPerBlock) {
      const int64_t rows = std::min(kWalksPerBlock, end - first);
      for (std::span<const int32_t> roots = roots_.elements<int32_t>(); !roots.empty();) {
        const Block block = {first, rows,
                             roots.first(std::min(kWalksPerBlock / rows, std::ssize(roots)))};
        context.check_interruption();
        descend(block, links);
        vote(block, links);
        roots = roots.subspan(block.roots.size());
      }
    }
    if (votes_evenly() && roots_.size() > 0) {
      for (int64_t row = begin; row < end; ++row)
        std::fill_n(voted_.mutable_elements<bool>().data() + (row * width_), even_votes_, true);
    }
  }

  // Any branch's step, with any feature.
  int32_t follow(const Branch& branch, uint8_t outcomes, const Real* sample) const {
    const uint64_t column = branch.feature & (kNotPlain - 1);
    check_tables(column < static_cast<uint64_t>(x_.extents()[1]));
    const Real x = sample[column];
    const int32_t outcome = ((x < branch.threshold) * kBelow) | ((x == branch.threshold) * kEqual) |
                            ((x > branch.threshold) * kAbove) | (std::isnan(x) * kMissing);
    return branch.links[(outcome & outcomes) != 0];
  }

  // Leaves a link to a leaf in the place of each of the block's walks.
  void descend(const Block& block, Links& links) const {
    const auto* branches = reinterpret_cast<const Branch*>(branches_.bytes());
    const std::span<const uint8_t> outcomes = outcomes_.elements<uint8_t>();
    const int64_t features = x_.extents()[1];
    const auto plain_features = static_cast<uint64_t>(std::min<int64_t>(features, kNotPlain));
    const Real* first_sample = x_.elements<Real>().data() + (block.first_row * features);

    std::array<const Real*, kWalksPerBlock> samples;
    // A bit for each unfinished walk. A list of them would be stored at places that depend on the
    // steps, and CPUs hold later loads back for such stores.
    std::array<uint64_t, kWalksPerBlock / 64> walking = {};
    size_t places = 0;
    for (const int32_t root : block.roots) {
      for (int64_t row = 0; row < block.rows; ++row, ++places) {
        links[places] = root;
        samples[places] = first_sample + (row * features);
        walking[places / 64] |= uint64_t{root >= 0} << (places % 64);
      }
    }
    for (size_t level = 0; walking != decltype(walking){}; ++level) {
      check_tables(level < outcomes.size());
      for (size_t word = 0; word < walking.size(); ++word) {
        uint64_t arrived = 0;
        for (uint64_t bits = walking[word]; bits != 0; bits &= bits - 1) {
          const size_t place = (64 * word) + std::countr_zero(bits);
          const auto at = static_cast<uint32_t>(links[place]);
          check_tables(at < outcomes.size());
          const Branch& branch = branches[at];
          const Real* sample = samples[place];
          int32_t link = 0;
          if (branch.feature < plain_features &&
              !std::isunordered(sample[branch.feature], branch.threshold)) [[likely]] {
            link = branch.links[sample[branch.feature] > branch.threshold];
          } else {
            link = follow(branch, outcomes[at], sample);
          }
          links[place] = link;
          arrived |= uint64_t{link < 0} << (place % 64);
        }
        walking[word] ^= arrived;
      }
    }
  }

  // Sums are taken in the trees' order and type, as in ONNX Runtime, so that ties fall alike.
  void vote(const Block& block, const Links& links) {
    for (int64_t tree = 0; tree < std::ssize(block.roots); ++tree) {
      const std::span<const int32_t> ends = std::span(links).subspan(tree * block.rows, block.rows);
      if (votes_evenly()) {
        add_even_votes(block.first_row, ends);
      } else {
        for (int64_t i = 0; i < block.rows; ++i) combine_votes(block.first_row + i, ~ends[i]);
      }
    }
  }

  void add_even_votes(int64_t first_row, std::span<const int32_t> ends) {
    constexpr int64_t kLanes = 4;
    const std::span<const Real> all_weights = weights_.elements<Real>();
    const int64_t votes = even_votes_, width = width_, leaves = std::ssize(all_weights) / votes;
    Real* scores = scores_.mutable_elements<Real>().data() + (first_row * width);
    for (const int32_t end : ends) {
      check_tables(~end < leaves);
      const Real* weights = all_weights.data() + (~end * votes);
      int64_t i = 0;
      // Classes are few, and a loop that the C++ compiler vectorises starts too slowly for them.
      for (; i + kLanes <= votes; i += kLanes) {
        Real __attribute__((vector_size(kLanes * sizeof(Real)))) sums, terms;
        std::memcpy(&sums, scores + i, sizeof(sums));
        std::memcpy(&terms, weights + i, sizeof(terms));
        sums += terms;
        std::memcpy(scores + i, &sums, sizeof(sums));
      }
      for (int64_t rest = 0; rest < votes % kLanes; ++rest) scores[i + rest] += weights[i + rest];
      scores += width;
    }
  }

  void combine_votes(int64_t row, int64_t leaf) {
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
  Tensor outcomes_;
  Tensor leaves_;
  Tensor targets_;
  Tensor weights_;
  Combiner combiner_;
  int64_t width_;
  int64_t even_votes_;
  Tensor scores_;
  Tensor voted_;
};

std::vector<Type> infer_walk(std::span<const Type> operands, const Attributes& attributes) {
  const Type& x = operands[0];
  expect_tensor(x, x.dtype == DType::F64 ? DType::F64 : DType::F32, 2);
  const Shape shape = {x.shape[0], integer_attribute(attributes, "targets")};
  return {Type{x.dtype, shape}, Type{DType::Bool, shape}};
}

std::vector<RuntimeValue> run_walk(const LibraryArguments& args) {
  if (args.operands[0].tensor().dtype() == DType::F64)
    return TreeWalker<double>(args, DType::F64).run(args.context);
  return TreeWalker<float>(args, DType::F32).run(args.context);
}

constexpr LibraryKernel kKernels[] = {
    {"walk_trees", 7, 7, infer_walk, run_walk},
};

}  // namespace

std::span<const LibraryKernel> tree_kernels() { return kKernels; }

}  // namespace onnxc::inline ir
