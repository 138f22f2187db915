#include "codegen/cpu/lower/winograd_choice.h"

#include <algorithm>
#include <cstdlib>
#include <queue>
#include <set>

#include "base/support/checked.h"
#include "base/support/thread_pool.h"
#include "codegen/cpu/lower/packing.h"
#include "codegen/cpu/lower/short_sums.h"
#include "ir/evaluator/evaluate.h"

namespace onnxc::codegen::cpu {
namespace {

constexpr int64_t kFewestChannels = 8;
constexpr int64_t kLongestSum = 8192;  // Its terms are added in one run.
constexpr int64_t kLongestDilation = 64;
constexpr int64_t kLargestInput = 255;  // Of integers, in magnitude.
constexpr int64_t kLargestWeight = 128;
constexpr size_t kMaxAxes = 3;
// Guessing too large costs more than too small: few tiles wait for their filters.
constexpr int64_t kMarginForUnknown = 4;
constexpr int64_t kSmallestUnknownSide = 16;
constexpr int64_t kShortestUnknownLine = 96;

constexpr double kMultiplyAddsPerCycle = 2;  // Of vectors.
constexpr double kBytesPerCycle = 6;         // From memory.
constexpr double kCyclesPerTransform = 2.5;  // Of one vector, along one axis.
constexpr double kWorthwhile =
    0.85;  // Of the direct kernel's time, for floats, which lose accuracy.

struct Candidate {
  WinogradTile tile;  // Empty for the direct kernel.
  double cycles = 0;
  double bytes = 0;
};

struct Problem {
  double filters;
  double channels;  // In 32-bit words.
  double batch;
  std::vector<int64_t> extents;
  const Window& window;
  bool integers = false;
  double direct_speed = 1;  // Of its multiplications, over those of the transformed operands.
};

// Bytes, less their zero point or not, by i8. A matrix unit leaves 16-bit products far behind.
bool has_small_integers(const Graph& graph, const Primitive& convolution, const Target& target) {
  const Type& filters = graph.at(convolution.operands[1]).type;
  return compute_type(convolution.operation) == ComputeType::Int8 &&
         (filters.dtype == DType::I8 ? target.matrix_unit == MatrixUnit::None
                                     : is_widened(graph, convolution.operands[1])) &&
         filters.shape[1] % (target.vector_bytes / 2) == 0;
}

// How much faster bytes are multiplied than 16-bit integers.
double speed_of_bytes(const Graph& graph, const Primitive& convolution, const Target& target) {
  if (!lacks_byte_dot(graph, convolution, target)) return target.multiplies_pairs ? 2 : 4;
  const Shape& shape = graph.at(convolution.operands[1]).type.shape;
  View filters = opt::dense_view(DType::I8, shape, opt::row_major(shape.size()));
  filters.id = convolution.operands[1];
  return plan_bytes(graph, convolution, filters, target).speed;
}

// The greatest sum of the magnitudes of one filter's weights.
int64_t heaviest_filter(const Tensor& filters) {
  const std::vector<int64_t> weights = filters.to_integers();
  std::vector<int64_t> sums(filters.extents().front());
  const size_t each = weights.size() / sums.size();
  for (size_t i = 0; i < weights.size(); ++i) sums[i / each] += std::abs(weights[i]);
  return std::ranges::max(sums);
}

// Keeps the direct kernel, and the faster ones that no input can make overflow.
void keep_exact(const Graph& graph, ValueId filters, std::vector<Candidate>& candidates) {
  const double direct_cycles = candidates.front().cycles;
  std::erase_if(candidates, [&](const Candidate& candidate) {
    return candidate.cycles > direct_cycles || largest_exact_sum(candidate.tile) == 0;
  });
  int64_t heaviest =
      product(std::span(graph.at(filters).type.shape).subspan(1)).constant() * kLargestWeight;
  const auto may_overflow = [&](const Candidate& candidate) {
    return !candidate.tile.empty() && heaviest * kLargestInput > largest_exact_sum(candidate.tile);
  };
  if (std::ranges::none_of(candidates, may_overflow)) return;
  heaviest = heaviest_filter(evaluate_constant(graph, filters));
  std::erase_if(candidates, may_overflow);
}

bool is_eligible(const Graph& graph, const opt::Roles& roles, ValueId id, const Target& target) {
  const Primitive& primitive = graph.at(id);
  const auto* convolution = std::get_if<Convolution>(&primitive.operation);
  if (convolution == nullptr || roles.role[id] != opt::Role::Anchor || convolution->groups != 1)
    return false;
  const Window& window = convolution->window;
  const Type& filters = graph.at(primitive.operands[1]).type;
  if (!filters.is_static() || !roles.is_ready(primitive.operands[1]) ||
      (filters.dtype != DType::F32 && !has_small_integers(graph, primitive, target)))
    return false;
  for (size_t axis = 0; axis < window.sizes.size(); ++axis)
    if (window.strides[axis] != 1 || window.dilations[axis] > kLongestDilation) return false;
  return window.sizes.size() <= kMaxAxes && product(window.sizes).constant() > 1 &&
         std::min(filters.shape[0].constant(), filters.shape[1].constant()) >= kFewestChannels;
}

// Errors multiply from axis to axis, so only a filter along one axis gets eight points.
std::vector<WinogradTile> possible_tiles(const Window& window, DType dtype) {
  const bool is_line = std::ranges::count(window.sizes, Dim(1)) + 1 == std::ssize(window.sizes);
  const int most_points = is_line && is_float(dtype) ? 8 : 6;
  std::vector<WinogradTile> tiles = {{}};
  for (const Dim size : window.sizes) {
    std::vector<WinogradAxis> cuts = {{1, 1, size.constant()}};
    for (int points = 4; points <= most_points; points += 2)
      for (int taps = 2; taps < points && taps <= size.constant(); ++taps)
        cuts.push_back({points - taps + 1, taps, ceil_divide(size.constant(), int64_t{taps})});
    std::vector<WinogradTile> longer;
    for (const WinogradTile& tile : tiles) {
      for (const WinogradAxis& cut : cuts) {
        longer.push_back(tile);
        longer.back().push_back(cut);
      }
    }
    tiles = std::move(longer);
  }
  return tiles;
}

// The tile without transforms stands for the direct kernel.
Candidate estimate(const Problem& problem, const WinogradTile& tile, const Target& target) {
  const double lanes = target.vector_bytes / double{sizeof(float)};
  const auto planes = static_cast<double>(plane_count(tile));
  const double depth = problem.channels * static_cast<double>(piece_count(tile));
  double tiles = problem.batch;
  double passes = 0;
  for (size_t axis = 0; axis < tile.size(); ++axis) {
    tiles *= static_cast<double>(
        tiles_along(tile[axis], problem.extents[axis], problem.window.dilations[axis]).constant());
    if (tile[axis].points() > 1 || (planes > 1 && axis + 1 == tile.size())) ++passes;
  }
  const double weights = planes * depth * problem.filters;
  const bool is_direct = planes == 1;
  // The direct kernel stores integer weights as bytes.
  const double bytes = weights * sizeof(float) / (is_direct && problem.integers ? 2 : 1);
  const double arithmetic =
      tiles * weights / lanes / kMultiplyAddsPerCycle / (is_direct ? problem.direct_speed : 1);
  const double reading = bytes / kBytesPerCycle;
  const double transforms =
      tiles * planes * passes * (depth + problem.filters) / lanes * kCyclesPerTransform;
  // Arithmetic hides most of the reading, or the other way round.
  const double cycles =
      std::max(arithmetic, reading) + (std::min(arithmetic, reading) / 4) + transforms;
  return is_direct ? Candidate{{}, cycles * (problem.integers ? 1 : kWorthwhile), bytes}
                   : Candidate{tile, cycles, bytes};
}

// The direct kernel first.
std::vector<Candidate> candidates_for(const Graph& graph, const Primitive& primitive,
                                      const opt::ShapeHints& hints, const Target& target) {
  const Primitive& filters = graph.at(primitive.operands[1]);
  const Shape& result = primitive.type.shape;
  const bool integers = is_integer(filters.type.dtype);
  Problem problem = {
      static_cast<double>(filters.type.shape[0].constant()),
      static_cast<double>(filters.type.shape[1].constant()) / (integers ? 2 : 1),
      result[0].is_constant() ? static_cast<double>(result[0].constant()) : 1,
      {},
      std::get<Convolution>(primitive.operation).window,
      integers,
      filters.type.dtype == DType::I8 ? speed_of_bytes(graph, primitive, target) : 1};
  const int64_t least = result.size() == 3 ? kShortestUnknownLine : kSmallestUnknownSide;
  for (const Dim extent : std::span(result).subspan(2))
    problem.extents.push_back(extent.is_constant()
                                  ? extent.constant()
                                  : std::max(hints(extent) / kMarginForUnknown, least));
  std::vector<Candidate> candidates;
  for (const WinogradTile& tile : possible_tiles(problem.window, filters.type.dtype))
    if (candidates.empty() || piece_count(tile) * filters.type.shape[1].constant() <= kLongestSum)
      candidates.push_back(estimate(problem, tile, target));
  if (integers) {
    keep_exact(graph, primitive.operands[1], candidates);
    return candidates;
  }
  // Floats keep their plain filters too, for the tiles that are summed directly, and a weight for
  // each channel.
  for (Candidate& candidate : std::span(candidates).subspan(1))
    candidate.bytes += candidates.front().bytes + (problem.channels * sizeof(float));
  // The direct kernel stores such weights in half the bits.
  if (is_widened(graph, primitive.operands[1])) candidates.front().bytes /= 2;
  return candidates;
}

// Reading the filters is costly, so it is shared among threads.
std::vector<ValueId> with_suitable_filters(const Graph& graph, std::vector<ValueId> convolutions) {
  constexpr ValueId kUnsuitable = -1;
  ThreadPool pool(
      static_cast<int>(std::clamp<int64_t>(std::ssize(convolutions), 1, available_threads())));
  share_out(pool, convolutions, [&](ValueId& id) {
    const ValueId filters = graph.at(id).operands[1];
    if (is_float(graph.at(filters).type.dtype) &&
        !suits_winograd(evaluate_constant(graph, filters)))
      id = kUnsuitable;
  });
  std::erase(convolutions, kUnsuitable);
  return convolutions;
}

double constant_bytes(const Graph& graph, const opt::Roles& roles) {
  std::set<const std::byte*> counted;
  double bytes = 0;
  for (ValueId id = 0; id < graph.size(); ++id) {
    const auto* constant = std::get_if<Constant>(&graph.at(id).operation);
    if (constant != nullptr && roles.role[id] != opt::Role::Dead &&
        constant->tensor.dtype() != DType::String &&
        counted.insert(constant->tensor.bytes()).second)
      bytes += static_cast<double>(constant->tensor.byte_size());
  }
  return bytes;
}

}  // namespace

WinogradChoices choose_winograd_tiles(const Graph& graph, const opt::Roles& roles,
                                      const opt::ShapeHints& hints, const Target& target,
                                      double weight_growth) {
  std::map<ValueId, std::vector<Candidate>> candidates;  // The present choice first.
  std::priority_queue<std::pair<double, ValueId>> by_gain;
  double room = (weight_growth - 1) * constant_bytes(graph, roles);
  // The step that fits and saves the most for each byte, and that gain.
  const auto best_step = [&](const std::vector<Candidate>& all) {
    std::pair<double, size_t> best = {0, 0};
    for (size_t i = 1; i < all.size(); ++i) {
      const double growth = std::max(all[i].bytes - all[0].bytes, 1.0);
      if (growth <= room) best = std::max(best, {(all[0].cycles - all[i].cycles) / growth, i});
    }
    return best.first > 0 ? best : std::pair<double, size_t>();
  };
  std::vector<ValueId> gaining;
  for (ValueId id = 0; id < graph.size(); ++id) {
    if (!is_eligible(graph, roles, id, target)) continue;
    candidates[id] = candidates_for(graph, graph.at(id), hints, target);
    if (best_step(candidates[id]).second != 0) gaining.push_back(id);
  }
  for (const ValueId id : with_suitable_filters(graph, gaining))
    by_gain.emplace(best_step(candidates[id]).first, id);

  WinogradChoices choices;
  while (!by_gain.empty()) {
    const auto [expected, id] = by_gain.top();
    by_gain.pop();
    std::vector<Candidate>& all = candidates[id];
    const auto [gain, step] = best_step(all);
    if (step == 0) continue;
    if (gain >= expected) {
      room -= all[step].bytes - all[0].bytes;
      all[0] = all[step];
      choices[id] = all[0].tile;
    }
    by_gain.emplace(best_step(all).first, id);
  }
  return choices;
}

}  // namespace onnxc::codegen::cpu
