#include "tools/references/process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <tuple>

#include "base/support/file.h"
#include "base/support/interruption.h"
#include "base/support/posix.h"
#include "base/support/text.h"

namespace onnxc::tools {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr bool kCanLimitMemory = false;  // ASan reserves terabytes as it starts.
#else
constexpr bool kCanLimitMemory = true;
#endif

constexpr int kCannotRun = 127;  // As a shell says it.

std::vector<char*> pointers_to(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with(std::vector<std::string> added) {
  const auto added_count = std::ssize(added);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name(*entry, std::strcspn(*entry, "=") + 1);
    const auto replaces = [name](const std::string& other) { return other.starts_with(name); };
    if (std::none_of(added.begin(), added.begin() + added_count, replaces))
      added.emplace_back(*entry);
  }
  return added;
}

// Other threads may hold locks, so this calls nothing but the system.
[[noreturn]] void become(const ProcessRequest& request, const char* program, char** argv,
                         char** environment, int log, pid_t parent) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent) ::_exit(kCannotRun);
  if (request.seconds > 0) ::setpgid(0, 0);
  ::dup2(log, STDOUT_FILENO);
  ::dup2(log, STDERR_FILENO);
  ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  std::signal(SIGPIPE, SIG_DFL);
  const rlimit none = {0, 0};
  ::setrlimit(RLIMIT_CORE, &none);
  if (kCanLimitMemory && request.memory_bytes > 0) {
    const auto bytes = static_cast<rlim_t>(request.memory_bytes);
    const rlimit memory = {bytes, bytes};
    ::setrlimit(RLIMIT_DATA, &memory);
    // If the machine runs out all the same, the kernel ends this process and not its parent.
    std::ignore = ::write(::open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC), "1000", 4);
  }
  ::execve(program, argv, environment);
  ::_exit(kCannotRun);
}

// Leaves the child to be reaped, so that its number is not reused meanwhile.
bool ends_within(pid_t child, double seconds) {
  const Descriptor handle(static_cast<int>(::syscall(SYS_pidfd_open, child, 0)));
  const double end = coarse_seconds() + seconds;
  while (true) {
    siginfo_t info = {};
    if (::waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0)
      return true;
    if (seconds > 0 && coarse_seconds() >= end) return false;
    check_interruption();
    pollfd watched = {.fd = handle.number(), .events = POLLIN};
    ::poll(&watched, 1, handle ? 100 : 2);  // An old kernel gives no handle.
  }
}

int end_and_reap(pid_t child, bool leads_group) {
  if (leads_group) ::kill(-child, SIGKILL);
  ::kill(child, SIGKILL);  // It may have left its group.
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

std::string excerpt_of(const std::string& path) {
  constexpr size_t kPartBytes = size_t{256} << 10;
  const auto file = MappedFile::open(path);
  const std::string_view text = file->text();
  if (text.size() <= 2 * kPartBytes) return std::string(text);
  return fmt::format("{}\n...\n{}", text.substr(0, kPartBytes),
                     text.substr(text.size() - kPartBytes));
}

}  // namespace

std::string ProcessResult::ending() const {
  if (end == End::TimedOut) return "the time limit";
  if (end == End::Exited) return fmt::format("exit status {}", code);
  const char* name = ::sigabbrev_np(code);
  return name == nullptr ? fmt::format("signal {}", code) : fmt::format("signal SIG{}", name);
}

ProcessResult run_process(const ProcessRequest& request) {
  const std::optional<std::string> program = find_program(request.argv.at(0));
  if (!program)
    throw Error(Kind::FileUnreadable, fmt::format("there is no program '{}'", request.argv[0]));
  const std::vector<std::string> environment = environment_with(request.environment);
  std::vector<char*> words = pointers_to(request.argv);
  std::vector<char*> variables = pointers_to(environment);
  const Descriptor log(
      ::open(request.log_path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666));
  if (!log)
    throw Error(Kind::WriteFailed,
                fmt::format("cannot write '{}': {}", request.log_path, last_error()));
  const pid_t parent = ::getpid();
  const pid_t child = ::fork();
  if (child == 0)
    become(request, program->c_str(), words.data(), variables.data(), log.number(), parent);
  if (child < 0)
    throw Error(Kind::OutOfMemory, fmt::format("cannot start '{}': {}", *program, last_error()));

  ProcessResult result;
  const bool leads_group = request.seconds > 0;
  if (leads_group) ::setpgid(child, child);  // The child may not have come that far.
  try {
    if (!ends_within(child, request.seconds)) result.end = ProcessResult::End::TimedOut;
  } catch (const Interrupted&) {
    end_and_reap(child, leads_group);
    throw;
  }
  const int status = end_and_reap(child, leads_group);
  check_interruption();  // The signal that stops this process may have ended the child first.
  if (result.end != ProcessResult::End::TimedOut) {
    result.end = WIFSIGNALED(status) ? ProcessResult::End::Signalled : ProcessResult::End::Exited;
    result.code = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
  }
  result.output = excerpt_of(request.log_path);
  return result;
}

std::optional<std::string> find_program(const std::string& name) {
  const auto runs = [](const std::string& path) {
    std::error_code absent;
    return std::filesystem::is_regular_file(path, absent) && ::access(path.c_str(), X_OK) == 0;
  };
  if (name.find('/') != std::string::npos) return runs(name) ? std::optional(name) : std::nullopt;
  const std::string path = environment_variable("PATH", "/usr/bin:/bin");
  for (const std::string_view folder : split(path, ":"))
    if (std::string candidate = fmt::format("{}/{}", folder, name); runs(candidate))
      return candidate;
  return std::nullopt;
}

// The link itself, which still leads to this build after an upgrade has replaced the file.
std::string own_executable() { return fmt::format("/proc/{}/exe", ::getpid()); }

std::string shell_quoted(std::string_view word) {
  const auto is_plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           std::string_view("_-+=/.,:@%").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), is_plain)) return std::string(word);
  const bool escapes = printable(word) != word;
  std::string inside;
  for (const char c : word) {
    if (c == '\'') {
      inside += escapes ? "\\'" : "'\\''";
    } else {
      inside.append(c == '\\' && escapes ? 2 : 1, c);
    }
  }
  return escapes ? "$'" + printable(inside) + "'" : "'" + inside + "'";
}

std::string shell_command(std::span<const std::string> words) {
  std::string command;
  for (const std::string& word : words)
    command += (command.empty() ? "" : " ") + shell_quoted(word);
  return command;
}

}  // namespace onnxc::tools
