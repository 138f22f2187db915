#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <type_traits>
#include <utility>

#include "base/support/text.h"
#include "ir/text/literals.h"
#include "opt/memory/plan_text.h"
#include "runtime/format/plan_fields.h"

namespace onnxc::opt {
namespace {

using plan::Field;
using plan::Id;
using ExpressionOp = plan::Expression::Op;

class Parser {
 public:
  explicit Parser(std::string_view source) : in_(source), length_(source.size()) {}

  plan::Plan parse() {
    add({});  // The 0 that sizes have by default.
    for (in_.skip_statement_ends(); !in_.at_end(); in_.skip_statement_ends()) {
      statement();
      if (!in_.at_statement_end()) in_.fail_expecting("the end of the statement");
    }
    require_defined(Id::Buffer, std::ssize(plan_.buffers));
    require_defined(Id::Region, std::ssize(plan_.regions));
    require_defined(Id::Symbol, plan_.symbol_count);
    return std::move(plan_);
  }

 private:
  // Offered every field of a struct, it reads the one of its name.
  struct Filler {
    void operator()(Field field, auto& value) {
      if (name != field.name) return;
      parser.in_.expect("=");
      parser.read(value, field.id);
      found = true;
    }
    template <class T>
    void one_of(Field field, plan::Action& action) {
      if (step == nullptr || name != field.name) return;
      parser.fields(action.emplace<T>(), *step);
      chose = true;
    }

    Parser& parser;
    std::string_view name;
    plan::Step* step = nullptr;  // If `name` is to say what it does.
    bool found = false;
    bool chose = false;
  };

  void statement() {
    if (in_.accept_word("symbols")) return read(plan_.symbol_count);
    if (defines(Id::Expression, named_.size())) {
      const auto op = word_among<ExpressionOp>(kExpressionWords);
      if (op <= ExpressionOp::Symbol) in_.fail("numbers and symbols stand where they are used");
      named_.push_back(add({op, 0, size(), size()}));
    } else if (defines(Id::Buffer, plan_.buffers.size())) {
      plan::Buffer& buffer = plan_.buffers.emplace_back();
      read(buffer.place);
      read(buffer.dtype);
      fields(buffer);
    } else if (defines(Id::Region, plan_.regions.size())) {
      fields(plan_.regions.emplace_back());
    } else {
      in_.fail_expecting("the next expression, buffer or region");
    }
  }

  static std::string name(Id id, int64_t number) {
    return fmt::format("{}{}", kIdPrefixes[static_cast<size_t>(id)], number);
  }

  bool defines(Id id, size_t number) {
    if (!in_.accept_word(name(id, static_cast<int64_t>(number)))) return false;
    in_.expect("=");
    return true;
  }

  void require_defined(Id id, int64_t count) {
    const auto highest = highest_.find(id);
    if (highest != highest_.end() && highest->second >= count)
      in_.fail(name(id, highest->second) + " is not defined");
  }

  template <class Enum>
  Enum word_among(std::span<const std::string_view> words) {
    for (size_t i = 0; i < words.size(); ++i)
      if (in_.accept_word(words[i])) return static_cast<Enum>(i);
    in_.fail_expecting(fmt::format("a word such as '{}'", words.back()));
  }

  plan::ExpressionId add(const plan::Expression& expression) {
    plan_.expressions.push_back(expression);
    return static_cast<plan::ExpressionId>(plan_.expressions.size()) - 1;
  }

  int32_t index(Id id) {
    const std::string_view word = in_.peek_word();
    const bool fits = word.starts_with(kIdPrefixes[static_cast<size_t>(id)]);
    const std::optional<int32_t> number =
        fits ? parse_number<int32_t>(word.substr(1)) : std::nullopt;
    if (!number) in_.fail_expecting("a name such as " + name(id, 0));
    in_.word();
    highest_[id] = std::max(highest_[id], *number);
    if (id == Id::Kernel) {
      if (std::cmp_greater(*number, length_)) in_.fail("the text is too short for so many kernels");
      plan_.kernels.resize(highest_[id] + 1);
      if (in_.accept(":")) read(plan_.kernels[*number].name);
    }
    return *number;
  }

  plan::ExpressionId size() {
    if (in_.at_number()) return add({.value = in_.integer()});
    if (in_.peek() == 's') return add({ExpressionOp::Symbol, index(Id::Symbol)});
    const int32_t number = index(Id::Expression);
    require_defined(Id::Expression, std::ssize(named_));
    return named_[number];
  }

  void fields(auto&... structs) {
    while (!in_.peek_word().empty()) {
      Filler filler{*this, in_.word()};
      (plan::visit_fields(structs, filler), ...);
      if (!filler.found) in_.fail(fmt::format("there is no field '{}' here", filler.name));
    }
  }

  void read(std::vector<plan::Step>& steps, Id) {
    in_.expect("{");
    for (in_.skip_statement_ends(); !in_.accept("}"); in_.skip_statement_ends()) {
      Filler filler{*this, in_.word(), &steps.emplace_back()};
      plan::visit_fields(steps.back(), filler);
      if (!filler.chose) in_.fail(fmt::format("'{}' is no kind of step", filler.name));
    }
  }

  template <class T>
  void read(std::vector<T>& items, Id id) {
    items = in_.list([&] {
      T item{};
      read(item, id);
      return item;
    });
  }

  template <class T>
  void read(T& value, Id id = Id::None) {
    if constexpr (std::is_same_v<T, bool>) {
      value = word_among<bool>({{"false", "true"}});
    } else if constexpr (std::is_same_v<T, int64_t>) {
      value = in_.integer();
    } else if constexpr (std::is_same_v<T, int32_t>) {
      if (id == Id::None) {
        value = in_.small_integer();
      } else if (in_.accept_word("none")) {
        value = plan::kNone;
      } else {
        value = id == Id::Expression ? size() : index(id);
      }
    } else if constexpr (std::is_same_v<T, plan::Buffer::Place>) {
      value = word_among<T>(kPlaceWords);
    } else if constexpr (std::is_same_v<T, DType>) {
      value = text::parse_dtype(in_);
    } else if constexpr (std::is_same_v<T, Kind>) {
      value = text::parse_kind(in_);
    } else if constexpr (std::is_same_v<T, std::string>) {
      value = text::parse_string(in_);
    } else if constexpr (std::is_same_v<T, plan::Address>) {
      value = {index(Id::Buffer), in_.accept("+") ? size() : 0};
    } else if constexpr (std::is_same_v<T, plan::Operand>) {
      value = {index(Id::Buffer), in_.peek() == '['};
      if (value.reshaped) read(value.shape, Id::Expression);
    } else {
      in_.expect("{");
      fields(value);
      in_.expect("}");
    }
  }

  text::Scanner in_;
  size_t length_;
  plan::Plan plan_;
  std::vector<plan::ExpressionId> named_;
  std::map<Id, int32_t> highest_;  // Of those that have been used.
};

}  // namespace

plan::Plan parse_plan(std::string_view text) { return Parser(text).parse(); }

}  // namespace onnxc::opt
