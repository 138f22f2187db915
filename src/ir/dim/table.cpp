#include <algorithm>
#include <deque>
#include <unordered_map>

#include "base/support/diagnostic.h"
#include "ir/dim/node.h"

namespace onnxc::inline ir {

struct DimTable::State {
  std::deque<DimNode> nodes;
  std::unordered_multimap<uint64_t, const DimNode*> by_hash;
  std::deque<Symbol> symbols;
  std::vector<Dim> symbol_dims;
  // Each name in use, and the last suffix that was tried on it. Functions' names are taken.
  std::unordered_map<std::string, int> names = {{"min", 1}, {"max", 1}, {"broadcast", 1}};

  const DimNode& keep(DimNode node) {
    node.id = static_cast<int>(nodes.size());
    node.table = this;
    return nodes.emplace_back(std::move(node));
  }

  std::string unique_name(const std::string& stem) {
    std::string name = stem;
    while (!names.emplace(name, 1).second) name = stem + "_" + std::to_string(++names[stem]);
    return name;
  }
};

namespace {

constexpr int kLargestTreeSize = 1 << 20;
constexpr size_t kLongestName = 48;

uint64_t mix(uint64_t seed, uint64_t value) {
  const uint64_t product = (seed ^ value) * 0x9e3779b97f4a7c15U;
  return (product ^ (product >> 29)) + 1;
}

bool exceeds_extents(Range range) { return range.min < -kMaxExtent || range.max > kMaxExtent; }

std::string identifier(std::string name) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  name.resize(std::min(name.size(), kLongestName));
  for (char& c : name) c = is_letter(c) || is_digit(c) ? c : '_';
  return name.empty() || is_digit(name.front()) ? "d" + name : name;
}

void summarise_operands(DimNode& node) {
  for (const Dim operand : node.operands) {
    node.newest_symbol = std::max(node.newest_symbol, operand.newest_symbol());
    const int size = operand.is_constant() ? 1 : operand.node()->tree_size;
    node.tree_size = std::min(node.tree_size + size, kLargestTreeSize);
  }
  node.range = dims::range_of(node);
  node.wild = exceeds_extents(node.range) && std::ranges::any_of(node.operands, dims::is_wild);
}

Dim constant_or_node(const DimNode& node) {
  return node.range.min == node.range.max ? Dim(node.range.min) : Dim(node);
}

}  // namespace

namespace dims {

Dim intern(DimParts::Op op, std::vector<Dim> operands, bool opaque) {
  DimTable::State* table = nullptr;
  uint64_t hash = mix(static_cast<uint64_t>(op), opaque ? 0x100 : 0x200);
  for (const Dim operand : operands) {
    hash = mix(hash, operand.hash());
    if (operand.is_constant()) continue;
    ONNXC_CHECK(table == nullptr || table == operand.node()->table);
    table = operand.node()->table;
  }
  ONNXC_CHECK(table != nullptr);
  for (auto [entry, end] = table->by_hash.equal_range(hash); entry != end; ++entry) {
    const DimNode& node = *entry->second;
    if (node.op == op && node.opaque == opaque && node.operands == operands)
      return constant_or_node(node);
  }
  DimNode fresh{.op = op, .opaque = opaque, .hash = hash, .operands = std::move(operands)};
  summarise_operands(fresh);
  const DimNode& node = table->keep(std::move(fresh));
  table->by_hash.emplace(hash, &node);
  return constant_or_node(node);
}

const Symbol& symbol_of(const DimNode& node) { return node.table->symbols.at(node.newest_symbol); }

bool is_wild(Dim dim) {
  return dim.is_constant() ? exceeds_extents(dim.range()) : dim.node()->wild;
}

bool is_atom(Dim dim) {
  if (dim.is_constant()) return false;
  const DimNode& node = *dim.node();
  return node.opaque || (node.op != DimParts::Op::Add && node.op != DimParts::Op::Multiply);
}

bool is_symbol(Dim dim) { return !dim.is_constant() && dim.node()->op == DimParts::Op::Symbol; }

bool comes_before(Dim a, Dim b) {
  if (a.is_constant()) return b.is_constant() && a.constant() < b.constant();
  return b.is_constant() || a.node()->id < b.node()->id;
}

}  // namespace dims

int64_t Dim::constant() const {
  ONNXC_CHECK(is_constant());
  return constant_;
}

Range Dim::range() const { return is_constant() ? Range{constant_, constant_} : node_->range; }

int Dim::newest_symbol() const { return is_constant() ? -1 : node_->newest_symbol; }

DimParts Dim::parts() const {
  if (is_constant()) return {.value = constant_};
  if (dims::is_symbol(*this)) return {.op = node_->op, .value = node_->newest_symbol};
  return {.op = node_->op, .operands = node_->operands};
}

uint64_t Dim::hash() const {
  return is_constant() ? mix(0, static_cast<uint64_t>(constant_)) : node_->hash;
}

DimTable::DimTable() : state_(std::make_unique<State>()) {}
DimTable::~DimTable() = default;

Dim DimTable::new_symbol(std::string name, std::string meaning, Range range) {
  ONNXC_CHECK(range.min <= range.max);
  const int number = symbol_count();
  state_->symbols.push_back(
      {state_->unique_name(identifier(std::move(name))), std::move(meaning), range});
  return state_->symbol_dims.emplace_back(state_->keep({.wild = exceeds_extents(range),
                                                        .newest_symbol = number,
                                                        .hash = mix(mix(0, 1), number),
                                                        .range = range}));
}

Dim DimTable::symbol_dim(int number) const { return state_->symbol_dims.at(number); }
const Symbol& DimTable::symbol(int number) const { return state_->symbols.at(number); }
int DimTable::symbol_count() const { return static_cast<int>(state_->symbols.size()); }

}  // namespace onnxc::inline ir
