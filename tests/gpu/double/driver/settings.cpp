#include "driver/settings.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace onnxc::cuda_double {
namespace {

constexpr std::pair<std::string_view, const char*> kDefaults[] = {
    {"CARDS", "1"},
    {"CAPABILITY", "90"},
    {"MULTIPROCESSORS", ""},
    {"SHARED", ""},
    {"MEMORY", "17179869184"},
    {"DRIVER", "13000"},
    {"ORDER", "forward"},
    {"MAX_BRANCHES", "300000000"},
    {"FAIL", ""},
    {"CORRUPT_MMA", ""},
    {"DROP", ""},
    {"PROFILE", ""},
    {"COUNTS", ""},
    {"QUIET", ""},
};

// From the table of compute capabilities in the CUDA programming guide.
constexpr Card kCards[] = {
    {75, "T4", 40, 1024, 64 << 10},         {80, "A100", 108, 2048, 163 << 10},
    {86, "A10", 72, 1536, 99 << 10},        {89, "L4", 58, 1536, 99 << 10},
    {90, "H100", 132, 2048, 227 << 10},     {100, "B200", 148, 2048, 227 << 10},
    {120, "RTX 5090", 170, 1536, 99 << 10},
};

}  // namespace

Settings::Settings() {
  for (const auto& [name, value] : kDefaults)
    set(name, std::getenv(("CUDA_DOUBLE_" + std::string(name)).c_str()));
}

bool Settings::set(std::string_view name, const char* value) {
  const auto* known =
      std::ranges::find(kDefaults, name, [](const auto& each) { return each.first; });
  if (known == std::end(kDefaults)) return false;
  values_[std::string(name)] = value != nullptr ? value : known->second;
  return true;
}

const std::string& Settings::text(std::string_view name) const {
  return values_.find(name)->second;
}

int64_t Settings::number(std::string_view name) const { return std::stoll(text(name)); }

Card Settings::card() const {
  Card card = kCards[0];
  for (const Card& each : kCards)
    if (each.capability <= number("CAPABILITY")) card = each;
  card.capability = static_cast<int>(number("CAPABILITY"));
  if (!text("MULTIPROCESSORS").empty()) card.multiprocessors = number("MULTIPROCESSORS");
  if (!text("SHARED").empty()) card.shared_bytes_per_block = number("SHARED");
  return card;
}

}  // namespace onnxc::cuda_double
