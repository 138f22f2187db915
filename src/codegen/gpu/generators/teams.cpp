#include "codegen/gpu/generators/teams.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "codegen/gpu/generators/map.h"

namespace onnxc::codegen::gpu {
namespace {

using loop::Expr;
using loop::Scalar;

constexpr int kFewestThreads = 128;
constexpr int kThreads = 256;
constexpr int kLargestTeam = 512;  // Leaves each thread 128 registers.
constexpr int kMostLanesAcross = 4;
constexpr int kNeighbours = 32;  // The elements that a warp should find side by side.
constexpr int kElementsPerThread = 16;
constexpr int kMostTurns = 8;
constexpr int64_t kBusyThreads = 64;  // On each multiprocessor.
constexpr int64_t kLongestShortRow = 1024;
// In elements for each thread: what is worth more launches, and what a segment then has.
constexpr int64_t kWorthCutting = 128;
constexpr int64_t kShortestSegment = 32;
constexpr int64_t kBlocksPerMultiprocessor = 4;
constexpr int64_t kPartialsPerMember = 8;
constexpr int64_t kSlotBytes = 8;

bool reduces_innermost(const Fusion& fusion) {
  int axis = static_cast<int>(fusion.extents.size()) - 1;
  while (axis >= 0 && fusion.extents[axis] == 1) --axis;
  return axis < 0 || std::ranges::count(fusion.reduced, axis) != 0;
}

int choose_size(const Teams& teams, const Gpu& gpu, int largest) {
  const int64_t items = teams.items.range().max;
  const auto is_too_small = [&](int size) {
    // With few lines, each thread takes half as much.
    const bool is_idle = teams.count.range().max < gpu.multiprocessors * kBusyThreads / size;
    const int64_t turns =
        std::min(kElementsPerThread / teams.lanes, kMostTurns) / (is_idle ? 2 : 1);
    return size * turns < items || (teams.along && size * teams.lanes < kNeighbours);
  };
  int size = 1;
  while (size < largest && size < items && is_too_small(size)) size *= 2;
  return size;
}

Dim groups_of(const Teams& teams) { return ceil_divide(teams.count, Dim(teams.per_block())); }

Dim choose_segments(const Teams& teams, const Gpu& gpu) {
  const Dim elements = teams.turns() * teams.lanes;
  const Condition is_long = at_least(elements, kWorthCutting + 1);
  const int64_t blocks = gpu.multiprocessors * kBlocksPerMultiprocessor;
  if (is_long.disproved() || groups_of(teams).range().min * 2 > blocks) return 1;
  const Dim room = min(blocks / max(groups_of(teams), 1), teams.size * kPartialsPerMember);
  return max(choose(is_long, min(elements / kShortestSegment, room), 1), 1);
}

// A bit has no address.
loop::Type stored_type(loop::Type type) {
  return {type.scalar == Scalar::Bit ? Scalar::I8 : type.scalar, type.lanes};
}
void store_value(Expr pointer, Expr value) {
  pointer.builder().store(pointer, convert(value, stored_type(value.type()).scalar));
}
Expr load_value(loop::Type type, Expr pointer) {
  return convert(pointer.builder().load(stored_type(type), pointer), type.scalar);
}

}  // namespace

Dim Teams::partial_words() const {
  return count * choose(at_least(segments, 2), segments, 0) * result_lanes();
}

Teams form_teams(const Fusion& fusion, const Gpu& gpu) {
  Teams teams = {.along = reduces_innermost(fusion)};
  if (teams.along) {
    teams.kept = {kept_axes(fusion), {}};
    teams.reduced = split_inner_run(fusion, fusion.reduced);
    teams.lanes = vector_lanes(fusion, teams.reduced.inner);
    teams.count = extent_of(fusion, teams.kept.outer);
    teams.items = vector_count(fusion, teams.reduced, teams.lanes);
    teams.size = choose_size(teams, gpu, teams.items.is_constant() ? kLargestTeam : kThreads);
    teams.threads = std::max(teams.size, kFewestThreads);
  } else {
    teams.kept = split_inner_run(fusion, kept_axes(fusion));
    teams.reduced = {{}, fusion.reduced};
    teams.lanes = std::min(vector_lanes(fusion, teams.kept.inner), kMostLanesAcross);
    teams.count = vector_count(fusion, teams.kept, teams.lanes);
    teams.items = extent_of(fusion, fusion.reduced);
    const int neighbours =
        lanes_for(extent_of(fusion, teams.kept.inner) / teams.lanes, kNeighbours / teams.lanes);
    teams.size = choose_size(teams, gpu, kThreads / neighbours);
    teams.threads = kThreads;
  }
  teams.segments = choose_segments(teams, gpu);
  return teams;
}

std::optional<ShortRows> teams_for_short_rows(const Teams& teams) {
  const int64_t longest = kLongestShortRow / teams.lanes;
  const Condition condition = at_most(teams.items, longest);
  if (!teams.along || teams.items.is_constant() || teams.size <= kWarpSize || condition.disproved())
    return std::nullopt;
  Teams warps = teams;
  warps.size = kWarpSize;
  warps.threads = kFewestThreads;
  warps.items = min(teams.items, longest);
  warps.segments = 1;
  return ShortRows{std::move(warps), condition};
}

TeamBuilder::TeamBuilder(const Fusion& fusion, const Teams& teams, const Gpu& gpu,
                         int partials_buffer)
    : KernelBuilder(gpu, groups_of(teams) * teams.segments, teams.threads),
      fusion_(fusion),
      teams_(teams),
      partials_buffer_(partials_buffer) {
  if (has_stages()) stage_ = convert(parameter(0), Scalar::I32);
  const int per_block = teams.per_block();
  member_ = teams.along ? thread() & (teams.size - 1) : quotient(thread(), per_block);
  team_in_block_ = teams.along ? quotient(thread(), teams.size) : thread() & (per_block - 1);
  if (teams.size == 1) member_ = i32(0);
  if (per_block == 1) team_in_block_ = i32(0);

  const Scalar item_type = index_type(teams.items * teams.lanes);
  Expr group = block();
  segment_ = begin_ = integer({item_type}, 0);
  segments_ = integer({item_type}, 1);
  end_ = index_as(item_type, teams.items);
  if (has_stages()) {
    const Expr groups = convert(parameter(groups_of(teams)), group.scalar());
    segment_ = convert(quotient(group, groups), item_type);
    group = remainder(group, groups);
    segments_ = convert(parameter(teams.segments), item_type);
    const Expr length =
        convert(parameter(ceil_divide(teams.turns(), teams.segments) * teams.size), item_type);
    begin_ = segment_ * length;
    end_ = min(begin_ + length, end_);
  }

  // Layers that differ only in their number of lines share a kernel.
  const Scalar team_type = index_type(teams.count * teams.result_lanes());
  team_ = (convert(group, team_type) * per_block) + convert(team_in_block_, team_type);
  is_real_ = integer({Scalar::Bit}, 1);
  if (per_block > 1) {
    const Expr count = convert(parameter(teams.count), team_type);
    is_real_ = team_ < count;
    team_ = min(team_, count - 1);
  }
}

Point TeamBuilder::point_at(Expr item) {
  std::vector<Coordinate> coordinates = teams_.along
                                            ? vector_at(fusion_, teams_.reduced, teams_.lanes, item)
                                            : vector_at(fusion_, teams_.kept, teams_.lanes, team_);
  coordinates.insert(coordinates.begin(), teams_.along ? Coordinate{teams_.kept.outer, team_}
                                                       : Coordinate{fusion_.reduced, item});
  return {fusion_, std::move(coordinates), {teams_.lanes}};
}

Point TeamBuilder::point_of_line() {
  if (teams_.along) return {fusion_, {{teams_.kept.outer, team_}, {{}, i32(0)}}, {}};
  return {fusion_, vector_at(fusion_, teams_.kept, teams_.lanes, team_), {teams_.lanes}};
}

int TeamBuilder::members_in_warp() const {
  return std::clamp(kWarpSize / spacing(), 1, teams_.size);
}

Expr TeamBuilder::reserve_exchange() {
  return reserve_shared(kSlotBytes * teams_.result_lanes() * teams_.threads / members_in_warp());
}

// `warp` counts those that the team has members in.
Expr TeamBuilder::exchange_slot(Expr room, Expr warp, loop::Type type) {
  return advance(room, (warp * teams_.per_block()) + team_in_block_,
                 bit_width(stored_type(type).scalar) / 8 * type.lanes);
}

Expr TeamBuilder::combine_members(Expr value, const Combine& combine) {
  const auto within_warp = [&](int members) {
    for (int distance = members / 2; distance > 0; distance /= 2)
      value = combine(value, shuffle(loop::ShuffleMode::Xor, value, i32(distance * spacing())));
  };
  const int in_warp = members_in_warp();
  const int warps = teams_.size / in_warp;
  within_warp(in_warp);
  if (warps == 1) return value;

  // With two rooms in turn, the barrier of one exchange also ends the reads of the one before.
  if (rooms_.size() < 2) rooms_.push_back(reserve_exchange());
  const Expr room = rooms_[exchanges_++ % 2];
  const loop::Type type = value.type();
  when(is_equal(member_ & (in_warp - 1), 0),
       [&] { store_value(exchange_slot(room, quotient(member_, in_warp), type), value); });
  barrier(*this);
  const int readers = std::min(warps, in_warp);
  for (int first = 0; first < warps; first += readers) {
    const Expr part =
        load_value(type, exchange_slot(room, (member_ & (readers - 1)) + first, type));
    value = first == 0 ? part : combine(value, part);
  }
  within_warp(readers);
  return value;
}

TeamBuilder::Prefix TeamBuilder::scan_members(Expr value, Expr identity, const Combine& combine) {
  const int in_warp = members_in_warp();
  const int warps = teams_.size / in_warp;
  const Expr place = member_ & (in_warp - 1);
  const auto earlier = [&](int distance) {
    return select(place < distance, identity,
                  shuffle(loop::ShuffleMode::Up, value, i32(distance * spacing())));
  };
  for (int distance = 1; distance < in_warp; distance *= 2)
    value = combine(earlier(distance), value);
  const Expr before = in_warp == 1 ? identity : earlier(1);
  if (warps == 1) {
    const Expr last = lane() | ((in_warp - 1) * spacing());
    return {before, in_warp == 1 ? value : shuffle(loop::ShuffleMode::From, value, last)};
  }

  const Expr room = reserve_exchange();
  const loop::Type type = value.type();
  const Expr own = quotient(member_, in_warp);
  when(is_equal(place, in_warp - 1), [&] { store_value(exchange_slot(room, own, type), value); });
  barrier(*this);
  const loop::Variable total(identity);
  const loop::Variable of_earlier_warps(identity);
  loop(i32(warps), [&](Expr other) {
    of_earlier_warps.set(select(is_equal(other, own), total.get(), of_earlier_warps.get()));
    total.set(combine(total.get(), load_value(type, exchange_slot(room, other, type))));
  });
  barrier(*this);
  return {combine(of_earlier_warps.get(), before), total.get()};
}

// Those of neighbouring threads lie side by side.
Expr TeamBuilder::partial_at(int stage, Expr segment) {
  const Expr count = index(teams_.count);
  const Expr slot = teams_.along ? (as_index(team_) * as_index(segments_)) + as_index(segment)
                                 : (as_index(segment) * count) + as_index(team_);
  return advance(buffer(partials_buffer_), (count * as_index(segments_) * stage) + slot,
                 kSlotBytes * teams_.result_lanes());
}

void TeamBuilder::leave_partial(int stage, Expr total) {
  when(is_equal(stage_, stage) & is_leader(),
       [&] { store_value(partial_at(stage, segment_), total); });
}

Expr TeamBuilder::gather_partials(int stage, Expr count, Expr identity, const Combine& combine) {
  const loop::Variable share(identity);
  loop(member(), count, teams_.size, [&](Expr segment) {
    share.set(combine(share.get(), load_value(identity.type(), partial_at(stage, segment))));
  });
  return share.get();
}

std::vector<GeneratedKernel> TeamBuilder::finish_stages(const std::string& name, int last_stage,
                                                        bool sweeps) {
  const GeneratedKernel whole = finish(name, product(fusion_.extents) * cost_of(fusion_));
  if (!has_stages()) return {whole};
  std::vector<GeneratedKernel> stages(last_stage + 1, whole);
  for (int stage = 0; stage <= last_stage; ++stage) {
    stages[stage].parameters.front() = stage;
    if (stage == last_stage) continue;
    stages[stage].tasks = choose(at_least(teams_.segments, 2), whole.tasks, 0);
    stages[stage].operations = 0;
  }
  if (!sweeps) stages.back().tasks = groups_of(teams_);
  return stages;
}

}  // namespace onnxc::codegen::gpu
