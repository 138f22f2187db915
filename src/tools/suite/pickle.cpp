#include "tools/suite/pickle.h"

#include <fmt/core.h>

#include <cstring>
#include <unordered_map>
#include <utility>

#include "base/support/diagnostic.h"

namespace onnxc::tools::suite {
namespace {

using Is = Pickle::Object::Is;

// As Python's pickletools names them.
enum class Opcode : uint8_t {
  Mark = '(',
  Stop = '.',
  BinFloat = 'G',
  BinInt = 'J',
  BinInt1 = 'K',
  BinInt2 = 'M',
  None = 'N',
  BinPersId = 'Q',
  Reduce = 'R',
  BinUnicode = 'X',
  EmptyList = ']',
  Append = 'a',
  Build = 'b',
  Global = 'c',
  Appends = 'e',
  BinGet = 'h',
  LongBinGet = 'j',
  BinPut = 'q',
  LongBinPut = 'r',
  SetItem = 's',
  Tuple = 't',
  SetItems = 'u',
  EmptyDict = '}',
  EmptyTuple = ')',
  Proto = 0x80,
  Tuple1 = 0x85,
  Tuple2 = 0x86,
  Tuple3 = 0x87,
  NewTrue = 0x88,
  NewFalse = 0x89,
  Long1 = 0x8a,
};

void require(bool holds) {
  if (!holds) throw Error(Kind::BadTensorFile, "its pickle is malformed");
}

class Machine {
 public:
  explicit Machine(std::string_view bytes) : rest_(bytes) {}

  Pickle run() && {
    while (true) {
      const auto opcode = static_cast<Opcode>(number(1));
      if (opcode == Opcode::Stop) return {std::move(objects_), pop(1).front()};
      step(opcode);
    }
  }

 private:
  void step(Opcode opcode) {
    switch (opcode) {
      case Opcode::Proto:
        take(1);
        return;
      case Opcode::Mark:
        return marks_.push_back(stack_.size());
      case Opcode::Build:
        pop(1);
        return;  // Only a state dict's metadata.
      case Opcode::BinPut:
      case Opcode::LongBinPut:
        memo_[number(opcode == Opcode::BinPut ? 1 : 4)] = top();
        return;
      case Opcode::BinGet:
      case Opcode::LongBinGet:
        return recall(number(opcode == Opcode::BinGet ? 1 : 4));
      case Opcode::Append:
        return extend(pop(1));
      case Opcode::SetItem:
        return extend(pop(2));
      case Opcode::Appends:
      case Opcode::SetItems:
        return extend(pop_to_mark());
      case Opcode::BinFloat:
        take(8);
        return push({});
      case Opcode::None:
        return push({});
      case Opcode::NewTrue:
        return push({Is::Integer, 1});
      case Opcode::NewFalse:
        return push({Is::Integer, 0});
      case Opcode::BinInt1:
        return push({Is::Integer, number(1)});
      case Opcode::BinInt2:
        return push({Is::Integer, number(2)});
      case Opcode::BinInt:
        return push({Is::Integer, signed_number(4)});
      case Opcode::Long1:
        return push({Is::Integer, signed_number(number(1))});
      case Opcode::BinUnicode:
        return push({Is::Text, 0, std::string(take(number(4)))});
      case Opcode::Global:
        return push({Is::Global, 0, dotted_name()});
      case Opcode::EmptyList:
      case Opcode::EmptyTuple:
        return push({Is::List});
      case Opcode::EmptyDict:
        return push({Is::Dict});
      case Opcode::Tuple:
        return push({.is = Is::List, .items = pop_to_mark()});
      case Opcode::Tuple1:
        return push({.is = Is::List, .items = pop(1)});
      case Opcode::Tuple2:
        return push({.is = Is::List, .items = pop(2)});
      case Opcode::Tuple3:
        return push({.is = Is::List, .items = pop(3)});
      case Opcode::Reduce:
        return push({.is = Is::Call, .items = pop(2)});
      case Opcode::BinPersId:
        return push({.is = Is::Persistent, .items = pop(1)});
      case Opcode::Stop:
        break;
    }
    throw Error(Kind::BadTensorFile,
                fmt::format("its pickle has the opcode {:#04x}, which no tensor needs",
                            static_cast<int>(opcode)));
  }

  std::string_view take(size_t count) {
    require(count <= rest_.size());
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  int64_t number(size_t bytes) {
    int64_t value = 0;
    require(bytes <= sizeof(value));
    std::memcpy(&value, take(bytes).data(), bytes);
    return value;
  }

  int64_t signed_number(size_t bytes) {
    const auto bits = static_cast<uint64_t>(number(bytes));
    const size_t unused = (64 - (8 * bytes)) % 64;
    return static_cast<int64_t>(bits << unused) >> unused;
  }

  std::string dotted_name() {
    std::string name;
    for (const char* after : {".", ""}) {
      name.append(take(rest_.find('\n'))).append(after);
      take(1);
    }
    return name;
  }

  void push(Pickle::Object object) {
    stack_.push_back(objects_.size());
    objects_.push_back(std::move(object));
  }

  size_t top() const {
    require(!stack_.empty());
    return stack_.back();
  }

  std::vector<size_t> pop(size_t count) {
    require(count <= stack_.size());
    std::vector<size_t> popped(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return popped;
  }

  std::vector<size_t> pop_to_mark() {
    require(!marks_.empty() && marks_.back() <= stack_.size());
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return pop(count);
  }

  void recall(int64_t key) {
    require(memo_.contains(key));
    stack_.push_back(memo_[key]);
  }

  void extend(const std::vector<size_t>& more) {
    std::vector<size_t>& items = objects_[top()].items;
    items.insert(items.end(), more.begin(), more.end());
  }

  std::string_view rest_;
  std::vector<Pickle::Object> objects_;
  std::vector<size_t> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<int64_t, size_t> memo_;
};

}  // namespace

Pickle read_pickle(std::string_view bytes) { return Machine(bytes).run(); }

}  // namespace onnxc::tools::suite
