"""Tells from a kernel's name which generator of docs/architecture.md made it."""

import re

KERNEL_NAMES = {
    "map": "map|copy|scatter",
    "reduce": "reduce (rows|columns)",
    "streamed reduce": "reduce stream",
    "scan": "scan|arg-reduce",
    "contraction": r"(int-)?(matmul|convolution) (amx-|mmla-)?\d|attention|rounding-matmul",
    "gemv": "(int-)?(matmul|convolution) vector",
    "Winograd": "(int-)?winograd",
    "block matmul": "block-matmul|round-blocks",
    "window": "pool|(int-)?(depthwise|groupwise)",
}
GPU_KERNEL_NAMES = {
    "map": "map|copy|transposing map|bundle",
    "reduce": "reduce",
    "scan": "scan|arg-reduce",
    "scatter": "scatter|clear bids|(bid for|list) places|merge runs",
    "contraction": "matmul|convolution|attention|known answer",
    "matrix-vector": "(quantised-)?matrix-vector",
    "window": "(shared-)?(pool|depthwise|groupwise)",
}


def generators(on_gpu: bool) -> dict[str, str]:
    return GPU_KERNEL_NAMES if on_gpu else KERNEL_NAMES


def generator_of(kernel: str, on_gpu: bool = False) -> str:
    for generator, pattern in generators(on_gpu).items():
        if re.match(pattern, kernel):
            return generator
    raise ValueError(f"no pattern names the generator of '{kernel}'")
