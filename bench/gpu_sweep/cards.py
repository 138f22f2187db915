"""The cards' limits, and whether a kernel keeps to them.

The figures are those of the table of compute capabilities in NVIDIA's CUDA C++ Programming Guide.
They are not read from onnxc, whose own descriptions they check.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from bench.gpu_sweep.assembler import Kernel, Usage

KIB = 1024
THREADS_PER_BLOCK = 1024
REGISTERS_PER_THREAD = 255
REGISTERS_PER_BLOCK = 64 * KIB
# A multiprocessor has four register files, and a warp takes 8 registers a thread at a time.
REGISTER_FILES = 4
REGISTER_UNIT = 8
WARP = 32

# Words of kernels' names. Any other kernel is taken to multiply matrices, so that none escapes.
MAY_SPILL = {"map", "copy", "reduce", "scan", "scatter", "pool"}


@dataclass(frozen=True)
class Card:
    architecture: str
    shared_bytes_per_block: int
    more_flags: tuple[str, ...] = ()


CARDS = {
    "sm_80": Card("sm_80", 163 * KIB),
    "sm_86": Card("sm_86", 99 * KIB),
    "sm_89": Card("sm_89", 99 * KIB),
    "sm_90": Card("sm_90", 227 * KIB),
    "sm_120": Card("sm_120", 99 * KIB),
    "48KB": Card("sm_80", 48 * KIB, (f"--shared-memory={48 * KIB}",)),
}


def round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def shared_bytes(kernel: Kernel, usage: Usage) -> int:
    return usage.static_shared_bytes + kernel.dynamic_shared_bytes


def local_memory(usage: Usage) -> str | None:
    if usage.spilled_bytes:
        return f"spills {usage.spilled_bytes} bytes"
    return f"has a stack frame of {usage.stack_bytes} bytes" if usage.stack_bytes else None


def may_spill(kernel: Kernel) -> bool:
    return not MAY_SPILL.isdisjoint(re.split("[ -]", kernel.name))


def faults(kernel: Kernel, usage: Usage, card: Card) -> Iterator[str]:
    if usage.refusal:
        yield f"is refused: {usage.refusal}"
    if not may_spill(kernel) and (use := local_memory(usage)):
        yield use
    threads = round_up(kernel.threads, REGISTER_FILES * WARP)
    registers = threads * round_up(usage.registers, REGISTER_UNIT)
    for what, need, limit in [
        ("threads", kernel.threads, THREADS_PER_BLOCK),
        ("registers a thread", usage.registers, REGISTERS_PER_THREAD),
        ("registers a block", registers, REGISTERS_PER_BLOCK),
        ("bytes of shared memory", shared_bytes(kernel, usage), card.shared_bytes_per_block),
    ]:
        if need > limit:
            yield f"needs {need} {what}, of {limit}"
