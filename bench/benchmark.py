"""Checks onnxc on models of the zoo, times it and ONNX Runtime in turn, and prints the ratios."""

import argparse
import importlib.metadata
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from models import DEFAULT_MODELS, mismatches, provide_models
from zoo.build import MODELS

TIME_ONNXRUNTIME = Path(__file__).resolve().with_name("time_onnxruntime.py")

Report = dict[str, float]
"""What `onnxc bench --json` prints."""

Row = dict[str, str]


@dataclass(frozen=True)
class Settings:
    onnxc: Path
    threads: list[int]
    seconds: float
    rounds: int


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: float


class WrongOutputs(Exception):
    pass


def cost_of(*command: str | Path) -> Cost:
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    if status != 0:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return Cost(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)


def report_of(*command: str | Path) -> Report:
    report: Report = json.loads(subprocess.check_output(command))
    return report


def alternate(
    settings: Settings, model: Path, program: Path, inputs: Path, threads: int
) -> tuple[list[Report], list[Report]]:
    """Each engine's reports. Taking turns spreads a machine's slow spells over both."""
    flags = [f"--inputs={inputs}", f"--threads={threads}", f"--seconds={settings.seconds}"]
    ours, theirs = [], []
    for _ in range(settings.rounds):
        ours.append(report_of(settings.onnxc, "bench", program, "--json", *flags))
        theirs.append(report_of(sys.executable, TIME_ONNXRUNTIME, model, *flags))
    return ours, theirs


def median_of(reports: Sequence[Report], field: str) -> float:
    return statistics.median(report[field] for report in reports)


def peak_mb(reports: Sequence[Report]) -> float:
    """In millions of bytes, as the other sizes here are."""
    return max(report["peak_rss_mb"] for report in reports) * 2**20 / 1e6


def speed_cells(ours: Sequence[Report], theirs: Sequence[Report]) -> Row:
    our_min, their_min = (min(report["min_ms"] for report in side) for side in (ours, theirs))
    our_median, their_median = (median_of(side, "median_ms") for side in (ours, theirs))
    return {
        "onnxc min ms": f"{our_min:.2f}",
        "ORT min ms": f"{their_min:.2f}",
        "Ratio of minima": f"{their_min / our_min:.2f}",
        "onnxc median ms": f"{our_median:.2f}",
        "ORT median ms": f"{their_median:.2f}",
        "Ratio of medians": f"{their_median / our_median:.2f}",
        "Generated share": f"{median_of(ours, 'generated_share'):.3f}",
    }


def measure(settings: Settings, folder: Path, program: Path) -> tuple[list[Row], Row]:
    """A row of run times for each thread count, and one of the other costs."""
    model = folder / "model.onnx"
    compiling = cost_of(settings.onnxc, "compile", model, "-o", program)
    if wrong := [m for file in (model, program) for m in mismatches(settings.onnxc, folder, file)]:
        raise WrongOutputs("\n".join(wrong))
    speeds, our_reports, their_reports = [], [], []
    for threads in settings.threads:
        ours, theirs = alternate(settings, model, program, folder / "test_data_set_0", threads)
        speeds.append({"Model": folder.name, "Threads": str(threads)} | speed_cells(ours, theirs))
        our_reports += ours
        their_reports += theirs
    return speeds, {
        "Model": folder.name,
        "Model MB": f"{model.stat().st_size / 1e6:.0f}",
        "Compile s": f"{compiling.seconds:.2f}",
        "Compile peak MB": f"{compiling.peak_mb:.0f}",
        "Load .oxc ms": f"{median_of(our_reports, 'load_ms'):.1f}",
        "onnxc peak MB": f"{peak_mb(our_reports):.0f}",
        "ORT peak MB": f"{peak_mb(their_reports):.0f}",
    }


def markdown_table(rows: Sequence[Row]) -> str:
    """The first column is aligned to the left, and the others to the right."""
    names = list(rows[0])
    widths = [max(len(name), *(len(row[name]) for row in rows)) for name in names]

    def line(cells: Sequence[str]) -> str:
        padded = [cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])]
        return f"| {' | '.join(padded)} |"

    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    return "\n".join(map(line, [names, rule, *(list(row.values()) for row in rows)]))


def describe_setting(settings: Settings) -> str:
    cpu = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return (
        f"{cpu[1] if cpu else platform.machine()}, {len(os.sched_getaffinity(0))} CPUs. "
        f"ONNX Runtime (ORT) {importlib.metadata.version('onnxruntime')}. "
        f"Rounds: {settings.rounds} of {settings.seconds:g} s. A ratio above 1: onnxc is faster."
    )


def settings_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("onnxc", type=Path, help="the onnxc program")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2], help="default: 1 2")
    parser.add_argument("--seconds", type=float, default=2, help="for each turn; default: 2")
    parser.add_argument("--rounds", type=int, default=3, help="default: 3")
    return parser


def parse_settings(parser: argparse.ArgumentParser) -> tuple[Settings, argparse.Namespace]:
    args = parser.parse_intermixed_args()
    if min(args.rounds, args.seconds, *args.threads) <= 0:
        parser.error("--threads, --seconds and --rounds must be positive")
    return Settings(args.onnxc.resolve(), args.threads, args.seconds, args.rounds), args


def parse_arguments() -> tuple[Settings, list[str]]:
    parser = settings_parser(__doc__)
    parser.add_argument("models", nargs="*", help=f"default: {' '.join(DEFAULT_MODELS)}")
    settings, args = parse_settings(parser)
    if unknown := [name for name in args.models if name not in MODELS]:
        parser.error(f"no model is named {', '.join(unknown)}; the zoo has {', '.join(MODELS)}")
    return settings, args.models or list(DEFAULT_MODELS)


def main() -> int:
    settings, names = parse_arguments()
    speeds, costs = [], []
    for folder in provide_models(names):
        print(f"Checking and timing {folder.name}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["ONNXC_CACHE_DIR"] = scratch  # Compiling is timed from cold.
            try:
                speed_rows, cost_row = measure(settings, folder, Path(scratch, "model.oxc"))
            except (WrongOutputs, subprocess.CalledProcessError) as error:
                print(f"{folder.name} failed: {error}", file=sys.stderr)
                continue
        speeds += speed_rows
        costs.append(cost_row)
    if costs:
        print(describe_setting(settings), markdown_table(speeds), markdown_table(costs), sep="\n\n")
    return 0 if len(costs) == len(names) else 1


if __name__ == "__main__":
    sys.exit(main())
