"""Measures one case: compiles it, and lets the engines take turns on it."""

import hashlib
import os
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bench.reports.machine import commit_of, cpu_description
from bench.reports.results import ONNXC, STATIC_ONNXC, Result
from bench.timing.cases import Case
from bench.timing.engines import (
    Engine,
    EngineFailed,
    Final,
    Onnxc,
    Peer,
    Report,
    cost_of,
    output_of,
    report_of,
)
from bench.timing.runners import Variant, version_of
from bench.timing.variants import Trials
from models.tensor_files import read_feed


@dataclass(frozen=True)
class Settings:
    onnxc: Path
    threads: list[int]
    seconds: float
    rounds: int
    patience: float
    finalists: int


@cache
def build_of(onnxc: Path) -> str:
    digest = hashlib.sha256(onnxc.read_bytes()).hexdigest()[:8]
    version = output_of(onnxc, "--version").splitlines()[0]
    return f"{version} (commit {commit_of(onnxc.parent)}, build {digest})"


def summarise(turns: Sequence[Report], callers: int) -> Result:
    if callers > 1:  # What counts is how soon the next answer comes, to any caller.
        minima = medians = [1000 / turn["runs_per_second"] for turn in turns]
    else:
        # A model that takes seconds runs so few times that its first run is worth counting.
        minima = [min(turn["min_ms"], turn["first_run_ms"]) for turn in turns]
        medians = [turn["median_ms"] for turn in turns]
    summary = {
        "min_ms": min(minima),
        "median_ms": statistics.median(medians),
        "runs": sum(turn["runs"] for turn in turns),
        "peak_rss_mb": max(turn["peak_rss_mb"] for turn in turns),
        "activation_mb": max(turn["activation_mb"] for turn in turns),
    }
    once = ("compile_ms", "load_ms", "generated_share")
    return summary | {name: turns[0][name] for name in once if name in turns[0]}


def alternate(settings: Settings, engines: dict[str, Engine], callers: int, threads: int) -> Result:
    """Taking turns spreads a machine's slow spells over all engines, and over its own peaks."""
    turns: dict[str, list[Report]] = {name: [] for name in engines}
    faults: dict[str, str] = {}
    peaks = []
    start = time.monotonic()
    for index in range(settings.rounds):
        if index > 0 and time.monotonic() - start > settings.patience:
            break
        for name, engine in engines.items():
            try:
                if name not in faults:
                    turns[name].append(engine.turn(settings.seconds))
            except EngineFailed as error:
                if isinstance(engine, Onnxc):
                    raise
                faults[name] = str(error)
            if isinstance(engine, Onnxc) and engine.wrong:
                raise EngineFailed(f"wrong outputs on {engine.wrong}")
        peaks.append(report_of(settings.onnxc, "peak", f"--threads={threads}"))
    return {
        "peak": {name: max(peak[name] for peak in peaks) for name in peaks[0]},
        "engines": {
            name: {"wrong": faults[name]}
            if name in faults
            else summarise(turns[name], callers) | {"wrong": engine.wrong}
            for name, engine in engines.items()
        },
    }


@contextmanager
def on_one_cpu(peers: Sequence[Peer]) -> Iterator[None]:
    """Virtual CPUs slow down independently, so engines with one thread must meet the same one."""
    allowed = os.sched_getaffinity(0)
    one = {max(allowed)}
    for peer in peers:
        peer.move_to(one)
    os.sched_setaffinity(0, one)  # onnxc inherits it.
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def compete(
    settings: Settings,
    case: Case,
    programs: dict[str, Path],
    trials: dict[str, Trials],
    threads: int,
) -> Result:
    with ExitStack() as stack:
        peers = []

        def start(name: str, variant: Variant) -> Peer:
            read_through(Path(variant.model))
            peers.append(stack.enter_context(closing(Peer(name, variant, case, threads))))
            if threads == settings.threads[0]:  # Only these loads are reported, so they go alone.
                peers[-1].wait_until_loaded()
            return peers[-1]

        finals = {}
        for name, tried in trials.items():
            finalists = tried.finalists(settings.finalists).items()
            finals[name] = Final({label: start(name, variant) for label, variant in finalists})
        for peer in peers:
            peer.wait_until_loaded()
        if threads == case.callers == 1:
            stack.enter_context(on_one_cpu(peers))
        ours = {name: Onnxc(settings.onnxc, path, case, threads) for name, path in programs.items()}
        run = alternate(settings, {**ours, **finals}, case.callers, threads)
    for name, final in finals.items():
        run["engines"][name]["variant"] = final.winner
    return run


def shape_flags(case: Case) -> list[str]:
    feed = read_feed(case.data_sets[0])
    return [f"--shape={name}={'x'.join(map(str, array.shape))}" for name, array in feed.items()]


def read_through(model: Path) -> int:
    """Brings the model into memory, so that no engine's compile time is that of the disk.

    Returns its size, with that of external data named NAME.onnx.data or the like.
    """
    size = 0
    for path in model.parent.iterdir():
        if path.name.startswith(model.name):
            with path.open("rb") as file:
                while block := file.read(1 << 20):
                    size += len(block)
    return size


def measure(settings: Settings, case: Case, trials: dict[str, Trials]) -> Result:
    """Raises EngineFailed if onnxc fails or is wrong. A peer that does is only marked."""
    model_bytes = read_through(case.model)
    with tempfile.TemporaryDirectory() as scratch:
        programs = {ONNXC: Path(scratch, "model.oxc")}
        compile_to = [str(settings.onnxc), "compile", str(case.model), "-o"]
        compiling = cost_of(*compile_to, programs[ONNXC])
        if case.also_static:
            programs[STATIC_ONNXC] = Path(scratch, "static.oxc")
            cost_of(*compile_to, programs[STATIC_ONNXC], *shape_flags(case))
        return {
            "machine": f"{cpu_description()}, {len(os.sched_getaffinity(0))} CPUs",
            "versions": {ONNXC: build_of(settings.onnxc)}
            | {peer: version_of(peer) for peer in trials},
            "turns": f"up to {settings.rounds} rounds of {settings.seconds:g} s",
            "quantised": case.quantised,
            "work": case.work,
            "model_bytes": model_bytes,
            "program_bytes": programs[ONNXC].stat().st_size,
            "compile_s": compiling.seconds,
            "compile_peak_mb": compiling.peak_mb,
            "trials": {peer: tried.outcomes for peer, tried in trials.items()},
            "threads": {
                str(threads): compete(settings, case, programs, trials, threads)
                for threads in settings.threads
            },
        }
