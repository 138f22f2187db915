#include "api/tune/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/support/text.h"

namespace onnxc::api::tuning {
namespace {

using Json = nlohmann::ordered_json;

std::string format_time(std::optional<double> seconds) {
  if (!seconds) return "-";
  return *seconds >= 0.1 ? fmt::format("{:.0f} ms", 1e3 * *seconds)
                         : fmt::format("{:.3g} ms", 1e3 * *seconds);
}

std::string format_size(int64_t bytes) {
  const double kilobytes = static_cast<double>(bytes) / 1024;
  return kilobytes < 1024 ? fmt::format("{:.1f} KB", kilobytes)
                          : fmt::format("{:.1f} MB", kilobytes / 1024);
}

Json or_null(std::optional<double> number, double factor = 1) {
  return number ? Json(factor * *number) : Json();
}

std::string summary_of(const Result& result) {
  const Trial& after = result.after();
  const OutputLoss& worst = after.verdict.worst();
  std::string text =
      fmt::format("Tuned for {}{}: searched on {} samples, and judged on {} others.\n\n",
                  result.target, after.speedup ? ", " + count_of(result.threads, "thread") : "",
                  result.search_samples, after.verdict.samples);
  const auto add_row = [&](std::string_view name, const std::string& before,
                           const std::string& tuned, const std::string& remark) {
    text += fmt::format("  {:<5}{:>10}{:>12}{}{}\n", name, before, tuned,
                        remark.empty() ? "" : "   ", remark);
  };
  add_row("", "float32", "tuned", "");
  add_row("time", format_time(result.plain_seconds), format_time(result.seconds_of(after)),
          after.speedup ? fmt::format("{:.2f} times as fast", *after.speedup)
                        : "not measured: this machine does not run the target");
  add_row("size", format_size(result.plain_bytes), format_size(after.bytes),
          after.speedup ? "" : "of a program for this machine");
  add_row("loss", "0", percent(worst.loss),
          fmt::format("at most {} with sampling error; the budget is {}", percent(worst.bound),
                      percent(result.max_loss)));

  constexpr size_t kMostListed = 8;
  std::vector<OutputLoss> outputs = after.verdict.outputs;
  std::ranges::sort(outputs, std::greater(), &OutputLoss::bound);
  text += "\nLoss by output:\n";
  for (const OutputLoss& each : std::span(outputs).first(std::min(outputs.size(), kMostListed))) {
    text += fmt::format("  {}: {} {}", printable(each.output), name_of(each.metric),
                        percent(each.loss));
    text += each.top1_agreement
                ? fmt::format(", top-1 agreement {}\n", percent(*each.top1_agreement))
                : "\n";
  }
  if (outputs.size() > kMostListed)
    text += fmt::format("  and {} with less\n", outputs.size() - kMostListed);
  return text;
}

std::string first_of(const std::vector<std::string>& names) {
  const std::string first = fmt::format("'{}'", printable(names.front()));
  return names.size() == 1 ? first : fmt::format("{} and {} more", first, names.size() - 1);
}

std::string layers_of(const Result& result) {
  std::map<Precision, size_t> counts;
  std::map<std::pair<Precision, std::string>, std::vector<std::string>> spared;
  for (const opt::LayerPrecision& each : result.map.layers) {
    ++counts[each.precision];
    if (!each.why.empty()) spared[{each.precision, each.why}].push_back(each.layer);
  }
  std::vector<std::string> parts;
  for (const auto& [precision, count] : counts)
    parts.insert(parts.begin(), fmt::format("{} in {}", count, name_of(precision)));
  std::string text = fmt::format("\nLayers: {}.\n", join(parts, ", "));
  for (const auto& [kind, names] : spared) {
    text += fmt::format("  {} spared, in {}: {}\n    {}\n", names.size(), name_of(kind.first),
                        kind.second, first_of(names));
  }
  return text;
}

std::string escaped(const std::string& text) {
  std::string html;
  for (const char c : text)
    html += c == '<' || c == '>' || c == '&' ? fmt::format("&#{};", int{c}) : std::string(1, c);
  return html;
}

// Speed, or where that was not measured the number of integer layers, against the loss's logarithm.
std::string plot_of(const Result& result) {
  constexpr double kLeft = 60;
  constexpr double kRight = 690;
  constexpr double kTop = 20;
  constexpr double kBottom = 310;
  const auto height_of = [&](const Trial& trial) {
    return trial.speedup.value_or(static_cast<double>(trial.integer_layers));
  };
  const double budget = std::log10(result.max_loss);
  const auto decades_of = [&](const Trial& trial) {
    return std::clamp(std::log10(std::max(trial.verdict.worst().loss, 0.0)), budget - 4,
                      budget + 3);
  };
  double first = budget - 0.5;
  double last = budget + 0.3;
  double highest = 1;
  for (const Trial& trial : result.trials) {
    first = std::min(first, decades_of(trial));
    last = std::max(last, decades_of(trial));
    highest = std::max(highest, height_of(trial));
  }
  first = std::floor(first);
  last = std::ceil(last);
  const double step = std::ceil(highest / 6);
  highest = step * std::ceil(1.05 * highest / step);
  const auto x_of = [&](double decades) {
    return kLeft + ((kRight - kLeft) * (decades - first) / (last - first));
  };
  const auto y_of = [&](double height) { return kBottom - ((kBottom - kTop) * height / highest); };

  std::string svg = "<svg viewBox='0 0 720 360' role='img' aria-label='Speed against loss'>\n";
  const auto line = [&](std::string_view kind, double x, double y, double to_x, double to_y) {
    svg += fmt::format("<path class='{}' d='M{:.1f} {:.1f}L{:.1f} {:.1f}'/>\n", kind, x, y, to_x,
                       to_y);
  };
  const auto label = [&](double x, double y, std::string_view anchor, const std::string& text) {
    svg +=
        fmt::format("<text x='{:.1f}' y='{:.1f}' text-anchor='{}'>{}</text>\n", x, y, anchor, text);
  };
  for (int decade = static_cast<int>(first); decade <= last; ++decade) {
    line("grid", x_of(decade), kTop, x_of(decade), kBottom);
    label(x_of(decade), kBottom + 18, "middle", percent(std::pow(10, decade)));
  }
  for (int mark = 0; mark * step <= highest; ++mark) {
    line("grid", kLeft, y_of(mark * step), kRight, y_of(mark * step));
    label(kLeft - 8, y_of(mark * step) + 4, "end", fmt::format("{}", mark * step));
  }
  line("budget", x_of(budget), kTop, x_of(budget), kBottom);
  label(x_of(budget) + 6, kBottom - 8, "start", "budget");
  label((kLeft + kRight) / 2, kBottom + 42, "middle", "Loss");
  label(kLeft, kTop - 8, "start",
        result.after().speedup ? "Times the speed of float32" : "Layers with integer weights");
  for (const Trial& trial : result.trials) {
    const bool is_chosen = &trial == &result.after();
    svg += fmt::format(
        "<circle class='{}' cx='{:.1f}' cy='{:.1f}' r='{}'><title>{}, loss {}</title></circle>\n",
        is_chosen ? "chosen" : "tried", x_of(decades_of(trial)), y_of(height_of(trial)),
        is_chosen ? 7 : 5, format_time(result.seconds_of(trial)),
        percent(trial.verdict.worst().loss));
    if (is_chosen) label(x_of(decades_of(trial)), y_of(height_of(trial)) + 22, "middle", "chosen");
  }
  return svg + "</svg>\n";
}

std::string row_of(const std::vector<std::string>& cells) {
  std::string html = "<tr>";
  for (const std::string& cell : cells) html += "<td>" + escaped(printable(cell));
  return html + '\n';
}

constexpr std::string_view kPageHead = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>onnxc tune</title>
<style>
  :root { color-scheme: light dark; }
  body { font: 14px/1.45 system-ui, sans-serif; max-width: 56rem; margin: 1.5rem auto; padding: 0 1rem; }
  pre { padding: .7rem; background: #8881; white-space: pre-wrap; }
  table { border-collapse: collapse; }
  th, td { padding: .25rem .7rem; border-bottom: 1px solid #8884; text-align: left; }
  pre, td:first-child { overflow-wrap: anywhere; }
  text { fill: currentColor; font-size: 13px; }
  .grid { stroke: #8884; }
  .budget { stroke: #d1342f; stroke-width: 2; stroke-dasharray: 6 4; }
  .tried { fill: #8886; stroke: #888; }
  .chosen { fill: #1a8a45; }
</style>
<h1>onnxc tune</h1>
)";

}  // namespace

std::string to_text(const Result& result) { return summary_of(result) + layers_of(result); }

std::string to_json(const Result& result) {
  const Trial& after = result.after();
  const OutputLoss& worst = after.verdict.worst();
  Json json = {{"target", result.target},
               {"threads", result.threads},
               {"search_samples", result.search_samples},
               {"held_out_samples", after.verdict.samples},
               {"max_loss", result.max_loss},
               {"metric", name_of(worst.metric)},
               {"loss", worst.loss},
               {"loss_bound", worst.bound},
               {"ms_before", or_null(result.plain_seconds, 1e3)},
               {"ms_after", or_null(result.seconds_of(after), 1e3)},
               {"speedup", or_null(after.speedup)},
               {"bytes_before", result.plain_bytes},
               {"bytes_after", after.bytes}};
  for (const OutputLoss& each : after.verdict.outputs) {
    json["outputs"].push_back({{"name", each.output},
                               {"metric", name_of(each.metric)},
                               {"loss", each.loss},
                               {"loss_bound", each.bound},
                               {"top1_agreement", or_null(each.top1_agreement)}});
  }
  for (const opt::LayerPrecision& each : result.map.layers) {
    json["layers"].push_back({{"name", each.layer},
                              {"precision", name_of(each.precision)},
                              {"why_spared", each.why.empty() ? Json() : Json(each.why)}});
  }
  for (const Trial& trial : result.trials) {
    json["trials"].push_back({{"integer_layers", trial.integer_layers},
                              {"ms", or_null(result.seconds_of(trial), 1e3)},
                              {"loss", trial.verdict.worst().loss},
                              {"samples", trial.verdict.samples},
                              {"held_out", trial.is_held_out}});
  }
  return json.dump(-1, ' ', true, Json::error_handler_t::replace) + '\n';
}

std::string to_html(const Result& result) {
  std::string html = std::string(kPageHead) + "<pre>" + escaped(summary_of(result)) + "</pre>\n";
  html += "<h2>Precision maps that were tried</h2>\n" + plot_of(result);
  html += "<table><tr><th>Integer layers<th>Time<th>Size<th>Loss<th>At most<th>Samples\n";
  for (const Trial& trial : result.trials) {
    const OutputLoss& worst = trial.verdict.worst();
    html += row_of({std::to_string(trial.integer_layers), format_time(result.seconds_of(trial)),
                    format_size(trial.bytes), percent(worst.loss), percent(worst.bound),
                    fmt::format("{} {}", trial.verdict.samples,
                                trial.is_held_out ? "held out" : "of the search")});
  }
  html += "</table>\n<h2>Layers</h2>\n<table><tr><th>Layer<th>Precision<th>Why it is spared\n";
  for (const opt::LayerPrecision& each : result.map.layers)
    html += row_of({each.layer, std::string(name_of(each.precision)), each.why});
  return html + "</table>\n";
}

}  // namespace onnxc::api::tuning
