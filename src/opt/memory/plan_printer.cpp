#include <fmt/core.h>

#include <type_traits>

#include "ir/text/literals.h"
#include "opt/memory/plan_text.h"
#include "runtime/format/plan_fields.h"

namespace onnxc::opt {
namespace {

using plan::Field;
using plan::Id;
using ExpressionOp = plan::Expression::Op;

class Printer {
 public:
  Printer() = default;  // For the fields of a blank struct.
  explicit Printer(const plan::Plan& plan) : plan_(&plan) {}

  std::string print() {
    std::string lines = fmt::format("symbols {}\n", plan_->symbol_count);
    int named = 0;
    for (const auto& [op, value, left, right] : plan_->expressions) {
      if (op == ExpressionOp::Constant || op == ExpressionOp::Symbol) {
        sizes_.push_back(fmt::format("{}{}", op == ExpressionOp::Symbol ? "s" : "", value));
        continue;
      }
      sizes_.push_back(fmt::format("e{}", named++));
      lines += fmt::format("{} = {} {} {}\n", sizes_.back(),
                           kExpressionWords.at(static_cast<size_t>(op)), sizes_.at(left),
                           sizes_.at(right));
    }
    for (size_t id = 0; id < plan_->buffers.size(); ++id) {
      const plan::Buffer& buffer = plan_->buffers[id];
      lines += fmt::format("b{} = {} {}{}\n", id, text(buffer.place), text(buffer.dtype),
                           fields(buffer, {buffer.place, buffer.dtype}));
    }
    for (size_t id = 0; id < plan_->regions.size(); ++id)
      lines += fmt::format("r{} ={}\n", id, fields(plan_->regions[id]));
    return lines;
  }

 private:
  // Collects " name=value" for each field of a struct, and what a step does.
  struct Collector {
    void operator()(Field field, const auto& value) {
      fields.push_back(fmt::format(" {}={}", field.name, printer.text(value, field.id)));
    }
    template <class T>
    void one_of(Field field, const plan::Action& chosen) {
      if (const T* value = std::get_if<T>(&chosen); value != nullptr && printer.plan_ != nullptr)
        action = field.name + printer.fields(*value);
    }

    const Printer& printer;
    std::string action;
    std::vector<std::string> fields;
  };

  template <class T>
  std::string fields(const T& value, const T& blank = {}) const {
    const Printer for_blanks;
    Collector given{*this};
    Collector defaults{for_blanks};
    plan::visit_fields(value, given);
    plan::visit_fields(blank, defaults);
    std::string line = given.action;
    for (size_t i = 0; i < given.fields.size(); ++i)
      if (given.fields[i] != defaults.fields[i]) line += given.fields[i];
    return line;
  }

  std::string index(int64_t number, Id id) const {
    if (number == plan::kNone) return "none";
    if (plan_ == nullptr) return id == Id::Expression ? "0" : "?";  // Other indices always show.
    if (id == Id::Expression) return sizes_.at(number);
    const std::string name = fmt::format("{}{}", kIdPrefixes[static_cast<size_t>(id)], number);
    return id == Id::Kernel ? name + ':' + text(plan_->kernels.at(number).name) : name;
  }

  template <class T>
  std::string text(const std::vector<T>& items, Id id) const {
    if constexpr (std::is_same_v<T, plan::Step>) {
      std::string lines = "{\n";
      for (const plan::Step& step : items) lines += "  " + fields(step) + '\n';
      return lines + '}';
    } else {
      return text::print_list(items, [&](const T& item) { return text(item, id); });
    }
  }

  template <class T>
  std::string text(const T& value, Id id = Id::None) const {
    if constexpr (std::is_same_v<T, bool>) {
      return value ? "true" : "false";
    } else if constexpr (std::is_integral_v<T>) {
      return id == Id::None ? std::to_string(value) : index(value, id);
    } else if constexpr (std::is_same_v<T, plan::Buffer::Place>) {
      return std::string(kPlaceWords.at(static_cast<size_t>(value)));
    } else if constexpr (std::is_enum_v<T>) {
      return std::string(name_of(value));
    } else if constexpr (std::is_same_v<T, std::string>) {
      return text::print_string(value);
    } else if constexpr (std::is_same_v<T, plan::Address>) {
      const std::string offset = index(value.byte_offset, Id::Expression);
      return index(value.buffer, Id::Buffer) + (offset == "0" ? "" : '+' + offset);
    } else if constexpr (std::is_same_v<T, plan::Operand>) {
      return index(value.buffer, Id::Buffer) +
             (value.reshaped ? text(value.shape, Id::Expression) : "");
    } else {
      return '{' + fields(value).erase(0, 1) + '}';
    }
  }

  const plan::Plan* plan_ = nullptr;
  std::vector<std::string> sizes_;  // By expression.
};

}  // namespace

std::string print_plan(const plan::Plan& plan) { return Printer(plan).print(); }

}  // namespace onnxc::opt
