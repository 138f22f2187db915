// PTX's directives, declarations and operands.
#include <algorithm>
#include <cctype>
#include <charconv>
#include <unordered_map>
#include <utility>

#include "ptx/decoder.h"

namespace onnxc::cuda_double {
namespace {

using Form = Operand::Form;

constexpr uint32_t kReservedSharedBytes = 1024;  // So that no variable has the address 0.
constexpr int kMaxParameterBytes = 4096;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_in_word(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$' || c == '%' ||
         c == '.';
}
uint32_t round_up(uint32_t value, uint32_t step) { return (value + step - 1) / step * step; }

uint64_t parse_digits(std::string_view digits, int base) {
  uint64_t value = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value, base);
  require(error == std::errc{} && stop == end, CUDA_ERROR_INVALID_PTX, "'{}' is no number", digits);
  return value;
}

Operand parse_number(std::string_view word) {
  if (word.ends_with('U')) word.remove_suffix(1);
  if (word.size() < 2 || word[0] != '0') return {.value = parse_digits(word, 10)};
  if (is_digit(word[1])) return {.value = parse_digits(word, 8)};
  const int base = std::tolower(word[1]);
  Decoder::expect(base == 'x' || base == 'f' || base == 'd',
                  "the double does not know this number");
  return {.bits = base == 'x' ? 0 : (base == 'f' ? 32 : 64),
          .value = parse_digits(word.substr(2), 16)};
}

class Parser {
 public:
  explicit Parser(Module& module) : module_(module), rest_(module.text) {}

  void parse() {
    try {
      for (next(); !token_.empty();) parse_directive();
    } catch (const Fault& fault) {
      fail(fault.code, "line {}: {}: {}", line_, line_of(module_, line_), fault.what());
    }
  }

 private:
  struct Variable {
    std::string_view name;
    uint32_t alignment;
    uint32_t bytes;  // 0 for dynamic shared memory.
  };
  struct Registers {
    int bits;
    std::vector<Slot> slots;  // Given out at the first use.
  };
  using Scope = std::unordered_map<std::string_view, Registers>;

  void skip_space() {
    while (!rest_.empty()) {
      size_t length = 1;
      if (rest_.starts_with("//"))
        length = std::min(rest_.find('\n'), rest_.size());
      else if (rest_.starts_with("/*"))
        length = std::min(rest_.find("*/"), rest_.size() - 2) + 2;
      else if (std::isspace(static_cast<unsigned char>(rest_[0])) == 0)
        return;
      next_line_ += std::ranges::count(rest_.substr(0, length), '\n');
      rest_.remove_prefix(length);
    }
  }

  // Gives the token that it passes.
  std::string_view next() {
    line_ = next_line_;
    skip_space();
    size_t length = 0;
    while (length < rest_.size()) {
      if (is_in_word(rest_[length]))
        ++length;
      else if (rest_.substr(length).starts_with("::"))
        length += 2;
      else
        break;
    }
    const std::string_view passed = std::exchange(token_, rest_.substr(0, length + !length));
    rest_.remove_prefix(token_.size());
    return passed;
  }

  bool accept(std::string_view token) {
    if (token_ != token) return false;
    next();
    return true;
  }

  void consume(std::string_view token) {
    require(accept(token), CUDA_ERROR_INVALID_PTX, "expected '{}' before '{}'", token, token_);
  }

  uint32_t integer() { return parse_number(next()).value; }

  Type type() {
    const std::string_view word = next();
    const std::optional<Type> found = word.empty() ? std::nullopt : type_named(word.substr(1));
    require(found.has_value(), CUDA_ERROR_INVALID_PTX, "'{}' is no type", word);
    return *found;
  }

  void parse_directive() {
    const std::string_view word = next();
    if (word == ".version") {
      const std::string_view number = next();
      Decoder::expect(number.size() == 3 && number[1] == '.');
      module_.version = ((number[0] - '0') * 10) + (number[2] - '0');
    } else if (word == ".target") {
      Decoder::expect(module_.version != 0 && token_.starts_with("sm_"));
      module_.architecture = static_cast<int>(parse_digits(next().substr(3), 10));
    } else if (word == ".address_size") {
      consume("64");
    } else if (word == ".shared") {
      shared_.push_back(variable());
      consume(";");
    } else if (word == ".entry") {
      Decoder::expect(module_.architecture != 0, "there is no .target");
      parse_entry(module_.kernels.emplace_back());
    } else {
      Decoder::expect(word == ".visible" || word == ".extern",
                      "the double does not know this directive");
    }
  }

  Variable variable() {
    const uint32_t alignment = accept(".align") ? integer() : 1;
    const uint32_t element = std::max(type().bits / 8, 1);
    if (accept(".ptr")) {
      accept(".global");
      if (accept(".align")) integer();
    }
    Variable declared{next(), std::max(alignment, element), element};
    if (accept("[")) {
      declared.bytes *= token_ == "]" ? 0 : integer();
      consume("]");
    }
    return declared;
  }

  // Puts it at `end` or after, and gives the new end.
  uint32_t place(const Variable& declared, uint32_t end) {
    return (symbols_[declared.name] = round_up(end, declared.alignment)) + declared.bytes;
  }

  Extents extents() {
    Extents sizes = {integer(), 1, 1};
    for (int axis = 1; axis < 3 && accept(","); ++axis) sizes[axis] = integer();
    return sizes;
  }

  // Static variables come first. The start is aligned only as far as they ask.
  void place_shared(Kernel& kernel, std::vector<Variable> variables) {
    std::ranges::partition(variables, [](const Variable& each) { return each.bytes != 0; });
    uint32_t alignment = 16;
    for (const Variable& each : variables) alignment = std::max(alignment, each.alignment);
    uint32_t end = kernel.shared_start = kReservedSharedBytes + alignment;
    for (const Variable& each : variables) end = place(each, end);
    kernel.static_shared_bytes = end - kernel.shared_start;
    Decoder::expect(kernel.static_shared_bytes <= 48 << 10, "too much static shared memory");
  }

  void parse_entry(Kernel& kernel) {
    kernel.name = next();
    kernel.architecture = module_.architecture;
    symbols_.clear();
    consume("(");
    while (!accept(")")) {
      if (!kernel.parameters.empty()) consume(",");
      consume(".param");
      const Variable declared = variable();
      kernel.parameter_bytes = place(declared, kernel.parameter_bytes);
      kernel.parameters.push_back({static_cast<int>(kernel.parameter_bytes - declared.bytes),
                                   static_cast<int>(declared.bytes)});
    }
    Decoder::expect(kernel.parameter_bytes <= kMaxParameterBytes, "over 4096 bytes of parameters");
    while (!accept("{")) {
      if (accept(".maxntid")) {
        kernel.max_threads = std::min(kernel.max_threads, volume(extents()));
      } else if (accept(".reqntid")) {
        kernel.required_threads = extents();
      } else {
        Decoder::expect(accept(".minnctapersm") || accept(".maxnreg"));
        integer();
      }
    }
    parse_body(kernel);
  }

  void parse_body(Kernel& kernel) {
    Decoder decoder(kernel);
    scopes_.assign(1, {});
    for (Slot slot = 0; const std::string_view name : kSpecialRegisters)
      scopes_[0][name] = {32, {kSlotBytes * slot++}};
    std::vector<Variable> shared = shared_;
    place_shared(kernel, shared);
    while (!scopes_.empty()) {
      if (accept("{")) {
        scopes_.emplace_back();
      } else if (accept("}")) {
        scopes_.pop_back();
      } else if (accept(".reg")) {
        declare_registers();
      } else if (accept(".local")) {
        kernel.local_bytes = place(variable(), kernel.local_bytes);
        consume(";");
      } else if (accept(".shared")) {
        Decoder::expect(kernel.instructions.empty());
        shared.push_back(variable());
        place_shared(kernel, shared);
        consume(";");
      } else if (accept(".pragma")) {
        while (!token_.empty() && token_ != ";") next();
        consume(";");
      } else {
        parse_statement(decoder);
      }
    }
    decoder.finish();
  }

  void declare_registers() {
    const int bits = type().bits;
    do {
      const std::string_view name = next();
      uint32_t count = 1;
      if (accept("<")) {
        count = integer();
        consume(">");
      }
      scopes_.back()[name] = {bits, std::vector<Slot>(count, kNoSlot)};
    } while (accept(","));
    consume(";");
  }

  void parse_statement(Decoder& decoder) {
    Statement statement;
    if (accept("@")) statement.guard = scalar(decoder);
    std::string_view word = next();
    Decoder::expect(!word.empty(), "the text ends inside an entry");
    if (accept(":")) {
      decoder.define_label(word);
      return;
    }
    statement.line = line_;
    for (size_t dot = 0; (dot = word.rfind('.')) != std::string_view::npos;) {
      statement.modifiers.insert(statement.modifiers.begin(), word.substr(dot + 1));
      word = word.substr(0, dot);
    }
    statement.opcode = word;
    while (!accept(";")) {
      if (!statement.operands.empty()) consume(",");
      statement.operands.push_back(operand(decoder));
    }
    decoder.decode(std::move(statement));
  }

  Operand operand(Decoder& decoder) {
    if (accept("{")) {
      Operand vector{.form = Form::Vector};
      do vector.parts.push_back(scalar(decoder));
      while (accept(","));
      consume("}");
      return vector;
    }
    const bool is_address = accept("[");
    Operand first = scalar(decoder);
    if (accept("|")) return {.form = Form::Pair, .parts = {first, scalar(decoder)}};
    if ((is_address || first.form == Form::Number) && accept("+"))
      first.value += scalar(decoder).value;
    if (is_address) consume("]");
    first.is_address = is_address;
    return first;
  }

  Operand scalar(Decoder& decoder) {
    if (accept("-")) return {.value = 0 - parse_number(next()).value};
    const bool is_negated = accept("!");
    const std::string_view word = next();
    Decoder::expect(!word.empty() && is_in_word(word[0]), "expected an operand");
    if (is_digit(word[0])) return parse_number(word);
    if (word == "_") return {.form = Form::Sink};
    const std::string_view stem = word.substr(0, word.find_last_not_of("0123456789") + 1);
    for (size_t depth = scopes_.size(); depth-- > 0;) {
      Scope& scope = scopes_[depth];
      size_t index = 0;
      auto found = scope.find(word);
      if (found == scope.end()) {
        found = scope.find(stem);
        if (found != scope.end()) index = parse_digits(word.substr(stem.size()), 10);
      }
      if (found == scope.end() || index >= found->second.slots.size()) continue;
      auto& [bits, slots] = found->second;
      if (slots[index] == kNoSlot) slots[index] = decoder.new_register(bits);
      return {.form = Form::Register, .is_negated = is_negated, .bits = bits, .slot = slots[index]};
    }
    if (const auto found = symbols_.find(word); found != symbols_.end())
      return {.value = found->second};
    return {.form = Form::Label, .name = word};
  }

  Module& module_;
  std::string_view rest_;
  std::string_view token_;
  int line_ = 1;  // Of the token that was passed last.
  int next_line_ = 1;
  std::vector<Variable> shared_;
  std::unordered_map<std::string_view, uint32_t> symbols_;  // Addresses, each in its own space.
  std::vector<Scope> scopes_;
};

}  // namespace

Module parse_module(std::string text) {
  Module module{.text = std::move(text)};
  Parser(module).parse();
  Decoder::expect(module.architecture != 0, "there is no .target");
  return module;
}

std::string_view line_of(const Module& module, int line) {
  std::string_view rest = module.text;
  for (int passed = 1; passed < line; ++passed) rest.remove_prefix(rest.find('\n') + 1);
  rest = rest.substr(0, rest.find('\n'));
  return rest.substr(std::min(rest.find_first_not_of(" \t"), rest.size()));
}

}  // namespace onnxc::cuda_double
