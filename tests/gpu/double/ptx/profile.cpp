#include "ptx/profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

namespace onnxc::cuda_double {
namespace {

constexpr int kBanks = 32;
constexpr int kSectorBytes = 32;
constexpr size_t kWorstLines = 3;

// Which units of so many bytes the lanes' accesses start in.
std::vector<uint64_t> distinct(const Request& request, Lanes lanes, int unit) {
  std::vector<uint64_t> units;
  for_lanes(lanes, [&](int lane) { units.push_back(request.addresses[lane] / unit); });
  std::ranges::sort(units);
  units.erase(std::unique(units.begin(), units.end()), units.end());
  return units;
}

// Wide accesses are served for a half or a quarter of the warp at a time.
void count_passes(const Request& request, Profile::Accesses& total) {
  const int together = kLanes * 4 / std::max(request.bytes, 4);
  for (int first = 0; first < kLanes; first += together) {
    const Lanes lanes = request.lanes & (kAllLanes >> (kLanes - together) << first);
    std::array<int, kBanks> words{};
    for (const uint64_t word : distinct(request, lanes, 4)) ++words[word % kBanks];
    total.cost += std::ranges::max(words);
    total.least_cost += lanes != 0 ? 1 : 0;
  }
}

void count_sectors(const Request& request, Profile::Accesses& total) {
  total.cost += distinct(request, request.lanes, kSectorBytes).size();
  const size_t bytes = distinct(request, request.lanes, 1).size() * request.bytes;
  total.least_cost += (bytes + kSectorBytes - 1) / kSectorBytes;
}

std::string describe_space(const Module& module, const std::map<int, Profile::Accesses>& lines,
                           const char* space, const char* unit) {
  Profile::Accesses total;
  std::vector<std::pair<uint64_t, int>> waste;
  for (const auto& [line, each] : lines) {
    total = {total.requests + each.requests, total.cost + each.cost,
             total.least_cost + each.least_cost};
    if (each.cost > each.least_cost) waste.emplace_back(each.cost - each.least_cost, line);
  }
  if (total.requests == 0) return "";
  std::string text = fmt::format("  {}: {} requests, {} {}, at best {}\n", space, total.requests,
                                 total.cost, unit, total.least_cost);
  std::ranges::sort(waste, std::greater{});
  waste.resize(std::min(waste.size(), kWorstLines));
  for (const auto& [excess, line] : waste)
    text += fmt::format("    line {}: {} for {}: {}\n", line, lines.at(line).cost,
                        lines.at(line).least_cost, line_of(module, line));
  return text;
}

}  // namespace

void Profile::count(const Instruction& instruction, Space space, const Request& request) {
  if (request.lanes == 0) return;
  Accesses& total = (space == Space::Shared ? shared : global)[instruction.line];
  ++total.requests;
  (space == Space::Shared ? count_passes : count_sectors)(request, total);
}

std::string Profile::describe(const Module& module, const Kernel& kernel) const {
  return fmt::format("{}: {} warp instructions\n", kernel.name, instructions) +
         describe_space(module, shared, "shared", "passes") +
         describe_space(module, global, "global", "sectors");
}

}  // namespace onnxc::cuda_double
