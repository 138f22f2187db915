"""Builds each architecture of models/zoo/families.py, checks and times onnxc, and deletes it."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path

import onnxruntime

import onnxc
from bench import BUILT_COMMAND
from bench.reports.results import result_file, write_atomically, write_page
from bench.reports.tables import as_code, figure, markdown_table
from models.tensor_files import read_feed
from models.zoo.export_client import Exporter
from models.zoo.families import ARCHITECTURES, Architecture

FEWEST_RUNS = 4
WORST_SHOWN = 10


@dataclass(frozen=True)
class Outcome:
    failure: str | None = None
    onnxc_ms: float = 0
    ort_ms: float = 0

    @property
    def ratio(self) -> float:
        return self.ort_ms / self.onnxc_ms


def check(command: Path, folder: Path, scratch: Path) -> str | None:
    """What `onnxc suite` finds wrong with the model."""
    report = scratch / "report.json"
    arguments = ["suite", folder, f"--run-dir={scratch / 'run'}", f"--report={report}"]
    run = subprocess.run([command, *map(str, arguments)], capture_output=True, text=True)
    if run.returncode == 0:
        return None
    groups = json.loads(report.read_text())["groups"] if report.exists() else []
    return str(groups[0]["cause"]) if groups else f"status {run.returncode}: {run.stderr}"


def time_engines(folder: Path, seconds: float) -> Outcome:
    """The engines take turns, a run each, on the calling thread. Each one's best time counts."""
    sessions = []
    for engine in (onnxc, onnxruntime):
        options = engine.SessionOptions()
        options.intra_op_num_threads = 1
        sessions.append(engine.InferenceSession(str(folder / "model.onnx"), options))
    feed = read_feed(folder / "test_data_set_0")
    times: list[list[float]] = [[], []]
    while len(times[0]) < FEWEST_RUNS or sum(map(sum, times)) < seconds:
        for session, own in zip(sessions, times, strict=True):
            start = time.thread_time()
            session.run(None, feed)
            own.append(time.thread_time() - start)
    return Outcome(None, 1000 * min(times[0]), 1000 * min(times[1]))


def try_model(command: Path, folder: Path, seconds: float) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ONNXC_CACHE_DIR"] = scratch  # Keeps the programs out of the user's cache.
        failure = check(command, folder, Path(scratch))
        return Outcome(failure) if failure else time_engines(folder, seconds)


def exporter_name(architecture: Architecture) -> str:
    return "dynamo" if architecture.dynamo else "TorchScript"


def summary(architectures: Sequence[Architecture], outcomes: dict[str, Outcome]) -> Iterator[str]:
    passed = {
        each.folder_name: outcomes[each.folder_name]
        for each in architectures
        if not outcomes[each.folder_name].failure
    }
    counts = Counter((each.library, exporter_name(each)) for each in architectures)
    rows = []
    for (library, exporter), count in sorted(counts.items()):
        ratios = [
            passed[each.folder_name].ratio
            for each in architectures
            if (each.library, exporter_name(each)) == (library, exporter)
            and each.folder_name in passed
        ]
        rows.append(mean_row(f"{library}, {exporter}", count, ratios))
    rows.append(mean_row("all", len(architectures), [each.ratio for each in passed.values()]))
    yield markdown_table(rows)
    if worst := sorted(passed.items(), key=lambda item: item[1].ratio)[:WORST_SHOWN]:
        yield markdown_table([speed_row(name, outcome) for name, outcome in worst])
    for each in architectures:
        if failure := outcomes[each.folder_name].failure:
            yield f"{each.folder_name}: {as_code(failure)}"


def mean_row(title: str, count: int, ratios: Sequence[float]) -> dict[str, str]:
    mean = f"{statistics.geometric_mean(ratios):.2f}" if ratios else ""
    return {"Models": title, "Count": str(count), "Pass": str(len(ratios)), "Times ORT": mean}


def speed_row(name: str, outcome: Outcome) -> dict[str, str]:
    times = {"onnxc ms": figure(outcome.onnxc_ms), "ORT ms": figure(outcome.ort_ms)}
    return {"Model": name, **times, "Times ORT": f"{outcome.ratio:.2f}"}


def parse_arguments(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    parser.add_argument(
        "--onnxc", type=Path, default=BUILT_COMMAND, help="default: build/bin/onnxc"
    )
    parser.add_argument("names", nargs="*", help="such as timm-levit_128s or hf-t5; default: all")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep and reuse the models there")
    parser.add_argument("--results", type=Path, help="update this JSON file, and no other")
    parser.add_argument("--resume", action="store_true", help="skip the models that have passed")
    parser.add_argument("--seconds", type=float, default=1, help="of timing, for each model")
    arguments = parser.parse_intermixed_args(argv)
    if unknown := set(arguments.names) - {each.folder_name for each in ARCHITECTURES}:
        parser.error(f"not in models/zoo/families.py: {', '.join(sorted(unknown))}")
    return arguments


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    arguments = parse_arguments(parser, argv)
    chosen = [each for each in ARCHITECTURES if each.folder_name in arguments.names]
    chosen = chosen or ARCHITECTURES
    path = arguments.results or result_file("breadth.json")
    stored = json.loads(path.read_text()) if path.exists() else {}
    outcomes = {name: Outcome(**fields) for name, fields in stored.items()}
    onnxruntime.set_default_logger_severity(3)
    with ExitStack() as stack:
        parent = arguments.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        exporter = Exporter(parent.resolve(), stack)
        for number, architecture in enumerate(chosen, 1):
            name = architecture.folder_name
            if arguments.resume and name in outcomes and not outcomes[name].failure:
                continue
            print(f"[{number}/{len(chosen)}] {name}", file=sys.stderr)
            if folder := exporter.provide(architecture):
                outcomes[name] = try_model(arguments.onnxc, folder, arguments.seconds)
                if not arguments.keep:
                    shutil.rmtree(folder)
            else:
                outcomes[name] = Outcome("it did not export, or ONNX Runtime did not run it")
            stored[name] = asdict(outcomes[name])
            write_atomically(path, json.dumps(stored, indent=1) + "\n")
    print("\n\n".join(summary(chosen, outcomes)))
    if not arguments.results:
        tried = [each for each in ARCHITECTURES if each.folder_name in outcomes]
        write_page("breadth", "\n\n".join(summary(tried, outcomes)))
    return int(any(outcomes[each.folder_name].failure for each in chosen))
