"""Splits what `--emit asm` writes into kernels, and asks ptxas what each of them needs."""

import hashlib
import json
import re
import sqlite3
import subprocess
import sysconfig
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

PTXAS = Path(sysconfig.get_path("purelib"), "nvidia/cu13/bin/ptxas")  # Of nvidia-cuda-nvcc.
LARGEST_BATCH = 64

HEADING = re.compile(r"^// kernel_\d+: (.*)\n// (\d+) threads, (\d+) bytes of shared.*\n", re.M)
# What tells a kernel's place in its module: its entry, with which its parameters' names start too.
ENTRY = re.compile(r"\bkernel_\d+")
NUMBERED = re.compile(r"(\$L__BB|__local_depot)\d+")
COMMENT = re.compile(r"[ \t]*//.*")


@dataclass(frozen=True)
class Kernel:
    name: str
    threads: int
    dynamic_shared_bytes: int
    preamble: str
    text: str  # The same wherever the kernel occurs. Its entry is `kernel_0`.


@dataclass(frozen=True)
class Usage:
    refusal: str | None = None
    registers: int = 0
    static_shared_bytes: int = 0
    stack_bytes: int = 0
    spilled_bytes: int = 0


def split_kernels(listing: str) -> list[Kernel]:
    """Raises ValueError if an entry lacks the heading that tells how it is launched."""
    preamble, *fields = HEADING.split(listing)
    kernels = []
    for start in range(0, len(fields), 4):
        name, threads, shared_bytes, text = fields[start : start + 4]
        text = NUMBERED.sub(r"\g<1>0", ENTRY.sub("kernel_0", COMMENT.sub("", text))).strip()
        kernels.append(Kernel(name, int(threads), int(shared_bytes), preamble, text))
    if (entries := len(re.findall(r"^[^/\n]*\.entry\b", listing, re.M))) != len(kernels):
        raise ValueError(f"the listing has {entries} entries and {len(kernels)} headings")
    return kernels


def read_usage(log: str, entry: str) -> Usage:
    """Raises ValueError if the log lacks a figure: none must be taken for 0."""
    found = re.search(
        rf"Function properties for {entry}\n"
        r"\s*(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads\n"
        r".*Used (\d+) registers(?:.*?(\d+) bytes smem)?",
        log,
    )
    if not found:
        raise ValueError(f"ptxas tells nothing of {entry}: {log[-500:]}")
    stack, stores, loads, registers, shared = map(int, found.groups("0"))
    return Usage(None, registers, shared, stack, max(stores, loads))


def run_ptxas(kernels: Sequence[Kernel], architecture: str) -> list[Usage]:
    """Assembles kernels of one listing in one call. If that is refused, finds the culprits."""
    texts = [ENTRY.sub(f"kernel_{index}", kernel.text) for index, kernel in enumerate(kernels)]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernels.ptx").write_text("\n".join([kernels[0].preamble, *texts, ""]))
        command = [str(PTXAS), "-v", f"-arch={architecture}", "kernels.ptx"]
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    log = run.stdout + run.stderr
    if run.returncode == 0:
        return [read_usage(log, f"kernel_{index}") for index in range(len(kernels))]
    if len(kernels) == 1:
        complaints = [line for line in log.splitlines() if not line.startswith("ptxas info")]
        return [Usage(" ".join(complaints[:2]) or f"status {run.returncode}")]
    half = len(kernels) // 2
    return run_ptxas(kernels[:half], architecture) + run_ptxas(kernels[half:], architecture)


class Assembler:
    """Remembers on disk what ptxas has taken. Threads and processes may share it."""

    def __init__(self, database: Path) -> None:
        self.database = database
        self.version = subprocess.check_output([PTXAS, "--version"], text=True)
        database.parent.mkdir(parents=True, exist_ok=True)
        with closing(self.connect()) as usages:
            usages.execute("CREATE TABLE IF NOT EXISTS usages (key TEXT PRIMARY KEY, usage TEXT)")

    def connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self.database, timeout=60)

    def key(self, kernel: Kernel, architecture: str) -> str:
        text = "\n".join([self.version, architecture, kernel.preamble, kernel.text])
        return hashlib.sha256(text.encode()).hexdigest()

    def assemble(self, kernels: Sequence[Kernel], architecture: str) -> list[Usage]:
        """`kernels` are of one listing."""
        keys = [self.key(kernel, architecture) for kernel in kernels]
        known: dict[str, Usage] = {}
        with closing(self.connect()) as usages:
            for key in keys:
                for (stored,) in usages.execute("SELECT usage FROM usages WHERE key = ?", [key]):
                    known[key] = Usage(**json.loads(stored))
            by_key = dict(zip(keys, kernels, strict=True))
            new = [key for key in by_key if key not in known]
            for start in range(0, len(new), LARGEST_BATCH):
                batch = new[start : start + LARGEST_BATCH]
                found = run_ptxas([by_key[key] for key in batch], architecture)
                known.update(zip(batch, found, strict=True))
                # A refusal is not kept, since ptxas may only have been interrupted.
                taken = [key for key in batch if not known[key].refusal]
                with usages:
                    rows = [(key, json.dumps(asdict(known[key]))) for key in taken]
                    usages.executemany("INSERT OR REPLACE INTO usages VALUES (?, ?)", rows)
        return [known[key] for key in keys]
