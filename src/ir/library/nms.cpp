// Non-maximum suppression: of boxes that overlap much, only the best one stays.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>

#include "ir/library/families.h"
#include "ir/library/operands.h"

namespace onnxc::inline ir {
namespace {

struct Box {
  std::array<float, 2> low;
  std::array<float, 2> high;

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
};

Box box_at(std::span<const float, 4> numbers, bool centred) {
  Box box;
  for (size_t axis = 0; axis < 2; ++axis) {
    const float a = numbers[axis];
    const float b = numbers[axis + 2];
    box.low[axis] = centred ? a - (b / 2) : std::min(a, b);
    box.high[axis] = centred ? a + (b / 2) : std::max(a, b);
  }
  return box;
}

// Stored in blocks, a coordinate at a time, so that the comparisons become vector instructions.
class KeptBoxes {
 public:
  size_t size() const { return size_; }

  void clear() {
    blocks_.clear();
    size_ = 0;
  }

  void add(const Box& box) {
    const size_t lane = size_++ % kLanes;
    if (lane == 0) blocks_.emplace_back();
    Block& block = blocks_.back();
    for (size_t axis = 0; axis < 2; ++axis) {
      block.low[axis][lane] = box.low[axis];
      block.high[axis][lane] = box.high[axis];
    }
    block.area[lane] = box.area();
  }

  // Whether the intersection over the union with any of them is above `most`, which is at least 0.
  bool overlap(const Box& box, float most) const {
    const float area = box.area();
    for (const Block& block : blocks_) {
      int hits = 0;
      for (size_t lane = 0; lane < kLanes; ++lane) {
        const float height = block.common_length(box, 0, lane);
        const float width = block.common_length(box, 1, lane);
        const float common = height * width;
        hits += static_cast<int>(height > 0) & static_cast<int>(width > 0) &
                static_cast<int>(common / (area + block.area[lane] - common) > most);
      }
      if (hits != 0) return true;
    }
    return false;
  }

 private:
  static constexpr size_t kLanes = 16;
  using Lanes = std::array<float, kLanes>;

  // Unused lanes hold boxes without an area, which overlap nothing.
  struct Block {
    std::array<Lanes, 2> low = {};
    std::array<Lanes, 2> high = {};
    Lanes area = {};

    float common_length(const Box& box, size_t axis, size_t lane) const {
      return std::min(box.high[axis], high[axis][lane]) - std::max(box.low[axis], low[axis][lane]);
    }
  };

  std::vector<Block> blocks_;
  size_t size_ = 0;
};

// Gives the boxes in descending order of score, and sorts only as many as are asked for.
class Ranking {
 public:
  // A box whose score is NaN has no rank.
  void start(std::span<const float> scores, std::optional<float> threshold) {
    entries_.clear();
    sorted_ = next_ = 0;
    const float bar = threshold.value_or(-std::numeric_limits<float>::infinity());
    for (size_t i = 0; i < scores.size(); ++i) {
      if (threshold ? scores[i] > bar : scores[i] >= bar) entries_.push_back({scores[i], i});
    }
  }

  bool done() const { return next_ == entries_.size(); }

  // `wanted` is the least number that the caller still means to take.
  size_t take(size_t wanted) {
    if (next_ == sorted_) {
      const size_t count = std::min(entries_.size() - sorted_, 2 * std::max(wanted, sorted_));
      const std::span<Entry> rest = std::span(entries_).subspan(sorted_);
      const std::span<Entry> best = rest.first(count);
      std::nth_element(rest.begin(), best.end(), rest.end());
      std::sort(best.begin(), best.end());
      sorted_ += count;
    }
    return entries_[next_++].box;
  }

 private:
  struct Entry {
    float score;
    size_t box;
    bool operator<(const Entry& other) const {
      return score != other.score ? score > other.score : box < other.box;
    }
  };

  std::vector<Entry> entries_;
  size_t sorted_ = 0;
  size_t next_ = 0;
};

std::vector<Type> infer_suppress_boxes(std::span<const Type> operands, const Attributes&) {
  for (const Type& type : operands.first(2)) {
    expect_operand(type,
                   type.is_ranked_tensor() && type.shape.size() == 3 && type.dtype == DType::F32,
                   "f32 of rank 3");
  }
  for (const Type& type : operands.subspan(2)) {
    expect_operand(type,
                   type.is_ranked_tensor() && type.shape.empty() &&
                       (is_float(type.dtype) || is_integer(type.dtype)),
                   "a number");
  }
  return {Type{DType::I64, {kUnknownExtent, 3}}};
}

struct Limits {
  size_t boxes_per_class;
  float overlap;
  std::optional<float> score;
};

Limits limits_of(std::span<const RuntimeValue> operands) {
  const int64_t count = std::max<int64_t>(read_element<int64_t>(operands[2].tensor(), 0), 0);
  Limits limits = {static_cast<size_t>(count), read_element<float>(operands[3].tensor(), 0), {}};
  if (operands.size() > 4) limits.score = read_element<float>(operands[4].tensor(), 0);
  if (limits.overlap >= 0 && limits.overlap <= 1) return limits;
  throw Error(Kind::InvalidValue,
              fmt::format("iou_threshold must be from 0 to 1, but is {}", limits.overlap));
}

std::vector<RuntimeValue> run_suppress_boxes(const LibraryArguments& args) {
  const Tensor boxes = args.operands[0].tensor().aligned();
  const Tensor scores = args.operands[1].tensor().aligned();
  const int64_t classes = scores.extents()[1];
  const int64_t count = scores.extents()[2];
  if (boxes.extents() != Extents{scores.extents()[0], count, 4}) {
    throw Error(Kind::ShapeMismatch, fmt::format("the scores {} do not match the boxes {}",
                                                 describe(scores), describe(boxes)));
  }
  const Limits limits = limits_of(args.operands);
  const bool centred = integer_attribute(args.attributes, "centred") != 0;
  std::vector<int64_t> chosen;
  Ranking ranking;
  KeptBoxes kept;
  for (int64_t row = 0; row * count < scores.size(); ++row) {
    const int64_t image = row / classes;
    const std::span<const float> numbers = boxes.elements<float>().subspan(image * count * 4);
    ranking.start(scores.elements<float>().subspan(row * count, count), limits.score);
    kept.clear();
    while (kept.size() < limits.boxes_per_class && !ranking.done()) {
      constexpr size_t kFewBoxes = 256;
      if (kept.size() > kFewBoxes) args.context.check_interruption();
      const size_t index = ranking.take(limits.boxes_per_class - kept.size());
      const Box box = box_at(numbers.subspan(index * 4).first<4>(), centred);
      if (kept.overlap(box, limits.overlap)) continue;
      kept.add(box);
      chosen.insert(chosen.end(), {image, row % classes, static_cast<int64_t>(index)});
    }
  }
  return {Tensor::of_integers(DType::I64, {std::ssize(chosen) / 3, 3}, chosen)};
}

constexpr LibraryKernel kKernels[] = {
    {"suppress_boxes", 4, 5, infer_suppress_boxes, run_suppress_boxes},
};

}  // namespace

std::span<const LibraryKernel> nms_kernels() { return kKernels; }

}  // namespace onnxc::inline ir
