"""Writes the precision suite's results into the README and docs/performance.md."""

import os
import statistics
import textwrap
from pathlib import Path

from bench.reports.manual import COLUMNS, PAGE, fill
from bench.reports.precision import (
    BASELINE,
    LEGEND,
    MAX_LOSS,
    RIVALS,
    TARGETS,
    TUNED,
    Contest,
    comparison_rows,
    contests,
    count_within,
    mean_rows,
    ratios,
    tuning_rows,
)
from bench.reports.tables import Results, figure, markdown_table
from models.cache import ROOT


def best_of(contest: Contest, peer: str) -> str | None:
    """The peer's fastest narrow model within the budget, or else its most accurate."""
    losses = [found["loss"] for found in contest.rivals(peer).values()]
    return contest.fastest(max(MAX_LOSS, min(losses, default=0)), peer)


def claim(group: list[Contest]) -> str:
    speed = statistics.geometric_mean(ratios(group, TUNED, BASELINE))
    within = f"{count_within(group, TUNED)} of {len(group)}"
    return f"{speed:.2f} times ONNX Runtime's float32 speed ({within} models within the budget)"


def lead(results: Results) -> str:
    host, avx2 = (contests(results, target) for target in TARGETS)
    rows = [
        {
            "Model": contest.model,
            "ORT float32, ms": figure(contest.engines[BASELINE]["min_ms"]),
            "onnxc, tuned": contest.cell(TUNED),
            "ORT, quantised": contest.cell(best_of(contest, "onnxruntime")),
            "OpenVINO, NNCF or bf16": contest.cell(best_of(contest, "openvino")),
        }
        for contest in host
    ]
    machine = next(iter(results.values()))["machine"]
    text = f"Tuned to a loss of {MAX_LOSS:.0%}, as a geometric mean on {machine}, "
    text += f"onnxc has {claim(host)}."
    text += f" With AVX2 alone it has {claim(avx2)}." if avx2 else ""
    note = (
        f"{LEGEND} A peer's cell has its fastest such model within {MAX_LOSS:.0%}, or else its "
        "most accurate."
    )
    parts = [textwrap.fill(text, COLUMNS), markdown_table(rows), textwrap.fill(note, COLUMNS)]
    return "\n\n".join(parts)


def details(results: Results, full_results: Path) -> str:
    link = f"[The full results]({os.path.relpath(full_results, PAGE.parent)}) have every engine."
    parts = [textwrap.fill(f"{LEGEND} {RIVALS}", COLUMNS) + f"\n{link}"]
    for target, title in TARGETS.items():
        if group := contests(results, target):
            tables = (comparison_rows(group, TUNED), mean_rows(group))
            parts += [f"### {title}", *(markdown_table(list(rows)) for rows in tables)]
    tuning = markdown_table(list(tuning_rows(contests(results, "host"))))
    return "\n\n".join([*parts, "### The cost of tuning", tuning])


def refresh_manual(results: Results, full_results: Path) -> None:
    fill(PAGE, "precision", details(results, full_results))
    fill(ROOT / "README.md", "precision", lead(results))
