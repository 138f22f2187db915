// The flags of the commands as data, from which come the parser, the help and the manual's lists.
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "tools/cli/arguments.h"

namespace onnxc::tools::cli {

using Words = std::vector<std::string>;

struct Flag {
  std::string names;  // "-o,--output"; or "MODEL", for an operand.
  api::Field field;
  std::string help;
  std::string group;  // A flag that has none is hidden.
  Words defaults;     // What the field printed before any flag was read.
  bool is_required = false;
  bool is_option = false;      // It comes from the table of options.
  bool takes_several = false;  // Words, after one name.
  std::string excludes;
};

struct CommandFlags {
  Command command;
  std::string name;
  std::string help;  // A command that has none is hidden.
  std::deque<Flag> flags;
  std::string group = "Options";  // Of the flags that are added next.

  Flag& add(std::string names, api::Field field, std::string text);  // With the field's default.
};

// Hands each value that is given to `take`.
api::Field each(
    std::string form, std::function<void(const api::Setting&)> take,
    std::function<Words()> print = [] { return Words(); });

void add_suite_flags(CommandFlags& flags, SuiteArguments& arguments);
Words job_flags(const CommandFlags& parsed);  // For suite::JobOptions.

// Sets the fields. Null once it has answered --help or --version. Throws UsageError.
const CommandFlags* parse_flags(const std::deque<CommandFlags>& commands, const Words& words);

}  // namespace onnxc::tools::cli
