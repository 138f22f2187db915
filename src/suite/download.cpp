#include "suite/download.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <array>
#include <cctype>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <memory>

#include "compiler/cache.h"
#include "support/file.h"
#include "support/on_demand_library.h"
#include "support/paths.h"

namespace onnxc::suite {
namespace {

namespace fs = std::filesystem;

const OnDemandLibrary& library() {
  static const OnDemandLibrary kLibrary("libcurl.so.4", "libcurl4", "downloading a model");
  return kLibrary;
}

#define ONNXC_CURL(name) ONNXC_IMPORT(library(), curl_easy_##name)

std::string variable(const char* name, const std::string& by_default = {}) {
  const char* value = std::getenv(name);
  return value == nullptr || *value == '\0' ? by_default : value;
}

// For a URL. A slash stays, unless `text` is to be one segment.
std::string escaped(std::string_view text, bool is_path) {
  std::string result;
  for (const char c : text) {
    const bool plain =
        std::isalnum(static_cast<uint8_t>(c)) != 0 || c == '-' || c == '_' || c == '.';
    result += plain || (is_path && c == '/') ? std::string(1, c)
                                             : fmt::format("%{:02X}", static_cast<uint8_t>(c));
  }
  return result;
}

struct Destination {
  AtomicFile file;
  std::exception_ptr failure;
};

size_t receive(char* data, size_t, size_t count, void* argument) {
  auto& destination = *static_cast<Destination*>(argument);
  try {
    destination.file.write(std::as_bytes(std::span(data, count)));
    return count;
  } catch (...) {
    destination.failure = std::current_exception();
    return 0;
  }
}

void download(const std::string& url, const fs::path& path) {
  make_folders(path.parent_path());
  Destination destination = {AtomicFile(path)};
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(ONNXC_CURL(init)(), ONNXC_CURL(cleanup));
  const auto set = [&](CURLoption option, auto value) {
    ONNXC_CURL(setopt)(curl.get(), option, value);
  };
  std::array<char, CURL_ERROR_SIZE> cause = {};
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, 10L);
  set(CURLOPT_FAILONERROR, 1L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, 30L);
  set(CURLOPT_ERRORBUFFER, cause.data());
  set(CURLOPT_WRITEFUNCTION, &receive);
  set(CURLOPT_WRITEDATA, &destination);
  // libcurl does not send it on to another host.
  if (const std::string token = variable("HF_TOKEN"); !token.empty()) {
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(CURLOPT_XOAUTH2_BEARER, token.c_str());
  }
  const CURLcode code = ONNXC_CURL(perform)(curl.get());
  if (destination.failure) std::rethrow_exception(destination.failure);
  if (code != CURLE_OK) {
    throw Error(Kind::FileUnreadable,
                fmt::format("cannot download '{}': {}", url,
                            cause[0] == '\0' ? ONNXC_CURL(strerror)(code) : cause.data()));
  }
  destination.file.commit();
}

}  // namespace

std::string provide_files(const RemoteFiles& remote) {
  const std::string own_cache = cache_options_from_environment({}).folder;
  const fs::path cache = variable("CACHE_DIR", own_cache.empty() ? "" : own_cache + "/downloads");
  if (cache.empty()) throw Error(Kind::BadArgument, "downloads need a folder: set CACHE_DIR");
  const std::string revision = escaped(remote.revision, false);
  const fs::path folder = cache / remote.repository / revision;
  std::string endpoint = variable("HF_ENDPOINT", "https://huggingface.co");
  if (endpoint.ends_with('/')) endpoint.pop_back();
  for (const std::string& file : remote.files) {
    if (std::error_code absent; fs::exists(folder / file, absent)) continue;
    download(fmt::format("{}/{}/resolve/{}/{}", endpoint, escaped(remote.repository, true),
                         revision, escaped(file, true)),
             folder / file);
  }
  return folder / remote.files.front();
}

}  // namespace onnxc::suite
