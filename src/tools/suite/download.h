// Fetches a manifest's files from huggingface.co, or from $HF_ENDPOINT, and keeps them. It tries
// again, and gives up, where the Hub's own client does.
#pragma once

#include <string>
#include <vector>

#include "tools/suite/entries.h"

namespace onnxc::tools::suite {

struct ProvidedFiles {
  std::string path;                   // Of the first, under $CACHE_DIR.
  std::vector<std::string> versions;  // One for each.
  bool unchecked = false;  // They were kept, and the Hub did not say whether they have moved.
};

// Fetches those that are missing or have moved. All of them appear whole, or none. Throws Error.
ProvidedFiles provide_files(const RemoteFiles& remote);

// Whether the Hub now has other versions than these.
bool has_moved(const RemoteFiles& remote, const std::vector<std::string>& versions);

}  // namespace onnxc::tools::suite
