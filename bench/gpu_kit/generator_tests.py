"""Runs the generators' tests, bare or under a tool of compute-sanitizer.

Each has its own process, because after one fault every call of the driver fails.
"""

import os
import random
import shutil
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.gpu_kit.turns import Findings

TOOLS = ("memcheck", "racecheck", "synccheck", "initcheck")
LONGEST_LOG = 8000  # Characters of one failure.


def sanitizer(tool: str) -> list[str]:
    """The words to put before a command.

    Each buffer gets its own allocation, since an arena would hide an overrun. The launcher handles
    some of the driver's errors, and a test may never open the driver.
    """
    path = os.pathsep.join([*os.get_exec_path(), "/usr/local/cuda/bin"])
    program = shutil.which("compute-sanitizer", path=path) or "compute-sanitizer"
    flags = [f"--tool={tool}", "--error-exitcode=1", "--print-limit=5"]
    flags += ["--report-api-errors=no", "--require-cuda-init=no"]
    return ["/usr/bin/env", "ONNXC_GUARD_PAGES=1", program, *flags]


def list_tests(program: Path, pattern: str) -> list[str]:
    command = [str(program), "--gtest_list_tests", f"--gtest_filter={pattern}"]
    names, suite = [], ""
    for line in subprocess.check_output(command, text=True).splitlines():
        if line.startswith("  "):
            names.append(suite + line.split()[0])
        elif line.strip():
            suite = line.split()[0]
    return names


def run_test(command: Sequence[str], deadline: float) -> tuple[str, str]:
    """Its verdict, and what it has printed."""
    if (seconds := deadline - time.monotonic()) <= 0:
        return "unfinished", ""
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        process_group=0,
    ) as process:
        try:
            output = process.communicate(timeout=seconds)[0]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)  # The sanitizer, and the test under it.
            return "unfinished", ""
    if process.returncode != 0:
        return "failed", f"status {process.returncode}\n{output}"
    return "passed" if "[       OK ]" in output else "skipped", output


def run_tests(
    program: Path, pattern: str, under: Sequence[str], *, jobs: int, deadline: float, log: Path
) -> Findings:
    """Counts the verdicts, and adds what failed or did not finish to `log`."""
    names = list_tests(program, pattern)
    random.Random(0).shuffle(names)  # If time runs out, each generator has had its share.
    commands = [[*under, str(program), f"--gtest_filter={name}"] for name in names]
    counts: Counter[str] = Counter()
    with ThreadPoolExecutor(jobs) as pool, log.open("a") as file:
        verdicts = pool.map(lambda command: run_test(command, deadline), commands)
        for command, (verdict, output) in zip(commands, verdicts, strict=True):
            counts[verdict] += 1
            if verdict in ("failed", "unfinished"):
                print(
                    f"== {verdict}:", *command, f"\n{output[:LONGEST_LOG]}", file=file, flush=True
                )
    if counts["failed"] or counts["unfinished"]:
        failure = f"{counts['failed']} failed and {counts['unfinished']} did not finish"
        return {**counts, "failure": f"{failure}: see {log.name}"}
    return dict(counts) if counts["passed"] else {"failure": "no test ran"}
