"""Writes the zoo's results into the manual: the chart, the headline and the table."""

import os
import re
import statistics
import textwrap
from pathlib import Path

from bench.reports.chart import chart
from bench.reports.ratios import TITLES, peers_in, ratio, runs_with, thread_counts, threads_title
from bench.reports.results import ONNXC, write_atomically
from bench.reports.tables import SHORT, Results, figure, markdown_table, two_places
from models.cache import ROOT

PAGE = ROOT / "docs/performance.md"
COLUMNS = 110


def headline(results: Results, threads: str) -> str:
    floats = runs_with({name: r for name, r in results.items() if not r["quantised"]}, threads)
    leads = []
    for peer in peers_in(floats.values()):
        if ratios := [value for run in floats.values() if (value := ratio(run, [peer]))]:
            leads.append(
                f"{statistics.geometric_mean(ratios):.2f} times {TITLES[peer]}'s speed on "
                f"{len(ratios)} float models (from {min(ratios):.2f} to {max(ratios):.2f})"
            )
    machine = next(iter(results.values()))["machine"]
    return textwrap.fill(
        f"At batch 1 with {threads_title(threads)}, as a geometric mean, onnxc has "
        f"{', and '.join(leads)}. The machine is {machine}.",
        COLUMNS,
    )


def table(results: Results, threads: str, full_results: Path) -> str:
    rows = []
    for name, run in runs_with(results, threads).items():
        times = {
            f"{SHORT[engine]} ms": "wrong" if found["wrong"] else figure(found["min_ms"])
            for engine, found in run["engines"].items()
        }
        compiling = {f"{ONNXC}'s compile, s": two_places(results[name]["compile_s"])}
        rows.append({"Model": name} | times | compiling)
    link = f"[the full results]({os.path.relpath(full_results, PAGE.parent)})"
    return f"These are minima with {threads_title(threads)}, from {link}.\n\n{markdown_table(rows)}"


def fill(page: Path, block: str, text: str) -> None:
    start, end = f"<!-- measured: {block} -->\n", "<!-- end -->"
    pattern = f"{start}.*?{end}"
    new, count = re.subn(pattern, lambda _: f"{start}{text}\n{end}", page.read_text(), flags=re.S)
    if count != 1:
        raise ValueError(f"{page} must have one block that starts with {start.strip()}")
    write_atomically(page, new)


def refresh_manual(results: Results, full_results: Path) -> None:
    """The text is about the lowest thread count, and the chart shows all."""
    threads = thread_counts(results)[0]
    write_atomically(PAGE.with_name("speed.svg"), chart(results))
    fill(PAGE, "table", table(results, threads, full_results))
    for page in (PAGE, ROOT / "README.md"):
        fill(page, "headline", headline(results, threads))
