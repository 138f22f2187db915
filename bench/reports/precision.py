"""The tables of the precision suite. A ratio above 1 means that onnxc is faster."""

import math
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bench.reports.ratios import distinct, timed
from bench.reports.results import ONNXC, Result
from bench.reports.tables import Results, Row, as_code, figure, markdown_table

MAX_LOSS = 0.01
BASELINE = "ORT f32"
PRECISIONS = ["f32", "bf16", "int8", "tuned"]
TARGETS = {"host": "All of the CPU's instructions", "avx2": "AVX2 alone"}


def own_label(precision: str) -> str:
    return f"{ONNXC} {precision}"


TUNED = own_label("tuned")


def percent(share: float) -> str:
    return f"{max(share, 0):.2%}" if share < 0.1 else f"{share:.0%}"


@dataclass(frozen=True)
class Contest:
    """The engines that were timed on one model and target."""

    model: str
    engines: dict[str, Result]

    def ratio(self, label: str, over: str | None = BASELINE) -> float | None:
        if label not in self.engines or over not in self.engines:
            return None
        return float(self.engines[over]["min_ms"] / self.engines[label]["min_ms"])

    def rivals(self, peer: str | None = None) -> dict[str, Result]:
        """The peers' narrow models. One that is no faster than float32 would only flatter onnxc."""
        return {
            label: found
            for label, found in self.engines.items()
            if {"peer", "loss"} <= found.keys()
            and peer in (None, found["peer"])
            and (self.ratio(label) or 0) > 1
        }

    def fastest(self, most_loss: float, peer: str | None = None) -> str | None:
        within = [label for label, found in self.rivals(peer).items() if found["loss"] <= most_loss]
        return min(within, key=lambda label: self.engines[label]["min_ms"], default=None)

    def cell(self, label: str | None) -> str:
        """Speed over the baseline, loss, and top-1 agreement."""
        if label is None or not (speed := self.ratio(label)):
            return "none"
        found = self.engines[label]
        loss = [percent(found["loss"])] if "loss" in found else []
        top1 = [f"{found['top1']:.0%}"] if "top1" in found else []
        return ", ".join([f"{speed:.2f}x", *loss, *top1])


def all_engines(result: Result) -> dict[str, Result]:
    engines: dict[str, Result] = result["threads"]["1"]["engines"]
    return engines


def contests(results: Results, target: str) -> list[Contest]:
    return [
        Contest(r["model"], {name: e for name, e in all_engines(r).items() if not e["wrong"]})
        for r in timed(results).values()
        if r["target"] == target
    ]


# What an engine of onnxc is compared with.
YARDSTICKS: dict[str, Callable[[Contest, str], str | None]] = {
    BASELINE: lambda contest, label: BASELINE,
    "fastest peer as accurate": lambda c, label: c.fastest(c.engines[label]["loss"]),
    f"fastest peer within {MAX_LOSS:.0%}": lambda contest, label: contest.fastest(MAX_LOSS),
    "fastest peer": lambda contest, label: contest.fastest(math.inf),
}


def ratios(group: list[Contest], label: str, yardstick: str) -> list[float]:
    entered = [contest for contest in group if label in contest.engines]
    return [r for c in entered if (r := c.ratio(label, YARDSTICKS[yardstick](c, label)))]


def mean_cell(values: list[float], count: int) -> str:
    if not values:
        return "none"
    share = "" if len(values) == count else f" ({len(values)} of {count})"
    return f"{statistics.geometric_mean(values):.2f}{share}"


def count_within(group: list[Contest], label: str) -> int:
    return sum(c.engines[label]["loss"] <= MAX_LOSS for c in group if label in c.engines)


def mean_rows(group: list[Contest]) -> Iterator[Row]:
    for label in map(own_label, PRECISIONS):
        if any(label in contest.engines for contest in group):
            within = f"{count_within(group, label)} of {len(group)}"
            yield {"Engine": label, f"Within {MAX_LOSS:.0%}": within} | {
                f"Times {name}": mean_cell(ratios(group, label, name), len(group))
                for name in YARDSTICKS
            }


def comparison_rows(group: list[Contest], label: str) -> Iterator[Row]:
    for contest in group:
        if label in contest.engines:
            row = {"Model": contest.model, label: contest.cell(label)}
            for name, pick in list(YARDSTICKS.items())[1:]:
                rival = pick(contest, label)
                ratio = contest.ratio(label, rival)
                row[f"Times {name}"] = f"{ratio:.2f} ({rival})" if ratio else "none"
            yield row


def bf16_rows(group: list[Contest]) -> Iterator[Row]:
    ours, theirs = own_label("bf16"), "OpenVINO bf16"
    for contest in group:
        if ratio := contest.ratio(ours, theirs):
            cells = {label: contest.cell(label) for label in (ours, theirs)}
            yield {"Model": contest.model, **cells, "Times OpenVINO": f"{ratio:.2f}"}


def tuning_rows(group: list[Contest]) -> Iterator[Row]:
    for contest in group:
        if TUNED in contest.engines and (plain := contest.engines.get(own_label("f32"))):
            tuning = contest.engines[TUNED]["tuning"]
            yield {
                "Model": contest.model,
                "Samples": str(tuning["samples"]),
                "Its metric": as_code(tuning["metric"]),
                "Loss by it": percent(tuning["own_loss"]),
                "Loss here": percent(contest.engines[TUNED]["loss"]),
                "Tune s": figure(tuning["seconds"]),
                "Compile s": figure(plain["compile_s"]),
                "Tune MiB": f"{tuning['peak_mb']:.0f}",
                "Compile MiB": f"{plain['compile_peak_mb']:.0f}",
                "Samples MiB": f"{tuning['samples_mb']:.0f}",
            }


def engine_rows(group: list[Contest]) -> Iterator[Row]:
    for contest in group:
        for label, found in sorted(contest.engines.items(), key=lambda item: item[1]["min_ms"]):
            speed = contest.ratio(label)
            yield {
                "Model": contest.model,
                "Engine": label,
                "Variant": found.get("variant", ""),
                "ms": f"{figure(found['min_ms'])} ({figure(found['median_ms'])})",
                f"Times {BASELINE}": f"{speed:.2f}" if speed else "",
                "Loss": percent(found["loss"]) if "loss" in found else "",
                "Top-1": f"{found['top1']:.0%}" if "top1" in found else "",
                "Pooled cosine": f"{found['pooled_cosine']:.4f}"
                if "pooled_cosine" in found
                else "",
            }


def setting(result: Result) -> str:
    versions = [v if name == ONNXC else f"{name} {v}" for name, v in result["versions"].items()]
    build = all_engines(result).get(TUNED, {}).get("tuning", {}).get("build")
    tuner = f"; tuned by {build}" if build not in (None, result["versions"][ONNXC]) else ""
    return f"{result['machine']}; {', '.join(versions)}{tuner}; {result['turns']}."


def faults(results: Results) -> Iterator[str]:
    for case, result in results.items():
        if "failure" in result:
            yield f"- {case}: {as_code(result['failure'])}"
        else:
            for label, found in all_engines(result).items():
                if found["wrong"]:
                    yield f"- {case}, {label}: {as_code(found['wrong'])}"


LEGEND = (
    "Batch 1, one thread. A cell such as `3.00x, 0.50%, 98%` has the speed over ONNX Runtime's in "
    "float32, the loss on unseen samples, and for class scores the top-1 agreement."
)
RIVALS = (
    "A peer here is a quantised or bf16 model that is faster than ONNX Runtime's float32. "
    '"none" means that none is so accurate, and a mean leaves those models out.'
)


def markdown(results: Results) -> str:
    parts = [*distinct(map(setting, timed(results).values())), f"{LEGEND} {RIVALS}"]
    for target, title in TARGETS.items():
        group = contests(results, target)
        tables = {
            "Geometric means": mean_rows(group),
            f"Tuned to {MAX_LOSS:.0%}": comparison_rows(group, TUNED),
            "int8, with no samples": comparison_rows(group, own_label("int8")),
            "bf16": bf16_rows(group),
            "The cost of tuning": tuning_rows(group),
            "Every engine: minimum (median)": engine_rows(group),
        }
        parts += [f"## {title}"] if group else []
        for name, lazy_rows in tables.items():
            if rows := list(lazy_rows):
                parts += [f"### {name}", markdown_table(rows)]
    if lines := list(faults(results)):
        parts += ["## Failures", "\n".join(lines)]
    return "\n\n".join(parts)
