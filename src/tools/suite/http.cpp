#include "tools/suite/http.h"

#include <curl/curl.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <exception>
#include <memory>

#include "base/support/on_demand_library.h"
#include "base/support/text.h"

namespace onnxc::tools::suite {
namespace {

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

Reply::Break break_of(CURLcode code, bool connected) {
  switch (code) {
    case CURLE_OK:
      return Reply::Break::None;
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_CONNECT:
      return Reply::Break::Unreachable;
    case CURLE_OPERATION_TIMEDOUT:
      return connected ? Reply::Break::Cut : Reply::Break::Unreachable;
    case CURLE_GOT_NOTHING:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
    case CURLE_PARTIAL_FILE:
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR:
    case CURLE_SSL_CONNECT_ERROR:
      return Reply::Break::Cut;
    default:
      return Reply::Break::Hopeless;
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

}  // namespace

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

}  // namespace onnxc::tools::suite
