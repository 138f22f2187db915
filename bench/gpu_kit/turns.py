"""Runs jobs in processes of their own. They prepare side by side, and then each has the machine.

A job is a generator of findings. It yields READY before the work that must not be disturbed. What
it has found is kept even if it then fails, crashes or runs out of time.
"""

import multiprocessing
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

Findings = dict[str, Any]
Job = Callable[[], Iterator[Findings]]

READY: Findings = {}
PREPARING_SHARE = 0.75  # Of the time that is left.
OUT_OF_TIME = "it ran out of time"
CONTEXT = multiprocessing.get_context("forkserver")


def serve(job: Job, parent: Connection) -> None:
    try:
        for findings in job():
            parent.send(findings)
            if findings == READY:
                parent.recv()
    except Exception as error:
        traceback.print_exc()
        parent.send({"failure": f"{type(error).__name__}: {error}"})
    parent.send(None)


class Worker:
    def __init__(self, job: Job) -> None:
        self.findings: Findings = {}
        self.connection, other_end = CONTEXT.Pipe()
        self.process = CONTEXT.Process(target=serve, args=(job, other_end))
        self.process.start()
        other_end.close()

    def follow(self, deadline: float) -> bool:
        """Collects findings until the job is ready for its turn, which gives True, or is over."""
        try:
            while self.connection.poll(max(deadline - time.monotonic(), 0)):
                findings = self.connection.recv()
                if findings == READY:
                    return True
                if findings is None:
                    break
                self.findings = findings | self.findings  # The first failure is the cause.
            else:
                self.findings.setdefault("failure", OUT_OF_TIME)
        except (EOFError, ConnectionError):
            self.process.join()
            self.findings.setdefault("failure", f"it ended with status {self.process.exitcode}")
        self.end()
        return False

    def take_turn(self, deadline: float) -> None:
        with suppress(ConnectionError):  # It may have died while it waited.
            self.connection.send(None)
        self.follow(deadline)

    def end(self) -> None:
        self.process.kill()
        self.process.join()


def take_turns(jobs: Sequence[Job], at_once: int, deadline: float) -> Iterator[Findings]:
    """Each job's findings, in order. `deadline` is a time of `time.monotonic`."""
    for start in range(0, len(jobs), at_once):
        now, chosen = time.monotonic(), jobs[start : start + at_once]
        if now >= deadline:
            yield from ({"failure": OUT_OF_TIME} for _ in chosen)
            continue
        workers = [Worker(job) for job in chosen]
        try:
            ready = [each.follow(now + PREPARING_SHARE * (deadline - now)) for each in workers]
            for worker, is_ready in zip(workers, ready, strict=True):
                if is_ready:
                    worker.take_turn(deadline)
                yield worker.findings
        finally:
            for worker in workers:
                worker.end()
