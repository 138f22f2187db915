#include "tools/suite/download.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <cctype>
#include <chrono>
#include <filesystem>
#include <functional>
#include <thread>

#include "api/compile/cache.h"
#include "base/support/file.h"
#include "base/support/text.h"
#include "tools/inputs/user_files.h"
#include "tools/suite/http.h"

namespace onnxc::tools::suite {
namespace {

namespace fs = std::filesystem;
using Break = Reply::Break;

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
  const std::string own_cache = api::cache_options_from_environment({}).folder;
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
