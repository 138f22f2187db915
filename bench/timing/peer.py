"""The process of one peer. It loads a model once, and then times it whenever it is asked to.

Each line of standard input is a JSON request, and gets a line of JSON in answer:

    {"peer", "variant", "data_sets", "threads", "callers", "cpu_time"}   first; loads the model
    {"outputs": FOLDER}   runs once, and writes the outputs of data set N to FOLDER/N
    {"seconds": S}        runs for that long, and at least once
    {"samples": FILES, "file": FILE}   writes the first output for each .npz of feeds to one .npz

The answers have the names and units of `onnxc bench --json`.
"""

import ctypes
import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from bench.timing.runners import RUNNERS, Call, Variant
from models.tensor_files import read_feed, write_tensors
from models.trained.provide import read_sample

Answer = dict[str, float]


def repeat(run: Callable[[], object], seconds: float, clock: Callable[[], float]) -> list[float]:
    """The time of each run, in milliseconds."""
    times_ms: list[float] = []
    start = before = clock()
    while not times_ms or before - start < seconds:
        run()
        after = clock()
        times_ms.append(1000 * (after - before))
        before = after
    return times_ms


def one_pass(calls: Sequence[Call]) -> Callable[[], object]:
    runs = [call.run for call in calls]
    return runs[0] if len(runs) == 1 else lambda: [run() for run in runs]


def write_outputs(folder: Path, call: Call) -> None:
    write_tensors(folder, "output", {str(at): array for at, array in enumerate(call.outputs())})


def memory_mb(name: str) -> float:
    words = Path("/proc/self/status").read_text().split()
    return int(words[words.index(f"{name}:") + 1]) / 1024


class MemoryWatch:
    """Takes what the process grows by, once the model is loaded, for its activations."""

    def __init__(self) -> None:
        self.peak = memory_mb("VmHWM")
        self.forget_peak()
        self.loaded = self.most = memory_mb("RssAnon")

    @staticmethod
    def forget_peak() -> None:
        """Also returns freed memory: runs that reused it would seem to need none."""
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")

    def report(self) -> Answer:
        peak = memory_mb("VmHWM")
        self.peak = max(self.peak, peak)
        self.most = max(self.most, peak - memory_mb("RssFile"))
        return {"peak_rss_mb": self.peak, "activation_mb": self.most - self.loaded}


class Timer:
    def __init__(self, request: dict[str, Any]) -> None:
        self.clock = time.process_time if request["cpu_time"] else time.perf_counter
        self.runner = runner = RUNNERS[request["peer"]]()
        self.feeds = [read_feed(Path(data_set)) for data_set in request["data_sets"]]
        shapes = {name: array.shape for name, array in self.feeds[0].items()}
        start = time.perf_counter()
        runner.load(Variant(**request["variant"]), shapes, request["threads"])
        self.compile_ms = 1000 * (time.perf_counter() - start)
        self.callers = [list(map(runner.bind, self.feeds)) for _ in range(request["callers"])]
        self.memory = MemoryWatch()

    def first_run(self, outputs: Path) -> Answer:
        [ms] = repeat(one_pass(self.callers[0]), 0, self.clock)
        answer = {"first_run_ms": ms} | self.memory.report()
        for index, call in enumerate(self.callers[0]):
            write_outputs(outputs / str(index), call)
        self.memory.forget_peak()
        return answer

    def first_outputs(self, samples: Sequence[str], file: str) -> Answer:
        outputs = []
        for sample in samples:
            feed = read_sample(Path(sample))
            call = self.runner.bind(feed)
            call.run()
            outputs.append(call.outputs()[0].copy())
        np.savez(file, *outputs)
        return {}

    def turn(self, seconds: float) -> Answer:
        first, *others = map(one_pass, self.callers)
        with ThreadPoolExecutor(len(self.callers)) as pool:
            futures = [pool.submit(repeat, run, seconds, self.clock) for run in others]
            by_caller = [repeat(first, seconds, self.clock), *(each.result() for each in futures)]
        times = [ms for own in by_caller for ms in own]
        return {
            "runs_per_second": sum(1000 / statistics.mean(own) for own in by_caller),
            "min_ms": min(times),
            "median_ms": statistics.median(times),
            "runs": len(times),
        } | self.memory.report()


def wait_until_idle() -> None:
    """Worker threads spin for a while after a run, which would slow the next engine's turn."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def main() -> None:
    # Whatever a library prints must not be taken for an answer.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def reply(answer: Answer) -> None:
        wait_until_idle()
        print(json.dumps(answer), file=answers, flush=True)

    timer = Timer(json.loads(input()))
    reply({"compile_ms": timer.compile_ms})
    for request in map(json.loads, sys.stdin):
        if "outputs" in request:
            reply(timer.first_run(Path(request["outputs"])))
        elif "samples" in request:
            reply(timer.first_outputs(**request))
        else:
            reply(timer.turn(request["seconds"]))


if __name__ == "__main__":
    main()
