#include "tools/cli/flags.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <utility>

#include "base/support/text.h"
#include "onnxc/onnxc.h"
#include "tools/inputs/user_files.h"

namespace onnxc::tools::cli {
namespace {

constexpr std::string_view kFlagfile = "--flagfile";
constexpr int kMaxFlagfileDepth = 8;

Words lines_of(const std::string& path) {
  Words lines = read_lines(path);
  std::erase_if(lines, [](const std::string& line) { return line.starts_with('#'); });
  return lines;
}

void append_word(Words& normal, std::string word) {
  const size_t name_size = word.starts_with("--") ? std::min(word.find('='), word.size()) : 0;
  std::replace(word.begin(), word.begin() + static_cast<ptrdiff_t>(name_size), '_', '-');
  const bool empty_value = name_size != 0 && name_size + 1 == word.size();
  if (empty_value) word.pop_back();
  normal.push_back(std::move(word));
  if (empty_value) normal.emplace_back();
}

void append_words(Words& normal, const Words& words, int depth) {
  if (depth > kMaxFlagfileDepth) throw UsageError("a --flagfile includes itself");
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "--") {
      normal.insert(normal.end(), word, words.end());
      return;
    }
    if (*word == kFlagfile && word + 1 != words.end()) {
      append_words(normal, lines_of(*++word), depth + 1);
    } else if (word->starts_with(fmt::format("{}=", kFlagfile))) {
      append_words(normal, lines_of(word->substr(kFlagfile.size() + 1)), depth + 1);
    } else {
      append_word(normal, *word);
    }
  }
}

// The SHARK suite's --report takes no value: --report-file has it, or else it is report.md.
void name_bare_report(Words& words) {
  const bool named = std::any_of(words.begin(), words.end(), [](const std::string& word) {
    return word.starts_with("--report-file");
  });
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word != "--report" ||
        (word + 1 != words.end() && !word[1].starts_with('-') && !is_folder(word[1])))
      continue;
    if (named) {
      words.erase(word);
    } else {
      *word += "=report.md";
    }
    return;
  }
}

// Its --tolerance takes two words. They become one, so that DIR may follow them.
void join_tolerances(Words& words) {
  const auto flag = std::find(words.begin(), words.end(), "--tolerance");
  if (words.end() - flag < 3 || !parse_number<double>(flag[2])) return;
  flag[1] += ',' + flag[2];
  words.erase(flag + 2);
}

// Replaces each --flagfile by its lines, spells flags with hyphens, and gives `--flag=` its empty
// value as a word of its own. With --EmitLib, the command is `compile`. CLI11 knows none of this.
Words normalize_words(const Words& words) {
  Words normal;
  append_words(normal, words, 0);
  // onnx-mlir has no commands, and takes its flags with one hyphen too.
  const auto flags_end = std::find(normal.begin(), normal.end(), "--");
  std::replace(normal.begin(), flags_end, std::string("-EmitLib"), std::string("--EmitLib"));
  if (std::find(normal.begin(), flags_end, "--EmitLib") != flags_end && normal.front() != "compile")
    normal.insert(normal.begin(), "compile");
  if (!normal.empty() && normal.front() == "suite") {
    name_bare_report(normal);
    join_tolerances(normal);
  }
  return normal;
}

using Arity = api::Field::Arity;

CLI::Option* add_to(CLI::App& app, const Flag& flag) {
  const auto parse = [&flag](const CLI::results_t& values) {
    for (const std::string& value : values)
      as_usage_error(
          [&] { flag.field.parse({flag.names.substr(0, flag.names.find(',')), value}); });
    return true;
  };
  if (flag.field.arity == Arity::Toggle) {
    return app.add_flag_function(
        flag.names, [parse](int64_t count) { parse({count > 0 ? "1" : "0"}); }, flag.help);
  }
  CLI::Option* option =
      app.add_option(flag.names, CLI::callback_t(parse), flag.help)->type_name(flag.field.form);
  if (flag.takes_several) option->expected(1, -1)->allow_extra_args();
  // The last one given counts, so that a flag can override a flag file.
  return flag.field.arity == Arity::Repeated ? option->take_all() : option->take_last();
}

}  // namespace

Flag& CommandFlags::add(std::string names, api::Field field, std::string text) {
  const Words defaults = field.print();
  if (field.arity == Arity::Single && !defaults.empty() && !defaults.front().empty())
    text += fmt::format(" ({})", defaults.front());
  return flags.emplace_back(
      Flag{std::move(names), std::move(field), std::move(text), group, defaults});
}

api::Field each(std::string form, std::function<void(const api::Setting&)> take,
                std::function<Words()> print) {
  return {std::move(form), std::move(take), std::move(print), Arity::Repeated};
}

const CommandFlags* parse_flags(const std::deque<CommandFlags>& commands, const Words& words) {
  CLI::App app("Compiles ONNX models to machine code, and runs them.", "onnxc");
  app.set_version_flag("--version", std::string("onnxc ") + onnxc_version());
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(34);
  Words names;
  for (const CommandFlags& command : commands) {
    CLI::App& own = *app.add_subcommand(command.name, command.help);
    command.help.empty() ? void(own.group("")) : names.push_back(command.name);
    for (const Flag& flag : command.flags) {
      CLI::Option* option = add_to(own, flag)->group(flag.group)->required(flag.is_required);
      if (!flag.excludes.empty()) option->excludes(flag.excludes);
    }
  }

  Words reversed = normalize_words(words);
  std::reverse(reversed.begin(), reversed.end());
  try {
    app.parse(reversed);
  } catch (const CLI::CallForHelp&) {
    print(app.help());
    return nullptr;
  } catch (const CLI::CallForVersion& call) {
    print(fmt::format("{}\n", call.what()));
    return nullptr;
  } catch (const CLI::ParseError& error) {
    if (!app.get_subcommands().empty()) throw UsageError(error.what());
  }
  for (const CommandFlags& command : commands)
    if (app.got_subcommand(command.name)) return &command;
  throw UsageError("start with a command: " + join(names, ", "));
}

}  // namespace onnxc::tools::cli
