// One request to the Hugging Face Hub, or to a server that stands in for it, through libcurl.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/support/file.h"

namespace onnxc::tools::suite {

struct Reply {
  enum class Break : uint8_t {
    None,
    Unreachable,  // There was no connection.
    Cut,          // It broke off or fell silent.
    Hopeless,     // Another try would end alike: a bad address or certificate.
  };
  Break broken = Break::None;
  std::string why_broken;

  int status = 0;               // The last one, after redirects.
  std::string error_code;       // The Hub's: "EntryNotFound".
  std::string error_message;    // Likewise.
  std::optional<int64_t> wait;  // The seconds that the server asks for before another try.

  std::string version;           // Changes when the file does. Empty if the server does not say.
  std::optional<int64_t> size;   // Of the whole file, if the server says.
  bool ends_by_closing = false;  // So a body that is cut looks whole.
  int64_t received = 0;
};

// A GET into `body`, or a HEAD if that is null. It sends $HF_TOKEN to the first host alone. Throws
// only what writing `body` does, or if libcurl is missing.
Reply request(const std::string& url, AtomicFile* body, int64_t silent_seconds);

}  // namespace onnxc::tools::suite
