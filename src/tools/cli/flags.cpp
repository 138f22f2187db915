#include "tools/cli/flags.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <utility>

#include "base/support/text.h"
#include "onnxc/onnxc.h"

namespace onnxc::tools::cli {
namespace {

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
  const api::Field::Texts values = field.arity == Arity::Single ? field.print() : Words();
  if (!values.empty() && !values.front().empty()) text += fmt::format(" ({})", values.front());
  return flags.emplace_back(Flag{std::move(names), std::move(field), std::move(text), group});
}

api::Field each(std::string form, std::function<void(const api::Setting&)> take) {
  return {.form = std::move(form), .parse = std::move(take), .arity = Arity::Repeated};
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
