// How threads share the lines of a reduction or a scan.
//
// A line is all points that differ only along the reduced axes. A team of threads takes one, and
// its members take the line's items in turn, so that a warp always reads neighbours:
//
//   along    the innermost axis is reduced. An item is a vector along it, and the members are
//            neighbouring threads.
//   across   it is kept. A team takes a vector of lines, an item is one position of them, and
//            neighbouring threads are in neighbouring teams.
//
// Few long lines are cut into segments, each for a block. The kernel is then launched once for each
// stage: all but the last leave a partial result for each segment, which later stages combine.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "codegen/fusion/point.h"
#include "codegen/gpu/generators/kernel_builder.h"

namespace onnxc::codegen::gpu {

struct Teams {
  bool along = true;
  SplitAxes kept;
  SplitAxes reduced;
  int lanes = 1;
  int size = 1;     // A power of two.
  int threads = 0;  // In a block.
  Dim count;
  Dim items;         // Of each.
  Dim segments = 1;  // It depends on the sizes alone, and so does the order of every sum.

  int per_block() const { return threads / size; }
  int result_lanes() const { return along ? 1 : lanes; }
  Dim turns() const { return ceil_divide(items, Dim(size)); }
  // The i64 that hold the partial results of one stage.
  Dim partial_words() const;
};

Teams form_teams(const Fusion& fusion, const Gpu& gpu);

// For rows that only a run knows to be short: a warp to each.
struct ShortRows {
  Teams teams;
  Condition condition;
};
std::optional<ShortRows> teams_for_short_rows(const Teams& teams);

class TeamBuilder : public KernelBuilder {
 public:
  using Combine = std::function<loop::Expr(loop::Expr, loop::Expr)>;

  TeamBuilder(const Fusion& fusion, const Teams& teams, const Gpu& gpu, int partials_buffer);

  // These have the type of an item's number. [begin, end) is the block's segment.
  loop::Expr member() { return convert(member_, begin_.scalar()); }
  loop::Expr begin() const { return begin_; }
  loop::Expr end() const { return end_; }
  loop::Expr segment() const { return segment_; }
  loop::Expr segments() const { return segments_; }

  // The teams that fill up the last block repeat the last line, and must not store.
  loop::Expr is_real() const { return is_real_; }
  loop::Expr is_leader() { return is_real_ & is_equal(member_, 0); }

  Point point_at(loop::Expr item);
  Point point_of_line();  // For what is the same all along it.

  // Every thread of the block must reach these together.
  loop::Expr combine_members(loop::Expr value, const Combine& combine);
  struct Prefix {
    loop::Expr before;  // Of the earlier members.
    loop::Expr total;
  };
  Prefix scan_members(loop::Expr value, loop::Expr identity, const Combine& combine);

  bool has_stages() const { return teams_.segments != 1; }
  loop::Expr stage() const { return stage_; }
  void leave_partial(int stage, loop::Expr total);
  // This member's share of what that stage left for the first `count` segments.
  loop::Expr gather_partials(int stage, loop::Expr count, loop::Expr identity,
                             const Combine& combine);

  // The launches, in order. Only the last has blocks if there is one segment, and it has those of
  // one segment unless it `sweeps`.
  std::vector<GeneratedKernel> finish_stages(const std::string& name, int last_stage, bool sweeps);

 private:
  int spacing() const { return teams_.along ? 1 : teams_.per_block(); }
  int members_in_warp() const;
  loop::Expr exchange_slot(loop::Expr room, loop::Expr warp, loop::Type type);
  loop::Expr reserve_exchange();
  loop::Expr partial_at(int stage, loop::Expr segment);

  const Fusion& fusion_;
  const Teams& teams_;
  int partials_buffer_;
  loop::Expr stage_;
  loop::Expr member_;  // An i32, as is the next.
  loop::Expr team_in_block_;
  loop::Expr team_;
  loop::Expr is_real_;
  loop::Expr segment_;
  loop::Expr segments_;
  loop::Expr begin_;
  loop::Expr end_;
  std::vector<loop::Expr> rooms_;
  int exchanges_ = 0;
};

}  // namespace onnxc::codegen::gpu
