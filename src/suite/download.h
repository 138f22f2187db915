// Fetches a manifest's files from huggingface.co, or from $HF_ENDPOINT, and keeps them.
#pragma once

#include <string>

#include "suite/entries.h"

namespace onnxc::suite {

// The path of the first file, under $CACHE_DIR. A file appears whole or not at all. Throws Error.
std::string provide_files(const RemoteFiles& remote);

}  // namespace onnxc::suite
