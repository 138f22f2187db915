"""Checks and times onnxc on a card. Each part ends within 8 minutes, and adds to the results."""

import argparse
import json
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import onnxc
from bench.gpu_kit.cases import NETWORKS, PRECISIONS, Case, cases_of
from bench.gpu_kit.generator_tests import TOOLS, run_tests, sanitizer
from bench.gpu_kit.report import TEST_PARTS, Results, ratio, tables
from bench.gpu_kit.turns import CONTEXT, Findings, take_turns
from bench.reports.results import write_atomically

PARTS = (TEST_PARTS[0], *PRECISIONS, *TOOLS)
PROGRAMS = onnxc.prefix() / "bin"
WORST_PROFILED = 3
PROFILING_SHARE = 0.15  # Of a part's time.
DRY_RUN_TESTS = "Shared/*.StaticShapes/transpose:Shared/*.StaticShapes/layer_norm"


def job(case: Case, work: Path) -> Iterator[Findings]:
    from bench.gpu_kit.trial import try_case  # Only the cases' processes need PyTorch.

    return try_case(case, work)


def output_of(command: Sequence[object], seconds: float) -> tuple[bool, str]:
    """Whether it succeeded, and what it printed."""
    words = list(map(str, command))
    try:
        run = subprocess.run(words, capture_output=True, text=True, timeout=max(seconds, 0))
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, str(error)
    return run.returncode == 0, run.stdout + run.stderr


class Kit:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.folder: Path = arguments.results
        self.folder.mkdir(parents=True, exist_ok=True)
        self.file = self.folder / ("dry-run.json" if arguments.dry_run else "results.json")
        self.results: Results = json.loads(self.file.read_text()) if self.file.exists() else {}
        self.has_failed = False

    def record(self, name: str, findings: Findings) -> None:
        self.results[name] = findings
        self.has_failed |= "failure" in findings
        write_atomically(self.file, json.dumps(self.results, indent=1) + "\n")
        print(f"{name}: {findings.get('failure', 'ok')[:1000]}")

    def run(self, part: str) -> None:
        deadline = time.monotonic() + self.arguments.seconds
        self.results.pop(part, None)
        try:
            (self.time_cases if part in PRECISIONS else self.test_generators)(part, deadline)
        except (OSError, subprocess.CalledProcessError) as error:
            self.record(part, {"failure": str(error)})

    def test_generators(self, part: str, deadline: float) -> None:
        is_dry, jobs, log = self.arguments.dry_run, self.arguments.jobs, self.folder / "tests.log"
        pattern = self.arguments.tests or (DRY_RUN_TESTS if is_dry else "*")
        under = sanitizer(part) if part in TOOLS and not is_dry else []
        program = PROGRAMS / "gpu_tests"
        self.record(part, run_tests(program, pattern, under, jobs=jobs, deadline=deadline, log=log))

    def time_cases(self, precision: str, deadline: float) -> None:
        cases = cases_of(precision, self.arguments.dry_run)
        cases = [case for case in cases if case.network in self.arguments.networks]
        with tempfile.TemporaryDirectory() as work:
            jobs = [partial(job, case, Path(work)) for case in cases]
            end_of_turns = deadline - PROFILING_SHARE * self.arguments.seconds
            found = take_turns(jobs, self.arguments.jobs, end_of_turns)
            for case, findings in zip(cases, found, strict=True):
                self.record(case.name, findings)
            timed = [case for case in cases if "onnxc" in self.results[case.name]]
            worst = sorted(timed, key=self.ratio_to_best)
            for case in worst[: 1 if self.arguments.dry_run else WORST_PROFILED]:
                self.profile(case, Path(work), deadline)

    def ratio_to_best(self, case: Case) -> float:
        findings = self.results[case.name]
        return min(ratio(findings, (peer,)) or math.inf for peer in ("eager", "compiled"))

    def profile(self, case: Case, work: Path, deadline: float) -> None:
        model = case.model_in(work)
        flags = ["--device=cuda", "--profile", f"--seconds={0.01 if case.is_dry else 0.5}"]
        flags += [f"--precision={case.precision_option}"]
        command = [PROGRAMS / "onnxc", "bench", model, f"--inputs={model.parent}", *flags]
        has_run, text = output_of(command, deadline - time.monotonic())
        if not has_run:
            self.record(case.name, {"failure": f"no profile: {text}"} | self.results[case.name])
        elif not case.is_dry:
            with (self.folder / "profiles.txt").open("a") as file:
                print(f"== {case.name}\n{text}", file=file)


def parse_arguments(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; default: all")
    add("--results", type=Path, default=Path("gpu-kit-results"), metavar="DIR")
    add("--seconds", type=float, default=450, help="the most that a part may take (450)")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="processes at a time")
    add("--networks", nargs="+", choices=NETWORKS, default=NETWORKS)
    add("--tests", metavar="PATTERN", help="a filter of GoogleTest's for the generators' tests")
    add("--dry-run", action="store_true", help="tiny models, for the driver's test double")
    arguments = parser.parse_intermixed_args(argv)
    if unknown := [part for part in arguments.parts if part not in PARTS]:
        parser.error(f"no part is named {unknown[0]}; there are {', '.join(PARTS)}")
    return arguments


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    arguments = parse_arguments(parser, argv)
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "2")  # The cases compile side by side.
    if arguments.dry_run:  # With a card, an import might open it, and a fork could then not.
        CONTEXT.set_forkserver_preload(["bench.gpu_kit.trial"])
    kit = Kit(arguments)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["ONNXC_CACHE_DIR"] = cache
        for part in arguments.parts or PARTS:
            kit.run(part)
    text = "\n\n".join(tables(kit.results, arguments.dry_run))
    if not arguments.dry_run:
        card = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        text = f"{output_of(card, seconds=10)[1].strip()}\n\n{text}"
    write_atomically(kit.file.with_suffix(".md"), f"{text}\n")
    print(f"\n{text}")
    return int(kit.has_failed)
