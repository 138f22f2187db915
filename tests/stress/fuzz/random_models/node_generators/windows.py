"""Convolutions, pooling and resampling."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from random_models.builder import Builder, Value
from random_models.node_generators import Generators
from random_models.node_generators.elementwise import epilogue
from random_models.node_generators.operands import of_shape, weights
from random_models.node_generators.reductions import normalize_batch
from random_models.numbers import BOOL, F16, F32, I8, I64, U8, DType
from random_models.sizes import Shape, fixed, least, most, product

CHANNELS = (1, 2, 3, 4, 5, 8, 9, 12, 16, 17, 24, 33)


@dataclass
class Window:
    sizes: list[int]
    strides: list[int]
    dilations: list[int]
    pads: list[int]

    def reach(self, axis: int) -> int:
        return (self.sizes[axis] - 1) * self.dilations[axis] + 1

    def padding(self, axis: int) -> int:
        return self.pads[axis] + self.pads[axis + len(self.sizes)]

    def result(self, x: Value, channels: int | None = None) -> Shape:
        spatial = (
            (size + self.padding(axis) - self.reach(axis)) // self.strides[axis] + 1
            for axis, size in enumerate(x.shape[2:])
        )
        return (x.shape[0], channels or x.shape[1], *spatial)

    def attributes(self, **others: Any) -> dict[str, Any]:
        return dict(
            others,
            kernel_shape=self.sizes,
            strides=self.strides,
            dilations=self.dilations,
            pads=self.pads,
        )


def window_over(g: Builder, x: Value, pooling: bool = False) -> Window:
    """A pool's window never lies wholly in the padding."""
    rows: list[tuple[int, int, int, int, int]] = []
    while len(rows) < x.rank - 2:
        size = g.choice((1, 2, 3, 3, 3, 5) if x.rank < 5 else (1, 2, 3))
        dilation, extent = 2 if g.chance(0.15) else 1, least(x.shape[2 + len(rows)])
        before, after = (g.choice((0, size // 2, g.randrange(size + (not pooling)))) for _ in "ba")
        fits = extent + before + after >= (size - 1) * dilation + 1
        if fits and (not pooling or extent >= dilation):
            rows.append((size, g.choice((1, 1, 1, 2, 2, 3)), dilation, before, after))
    sizes, strides, dilations, befores, afters = map(list, zip(*rows, strict=True))
    return Window(sizes, strides, dilations, befores + afters)


def image(g: Builder, channels: int | None = None, dtype: DType = F32) -> Value:
    found = g.find(
        lambda x: (
            x.dtype == dtype
            and 3 <= x.rank <= 5
            and x.shape[1] in ([channels] if channels else range(1, 49))
            and 0 < least(product(x.shape)) <= most(product(x.shape)) <= 300 * fixed(x.shape[1])
        )
    )
    if found and g.chance(0.85):
        return found
    while True:
        spatial = [g.size(range(1, 12), 1) for _ in range(g.choice((1, 2, 2, 2, 2, 3)))]
        batch = g.size((1, 1, 2), 1)
        if most(product((batch, *spatial))) <= 300:
            return of_shape(g, (batch, channels or g.choice(CHANNELS), *spatial), dtype)


def convolve(g: Builder, x: Value, window: Window, filters: int, groups: int = 1) -> Value:
    shape = (filters, fixed(x.shape[1]) // groups, *window.sizes)
    operands = [x, weights(g, shape, math.prod(shape[1:]), x.dtype)]
    if g.chance(0.6):
        operands.append(weights(g, (filters,), dtype=x.dtype))
    return g.op(
        "Conv", *operands, group=groups, shape=window.result(x, filters), **window.attributes()
    )


def convolution(g: Builder) -> None:
    x = image(g, dtype=F16 if g.chance(0.07) else F32)
    if g.chance(0.1):  # It is folded into the window.
        pads = [0, 0, *(g.randint(0, 2) for _ in x.shape[2:])]
        x = g.op(
            "Pad", x, pads * 2, shape=tuple(s + 2 * n for s, n in zip(x.shape, pads, strict=True))
        )
    y = convolve(g, x, window_over(g, x), g.choice(CHANNELS))
    epilogue(g, normalize_batch(g, y) if y.dtype == F32 and g.chance(0.2) else y, 1)


def parallel_convolutions(g: Builder) -> None:
    """Branches that are merged into one."""
    x, filters = image(g), g.choice(CHANNELS)
    rank, stride = x.rank - 2, g.randint(1, 2)
    windows = [
        Window([size] * rank, [stride] * rank, [1] * rank, [size // 2] * 2 * rank)
        for size in g.choices((1, 3), k=2)
    ]
    g.op("Add", *(g.hide(convolve(g, x, window, filters)) for window in windows))


def grouped_convolution(g: Builder) -> None:
    members = g.choice((1, 1, 1, 2, 3, 4, 8))
    x = image(g) if members == 1 else image(g, members * g.randint(2, 5))
    groups = fixed(x.shape[1]) // members
    filters = groups * g.choice((members, members, 2, 3))
    epilogue(g, convolve(g, x, window_over(g, x), filters, groups), 1)


def wide_window(g: Builder, channels: int, dtype: DType = F32) -> tuple[Value, Window]:
    """An image and a window on which Winograd's transforms pay, given enough filters."""
    rank = g.choice((1, 1, 1, 2, 2, 2, 2, 3) if g.chance(0.3) else (1, 2))
    low, high = {1: (20, 70), 2: (6, 15), 3: (4, 6)}[rank]
    spatial = [
        g.long_size(low, high) if g.chance(0.5) else g.randint(low, high) for _ in range(rank)
    ]
    sizes = [g.choice((3, 3, 3, 5, 7, 2) if rank == 1 else (3, 3, 3, 3, 1, 2)) for _ in spatial]
    dilations = [2 if g.chance(0.1) else 1 for _ in spatial]
    pads = [(size // 2) * dilation for size, dilation in zip(sizes, dilations, strict=True)]
    cropped = [
        0 if isinstance(n, int) and n > 12 and g.flag() else p
        for n, p in zip(spatial, pads, strict=True)
    ]
    x = of_shape(g, (g.choice((1, 1, 1, 2)), channels, *spatial), dtype)
    return x, Window(sizes, [1] * rank, dilations, cropped + pads)


def wide_convolution(g: Builder) -> None:
    x, window = wide_window(g, g.choice((24, 32, 32, 35, 48)))
    epilogue(g, convolve(g, x, window, g.choice((24, 32, 33, 40))), 1)


def large_convolution(g: Builder) -> None:
    """Large enough for Winograd's widest tiles. Few nodes take so large a result."""
    x = g.input(F32, (1, g.choice((48, 64)), g.long_size(18, 26), g.randint(18, 26)))
    window = Window([3, 3], [1, 1], [1, 1], [1] * 4)
    y = convolve(g, x, window, g.choice((32, 48)))
    if g.chance(0.3):
        g.op("Greater", y, np.array(0, F32), dtype=BOOL)


def transposed_convolution(g: Builder) -> None:
    spread(g, image(g, g.choice((2, 4, 6, 16))), g.choice((1, 2, 3, 8)))


def wide_transposed_convolution(g: Builder) -> None:
    spread(g, wide_window(g, 32)[0], g.choice((8, 16)))


def spread(g: Builder, x: Value, filters: int) -> None:
    groups = g.choice((1, 1, 2))
    highest = (6, 3) if x.rank == 3 else (4, 2)
    sizes, strides = ([g.randint(1, high) for _ in x.shape[2:]] for high in highest)
    pads = [g.randint(0, (size - 1) // 2) for size in sizes * 2]
    window = Window(sizes, strides, [1 + g.flag(0.15) for _ in sizes], pads)
    extra = [g.randrange(stride) for stride in strides]
    spatial = (
        (size - 1) * strides[axis] + window.reach(axis) - window.padding(axis) + extra[axis]
        for axis, size in enumerate(x.shape[2:])
    )
    shape = (x.shape[0], filters * groups, *spatial)
    operands = (x, weights(g, (x.shape[1], filters, *sizes), x.shape[1]), weights(g, shape[1:2]))
    attributes = window.attributes(group=groups, output_padding=extra)
    epilogue(g, g.op("ConvTranspose", *operands, shape=shape, **attributes), 1)


def pool(g: Builder) -> None:
    x = image(g, dtype=g.choice((F32, F32, F32, F32, F16, U8, I8)))
    window = window_over(g, x, pooling=True)
    shape, attributes = window.result(x), window.attributes()
    kind = g.random() if x.dtype == F32 else 0
    if kind < 0.45:
        g.op("MaxPool", x, shape=shape, **attributes)
    elif kind < 0.5:
        g.node("MaxPool", [x], [(F32, shape), (I64, shape)], **attributes)
    elif kind < 0.8:
        g.op("AveragePool", x, shape=shape, count_include_pad=g.flag(), **attributes)
    elif kind < 0.87:
        g.op("LpPool", x, shape=shape, **attributes)
    else:
        op = g.choice(("GlobalAveragePool", "GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"))
        g.op(op, x, shape=(*x.shape[:2], *[1] * (x.rank - 2)))


def unpool(g: Builder) -> None:
    x = plane(g)
    sizes = [g.randint(1, min(least(size), 3)) for size in x.shape[2:]]
    shape = Window(sizes, sizes, [1, 1], [0] * 4).result(x)
    attributes: dict[str, Any] = {"kernel_shape": sizes, "strides": sizes}
    pooled = g.node("MaxPool", [x], [(F32, shape), (I64, shape)], hidden=True, **attributes)
    g.op(
        "MaxUnpool", *pooled, g.op("Shape", x, dtype=I64, hidden=True), shape=x.shape, **attributes
    )


def columns_to_image(g: Builder) -> None:
    sizes = (g.size((1, 2), 1), g.randint(1, 5), g.randint(1, 9), g.randint(1, 9))
    like = Value("", F32, sizes)
    window = window_over(g, like)
    x = of_shape(
        g, (sizes[0], sizes[1] * math.prod(window.sizes), product(window.result(like)[2:]))
    )
    attributes: dict[str, Any] = window.attributes() | {"kernel_shape": None}
    g.op("Col2Im", x, list(sizes[2:]), window.sizes, shape=sizes, **attributes)


def deformable_convolution(g: Builder) -> None:
    x = of_shape(g, (g.randint(1, 2), g.randint(1, 4), g.size(range(1, 7), 1), g.randint(1, 6)))
    window, filters = window_over(g, x), g.randint(1, 5)
    taps, shape = math.prod(window.sizes), (filters, x.shape[1], *window.sizes)
    offsets = weights(g, window.result(x, 2 * taps))
    mask = weights(g, window.result(x, taps)) if g.chance(0.5) else None
    operands = (x, weights(g, shape, product(shape[1:])), offsets, weights(g, (filters,)), mask)
    g.op("DeformConv", *operands, shape=window.result(x, filters), **window.attributes())


def plane(g: Builder) -> Value:
    found = g.find(lambda x: x.dtype == F32 and x.rank == 4 and least(product(x.shape)) > 0)
    if found and most(product(found.shape)) < 2000:
        return found
    return of_shape(
        g, (g.randint(1, 2), g.choice(CHANNELS[:8]), g.size(range(1, 9), 1), g.randint(1, 9))
    )


def resize(g: Builder) -> None:
    x, mode = plane(g), g.choice(("nearest", "nearest", "linear", "linear", "cubic"))
    transform = g.choice(("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"))
    attributes: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": transform}
    if g.chance(0.5):
        h, w = g.randint(1, 3), g.randint(1, 2)
        shape = (*x.shape[:2], x.shape[2] * h, x.shape[3] * w)
        g.op("Resize", x, None, np.array([1, 1, h, w], F32), shape=shape, **attributes)
    else:
        sizes = [g.randint(2, 11), g.randint(2, 11)]
        g.op(
            "Resize", x, None, None, sizes, axes=[2, 3], shape=(*x.shape[:2], *sizes), **attributes
        )


def sample(g: Builder) -> None:
    x, h, w = plane(g), g.randint(1, 4), g.randint(1, 5)
    if g.chance(0.6):
        grid = g.given(F32, (x.shape[0], h, w, 2), lambda s: g.numbers.uniform(F32, s, -1.3, 1.3))
        if g.chance(0.3) and isinstance(x.shape[0], int):
            operands = (weights(g, (x.shape[0], 2, 3), 3), [x.shape[0], 1, h, w])
            grid = g.op("AffineGrid", *operands, shape=grid.shape, hidden=True)
        outside = g.choice(("zeros", "border", "reflection"))
        mode, shape = g.choice(("linear", "nearest")), (*x.shape[:2], h, w)
        g.op(
            "GridSample",
            x,
            grid,
            mode=mode,
            padding_mode=outside,
            align_corners=g.flag(),
            shape=shape,
        )
        return
    boxes = np.cumsum(g.numbers.uniform(F32, (3, 2, 2), 0.5, 3), 1).reshape(3, 4)
    shape = (3, x.shape[1], h, w)
    if g.chance(0.6):
        bins: dict[str, Any] = {"output_height": h, "output_width": w, "sampling_ratio": 2}
        g.op("RoiAlign", x, boxes, [0] * 3, shape=shape, **bins)
    else:
        g.op("MaxRoiPool", x, np.pad(boxes, ((0, 0), (1, 0))), pooled_shape=[h, w], shape=shape)


GENERATORS: Generators = {
    convolution: 2,
    parallel_convolutions: 0.2,
    grouped_convolution: 0.7,
    transposed_convolution: 0.4,
    deformable_convolution: 0.05,
    columns_to_image: 0.1,
    pool: 1.6,
    unpool: 0.1,
    resize: 0.5,
    sample: 0.25,
}
