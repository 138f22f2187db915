"""Judges seeds in worker processes, so that a crash or a hang ends only one seed."""

import multiprocessing
import signal
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection, wait
from typing import cast

from random_models.case import Case
from random_models.engines import Mutant, Setup
from random_models.generate import generate
from random_models.judge import judge
from random_models.verdict import Verdict

CPU_SECONDS_FOR_A_SEED = 30
"""A busy machine does not bring this limit closer. A deadlock uses no CPU, and meets the next."""
SECONDS_FOR_A_SEED = 900


CaseOfSeed = Callable[[int], Case]


class SharedText:
    def __init__(self) -> None:
        self._bytes = multiprocessing.RawArray("c", 64)

    def set(self, text: str) -> None:
        self._bytes.value = text.encode()

    def get(self) -> str:
        return str(self._bytes.value.decode())


def serve(
    pipe: Connection, stage: SharedText, case_of: CaseOfSeed, mutant: Mutant | None, on_gpu: bool
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while True:
        try:
            seed = pipe.recv()
        except EOFError:
            return
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS_FOR_A_SEED)
        signal.setitimer(signal.ITIMER_REAL, SECONDS_FOR_A_SEED)
        stage.set("the generator")
        pipe.send(judge(case_of(seed), Setup.of_seed(seed, on_gpu), mutant, stage.set))


class Worker:
    def __init__(self, case_of: CaseOfSeed, mutant: Mutant | None, on_gpu: bool) -> None:
        self._job = (case_of, mutant, on_gpu)
        self._stage = SharedText()
        self._start()

    def begin(self, seed: int) -> None:
        self.seed = seed
        self.pipe.send(seed)

    def verdict(self) -> Verdict:
        try:
            return cast(Verdict, self.pipe.recv())
        except (EOFError, ConnectionResetError):
            self._process.join()
        stage, status = self._stage.get(), self._process.exitcode or 0
        self._start()
        cause = signal.Signals(-status).name if status < 0 else f"exit status {status}"
        event = "hang" if -status in (signal.SIGPROF, signal.SIGALRM) else "crash"
        return Verdict(failure=f"{event} in {stage}: {cause}")

    def stop(self) -> None:
        self._process.kill()
        self._process.join()

    def _start(self) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(
            target=serve, args=(theirs, self._stage, *self._job), daemon=True
        )
        self._process.start()
        theirs.close()


def judge_seeds(
    seeds: Iterable[int],
    jobs: int = 1,
    mutant: Mutant | None = None,
    case_of: CaseOfSeed = generate,
    on_gpu: bool = False,
) -> Iterator[tuple[int, Verdict]]:
    workers = [Worker(case_of, mutant, on_gpu) for _ in range(jobs)]
    waiting, idle, busy = iter(seeds), list(workers), list[Worker]()
    try:
        while True:
            for worker, seed in zip(idle, waiting, strict=False):
                worker.begin(seed)
                busy.append(worker)
            if not busy:
                return
            ready = wait([worker.pipe for worker in busy])
            idle = [worker for worker in busy if worker.pipe in ready]
            for worker in idle:
                busy.remove(worker)
                yield worker.seed, worker.verdict()
    finally:
        for worker in workers:
            worker.stop()
