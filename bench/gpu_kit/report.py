"""The kit's tables, from the findings of each case and of each run of the generators' tests."""

import statistics
from collections.abc import Iterator
from typing import NamedTuple

from bench.gpu_kit.cases import NETWORKS, PRECISIONS, Case, cases_of
from bench.gpu_kit.generator_tests import TOOLS
from bench.gpu_kit.turns import Findings
from bench.reports.tables import Row, as_code, figure, markdown_table

Results = dict[str, Findings]

TEST_PARTS = ("tests", *TOOLS)
ENGINES = {"onnxc": "onnxc ms", "eager": "Eager ms", "compiled": "torch.compile ms"}
VERDICTS = ("passed", "failed", "skipped", "unfinished")
MOST_FAILURES = 12
LONGEST_FAILURE = 200


class Goal(NamedTuple):
    batch: int
    peers: tuple[str, ...]  # The fastest of them counts.
    least_mean: float


GOALS = {
    "Batch 1, eager": Goal(1, ("eager",), 2),
    "Batch 1, torch.compile": Goal(1, ("compiled",), 1.2),
    "Batch 32, the faster": Goal(32, ("eager", "compiled"), 0.8),
}


def ratio(findings: Findings, peers: tuple[str, ...]) -> float | None:
    """The fastest peer's time over onnxc's."""
    if not all(engine in findings for engine in ("onnxc", *peers)):
        return None
    return float(min(findings[peer] for peer in peers) / findings["onnxc"])


def mean_cell(results: Results, precision: str, goal: Goal) -> str:
    cases = [Case(network, precision, goal.batch) for network in NETWORKS]
    found = [ratio(results.get(case.name, {}), goal.peers) for case in cases]
    if not (ratios := [each for each in found if each is not None]):
        return "not timed"
    mean = statistics.geometric_mean(ratios)
    if len(ratios) < len(cases):
        return f"{mean:.2f}, of only {len(ratios)} of {len(cases)}"
    return f"{mean:.2f}, {'met' if mean >= goal.least_mean else 'missed'}"


def mean_rows(results: Results) -> list[Row]:
    rows = [
        {"Times as fast": "goal"} | {title: f"{each.least_mean}" for title, each in GOALS.items()}
    ]
    for precision in PRECISIONS:
        cells = {title: mean_cell(results, precision, goal) for title, goal in GOALS.items()}
        rows.append({"Times as fast": precision} | cells)
    return rows


def case_row(name: str, findings: Findings, is_dry: bool) -> Row:
    row = {"Case": name, "Matches": "yes" if findings.get("matches") else "no"}
    row["rms error"] = f"{findings['error']:.1e}" if "error" in findings else ""
    for engine, title in ENGINES.items():
        if engine in findings:
            row |= {engine: "ran"} if is_dry else {title: figure(findings[engine])}
    return row


def tables(results: Results, is_dry: bool) -> Iterator[str]:
    names = [case.name for precision in PRECISIONS for case in cases_of(precision, is_dry=False)]
    if rows := [case_row(name, results[name], is_dry) for name in names if name in results]:
        yield markdown_table(rows)
    for kind in ("remark", "failure"):
        lines = [
            f"{name}: {as_code(findings[kind][:LONGEST_FAILURE])}"
            for name, findings in results.items()
            if kind in findings
        ]
        if lines:
            yield "\n".join([f"{len(lines)} with a {kind}:", *lines[:MOST_FAILURES]])
    counts = [
        {"Generator tests": part} | {each: str(results[part].get(each, 0)) for each in VERDICTS}
        for part in TEST_PARTS
        if part in results
    ]
    if counts:
        yield markdown_table(counts)
    if is_dry:
        yield "This was a dry run, with no card and no sanitizer. It tells nothing about speed."
    else:
        yield markdown_table(mean_rows(results))
