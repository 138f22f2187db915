// LSTM, GRU and RNN. For each direction, one matmul projects the inputs of all steps and adds the
// biases. A Loop then does only what depends on the step before.
#include <fmt/core.h>

#include "frontend/operators/families.h"
#include "frontend/operators/shared/activations.h"
#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/loop.h"
#include "frontend/operators/shared/quantized.h"

namespace onnxc::frontend {
namespace {

enum Operand : uint8_t {
  kX,
  kW,
  kR,
  kBias,
  kLengths,
  kFirstState,
  kPeepholes = 7,
  kScaleOfW,
  kScaleOfR = 10
};

// [features, gates * hidden]. With a scale they are integers, and quantize what they multiply.
struct Weights {
  Value matrix;
  Value scale;

  Value times(const Node& node, Value x) const {
    return scale ? dynamic_product(node, x, matrix, scale) : matmul(x, matrix);
  }
};

struct Activation {
  const NamedActivation* function;
  NamedActivation::Parameters parameters;

  Value operator()(Value x) const { return function->apply(x, parameters); }
};

// Those of all directions. Each takes the next alpha and the next beta, if it has a use for them.
std::vector<Activation> read_activations(const Node& node, const std::vector<std::string>& defaults,
                                         int directions) {
  std::vector<std::string> names;
  if (node.has("activations")) names = node.texts("activations");
  const size_t count = defaults.size() * directions;
  if (names.empty()) {
    for (size_t i = 0; i < count; ++i) names.push_back(defaults[i % defaults.size()]);
  }
  // An RNN's default names two, whatever its direction.
  if (names.size() != count && names.size() != 2 * defaults.size())
    Node::reject("activations", fmt::format("has {} names, but needs {}", names.size(), count));
  const auto list = [&](std::string_view name) {
    return node.has(name) ? std::span(node.numbers(name)) : std::span<const float>();
  };
  std::array unused = {list("activation_alpha"), list("activation_beta")};
  std::vector<Activation> activations;
  for (const std::string& name : names) {
    const NamedActivation& function = find_activation(name, "activations");
    activations.push_back({&function, function.defaults});
    for (int i = 0; i < function.parameter_count; ++i) {
      if (unused[i].empty()) continue;
      activations.back().parameters[i] = unused[i].front();
      unused[i] = unused[i].subspan(1);
    }
  }
  return activations;
}

// What the step of one direction works with. The gates lie side by side along the last axis.
struct Cell {
  const Node& node;
  Dim hidden;
  std::span<const Activation> activations;
  Value projected;  // [steps, batch, gates * hidden], in the order of the iterations.
  Weights recurrence;
  Value recurrent_bias;  // [gates * hidden], if it is not part of `projected`.
  Value peepholes;       // [3 * hidden], or none.

  Value gate(Value gates, int first, int count = 1) const {
    return slice(gates, -1, hidden * first, hidden * count);
  }
  Value recur(Value state) const { return recurrence.times(node, state); }
  Value activate(int which, Value x) const {
    if (node.has("clip")) x = clamp(x, -node.number("clip"), node.number("clip"));
    return activations[which](x);
  }
};

struct CellKind {
  int gates;
  int states;  // The first is the output.
  std::vector<std::string> activations;
  Values (*step)(const Cell& cell, Value iteration, const Values& states);
  bool keeps_recurrent_bias = false;
  bool quantized = false;
};

class Recurrence {
 public:
  Recurrence(const Node& node, const CellKind& kind)
      : node_(node),
        kind_(kind),
        direction_(node.choice("direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == "bidirectional" ? 2 : 1),
        batch_first_(node.flag("layout")),
        x_(widen(in_other_layout(node.input_of_rank(kX, 3, kFloats)))),
        steps_(x_.dim(0)),
        batch_(x_.dim(1)),
        hidden_(node.has("hidden_size") ? Dim(node.positive("hidden_size"))
                                        : node.input_of_rank(kR, 3).dim(2)),
        activations_(read_activations(node, kind.activations, directions_)) {
    if (!(node.number("clip", 1) > 0)) Node::reject("clip", "must be positive");
    if (node.has_input(kLengths))
      lengths_ = reshape(sequence_lengths(node, kLengths, batch_, steps_), {batch_, 1});
  }

  // Y, and the last value of each state.
  Values outputs() const {
    std::vector<Values> runs(directions_);
    for (int direction = 0; direction < directions_; ++direction) runs[direction] = run(direction);
    Values outputs(1 + kind_.states);
    for (int i = 0; i < std::ssize(outputs); ++i) {
      if (!node_.wants(i)) continue;
      // Directions are joined beside the hidden axis, which is where exporters move them next.
      Values parts;
      for (const Values& results : runs) parts.push_back(unsqueeze(results[i], {-2}));
      const Axes y_order = batch_first_ ? Axes{1, 0, 2, 3} : Axes{0, 2, 1, 3};
      const Axes state_order = batch_first_ ? Axes{0, 1, 2} : Axes{1, 0, 2};
      const Value joined = cast(concat(parts, -2), node_.operand(kX).dtype());
      outputs[i] = transpose(joined, i == 0 ? y_order : state_order);
    }
    return outputs;
  }

 private:
  Value in_other_layout(Value x) const { return batch_first_ ? transpose(x, {1, 0, 2}) : x; }

  static Value part_for(int direction, Value all) {
    return squeeze(slice(all, 0, direction, 1), {0});
  }

  Value parameter(int index, int direction, Shape shape) const {
    shape.insert(shape.begin(), directions_);
    return part_for(direction, parameter_of_shape(node_, index, shape));
  }

  Weights weights(int index, int direction, Dim features) const {
    const Dim width = hidden_ * kind_.gates;
    if (!kind_.quantized)
      return {transpose(parameter(index, direction, {width, features}), {1, 0})};
    const int scale_index = index == kW ? kScaleOfW : kScaleOfR;
    const Shape shape =
        node_.input(scale_index).rank() == 1 ? Shape{directions_} : Shape{directions_, width};
    const Value q = input_of_shape(node_, index, {directions_, features, width}, kBytes);
    const Value zero = input_of_shape(node_, scale_index + 1, shape, kBytes);
    node_.expect_same_dtype(q, zero);
    return {
        dequantize(part_for(direction, q), cast(part_for(direction, zero), DType::I32)),
        part_for(direction, cast(input_of_shape(node_, scale_index, shape, kFloats), DType::F32))};
  }

  Value first_state(int index, int direction) const {
    if (!node_.has_input(index)) return full(scalar_like(x_, 0), {batch_, hidden_});
    const Shape shape =
        batch_first_ ? Shape{batch_, directions_, hidden_} : Shape{directions_, batch_, hidden_};
    return part_for(direction, in_other_layout(parameter_of_shape(node_, index, shape)));
  }

  Cell cell_for(int direction) const {
    const Dim width = hidden_ * kind_.gates;
    const size_t count = kind_.activations.size();
    Cell cell = {.node = node_,
                 .hidden = hidden_,
                 .activations = std::span(activations_).subspan(direction * count, count),
                 .projected = weights(kW, direction, x_.dim(2)).times(node_, x_),
                 .recurrence = weights(kR, direction, hidden_)};
    if (node_.has_input(kBias)) {
      const Value biases = parameter(kBias, direction, {width * 2});
      const Value own = slice(biases, 0, 0, width);
      const Value recurrent = slice(biases, 0, width, width);
      if (kind_.keeps_recurrent_bias) cell.recurrent_bias = recurrent;
      cell.projected = cell.projected + (cell.recurrent_bias ? own : own + recurrent);
    }
    if (node_.has_input(kPeepholes))
      cell.peepholes = parameter(kPeepholes, direction, {hidden_ * 3});
    return cell;
  }

  // Gives (outputs of all steps, last states...). A row keeps its states over the steps past its
  // length, so going backwards it starts at its own last step.
  Values run(int direction) const {
    const bool reverse = direction == 1 || direction_ == "reverse";
    const auto in_iteration_order = [&](Value steps) { return reverse ? backwards(steps) : steps; };
    Cell cell = cell_for(direction);
    cell.projected = in_iteration_order(cell.projected);
    const Value live = lengths_ ? iota(node_.graph(), {steps_, 1, 1}, 0) < lengths_ : Value();

    LoopPlan plan = counted_loop(node_, steps_, {});
    for (int i = 0; i < kind_.states; ++i)
      plan.carried.push_back(first_state(kFirstState + i, direction));
    plan.stacked_types = {plan.carried[0].type()};
    plan.body = [&](Value iteration, const Values& states) {
      Values next = kind_.step(cell, iteration, states);
      for (size_t i = 0; live && i < next.size(); ++i)
        next[i] = select(take(in_iteration_order(live), iteration, 0), next[i], states[i]);
      if (node_.wants(0)) next.push_back(next.front());
      next.insert(next.begin(), plan.condition);
      return next;
    };
    const Values looped = build_loop(node_, plan);

    // As in ONNX Runtime, outputs past a row's length are zeros, and so are an empty row's states.
    const Value zero = scalar_like(x_, 0);
    Values results = {node_.wants(0) ? in_iteration_order(looped.back()) : Value()};
    if (live && results[0]) results[0] = select(live, results[0], zero);
    const Value lengths = live ? lengths_ : dim_value(node_.graph(), steps_);
    const bool may_be_empty = live || !at_least(steps_, 1).proved();
    for (const Value state : std::span(looped).first(kind_.states))
      results.push_back(may_be_empty ? select(lengths > 0, state, zero) : state);
    return results;
  }

  const Node& node_;
  const CellKind& kind_;
  std::string_view direction_;
  int directions_;
  bool batch_first_;
  Value x_;  // [steps, batch, features]
  Dim steps_;
  Dim batch_;
  Dim hidden_;
  std::vector<Activation> activations_;
  Value lengths_;  // [batch, 1], or none.
};

Values rnn_step(const Cell& cell, Value iteration, const Values& states) {
  return {cell.activate(0, cell.recur(states[0]) + take(cell.projected, iteration, 0))};
}

Values lstm_step(const Cell& cell, Value iteration, const Values& states) {
  enum Gate : uint8_t { kIn, kOut, kForget, kCandidate };
  const Value gates = cell.recur(states[0]) + take(cell.projected, iteration, 0);
  const auto opening = [&](Gate which, Value memory) {
    const Value sum = cell.gate(gates, which);
    return cell.activate(0,
                         cell.peepholes ? sum + (cell.gate(cell.peepholes, which) * memory) : sum);
  };
  const Value in = opening(kIn, states[1]);
  const Value forget = cell.node.flag("input_forget") ? 1 - in : opening(kForget, states[1]);
  const Value memory = (forget * states[1]) + (in * cell.activate(1, cell.gate(gates, kCandidate)));
  // ONNX Runtime clips the gates, but not the memory.
  return {opening(kOut, memory) * cell.activations[2](memory), memory};
}

enum GruGate : uint8_t { kUpdate, kReset, kProposal };

Value blend(Value update, Value state, Value proposal) {
  return ((1 - update) * proposal) + (update * state);
}

Values gru_step(const Cell& cell, Value iteration, const Values& states) {
  const Value state = states[0];
  const auto sum = [&](Value left, GruGate first, int count) {
    return matmul(left, cell.gate(cell.recurrence.matrix, first, count)) +
           take(cell.gate(cell.projected, first, count), iteration, 0);
  };
  const Value gates = cell.activate(0, sum(state, kUpdate, 2));
  const Value proposal = cell.activate(1, sum(cell.gate(gates, kReset) * state, kProposal, 1));
  return {blend(cell.gate(gates, kUpdate), state, proposal)};
}

// With linear_before_reset, one matmul serves all three gates.
Values linear_gru_step(const Cell& cell, Value iteration, const Values& states) {
  Value recurrent = cell.recur(states[0]);
  if (cell.recurrent_bias) recurrent = recurrent + cell.recurrent_bias;
  const auto own = [&](GruGate which) {
    return take(cell.gate(cell.projected, which), iteration, 0);
  };
  const auto opening = [&](GruGate which) {
    return cell.activate(0, own(which) + cell.gate(recurrent, which));
  };
  const Value proposal =
      cell.activate(1, own(kProposal) + (opening(kReset) * cell.gate(recurrent, kProposal)));
  return {blend(opening(kUpdate), states[0], proposal)};
}

Values rnn(Node& node) {
  const CellKind kind = {.gates = 1, .states = 1, .activations = {"Tanh"}, .step = rnn_step};
  return Recurrence(node, kind).outputs();
}

template <bool kQuantized>
Values lstm(Node& node) {
  const CellKind kind = {.gates = 4,
                         .states = 2,
                         .activations = {"Sigmoid", "Tanh", "Tanh"},
                         .step = lstm_step,
                         .quantized = kQuantized};
  return Recurrence(node, kind).outputs();
}

Values gru(Node& node) {
  const bool linear = node.flag("linear_before_reset");
  const CellKind kind = {.gates = 3,
                         .states = 1,
                         .activations = {"Sigmoid", "Tanh"},
                         .step = linear ? linear_gru_step : gru_step,
                         .keeps_recurrent_bias = linear};
  return Recurrence(node, kind).outputs();
}

}  // namespace

constexpr Family kRecurrenceOperators = {
    {"DynamicQuantizeLSTM", 1, 12, 12, lstm<true>, kContribDomain},
    {"GRU", 1, 3, 6, gru},
    {"LSTM", 1, 3, 8, lstm<false>},
    {"RNN", 1, 3, 6, rnn},
};

}  // namespace onnxc::frontend
