#include "tools/suite/download.h"

#include <curl/curl.h>
#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <chrono>
#include <ctime>
#include <exception>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "api/compile/cache.h"
#include "base/support/file.h"
#include "base/support/on_demand_library.h"
#include "base/support/posix.h"
#include "base/support/text.h"

namespace onnxc::tools::suite {
namespace {

// To one request, from the Hub or a server that stands in for it.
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

namespace fs = std::filesystem;
using Break = Reply::Break;

constexpr int kMostRedirects = 10;
constexpr int kLastRequest = -1;

const OnDemandLibrary& library() {
  static const OnDemandLibrary kLibrary("libcurl.so.4", "libcurl4", "downloading a model");
  return kLibrary;
}

#define ONNXC_CURL(name) ONNXC_IMPORT(library(), curl_easy_##name)

struct Destination {
  AtomicFile* file = nullptr;
  int64_t received = 0;
  std::exception_ptr failure;
};

size_t receive(char* data, size_t, size_t count, void* argument) {
  auto& destination = *static_cast<Destination*>(argument);
  try {
    destination.file->write(std::as_bytes(std::span(data, count)));
    destination.received += static_cast<int64_t>(count);
    return count;
  } catch (...) {
    destination.failure = std::current_exception();
    return 0;
  }
}

std::string header(CURL* curl, const char* name, int request = kLastRequest) {
  curl_header* found = nullptr;
  const CURLHcode code = ONNXC_CURL(header)(curl, name, 0, CURLH_HEADER, request, &found);
  return code == CURLHE_OK ? found->value : "";
}

// The Hub describes a large file in the reply that redirects to its store.
std::string header_of_any_reply(CURL* curl, const char* name) {
  for (int request = 0; request <= kMostRedirects; ++request)
    if (std::string value = header(curl, name, request); !value.empty()) return value;
  return "";
}

std::string version_of(CURL* curl) {
  for (const std::string& tag : {header_of_any_reply(curl, "X-Linked-Etag"), header(curl, "ETag"),
                                 header_of_any_reply(curl, "X-Repo-Commit")}) {
    if (!tag.empty()) return tag;
  }
  // Within the second of its last change, a file may change again under the same date.
  const std::string modified = header(curl, "Last-Modified");
  if (modified.empty() || modified == header(curl, "Date")) return "";
  return modified + ' ' + header(curl, "Content-Length");
}

std::optional<int64_t> wait_of(CURL* curl) {
  const std::string after = header(curl, "Retry-After");
  if (const auto seconds = parse_number<int64_t>(after)) return seconds;
  if (const time_t date = ONNXC_IMPORT(library(), curl_getdate)(after.c_str(), nullptr); date > 0)
    return std::max<int64_t>(date - std::time(nullptr), 0);
  // "resolvers";r=0;t=55 says that no request remains for 55 seconds.
  static const RE2 kUsedUp(R"(\br=0;\s*t=(\d{1,9}))");
  int64_t seconds = 0;
  if (RE2::PartialMatch(header(curl, "RateLimit"), kUsedUp, &seconds)) return seconds + 1;
  return std::nullopt;
}

Break break_of(CURLcode code, bool connected) {
  switch (code) {
    case CURLE_OK:
      return Break::None;
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_CONNECT:
      return Break::Unreachable;
    case CURLE_OPERATION_TIMEDOUT:
      return connected ? Break::Cut : Break::Unreachable;
    case CURLE_GOT_NOTHING:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
    case CURLE_PARTIAL_FILE:
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR:
    case CURLE_SSL_CONNECT_ERROR:
      return Break::Cut;
    default:
      return Break::Hopeless;
  }
}

Reply read_reply(CURL* curl, CURLcode code) {
  const auto number = [curl](CURLINFO what) {
    long value = 0;  // NOLINT(google-runtime-int): libcurl's type.
    ONNXC_CURL(getinfo)(curl, what, &value);
    return static_cast<int>(value);
  };
  const auto length = parse_number<int64_t>(header(curl, "Content-Length"));
  const auto linked = parse_number<int64_t>(header_of_any_reply(curl, "X-Linked-Size"));
  return {.broken = break_of(code, number(CURLINFO_REQUEST_SIZE) > 0),
          .status = number(CURLINFO_RESPONSE_CODE),
          .error_code = header(curl, "X-Error-Code"),
          .error_message = header(curl, "X-Error-Message"),
          .wait = wait_of(curl),
          .version = version_of(curl),
          .size = linked ? linked : length,
          .ends_by_closing = !length && header(curl, "Transfer-Encoding").empty() &&
                             number(CURLINFO_HTTP_VERSION) <= CURL_HTTP_VERSION_1_1};
}

// A GET into `body`, or a HEAD if that is null. It sends $HF_TOKEN to the first host alone. Throws
// only what writing `body` does, or if libcurl is missing.
Reply request(const std::string& url, AtomicFile* body, int64_t silent_seconds) {
  Destination destination = {body};
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(ONNXC_CURL(init)(), ONNXC_CURL(cleanup));
  const auto set = [&](CURLoption option, auto value) {
    ONNXC_CURL(setopt)(curl.get(), option, value);
  };
  std::array<char, CURL_ERROR_SIZE> cause = {};
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_NOBODY, body == nullptr ? 1L : 0L);
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, int64_t{kMostRedirects});
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, silent_seconds);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, silent_seconds);
  set(CURLOPT_ERRORBUFFER, cause.data());
  set(CURLOPT_WRITEFUNCTION, &receive);
  set(CURLOPT_WRITEDATA, &destination);
  // libcurl does not send it on to another host.
  if (const std::string token = environment_variable("HF_TOKEN"); !token.empty()) {
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(CURLOPT_XOAUTH2_BEARER, token.c_str());
  }
  const CURLcode code = ONNXC_CURL(perform)(curl.get());
  if (destination.failure) std::rethrow_exception(destination.failure);
  Reply reply = read_reply(curl.get(), code);
  reply.received = destination.received;
  if (code != CURLE_OK)
    reply.why_broken = cause[0] == '\0' ? ONNXC_CURL(strerror)(code) : cause.data();
  return reply;
}

// As in huggingface_hub.
constexpr int kRetries = 5;
constexpr int64_t kLongestBackoff = 8;
constexpr int64_t kSilentSeconds = 10;
constexpr int64_t kLongestWait = 301;  // The Hub counts requests in windows of five minutes.

constexpr int kOk = 200;
constexpr int kMethodNotAllowed = 405;
constexpr int kNotImplemented = 501;

bool is_offline() {
  const std::string value = lower_case(environment_variable("HF_HUB_OFFLINE"));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

int64_t silent_seconds() {
  const std::string given = environment_variable("HF_HUB_DOWNLOAD_TIMEOUT");
  return std::max<int64_t>(parse_number<int64_t>(given).value_or(kSilentSeconds), 1);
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

struct File {
  std::string url;
  fs::path path;
  fs::path version_path;  // Written after the file itself.
};

std::vector<File> files_of(const RemoteFiles& remote) {
  const std::string own_cache = api::cache_path();
  const fs::path cache =
      environment_variable("CACHE_DIR", own_cache.empty() ? "" : own_cache + "/downloads");
  if (cache.empty()) throw Error(Kind::BadArgument, "downloads need a folder: set CACHE_DIR");
  const std::string revision = escaped(remote.revision, false);
  const fs::path folder = cache / remote.repository / revision;
  std::string endpoint = environment_variable("HF_ENDPOINT", "https://huggingface.co");
  if (endpoint.ends_with('/')) endpoint.pop_back();
  std::vector<File> files;
  for (const std::string& file : remote.files) {
    files.push_back({fmt::format("{}/{}/resolve/{}/{}", endpoint, escaped(remote.repository, true),
                                 revision, escaped(file, true)),
                     folder / file, folder / ".versions" / file});
  }
  return files;
}

bool succeeded(const Reply& reply) { return reply.broken == Break::None && reply.status == kOk; }

bool is_busy(int status) {
  return status == 408 || status == 429 || (status >= 500 && status != kNotImplemented);
}

Reply with_retries(const std::function<Reply()>& attempt, int retries_if_unreachable) {
  for (int retry = 0;; ++retry) {
    Reply reply = attempt();
    const bool may_pass = reply.broken == Break::Cut || is_busy(reply.status) ||
                          (reply.broken == Break::Unreachable && retry < retries_if_unreachable);
    const int64_t wait = reply.wait.value_or(std::min(int64_t{1} << retry, kLongestBackoff));
    if (!may_pass || retry == kRetries || wait > kLongestWait) return reply;
    std::this_thread::sleep_for(std::chrono::seconds(wait));
  }
}

Reply ask_about(const std::string& url) {
  return with_retries([&] { return request(url, nullptr, silent_seconds()); }, 0);
}

// In words, since the suite groups failures by their messages less the numbers.
std::string_view meaning_of(int status) {
  if (status == 401) return "the server wants a token, or another one";
  if (status == 403) return "the server forbids it";
  if (status == 404 || status == 410) return "the server has no such file";
  if (status == 429) return "the server limits the rate of requests";
  if (status >= 500 || status == 408) return "the server is out of order";
  return status < 400 ? "the server's reply is not the file" : "the server refuses it";
}

[[noreturn]] void give_up(const std::string& url, const Reply& reply) {
  std::string why = reply.why_broken;
  if (reply.broken == Break::None)
    why = fmt::format("{} (HTTP {})", meaning_of(reply.status), reply.status);
  if (!reply.error_message.empty()) why += '\n' + printable(reply.error_message);
  throw Error({.kind = Kind::FileUnreadable,
               .message = fmt::format("cannot download '{}': {}", url, why),
               .advice = reply.status == 401 || reply.status == 403
                             ? "Check the repository's name, and that HF_TOKEN may read it."
                             : ""});
}

// libcurl checks a body only against the length in its own reply.
Reply checked_for_size(const std::string& url, Reply reply) {
  if (!succeeded(reply)) return reply;
  if (!reply.size) {
    if (const Reply head = ask_about(url); succeeded(head)) reply.size = head.size;
  }
  if (reply.size && *reply.size != reply.received) {
    reply.broken = Break::Cut;
    reply.why_broken = fmt::format("{} bytes came, and it has {}", reply.received, *reply.size);
  } else if (!reply.size && reply.ends_by_closing) {
    reply.broken = Break::Hopeless;
    reply.why_broken = "the server does not say how long it is, so it may have been cut short";
  }
  return reply;
}

struct Download {
  const File* file;
  std::unique_ptr<AtomicFile> body;
  std::string version;
};

Download download(const File& file) {
  if (is_offline())
    give_up(file.url, {.broken = Break::Hopeless, .why_broken = "HF_HUB_OFFLINE is set"});
  make_folders(file.path.parent_path());
  std::unique_ptr<AtomicFile> body;
  const auto attempt = [&] {
    body = std::make_unique<AtomicFile>(file.path);
    return checked_for_size(file.url, request(file.url, body.get(), silent_seconds()));
  };
  const Reply reply = with_retries(attempt, 1);
  if (!succeeded(reply)) give_up(file.url, reply);
  return {&file, std::move(body), reply.version};
}

enum class State : uint8_t { Current, Unknown, Stale };

State state_of(const std::string& url, const std::string& revision,
               const std::optional<std::string>& version) {
  if (version && RE2::FullMatch(revision, "[0-9a-f]{40}")) return State::Current;
  if (is_offline()) return State::Unknown;
  const Reply reply = ask_about(url);
  if (succeeded(reply))
    return !reply.version.empty() && reply.version == version ? State::Current : State::Stale;
  const bool is_gone =
      reply.error_code == "EntryNotFound" || reply.error_code == "RevisionNotFound";
  const bool cannot_tell = reply.status == kMethodNotAllowed || reply.status == kNotImplemented;
  return is_gone || cannot_tell ? State::Stale : State::Unknown;
}

}  // namespace

ProvidedFiles provide_files(const RemoteFiles& remote) {
  const std::vector<File> files = files_of(remote);
  std::vector<State> states;
  for (const File& file : files) {
    std::error_code absent;
    states.push_back(fs::exists(file.path, absent)
                         ? state_of(file.url, remote.revision, try_read_file(file.version_path))
                         : State::Stale);
  }
  const State worst = *std::max_element(states.begin(), states.end());

  // A new model must never lie beside old weights.
  std::vector<Download> downloads;
  for (size_t i = 0; worst == State::Stale && i < files.size(); ++i)
    if (states[i] != State::Current) downloads.push_back(download(files[i]));
  for (const auto& [file, body, version] : downloads) {
    make_folders(file->version_path.parent_path());
    body->commit();
    write_file(file->version_path, version);
  }
  ProvidedFiles provided = {.path = files.front().path, .unchecked = worst == State::Unknown};
  for (const File& file : files)
    provided.versions.push_back(try_read_file(file.version_path).value_or(""));
  return provided;
}

bool has_moved(const RemoteFiles& remote, const std::vector<std::string>& versions) {
  const std::vector<File> files = files_of(remote);
  if (versions.size() != files.size()) return true;
  for (size_t i = 0; i < files.size(); ++i)
    if (state_of(files[i].url, remote.revision, versions[i]) == State::Stale) return true;
  return false;
}

}  // namespace onnxc::tools::suite
