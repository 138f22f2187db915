// What the command line asks of `onnxc suite`.
#pragma once

#include <string>

#include "tools/suite/options.h"

namespace onnxc::tools::cli {

struct SuiteArguments {
  suite::Options options;
  bool verbose = false;
  bool list_jobs = false;
  std::string work_folder;  // Given to the process that tries one model.
};

}  // namespace onnxc::tools::cli
