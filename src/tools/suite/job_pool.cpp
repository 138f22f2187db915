// Starts the jobs' processes, and collects their results.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "base/support/cgroup.h"
#include "base/support/file.h"
#include "base/support/thread_pool.h"
#include "tools/references/process.h"
#include "tools/suite/jobs.h"
#include "tools/suite/result.h"

namespace onnxc::tools::suite {
namespace {

int64_t memory_bytes() {
  const int64_t machine = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  return std::clamp<int64_t>(cgroup_memory_left(/*free_swap=*/0).value_or(machine), 1 << 20,
                             machine);
}

// So that a report does not depend on where its run was kept.
void hide_folder(const std::string& folder, std::string& text) {
  for (size_t at = text.find(folder + '/'); at != std::string::npos;
       at = text.find(folder + '/', at))
    text.erase(at, folder.size() + 1);
}

Result run_job(const Options& options, const Entry& entry, const RunFolder& folder, int jobs,
               int64_t shared_bytes) {
  const JobOptions& job = options.job;
  const std::string fingerprint = folder.fingerprint(entry);
  const std::string work = folder.fresh_work_folder(entry);
  std::vector<std::string> argv = arguments_for(options, entry.name);
  argv.insert(argv.begin(), own_executable());
  argv.push_back("--work-folder=" + work);
  if (job.threads == 0)
    argv.push_back(fmt::format("--threads={}", std::max(available_threads() / jobs, 1)));
  if (options.cleanup)
    argv.push_back(fmt::format("--cleanup={}", static_cast<int>(*options.cleanup)));
  const ProcessResult ended =
      run_process({.argv = argv,
                   .log_path = work + "/process.log",
                   .seconds = job.timeout > 0 ? job.timeout : kNoTimeLimit,
                   .memory_bytes = job.memory_mb > 0 ? job.memory_mb << 20 : shared_bytes / jobs});

  Result result = try_to_read_result(work + kProgressFile).value_or(Result{.stage = Stage::Setup});
  if (result.stage && result.errors.empty()) result.errors = {error_of(ended, job.timeout)};
  for (JobError& error : result.errors) hide_folder(work, error.message);
  if (result.stage)
    write_file(fmt::format("{}/{}.log", work, name_of(*result.stage)),
               result.errors.front().message + '\n');
  result.fingerprint = fingerprint;
  folder.store(entry, result);
  clean_up(work,
           options.cleanup.value_or(result.stage ? Cleanup::LargeFiles : Cleanup::Everything));
  return result;
}

}  // namespace

std::vector<Result> run_jobs(const Options& options, std::span<const Entry> entries,
                             const RunFolder& folder, const OnResult& on_result) {
  std::vector<Result> results(entries.size());
  std::vector<size_t> pending;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (std::optional<Result> stored = folder.stored(entries[i])) {
      on_result(entries[i], results[i] = std::move(*stored));
    } else {
      pending.push_back(i);
    }
  }
  // Models that are timed must not share the machine.
  const int default_jobs =
      options.job.stages().contains(Stage::Benchmark) ? 1 : available_threads();
  ThreadPool pool(static_cast<int>(
      std::min<int64_t>(options.jobs > 0 ? options.jobs : default_jobs, std::ssize(pending))));
  const int64_t shared_bytes = memory_bytes() / 10 * 9;  // Before any job has taken some.
  std::mutex mutex;
  share_out(pool, pending, [&](size_t i) {
    results[i] = run_job(options, entries[i], folder, pool.threads(), shared_bytes);
    const std::lock_guard lock(mutex);
    on_result(entries[i], results[i]);
  });
  return results;
}

}  // namespace onnxc::tools::suite
