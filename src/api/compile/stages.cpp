#include "api/compile/stages.h"

#include <fmt/core.h>

#include <filesystem>

#include "base/support/file.h"
#include "ir/text.h"
#include "ir/verify.h"

namespace onnxc::api {

void StageRunner::dump(std::string_view name, std::string_view text) {
  std::error_code reported_by_the_write;
  std::filesystem::create_directories(options_.dump_folder, reported_by_the_write);
  write_file(fmt::format("{}/{:02}-{}", options_.dump_folder, dump_count_++, name), text);
}

std::shared_ptr<Graph> StageRunner::finish(std::string_view stage, std::unique_ptr<Graph> made) {
  std::shared_ptr<Graph> graph = std::move(made);
  if (hooks_.after_pass) hooks_.after_pass(stage, graph);
  if (dumps()) dump(fmt::format("{}.ir", stage), print_graph(*graph));
  if (options_.verify) verify(*graph);
  return graph;
}

cpu::Schedule StageRunner::finish(std::string_view /*stage*/, cpu::Schedule schedule) const {
  if (hooks_.after_schedule) hooks_.after_schedule(schedule);
  return schedule;
}

}  // namespace onnxc::api
