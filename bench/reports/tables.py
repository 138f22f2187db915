"""Prints a file of results as Markdown tables, and draws its chart."""

import argparse
import re
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench.reports.chart import chart
from bench.reports.ratios import (
    TITLES,
    distinct,
    peers_in,
    ratio,
    runs_with,
    thread_counts,
    threads_title,
    timed,
)
from bench.reports.results import ONNXC, STATIC_ONNXC, Result, read_results, write_atomically

Row = dict[str, str]
Results = dict[str, Result]

SHORT = TITLES | {"onnxruntime": "ORT"}


def markdown_table(rows: Sequence[Row]) -> str:
    """The first column is aligned to the left, and the others to the right."""
    names = distinct(name for row in rows for name in row)
    cells = [[row.get(name, "") for name in names] for row in rows]
    widths = [max(map(len, column)) for column in zip(names, *cells, strict=True)]

    def line(cells: Sequence[str]) -> str:
        padded = [cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])]
        return f"| {' | '.join(padded)} |"

    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    return "\n".join(map(line, [names, rule, *cells]))


def as_code(text: str) -> str:
    """Messages quote names from models, which must not be taken for markup."""
    return f"`{re.sub(r'[^!-_a-~]+', ' ', text).strip()}`"


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"


def two_places(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def times_cell(engine: Result) -> str:
    if "min_ms" not in engine:
        return "failed"
    times = f"{figure(engine['min_ms'])} ({figure(engine['median_ms'])})"
    return f"wrong: {times}" if engine["wrong"] else times


def rivals(peers: list[str]) -> dict[str, list[str]]:
    """Title -> the peers whose fastest onnxc is compared with."""
    fastest = {"the fastest": peers} if len(peers) > 1 else {}
    return {SHORT[peer]: [peer] for peer in peers} | fastest


def speed_rows(runs: Results) -> Iterator[Row]:
    peers = peers_in(runs.values())
    for name, run in runs.items():
        engines = run["engines"]
        row = {"Model": name}
        row |= {f"{SHORT[e]} ms": times_cell(engines[e]) for e in (ONNXC, *peers) if e in engines}
        for title, group in rivals(peers).items():
            minima, medians = (ratio(run, group, field) for field in ("min_ms", "median_ms"))
            row[f"Times {title}"] = f"{minima:.2f} ({medians:.2f})" if minima and medians else ""
        yield row | {"Peak GFLOP/s": f"{run['peak']['fma_peak_gflops']:.0f}"}


def mean_rows(results: Results) -> Iterator[Row]:
    for kind, quantised in (("float", False), ("quantised", True)):
        chosen = {name: r for name, r in results.items() if r["quantised"] == quantised}
        for threads in thread_counts(chosen):
            runs = runs_with(chosen, threads).values()
            for title, group in rivals(peers_in(runs)).items():
                minima, medians = (
                    [value for run in runs if (value := ratio(run, group, field))]
                    for field in ("min_ms", "median_ms")
                )
                if minima:
                    yield {
                        "Models": f"{len(minima)} {kind}",
                        "Threads": threads,
                        "Against": title,
                        "Mean of minima": two_places(statistics.geometric_mean(minima)),
                        "Mean of medians": two_places(statistics.geometric_mean(medians)),
                        "Lowest": two_places(min(minima)),
                    }


def scaling_rows(results: Results) -> Iterator[Row]:
    for name, result in results.items():
        if not (one := result["threads"].get("1")):
            continue
        for threads, many in result["threads"].items():
            if threads != "1":
                gain = one["engines"][ONNXC]["min_ms"] / many["engines"][ONNXC]["min_ms"]
                peak_gain = many["peak"]["fma_peak_gflops"] / one["peak"]["fma_peak_gflops"]
                yield {
                    "Model": name,
                    "Threads": threads,
                    "onnxc's gain": two_places(gain),
                    "The peak's gain": two_places(peak_gain),
                    "Share": two_places(gain / peak_gain),
                }


# A kind of work -> its unit, and the field of `onnxc peak` that bounds it.
ROOFS = {"flops": ("GFLOP/s", "fma_peak_gflops"), "bytes": ("GB/s", "copy_gb_per_s")}


def roofline_rows(results: Results) -> Iterator[Row]:
    for name, result in results.items():
        for kind, amount in result["work"].items():
            unit, roof = ROOFS[kind]
            row = {"Kernel": name, "Unit": unit}
            for threads, run in result["threads"].items():
                rate, peak = amount / run["engines"][ONNXC]["min_ms"] / 1e6, run["peak"][roof]
                row[threads_title(threads)] = f"{rate:.1f} of {peak:.1f}: {rate / peak:.0%}"
            yield row


def static_rows(results: Results) -> Iterator[Row]:
    for name, result in results.items():
        for threads, run in result["threads"].items():
            if static := run["engines"].get(STATIC_ONNXC):
                dynamic = run["engines"][ONNXC]
                yield {
                    "Model": name,
                    "Threads": threads,
                    "Dynamic ms": times_cell(dynamic),
                    "Static ms": times_cell(static),
                    "Dynamic over static": f"{dynamic['min_ms'] / static['min_ms']:.3f}",
                }


def compile_rows(results: Results) -> Iterator[Row]:
    for name, result in results.items():
        engines = next(iter(result["threads"].values()))["engines"]
        row = {
            "Model": name,
            "Model MB": f"{result['model_bytes'] / 1e6:.0f}",
            "Program over model": two_places(result["program_bytes"] / result["model_bytes"]),
            "onnxc s": two_places(result["compile_s"]),
        }
        for peer in result["trials"]:
            ms = engines[peer].get("compile_ms")
            row[f"{SHORT[peer]} s"] = two_places(ms and ms / 1000)
            winners = (run["engines"][peer]["variant"] for run in result["threads"].values())
            row[f"{SHORT[peer]} at its best"] = "; ".join(distinct(winners))
        yield row


def memory_rows(results: Results) -> Iterator[Row]:
    for name, result in results.items():
        row = {"Model": name}
        for title, field in (("activations", "activation_mb"), ("peak", "peak_rss_mb")):
            for engine in (ONNXC, *result["trials"]):
                found = [run["engines"][engine] for run in result["threads"].values()]
                sizes = [each[field] for each in found if field in each]
                row[f"{SHORT[engine]} {title}"] = f"{max(sizes):.1f}" if sizes else ""
        yield row | {"onnxc compiling": f"{result['compile_peak_mb']:.0f}"}


def faults(results: Results) -> Iterator[str]:
    for name, result in results.items():
        if "failure" in result:
            yield f"- {name} was not timed: {as_code(result['failure'])}"
            continue
        for peer in result["trials"]:
            trials = result["trials"][peer].items()
            found = {label: fault for label, fault in trials if isinstance(fault, str)}
            for run in result["threads"].values():
                if fault := run["engines"][peer]["wrong"]:
                    found[run["engines"][peer]["variant"]] = fault
            for label, fault in found.items():
                yield f"- {name}, {TITLES[peer]} {label}: {as_code(fault)}"


def setting(result: Result) -> str:
    peers = [f"{TITLES[name]} {v}" for name, v in result["versions"].items() if name != ONNXC]
    return (
        f"{result['machine']}; {', '.join([result['versions'][ONNXC], *peers])}; {result['turns']}."
    )


def markdown(all_results: Results) -> str:
    results = timed(all_results)
    tables = {"Geometric means of the speed ratios": mean_rows(results)}
    for threads in thread_counts(results):
        title = f"{threads_title(threads)}: minimum (median)"
        tables[title] = speed_rows(runs_with(results, threads))
    tables |= {
        "Share of the FMA peak, or of the speed of copying": roofline_rows(results),
        "Dynamic and static shapes": static_rows(results),
        "Gain over one thread": scaling_rows(results),
        "Compiling": compile_rows(results),
        "Memory in MiB": memory_rows(results),
    }
    parts = distinct(map(setting, results.values()))
    for title, lazy_rows in tables.items():
        if rows := list(lazy_rows):
            parts += [f"### {title}", markdown_table(rows)]
    if lines := list(faults(all_results)):
        parts += ["### Failures and wrong outputs", "\n".join(lines)]
    return "\n\n".join(parts)


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument("results", type=Path, help="a JSON file of results")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draw this instead of printing")
    args = parser.parse_args(argv)
    try:
        results = read_results(args.results)
        if args.chart:
            write_atomically(args.chart, chart(timed(results)))
        else:
            print(markdown(results))
    except (OSError, ValueError) as error:
        parser.error(f"{args.results}: {error}")
    return 0
