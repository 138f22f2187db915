"""The engines that take turns on a case. Each runs in a process of its own."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from bench.timing.cases import Case
from bench.timing.runners import Variant
from models.cache import CACHE, ROOT, provide_folder
from models.trained.provide import read_sample
from models.zoo.compare import mismatch

COST = Path(__file__).resolve().with_name("cost.py")
AVX2_ONLY = COST.with_name("avx2_only.c")

Report = dict[str, float]
"""Fields of `onnxc bench --json`."""


class EngineFailed(Exception):
    pass


class Engine(Protocol):
    wrong: str | None
    """How its outputs differ from the gold. It is known after the first turn."""

    def turn(self, seconds: float) -> Report: ...


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: float
    """In MiB, as all memory here is."""


def output_of(*command: str | Path, env: dict[str, str] | None = None) -> str:
    run = subprocess.run(command, capture_output=True, text=True, errors="replace", env=env)
    if run.returncode != 0:
        raise EngineFailed(f"status {run.returncode}: {run.stderr.strip()}")
    return run.stdout


def cost_of(*command: str | Path) -> Cost:
    return Cost(*json.loads(output_of(sys.executable, "-S", COST, *command)))


def report_of(*command: str | Path) -> Report:
    report: Report = json.loads(output_of(*command, "--json"))
    return report


def first_mismatch(case: Case, outputs: Path) -> str | None:
    """The outputs of data set N are in the folder N of `outputs`."""
    for index, data_set in enumerate(case.data_sets):
        if problem := mismatch(data_set.parent, data_set, outputs / str(index)):
            return f"{data_set.name}: {problem}"
    return None


class Onnxc:
    """Each turn is a new process, as a program loads in a millisecond."""

    def __init__(self, onnxc: Path, program: Path, case: Case, threads: int) -> None:
        self.onnxc, self.case = onnxc, case
        self.arguments = [str(program), f"--threads={threads}"]
        self.checked = False
        self.wrong: str | None = None

    def bench(self, seconds: float, *flags: str) -> Report:
        inputs = [f"--inputs={data_set}" for data_set in self.case.data_sets]
        load = [f"--seconds={seconds}", f"--callers={self.case.callers}"]
        return report_of(self.onnxc, "bench", *self.arguments, *inputs, *load, *flags)

    def turn(self, seconds: float) -> Report:
        if self.checked:
            return self.bench(seconds)
        with tempfile.TemporaryDirectory() as outputs:
            if len(self.case.data_sets) == 1:  # This saves a run, which may take many seconds.
                report = self.bench(seconds, f"--outputs={outputs}/0")
            else:
                for index, data_set in enumerate(self.case.data_sets):
                    files = [f"--inputs={data_set}", f"--outputs={outputs}/{index}"]
                    output_of(self.onnxc, "run", *self.arguments, *files)
                report = self.bench(seconds)
            self.checked, self.wrong = True, first_mismatch(self.case, Path(outputs))
        return report


def peer_environment(home: Path) -> dict[str, str]:
    """For a process that uses a peer's library. `home` is an empty folder."""
    # OpenVINO and NNCF send usage data unless this file says no.
    (home / "intel").mkdir()
    (home / "intel/openvino_telemetry").write_text("0")
    no_telemetry = {"HOME": str(home), "ORT_DISABLE_TELEMETRY": "1", "NNCF_CI": "1"}
    folders = {"PYTHONPATH": str(ROOT), "XDG_CACHE_HOME": str(CACHE.parent)}
    # NumPy's BLAS would start threads that spin.
    return os.environ | no_telemetry | folders | {"OPENBLAS_NUM_THREADS": "1"}


def avx2_only_library() -> Path:
    def build(folder: Path) -> None:
        compiler = shutil.which("clang-22") or "cc"
        output_of(compiler, "-O2", "-shared", "-fPIC", AVX2_ONLY, "-o", folder / "avx2_only.so")

    digest = hashlib.sha256(AVX2_ONLY.read_bytes()).hexdigest()[:8]
    return provide_folder(CACHE / f"bench/avx2-only-{digest}", build) / "avx2_only.so"


class Peer:
    """A process of peer.py. It lives, idle between its turns, until it is closed."""

    def __init__(
        self, name: str, variant: Variant, case: Case, threads: int, *, cpu_time: bool = False
    ) -> None:
        """Returns while the model is still loading."""
        self.name, self.case = name, case
        self.wrong: str | None = None
        self.loaded: Report = {}
        self.first: Report = {}
        self.home = tempfile.TemporaryDirectory()
        home = Path(self.home.name)
        preload = {"LD_PRELOAD": str(avx2_only_library())} if variant.avx2_only else {}
        self.log = home / "log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "bench.timing.peer"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=peer_environment(home) | preload,
                bufsize=0,
            )
        self.send(
            peer=name,
            variant=asdict(variant),
            data_sets=list(map(str, case.data_sets)),
            threads=threads,
            callers=case.callers,
            cpu_time=cpu_time,
        )

    def send(self, **request: Any) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):  # `receive` says why it has ended.
            self.process.stdin.write(json.dumps(request).encode() + b"\n")

    def receive(self) -> Report:
        assert self.process.stdout
        if not (line := self.process.stdout.readline()):
            status = self.process.wait()
            last_words = " ".join(self.log.read_text(errors="replace").split())[-300:]
            raise EngineFailed(f"{self.name} ended with status {status}: {last_words}")
        report: Report = json.loads(line)
        return report

    def wait_until_loaded(self) -> None:
        with suppress(EngineFailed):  # The next request will fail alike.
            self.loaded = self.loaded or self.receive()

    def move_to(self, cpus: set[int]) -> None:
        with suppress(OSError):  # It has ended, and the next request says why.
            for thread in Path(f"/proc/{self.process.pid}/task").iterdir():
                os.sched_setaffinity(int(thread.name), cpus)

    def check(self) -> Report:
        """Makes the first run, unless that is done, and reports on it."""
        if not self.first:
            self.wait_until_loaded()
            with tempfile.TemporaryDirectory() as outputs:
                self.send(outputs=outputs)
                self.first = self.loaded | self.receive()
                self.wrong = first_mismatch(self.case, Path(outputs))
        return self.first

    def turn(self, seconds: float) -> Report:
        first = self.check()
        self.send(seconds=seconds)
        return first | self.receive()

    def first_outputs(self, samples: Sequence[Path]) -> list[np.ndarray]:
        """The model's first output for each .npz file of feeds."""
        self.wait_until_loaded()
        with tempfile.NamedTemporaryFile(suffix=".npz") as file:
            self.send(samples=list(map(str, samples)), file=file.name)
            self.receive()
            return list(read_sample(Path(file.name)).values())

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()
        self.home.cleanup()


class Final:
    """Variants of one peer. All take the first turn, and only the fastest right one goes on."""

    def __init__(self, variants: dict[str, Peer]) -> None:
        self.variants = variants
        self.winner = next(iter(variants))
        self.wrong: str | None = None

    def turn(self, seconds: float) -> Report:
        reports = {label: peer.turn(seconds) for label, peer in self.variants.items()}

        def rank(label: str) -> tuple[bool, float]:
            peer, report = self.variants[label], reports[label]
            ms = report["min_ms"] if peer.case.callers == 1 else 1000 / report["runs_per_second"]
            return peer.wrong is not None, ms

        self.winner = min(reports, key=rank)
        self.variants = {self.winner: self.variants[self.winner]}
        self.wrong = self.variants[self.winner].wrong
        return reports[self.winner]
