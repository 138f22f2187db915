"""Tells from a kernel's name which generator of docs/architecture.md made it."""

import re

KERNEL_NAMES = {
    "map": "map|copy|scatter",
    "reduce": "reduce (rows|columns)",
    "streamed reduce": "reduce stream",
    "scan": "scan|arg-reduce",
    "contraction": r"(int-)?(matmul|convolution) \d|attention",
    "gemv": "(int-)?(matmul|convolution) vector",
    "Winograd": "(int-)?winograd",
    "block matmul": "block-matmul|round-blocks",
    "window": "pool|depthwise|groupwise",
}


def generator_of(kernel: str) -> str:
    for generator, pattern in KERNEL_NAMES.items():
        if re.match(pattern, kernel):
            return generator
    raise ValueError(f"KERNEL_NAMES lacks the generator of '{kernel}'")
