// A job takes one model through the stages, in a process of its own. Several run at a time.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "tools/suite/run_folder.h"

namespace onnxc::tools::suite {

// Called for one model at a time, also for those whose results were stored.
using OnResult = std::function<void(const Entry&, const Result&)>;

// The results are in the order of `entries`.
std::vector<Result> run_jobs(const Options& options, std::span<const Entry> entries,
                             const RunFolder& folder, const OnResult& on_result);

// In a job's work folder: its result as it would stand if its process were to die now.
inline constexpr const char* kProgressFile = "/result.json";

// What such a process does: `onnxc suite DIR --test NAME --work-folder FOLDER`.
void do_job(const Options& options, const std::string& work_folder);

}  // namespace onnxc::tools::suite
