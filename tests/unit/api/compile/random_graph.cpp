#include "unit/api/compile/random_graph.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/builder.h"

namespace onnxc::api {
namespace {

constexpr int64_t kLargestSymbol = 19;
constexpr int64_t kMaxElements = 20'000;

class GraphMaker {
 public:
  explicit GraphMaker(uint32_t seed) : random_(seed), dynamic_(chance(2)) {}

  std::unique_ptr<Graph> make() {
    for (const char* name : {"A", "B", "U"}) symbols_.push_back(graph_->dims().new_symbol(name));
    input(*graph_, "sizes", {DType::Bool, symbols_});
    Shape shape(between(1, 4));
    do {
      for (Dim& dim : shape) dim = extent();
    } while (largest(product(shape)) > kMaxElements / 4);
    items_.push_back({input(*graph_, "x", {DType::F32, shape}), true});
    grow(between(3, 12));

    std::vector<Value> results;
    for (const Item& item : items_)
      if (!item.used || chance(8)) results.push_back(item.value);
    graph_->set_results(results);
    return std::move(graph_);
  }

 private:
  struct Item {
    Value value;         // Always f32.
    bool exact = false;  // Compiled code and the evaluator agree on every bit.
    bool used = false;
  };
  using Step = Item (GraphMaker::*)(Item);

  int between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  bool chance(int one_in) { return between(1, one_in) == 1; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, static_cast<int>(choices.size()) - 1)];
  }
  int axis_of(Value x) { return between(0, x.rank() - 1); }
  Dim extent() {
    return dynamic_ && chance(3) ? symbols_[between(0, 1)]
                                 : Dim(one_of({1, 2, 3, 4, 5, 8, 9, 16, 17, 33}));
  }
  int64_t largest(Dim dim) const {
    return evaluate(dim, std::vector<int64_t>(graph_->dims().symbol_count(), kLargestSymbol));
  }
  Value number(double x) { return scalar(*graph_, DType::F32, x); }
  Value per_term(Value sum, Dim terms) {
    return binary(BinaryOp::Multiply, sum,
                  number(1 / std::sqrt(1.0 + static_cast<double>(largest(terms)))));
  }

  void grow(int count) {
    using G = GraphMaker;
    for (int i = 0; i < count; ++i) {
      const size_t chosen = chance(3) ? random_() % items_.size() : items_.size() - 1;
      const Item x = items_[chosen];
      const Step step =
          x.value.rank() == 0
              ? &G::reshaped
              : one_of<Step>({&G::mapped,     &G::mapped,     &G::combined,   &G::combined,
                              &G::combined,   &G::selected,   &G::rounded,    &G::transposed,
                              &G::transposed, &G::reshaped,   &G::reshaped,   &G::sliced,
                              &G::stretched,  &G::padded,     &G::joined,     &G::gathered,
                              &G::scattered,  &G::reduced,    &G::normalized, &G::scanned,
                              &G::multiplied, &G::multiplied, &G::convolved,  &G::convolved,
                              &G::pooled,     &G::controlled});
      const Item next = (this->*step)(x);
      if (next.value == x.value || largest(product(next.value.shape())) > kMaxElements) continue;
      items_[chosen].used = true;
      items_.push_back({next.value, next.exact});
    }
  }

  // A new constant or input. Inside a region, where there are no inputs, it may be a broadcast.
  Value fresh(const Shape& shape, DType dtype = DType::F32) {
    const Type type = {dtype, shape};
    if (graph_->current_region() == kRootRegion && (!type.is_static() || chance(3)))
      return input(*graph_, "x", type);
    Extents extents;
    for (const Dim dim : shape) extents.push_back(dim.is_constant() ? dim.constant() : 1);
    return broadcast_to(constant(*graph_, random_tensor(dtype, extents, random_)), shape);
  }

  // Something that broadcasts to the shape of `x`.
  Item partner(Value x) {
    const auto fits = [](Dim own, Dim wanted) { return own == wanted || own == 1; };
    for (Item& item : items_) {
      const Shape& own = item.value.shape();
      if (item.value != x &&
          std::equal(own.begin(), own.end(), x.shape().begin(), x.shape().end(), fits) &&
          chance(2)) {
        item.used = true;
        return item;
      }
    }
    Shape shape = x.shape();
    const bool uniform = chance(5);
    for (Dim& dim : shape) {
      if (uniform || chance(3)) dim = 1;
      if (dim == symbols_[0] && chance(3)) dim = symbols_[2];
    }
    return {fresh(shape), true};
  }

  Item mapped(Item x) {
    const UnaryOp op = one_of({UnaryOp::Negate, UnaryOp::Abs, UnaryOp::Tanh, UnaryOp::Erf,
                               UnaryOp::Sigmoid, UnaryOp::Sin});
    if (chance(4)) return {binary(BinaryOp::Max, x.value, number(0)), x.exact};
    return {unary(op, x.value), x.exact && op <= UnaryOp::Abs};
  }

  Item combined(Item x) {
    const BinaryOp op =
        one_of({BinaryOp::Add, BinaryOp::Add, BinaryOp::Subtract, BinaryOp::Multiply,
                BinaryOp::Divide, BinaryOp::Min, BinaryOp::Max});
    Item y = partner(x.value);
    if (op == BinaryOp::Divide) {
      y.value = binary(BinaryOp::Add, unary(UnaryOp::Abs, y.value), number(1));
    } else if (chance(2)) {
      std::swap(x, y);
    }
    return {binary(op, x.value, y.value), x.exact && y.exact && op >= BinaryOp::Min};
  }

  Item selected(Item x) {
    const Item y = partner(x.value);
    const Value condition = x.exact && y.exact ? compare(CompareOp::Less, x.value, y.value)
                                               : fresh(y.value.shape(), DType::Bool);
    return {select(condition, x.value, y.value), x.exact && y.exact};
  }

  Item rounded(Item x) {
    if (!x.exact) return {cast(unary(UnaryOp::Negate, cast(x.value, DType::F64)), DType::F32)};
    const DType narrow =
        one_of({DType::F16, DType::BF16, DType::I8, DType::I32, DType::I64, DType::Bool});
    const Value scaled =
        is_integer(narrow) ? binary(BinaryOp::Multiply, x.value, number(2)) : x.value;
    Item result = {cast(binary(BinaryOp::Min, scaled, number(2)), narrow), true};
    if (chance(2)) result = transposed(result);
    return {cast(result.value, DType::F32), true};
  }

  Item transposed(Item x) {
    Axes order(x.value.rank());
    std::iota(order.begin(), order.end(), 0);
    for (int& axis : order) std::swap(axis, order[axis_of(x.value)]);
    return {transpose(x.value, order), x.exact};
  }

  Item reshaped(Item x) {
    Shape shape = x.value.shape();
    if (shape.empty()) return {reshape(x.value, {1, 1}), x.exact};
    const int axis = axis_of(x.value);
    if (axis > 0 && (shape.size() > 4 || chance(2))) {
      shape[axis - 1] = shape[axis - 1] * shape[axis];
      shape.erase(shape.begin() + axis);
    } else if (product(shape) == 1) {
      shape.clear();
    } else {
      Dim factor = one_of<Dim>({2, 3, 4, symbols_[0]});
      if (shape[axis] / factor * factor != shape[axis]) factor = 1;
      shape[axis] = shape[axis] / factor;
      shape.insert(shape.begin() + axis + between(0, 1), factor);
    }
    return {reshape(x.value, shape), x.exact};
  }

  Item sliced(Item x) {
    const int axis = axis_of(x.value);
    const Dim length = x.value.dim(axis);
    const int step = one_of({1, 1, 2, 3, -1, -2});
    const Dim skipped = min(between(0, 2), max(length - 1, 0));
    const Dim size = ceil_divide(length - skipped, Dim(std::abs(step)));
    return {slice(x.value, axis, step > 0 ? skipped : length - 1 - skipped, max(size, 0), step),
            x.exact};
  }

  Item stretched(Item x) {
    Shape shape = x.value.shape();
    for (Dim& dim : shape)
      if (dim == 1) dim = extent();
    if (shape == x.value.shape() && shape.size() < 4) shape.insert(shape.begin(), extent());
    return {broadcast_to(x.value, shape), x.exact};
  }

  Item padded(Item x) {
    Shape before;
    Shape after;
    for (const Dim dim : x.value.shape()) {
      before.emplace_back(chance(2) ? 0 : between(dim.range().min > 1 ? -1 : 0, 2));
      after.emplace_back(chance(2) ? 0 : between(0, 2));
    }
    return {pad(x.value, chance(2) ? number(0) : fresh({}), before, after), x.exact};
  }

  Item joined(Item x) {
    const int axis = axis_of(x.value);
    Shape shape = x.value.shape();
    shape[axis] = extent();
    const Item other = mapped(x);
    std::vector<Value> parts = {x.value, fresh(shape), other.value};
    std::rotate(parts.begin(), parts.begin() + between(0, 2), parts.end());
    parts.resize(between(2, 3));
    return {concat(parts, axis), x.exact && other.exact};
  }

  // Indices along `axis` that are shaped like an element-wise operand, and the result's shape.
  struct Indexing {
    Axes follows;
    Value indices;
    Shape shape;
  };
  Indexing indexing(Value x) {
    const int axis = axis_of(x);
    const Dim length = x.dim(axis);
    Indexing result = {.follows = Axes(x.rank()), .shape = x.shape()};
    std::iota(result.follows.begin(), result.follows.end(), 0);
    result.follows[axis] = kIndexed;
    if (length.range().min > 0) result.shape[axis] = extent();
    Shape own = result.shape;
    for (Dim& dim : own)
      if (chance(2)) dim = 1;
    const DType dtype = one_of({DType::I32, DType::I64});
    const Value any = chance(4) ? cast(iota(*graph_, own, axis), dtype) : fresh(own, dtype);
    result.indices = binary(BinaryOp::Remainder, any, cast(dim_value(*graph_, length), dtype));
    return result;
  }

  Item gathered(Item x) {
    const Indexing at = indexing(x.value);
    return {gather(x.value, at.follows, {{at.indices}}, at.shape), x.exact};
  }

  Item scattered(Item x) {
    const Indexing at = indexing(x.value);
    const Combiner combiner = one_of({Combiner::Replace, Combiner::Add, Combiner::Max});
    return {scatter(x.value, at.follows, {{at.indices}}, fresh(at.shape), combiner),
            x.exact && combiner != Combiner::Add};
  }

  // The maximum of nothing is an infinity.
  Value finite(Value maximum) { return binary(BinaryOp::Max, maximum, number(-2)); }

  Item reduced(Item x) {
    Axes axes = {axis_of(x.value)};
    if (x.exact && x.value.dim(axes[0]).range().min > 0 && chance(3)) {
      const Combiner combiner = one_of({Combiner::Min, Combiner::Max});
      const Value position = arg_reduce(combiner, x.value, axes[0], chance(2));
      return {per_term(cast(position, DType::F32), x.value.dim(axes[0]) * x.value.dim(axes[0]))};
    }
    while (chance(3)) axes.push_back(axis_of(x.value));
    if (chance(2)) return {finite(reduce(Combiner::Max, x.value, axes)), x.exact};
    const Value sum = reduce(Combiner::Add, x.value, axes);
    return {per_term(sum, product(x.value.shape()) / max(product(sum.shape()), 1))};
  }

  Item normalized(Item x) {
    Axes axes = {axis_of(x.value)};
    if (chance(3)) axes.push_back(axis_of(x.value));
    const Value shifted = binary(BinaryOp::Subtract, x.value, reduce(Combiner::Max, x.value, axes));
    const Value e = unary(UnaryOp::Exp, shifted);
    if (chance(3)) axes = {axis_of(x.value)};
    return {binary(BinaryOp::Divide, e,
                   binary(BinaryOp::Add, reduce(Combiner::Add, e, axes), number(1)))};
  }

  Item scanned(Item x) {
    const int axis = axis_of(x.value);
    if (chance(2)) return {scan(Combiner::Min, x.value, axis), x.exact};
    return {per_term(scan(Combiner::Add, x.value, axis), x.value.dim(axis))};
  }

  Item multiplied(Item x) {
    const int rank = x.value.rank();
    const bool on_left = rank < 2 || !chance(3);
    const Dim depth = x.value.dim(on_left ? -1 : -2);
    Shape shape(x.value.shape().begin(), x.value.shape().end() - std::min(rank, 2));
    for (Dim& dim : shape)
      if (chance(2)) dim = 1;
    shape.insert(shape.end(), {extent(), depth});
    Axes swapped(shape.size());
    std::iota(swapped.begin(), swapped.end(), 0);
    std::swap(swapped.back(), swapped[swapped.size() - 2]);
    if (largest(product(shape)) > kMaxElements) return x;
    if (!on_left) return {per_term(matmul(fresh(shape), x.value), depth)};
    Value right = transpose(rank > 1 && chance(4) ? x.value : fresh(shape), swapped);
    if (chance(2)) right = fresh(right.shape());
    return {per_term(matmul(x.value, right), depth)};
  }

  std::pair<Window, Shape> window_over(Value x) {
    Window window;
    Shape spatial;
    for (int axis = 2; axis < x.rank(); ++axis) {
      window.sizes.emplace_back(one_of({1, 1, 2, 3, 3, x.rank() == 3 ? 9 : 2}));
      window.strides.push_back(one_of({1, 1, 2, 3}));
      window.dilations.push_back(one_of({1, 1, 2}));
      window.before.emplace_back(between(-1, 2));
      const Dim room = x.dim(axis) + window.before.back() + between(0, 2) - 1 -
                       ((window.sizes.back() - 1) * window.dilations.back());
      spatial.push_back(max((room / window.strides.back()) + 1, 1));
    }
    return {window, spatial};
  }

  Item convolved(Item x) {
    if (x.value.rank() < 3) return stretched(x);
    const auto [window, spatial] = window_over(x.value);
    const Dim channels = x.value.dim(1);
    int64_t groups =
        channels.is_constant() && chance(2) ? one_of<int64_t>({2, channels.constant()}) : 1;
    if (channels % groups != 0) groups = 1;
    Shape filters = {groups > 2 && !chance(4) ? groups : groups * extent(), channels / groups};
    filters.insert(filters.end(), window.sizes.begin(), window.sizes.end());
    if (largest(product(filters)) > kMaxElements) return x;
    return {per_term(convolution(x.value, fresh(filters), window, groups, spatial),
                     filters[1] * product(window.sizes))};
  }

  Item pooled(Item x) {
    if (x.value.rank() < 3) return reshaped(x);
    const auto [window, spatial] = window_over(x.value);
    if (chance(2)) return {finite(window_reduce(Combiner::Max, x.value, window, spatial)), x.exact};
    return {
        per_term(window_reduce(Combiner::Add, x.value, window, spatial), product(window.sizes))};
  }

  // More steps in a region, of which the last that has the shape of `x` is the result.
  Value grow_like(Value x) {
    const size_t outer = items_.size();
    items_.push_back({x});
    grow(between(1, 4));
    while (items_.back().value.shape() != x.shape()) items_.pop_back();
    const Value result = unary(UnaryOp::Tanh, items_.back().value);
    items_.resize(outer);
    return chance(6) ? x : result;
  }

  Item controlled(Item x) {
    const auto branch = [&] { return std::vector{grow_like(x.value), x.value}; };
    if (chance(2)) {
      const Value condition = fresh({}, DType::Bool);
      const RegionId then_region = graph_->add_region(branch);
      return {if_else(condition, then_region, graph_->add_region(branch))[0]};
    }
    const Value yes = scalar(*graph_, DType::Bool, 1);
    const Value iterations = dim_value(*graph_, min(extent(), 3));
    const RegionId body = graph_->add_region([&] {
      input(*graph_, "iteration", {DType::I64});
      const Value carried = input(*graph_, "carried", x.value.type());
      return std::vector{yes, grow_like(carried), carried};
    });
    return {while_loop(iterations, yes, {{x.value}}, body)[x.value.rank() < 4 ? between(0, 1) : 0]};
  }

  std::mt19937 random_;
  bool dynamic_;
  std::unique_ptr<Graph> graph_ = std::make_unique<Graph>();
  Shape symbols_;  // U is 1 or A, which only a run knows.
  std::vector<Item> items_;
};

}  // namespace

std::unique_ptr<Graph> random_graph(uint32_t seed) { return GraphMaker(seed).make(); }

Sizes random_sizes(std::mt19937& random) {
  const auto size = [&] {
    return static_cast<int64_t>(random() % 4 == 0 ? random() % 2 : random() % (kLargestSymbol + 1));
  };
  const int64_t a = size();
  return {{"A", a}, {"B", size()}, {"U", random() % 2 == 0 ? 1 : a}};
}

}  // namespace onnxc::api
