#include "codegen/gpu/generators/scatter.h"

#include <algorithm>
#include <functional>
#include <string>
#include <utility>

#include "codegen/fusion/elementwise.h"
#include "codegen/gpu/generators/kernel_builder.h"
#include "codegen/gpu/generators/map.h"
#include "codegen/gpu/generators/merge_sort.h"

namespace onnxc::codegen::gpu {
namespace {

using loop::Expr;
using loop::Scalar;

constexpr int kThreads = 256;
constexpr int64_t kLongestWalk = 32;
// With this many threads on each multiprocessor, a long walk leaves nothing idle.
constexpr int64_t kBusyThreads = 1024;

const Store& store_of(const Fusion& fusion) { return fusion.stores.front(); }
DType dtype_of(const Fusion& fusion) { return fusion.terms[store_of(fusion).term].dtype; }

bool is_followed(const Fusion& fusion, int axis) {
  return store_of(fusion).access.strides[axis] != 0;
}

bool moves_indices(const Fusion& fusion, int axis) {
  return std::ranges::any_of(store_of(fusion).access.indexed, [&](const IndexedAxis& indexed) {
    const Shape& strides = fusion.terms[indexed.index].access.strides;
    return !strides.empty() && strides[axis] != 0;
  });
}

// The axes of the updates: a thread takes a vector along the `parallel` ones, for each position,
// or for some one position, along the `ordered` ones.
struct Partition {
  Partition(const Fusion& fusion, const std::function<bool(int)>& is_ordered) {
    Axes others;
    for (const int axis : kept_axes(fusion)) (is_ordered(axis) ? ordered : others).push_back(axis);
    parallel = split_inner_run(fusion, others);
    if (!parallel.inner.empty() && !moves_indices(fusion, parallel.inner.back()))
      lanes = vector_lanes(fusion, parallel.inner);
    vectors = vector_count(fusion, parallel, lanes);
    positions = extent_of(fusion, ordered);
  }

  Point point_at(const Fusion& fusion, Expr position, Expr vector) const {
    std::vector<Coordinate> coordinates = vector_at(fusion, parallel, lanes, vector);
    coordinates.insert(coordinates.begin(), {ordered, position});
    return {fusion, std::move(coordinates), {lanes}};
  }

  Axes ordered;
  SplitAxes parallel;
  int lanes = 1;
  Dim vectors;
  Dim positions;
};

Partition for_walking(const Fusion& fusion) {
  return {fusion, [&](int axis) { return !is_followed(fusion, axis); }};
}

// A position then has one set of indices, and its slice of the updates one place.
Partition into_slices(const Fusion& fusion) {
  return {fusion,
          [&](int axis) { return !is_followed(fusion, axis) || moves_indices(fusion, axis); }};
}

// Calls `body` in a thread for each number below the count.
GeneratedKernel for_each_number(Dim count, Scalar type, const Gpu& gpu, std::string name,
                                const std::function<void(KernelBuilder&, Expr)>& body) {
  KernelBuilder b(gpu, ceil_divide(count, Dim(kThreads)), kThreads);
  const Expr number = (convert(b.block(), type) * kThreads) + convert(b.thread(), type);
  b.when(number < convert(b.parameter(count), type), [&] { body(b, number); });
  return b.finish(std::move(name), count);
}

Scalar number_type(const Fusion& fusion) { return index_type(product(fusion.extents)); }

struct Place {
  Expr number;
  Expr is_valid;
};

// How the places are numbered: a step along each axis of the updates, and for each index.
struct Numbering {
  Shape strides;
  Shape index_strides;
  Dim count = 1;
};

Numbering dense_numbering(const Fusion& fusion, const Axes& ordered) {
  Numbering numbering = {.strides = Shape(fusion.extents.size())};
  const auto next_stride = [&](Dim extent) {
    return std::exchange(numbering.count, numbering.count * extent);
  };
  for (const IndexedAxis& axis : store_of(fusion).access.indexed)
    numbering.index_strides.push_back(next_stride(axis.extent));
  for (auto axis = ordered.rbegin(); axis != ordered.rend(); ++axis)
    if (is_followed(fusion, *axis)) numbering.strides[*axis] = next_stride(fusion.extents[*axis]);
  return numbering;
}

Place place_of(const Fusion& fusion, const Numbering& numbering, const Coordinate& position) {
  loop::Builder& b = position.index.builder();
  const Access& access = store_of(fusion).access;
  Point point(fusion, {position}, {});
  Place place = {offset_of(position, fusion.extents, numbering.strides),
                 b.integer({Scalar::Bit}, 1)};
  for (size_t i = 0; i < access.indexed.size(); ++i) {
    const IndexedAxis& axis = access.indexed[i];
    const CheckedIndex checked =
        check_index(fusion, point.value(axis.index), axis.extent, access.check);
    place = {place.number + (checked.index * b.index(numbering.index_strides[i])),
             place.is_valid & checked.is_valid};
  }
  return place;
}

class OrderedScatter {
 public:
  OrderedScatter(const Fusion& fusion, int room_buffer, const Gpu& gpu)
      : fusion_(fusion),
        room_buffer_(room_buffer),
        gpu_(gpu),
        slices_(into_slices(fusion)),
        numbering_(dense_numbering(fusion, slices_.ordered)),
        type_(number_type(fusion)) {}

  // The room has, for each place, the last position that goes there.
  std::vector<GeneratedKernel> by_bidding() const {
    const auto winner = [&](KernelBuilder& b, Expr place) {
      return advance(b.buffer(room_buffer_), place, bit_width(type_) / 8);
    };
    const auto clear = [&](KernelBuilder& b, Expr place) {
      b.store(winner(b, place), b.integer({type_}, 0));
    };
    const auto bid = [&](KernelBuilder& b, Expr position) {
      const Place place = place_at(position);
      b.when(place.is_valid,
             [&] { atomic(loop::AtomicOp::Max, winner(b, place.number), position); });
    };
    const auto write = [&](KernelBuilder& b, Expr position, Expr vector) {
      const Place place = place_at(position);
      b.when(place.is_valid, [&] {
        b.when(is_equal(b.load({type_}, winner(b, place.number)), position),
               [&] { slices_.point_at(fusion_, position, vector).store_all(); });
      });
    };
    return {
        for_each_number(numbering_.count, index_type(numbering_.count), gpu_, "clear bids", clear),
        for_each_number(slices_.positions, type_, gpu_, "bid for places", bid),
        for_each_vector_of_slices("scatter winners", write)};
  }

  // The room has pairs of a place, which is -1 for a bad index, and a position.
  std::vector<GeneratedKernel> by_sorting() const {
    const auto list = [&](KernelBuilder& b, Expr position) {
      const Place place = place_at(position);
      const Expr first = splat(select(place.is_valid, place.number, b.index(-1)), 2);
      b.store(advance(b.buffer(room_buffer_), position, kPairBytes),
              insert(first, 1, as_index(position)));
    };
    const MergeSort sort = generate_merge_sort(room_buffer_, slices_.positions, gpu_);
    std::vector<GeneratedKernel> launches = sort.launches;
    launches.insert(launches.begin(),
                    for_each_number(slices_.positions, type_, gpu_, "list places", list));
    launches.push_back(
        for_each_vector_of_slices("scatter runs", [&](KernelBuilder& b, Expr rank, Expr vector) {
          combine_run(b, advance(b.buffer(room_buffer_), b.index(sort.first), kPairBytes), rank,
                      vector);
        }));
    return launches;
  }

 private:
  Place place_at(Expr position) const {
    return place_of(fusion_, numbering_, {slices_.ordered, position});
  }

  GeneratedKernel for_each_vector_of_slices(
      std::string name, const std::function<void(KernelBuilder&, Expr, Expr)>& body) const {
    return for_each_number(slices_.positions * slices_.vectors, type_, gpu_, std::move(name),
                           [&](KernelBuilder& b, Expr number) {
                             const Expr vectors = b.index_as(type_, max(slices_.vectors, 1));
                             body(b, quotient(number, vectors), remainder(number, vectors));
                           });
  }

  // If a run of one place starts at this rank.
  void combine_run(KernelBuilder& b, Expr pairs, Expr rank, Expr vector) const {
    const Store& store = store_of(fusion_);
    const DType dtype = dtype_of(fusion_);
    Fusion in_place = fusion_;  // Its last term is what the place holds.
    in_place.terms.push_back({.kind = Term::Kind::Load, .dtype = dtype, .access = store.access});
    const auto held = static_cast<TermId>(fusion_.terms.size());

    const auto place_in = [&](Expr at) {
      return b.load({Scalar::I64}, advance(pairs, at, kPairBytes));
    };
    const auto point_in = [&](Expr at) {
      const Expr position =
          b.load({Scalar::I64}, advance(advance(pairs, at, kPairBytes), kPairBytes / 2));
      return slices_.point_at(in_place, convert(position, type_), vector);
    };
    const Expr count = b.index_as(type_, slices_.positions);
    const Expr place = place_in(rank);
    const Expr starts_run = is_equal(rank, 0) | is_not_equal(place_in(max(rank - 1, 0)), place);
    b.when(starts_run & (0 <= place), [&] {
      Point first = point_in(rank);
      const loop::Variable total(first.value(held));
      b.loop_by(rank, count, [&](Expr at) {
        const Expr update = point_in(at).value(store.term);
        total.set(emit_combine(store.combiner, total.get(), update, dtype));
        return select(is_equal(place_in(min(at + 1, count - 1)), place), at + 1, count);
      });
      first.define(held, total.get());
      first.store({store.access, held});
    });
  }

  const Fusion& fusion_;
  int room_buffer_;
  const Gpu& gpu_;
  Partition slices_;
  Numbering numbering_;
  Scalar type_;
};

}  // namespace

Condition suits_walking(const Fusion& fusion, const Gpu& gpu) {
  const Partition walk = for_walking(fusion);
  return at_most(walk.positions, kLongestWalk) || at_most(walk.vectors, 0) ||
         at_least(walk.vectors, gpu.multiprocessors * kBusyThreads);
}

GeneratedKernel generate_walking_scatter(const Fusion& fusion, const Gpu& gpu) {
  const Partition walk = for_walking(fusion);
  const Scalar type = number_type(fusion);
  return for_each_number(walk.vectors, type, gpu, "scatter", [&](KernelBuilder& b, Expr vector) {
    b.loop(b.index_as(type, walk.positions),
           [&](Expr position) { walk.point_at(fusion, position, vector).store_all(); });
  });
}

GeneratedKernel generate_periodic_scatter(const Fusion& fusion, Dim period, const Gpu& gpu) {
  const Partition walk = for_walking(fusion);
  const Dim apart = min(max(period, 1), walk.positions);
  const Scalar type = index_type(product(fusion.extents) * 2);  // The last step overshoots.
  return for_each_number(
      apart * walk.vectors, type, gpu, "scatter", [&](KernelBuilder& b, Expr number) {
        const Expr vectors = b.index_as(type, max(walk.vectors, 1));
        b.loop_by(quotient(number, vectors), b.index_as(type, walk.positions), [&](Expr position) {
          walk.point_at(fusion, position, remainder(number, vectors)).store_all();
          return position + b.index_as(type, apart);
        });
      });
}

std::optional<GeneratedKernel> generate_atomic_scatter(const Fusion& fusion, const Gpu& gpu) {
  const Store& store = store_of(fusion);
  const DType dtype = dtype_of(fusion);
  const bool is_extreme = store.combiner == Combiner::Min || store.combiner == Combiner::Max;
  if (!is_integer(dtype) || bit_width(dtype) < 32 ||
      !(store.combiner == Combiner::Add || (is_extreme && is_signed_integer(dtype))))
    return std::nullopt;
  const loop::AtomicOp op = !is_extreme                       ? loop::AtomicOp::Add
                            : store.combiner == Combiner::Min ? loop::AtomicOp::Min
                                                              : loop::AtomicOp::Max;
  Numbering in_memory = {.strides = store.access.strides};
  for (const IndexedAxis& axis : store.access.indexed)
    in_memory.index_strides.push_back(axis.stride);
  const auto update = [&](KernelBuilder& b, Expr number) {
    const Coordinate position = {kept_axes(fusion), number};
    const Expr value = Point(fusion, {position}, {}).value(store.term);
    const Place place = place_of(fusion, in_memory, position);
    b.when(place.is_valid, [&] {
      atomic(op, advance(b.buffer(store.access.buffer), place.number, element_bytes(dtype)), value);
    });
  };
  return for_each_number(product(fusion.extents), number_type(fusion), gpu, "scatter atomically",
                         update);
}

ScatterRoom room_for_ordered_scatter(const Fusion& fusion) {
  const Partition slices = into_slices(fusion);
  if (store_of(fusion).combiner != Combiner::Replace) return {DType::I64, slices.positions * 4};
  return {number_type(fusion) == Scalar::I32 ? DType::I32 : DType::I64,
          dense_numbering(fusion, slices.ordered).count};
}

std::vector<GeneratedKernel> generate_ordered_scatter(const Fusion& fusion, int room_buffer,
                                                      const Gpu& gpu) {
  const OrderedScatter scatter(fusion, room_buffer, gpu);
  return store_of(fusion).combiner == Combiner::Replace ? scatter.by_bidding()
                                                        : scatter.by_sorting();
}

}  // namespace onnxc::codegen::gpu
