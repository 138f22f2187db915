// Moves, selections and comparisons.
#include "ptx/lanewise.h"

namespace onnxc::cuda_double {
namespace {

using Form = Operand::Form;

void pack(Decoder& d, int bits) {
  const std::vector<Operand>& parts = d.operand(1).parts;
  const int part_bits = bits / static_cast<int>(parts.size());
  Decoder::expect((parts.size() == 2 || parts.size() == 4) && part_bits >= 16);
  const auto part = [&](int index) { return d.source(parts[index], part_bits); };
  const Operation halves =
      lanewise([](uint16_t low, uint16_t high) { return low | (uint32_t{high} << 16); });
  const Operation words =
      lanewise([](uint32_t low, uint32_t high) { return low | (uint64_t{high} << 32); });
  if (parts.size() == 2)
    d.assign(d.operand(0), bits == 32 ? halves : words, {part(0), part(1)});
  else
    d.assign(d.operand(0), words,
             {d.apply(halves, {part(0), part(1)}), d.apply(halves, {part(2), part(3)})});
}

void unpack(Decoder& d, int bits) {
  const std::vector<Operand>& parts = d.operand(0).parts;
  const int part_bits = bits / static_cast<int>(parts.size());
  Decoder::expect((parts.size() == 2 || parts.size() == 4) && part_bits >= 16);
  Operation from_bit = by_width(bits, []<typename T>() {
    return lanewise([](T a, uint32_t first) -> uint32_t { return a >> first; });
  });
  from_bit.result_bits = part_bits;
  for (size_t index = 0; index < parts.size(); ++index)
    d.assign(parts[index], from_bit, {d.source(d.operand(1), bits), d.constant(index * part_bits)});
}

// A comparison is the set of these for which it holds.
constexpr uint32_t kLess = 1;
constexpr uint32_t kEqual = 2;
constexpr uint32_t kGreater = 4;
constexpr uint32_t kUnordered = 8;

uint32_t take_relations(Decoder& d) {
  // Each stands at its set, less one.
  int found = d.take_any(
      {"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
  if (found < 0) found = d.take_any({"lo", "eq", "ls", "hi", "ne", "hs"});
  Decoder::expect(found >= 0);
  return found + 1;
}

Operation compare(Type type) {
  const auto make = []<typename T>() {
    return lanewise([](T a, T b, uint32_t wanted) {
      const uint32_t found = a < b ? kLess : (a == b ? kEqual : (a > b ? kGreater : kUnordered));
      return (found & wanted) != 0;
    });
  };
  if (type == kF16 || type.kind == Type::Kind::Halves) return make.operator()<Half>();
  return type.is_integer() ? by_integer(type, make) : by_float(type, make);
}

}  // namespace

Operation copy(int bits) {
  Operation operation =
      bits == 64 ? lanewise([](uint64_t a) { return a; }) : lanewise([](uint32_t a) { return a; });
  operation.source_bits[0] = operation.result_bits = bits;
  return operation;
}

bool decode_move(Decoder& d) {
  if (d.opcode() == "selp") {
    d.compute(by_width(d.take_type().bits, []<typename T>() {
      return lanewise([](T a, T b, bool is_first) { return is_first ? a : b; });
    }));
  } else if (d.opcode() == "mov") {
    const int bits = d.take_type().bits;
    if (d.operand(0).form == Form::Vector)
      unpack(d, bits);
    else if (d.operand(1).form == Form::Vector)
      pack(d, bits);
    else
      d.compute(copy(bits));
  } else if (d.opcode() == "cvta") {
    Decoder::expect(d.take_type().bits == 64);
    const bool is_leaving = d.take("to");
    const int space = d.take_any({"global", "local"});
    Decoder::expect(space >= 0);
    const uint64_t window = space == 0 ? 0 : kLocalWindow;
    d.assign(d.operand(0), lanewise([](uint64_t a, uint64_t b) { return a + b; }),
             {d.source(d.operand(1), 64), d.constant(is_leaving ? 0 - window : window, 64)});
  } else {
    return false;
  }
  return true;
}

bool decode_comparison(Decoder& d) {
  if (d.opcode() != "setp") return false;
  const uint32_t relations = take_relations(d);
  const int combination = d.take_any({"and", "or", "xor"});
  const Type type = d.take_type();
  const Operation comparison = compare(type);
  const Slot a = d.source(d.operand(1), type.bits);
  const Slot b = d.source(d.operand(2), type.bits);
  const Operand& to = d.operand(0);
  if (to.form != Form::Pair && combination < 0) {
    d.assign(to, comparison, {a, b, d.constant(relations)});
    return true;
  }
  // The second result is for the upper halves, or else the opposite of the first.
  const Operation upper = lanewise([](uint32_t both) { return both >> 16; });
  std::array<Slot, 2> found = {
      d.apply(comparison, {a, b, d.constant(relations)}),
      type.kind == Type::Kind::Halves
          ? d.apply(comparison, {d.apply(upper, {a}), d.apply(upper, {b}), d.constant(relations)})
          : d.apply(comparison, {a, b, d.constant(~relations)})};
  if (combination >= 0) {
    const std::array combinations = {lanewise([](bool p, bool c) { return p && c; }),
                                     lanewise([](bool p, bool c) { return p || c; }),
                                     lanewise([](bool p, bool c) { return p != c; })};
    for (Slot& each : found)
      each = d.apply(combinations[combination], {each, d.source(d.operand(3), 1)});
  }
  d.assign(to.form == Form::Pair ? to.parts[0] : to, copy(1), {found[0]});
  if (to.form == Form::Pair) d.assign(to.parts[1], copy(1), {found[1]});
  return true;
}

}  // namespace onnxc::cuda_double
