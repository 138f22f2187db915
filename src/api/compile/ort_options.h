// Reads ONNX Runtime's session options, for Python and the provider. Each config entry is followed,
// has no effect on results, or is refused.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "api/session/settings.h"

namespace onnxc::api {

inline constexpr const char* kProviderEntryPrefix = "ep.onnxcexecutionprovider.";

// Who loads the model. For the provider, ONNX Runtime follows some entries itself.
enum class ModelLoader : uint8_t { Onnxc, OnnxRuntime };

struct OrtEntries {
  Settings settings;  // From "onnxc.NAME", the provider's options, and those that onnxc follows.
  std::string data_folder;
  bool cpu_fallback = true;
  bool explain = false;
  bool plain_strings = false;  // The caller vouches that no string in an attribute holds a zero.
  std::vector<std::string> warnings;  // Of unknown keys, and of files that are not written.
};

// Throws Kind::BadArgument for one that would change results and that onnxc cannot follow. An empty
// value is the same as none.
OrtEntries read_ort_entries(const Settings& entries, ModelLoader loader);

std::vector<std::string> known_ort_keys();

}  // namespace onnxc::api
